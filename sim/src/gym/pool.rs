//! Single environments, shared out among one Python worker for each thread.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::backend::{Remote, split_line};
use crate::threads::lock;
use crate::worker::{Program, Worker, floats};

/// A renderer that finds no display may raise or crash, each in its own words, so any fault of a film gets this.
const DISPLAY_ADVICE: &str = "If it lacks a display, run under xvfb-run, or for MuJoCo set MUJOCO_GL=egl or MUJOCO_GL=osmesa and install that library";

pub struct Pool {
    program: Program,
    size: usize,
    slots: Mutex<Slots>,
}

/// Environment `n` lives in worker `n % size`, and is used again once its owner is gone.
#[derive(Default)]
struct Slots {
    workers: Vec<Arc<Mutex<Worker>>>,
    count: usize,
    freed: BTreeSet<usize>,
}

impl Pool {
    pub fn new(program: Program, size: usize) -> Arc<Self> {
        Arc::new(Self { program, size, slots: Mutex::default() })
    }

    /// `row` is the size of a step's row.
    pub fn acquire(self: &Arc<Self>, row: usize) -> Result<RemoteEnv> {
        let mut slots = lock(&self.slots);
        let number = slots.freed.pop_first().unwrap_or(slots.count);
        if slots.workers.len() <= number % self.size {
            slots.workers.push(Arc::new(Mutex::new(Worker::start(&self.program)?)));
        }
        slots.count = slots.count.max(number + 1);
        let worker = slots.workers[number % self.size].clone();
        Ok(RemoteEnv { pool: self.clone(), worker, number, row, info: Vec::new() })
    }

    /// Returns the first environment, and never makes a second.
    pub fn acquire_first(self: &Arc<Self>, row: usize) -> Result<RemoteEnv> {
        ensure!(lock(&self.slots).freed.contains(&0), "it is in use");
        self.acquire(row)
    }

    /// Sets every worker going before anyone waits for one. A worker that is locked has been sent its jobs.
    fn dispatch(&self) {
        for worker in &lock(&self.slots).workers {
            worker.try_lock().iter_mut().for_each(|worker| worker.send());
        }
    }
}

pub struct RemoteEnv {
    pool: Arc<Pool>,
    worker: Arc<Mutex<Worker>>,
    number: usize,
    /// Each step's row has this many numbers.
    row: usize,
    /// This holds the numbers in the `info` of the worker's latest step, as JSON.
    info: Vec<u8>,
}

impl RemoteEnv {
    pub fn ask(&self, verb: &str, argument: Value) -> Result<Vec<u8>> {
        self.request(verb, argument);
        self.answer()
    }

    fn request(&self, verb: &str, argument: Value) {
        lock(&self.worker).queue(self.number, verb, argument);
    }

    fn answer(&self) -> Result<Vec<u8>> {
        match lock(&self.worker).answer(self.number) {
            Err(error) if self.pool.program.recipe["draws"] == true => {
                Err(anyhow!("{error}\n{DISPLAY_ADVICE}"))
            }
            answer => answer,
        }
    }
}

impl Remote for RemoteEnv {
    fn request_reset(&mut self, seed: u32) {
        self.request("reset", seed.into());
    }

    fn request_steps(&mut self, actions: Vec<Vec<f32>>) {
        self.request("step", actions.into());
    }

    fn rows(&mut self) -> Result<VecDeque<Vec<f32>>> {
        self.pool.dispatch();
        let bytes = self.answer()?;
        let (info, numbers) = split_line(&bytes)?;
        self.info = info.to_vec();
        ensure!(
            numbers.len().is_multiple_of(4 * self.row),
            "the observation does not have the size of observation_space. Fix that in the environment"
        );
        Ok(numbers.chunks(4 * self.row).map(floats).collect())
    }

    fn scripted_action(&mut self) -> Result<Vec<f32>> {
        Ok(floats(&self.ask("scripted_action", Value::Null)?))
    }

    /// The instance gets a worker of its own, since a renderer's fault would end all that share one.
    fn enable_drawing(&mut self) -> Result<()> {
        let mut program = self.pool.program.clone();
        program.recipe["draws"] = true.into();
        *self = Pool::new(program, 1).acquire(self.row)?;
        Ok(())
    }

    fn draw(&mut self, width: usize, height: usize) -> Result<Vec<u8>> {
        self.ask("draw", json!([width, height]))
    }

    fn info(&self) -> Vec<(String, f64)> {
        serde_json::from_slice(&self.info).unwrap_or_default()
    }
}

impl Drop for RemoteEnv {
    fn drop(&mut self) {
        lock(&self.pool.slots).freed.insert(self.number);
    }
}

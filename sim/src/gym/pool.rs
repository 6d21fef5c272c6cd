//! Single environments, shared out among one Python worker for each thread.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{OUTCOME_COLUMNS, SINGLE, report, split_line};
use crate::external::{Backend, Report};
use crate::worker::{Worker, floats, lock};

/// A renderer that finds no display may raise or crash, each in its own words, so any fault of a film gets this.
const DISPLAY_ADVICE: &str = "If it lacks a display, run under xvfb-run, or for MuJoCo set MUJOCO_GL=egl or MUJOCO_GL=osmesa and install that library";

pub struct Pool {
    recipe: Value,
    timeout: f64,
    size: usize,
    slots: Mutex<Slots>,
}

/// Environment `n` lives in worker `n % size`, and is used again once its owner is gone.
#[derive(Default)]
struct Slots {
    workers: Vec<Arc<Mutex<Worker>>>,
    is_taken: Vec<bool>,
}

impl Pool {
    pub fn new(recipe: Value, timeout: f64, size: usize) -> Arc<Self> {
        Arc::new(Self { recipe, timeout, size, slots: Mutex::default() })
    }

    pub fn describe(self: &Arc<Self>, needs_horizon: bool) -> Result<Vec<u8>> {
        self.acquire(0)?.ask("describe", needs_horizon.into())
    }

    /// `row` is the size of a step's row.
    pub fn acquire(self: &Arc<Self>, row: usize) -> Result<RemoteEnv> {
        let mut slots = lock(&self.slots);
        let number = slots.is_taken.iter().position(|&is_taken| !is_taken).unwrap_or(slots.is_taken.len());
        if slots.workers.len() <= number % self.size {
            slots.workers.push(Arc::new(Mutex::new(Worker::start(&SINGLE, &self.recipe, self.timeout)?)));
        }
        let count = slots.is_taken.len().max(number + 1);
        slots.is_taken.resize(count, false);
        slots.is_taken[number] = true;
        let worker = slots.workers[number % self.size].clone();
        let (is_awaiting, rows, info) = Default::default();
        Ok(RemoteEnv { pool: self.clone(), worker, number, row, is_awaiting, rows, info })
    }

    /// Sets every worker going before anyone waits for one. A worker that is locked has been sent its jobs.
    fn dispatch(&self) {
        for worker in &lock(&self.slots).workers {
            worker.try_lock().iter_mut().for_each(|worker| worker.send());
        }
    }
}

/// Stands for one environment that lives in a worker.
pub struct RemoteEnv {
    pool: Arc<Pool>,
    worker: Arc<Mutex<Worker>>,
    number: usize,
    /// Each step's row has this many numbers.
    row: usize,
    is_awaiting: bool,
    /// These are steps that the worker has taken and the caller has not.
    rows: VecDeque<Vec<f32>>,
    /// This holds the numbers in the `info` of the worker's latest step, as JSON.
    info: Vec<u8>,
}

impl RemoteEnv {
    fn ask(&self, verb: &str, argument: Value) -> Result<Vec<u8>> {
        lock(&self.worker).queue(self.number, verb, argument);
        self.answer()
    }

    fn answer(&self) -> Result<Vec<u8>> {
        match lock(&self.worker).answer(self.number) {
            Err(error) if self.pool.recipe["draws"] == true => Err(anyhow!("{error}\n{DISPLAY_ADVICE}")),
            answer => answer,
        }
    }

    fn next_row(&mut self) -> Result<Vec<f32>> {
        if std::mem::take(&mut self.is_awaiting) {
            self.pool.dispatch();
            let bytes = self.answer()?;
            let (info, numbers) = split_line(&bytes)?;
            let numbers = floats(numbers);
            self.info = info.to_vec();
            ensure!(
                numbers.len().is_multiple_of(self.row),
                "the observation does not have the size of observation_space. Fix that in the environment"
            );
            self.rows = numbers.chunks(self.row).map(<[f32]>::to_vec).collect();
        }
        self.rows.pop_front().context("the environment was stepped past its end")
    }

    fn request(&mut self, verb: &str, argument: Value) {
        lock(&self.worker).queue(self.number, verb, argument);
        self.is_awaiting = true;
        self.rows.clear();
    }
}

impl Backend for RemoteEnv {
    fn expect_reset(&mut self, seed: u32) {
        self.request("reset", seed.into());
    }

    fn expect_steps(&mut self, actions: Vec<Vec<f32>>) {
        if !actions.is_empty() {
            self.request("step", actions.into());
        }
    }

    fn reset(&mut self, seed: u32) -> Result<Vec<f32>> {
        if !self.is_awaiting {
            self.expect_reset(seed);
        }
        Ok(self.next_row()?.split_off(OUTCOME_COLUMNS))
    }

    fn step(&mut self, action: &[f32]) -> Result<Report> {
        if !self.is_awaiting && self.rows.is_empty() {
            self.expect_steps(vec![action.to_vec()]);
        }
        Ok(report(&self.next_row()?))
    }

    /// The instance gets a worker of its own, since a renderer's fault would end all that share one.
    fn enable_drawing(&mut self) -> Result<()> {
        let mut recipe = self.pool.recipe.clone();
        recipe["draws"] = true.into();
        *self = Pool::new(recipe, self.pool.timeout, 1).acquire(self.row)?;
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
        lock(&self.pool.slots).is_taken[self.number] = false;
    }
}

//! The worlds of a `VectorEnv` in one worker. `python/zpolicy_vector.py` describes the arrays that they share.
//!
//! Each world announces what it wants, and the first that needs its answer sends the requests of all.
//! A batch's episodes take the worlds in their order, so training and validation share one simulator.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};

use super::backend::{Remote, split_line};
use crate::threads::lock;
use crate::worker::{Program, SharingWorker, WorkerFault, bytes, floats};

pub struct Worlds {
    worker: SharingWorker,
    count: usize,
    actions: usize,
    row: usize,
    /// Counts the batches, so that a world knows when another has taken its place.
    batch: u64,
    /// What has been announced and not yet sent: each world's seed, or its actions [steps × actions].
    seeds: Vec<u32>,
    asked: Vec<(usize, Vec<f32>)>,
    answer: Result<Arc<Answer>, WorkerFault>,
}

#[derive(Default)]
struct Answer {
    /// [steps × worlds × row]
    rows: Vec<f32>,
    keys: Vec<String>,
    /// [keys × worlds]
    info: Vec<f32>,
}

impl Worlds {
    /// Each of the `count` worlds takes this many `actions`, and gives a `row` of this size.
    pub fn start(program: Program, count: usize, actions: usize, row: usize) -> Result<Arc<Mutex<Self>>> {
        let worker = SharingWorker::start(program)?;
        let answer = Ok(Arc::default());
        let worlds =
            Self { worker, count, actions, row, batch: 0, seeds: Vec::new(), asked: Vec::new(), answer };
        Ok(Arc::new(Mutex::new(worlds)))
    }

    /// Sends whatever has been announced, and returns the latest answer.
    fn answer(&mut self) -> Result<Arc<Answer>> {
        if !self.seeds.is_empty() || !self.asked.is_empty() {
            // Every world must hear of a failure, and none may read an old answer.
            self.answer = self.exchange().map(Arc::new).map_err(WorkerFault::from);
        }
        Ok(self.answer.clone()?)
    }

    fn exchange(&mut self) -> Result<Answer> {
        let seeds = std::mem::take(&mut self.seeds);
        let asked = std::mem::take(&mut self.asked);
        let Self { count, actions, row, .. } = *self;
        ensure!(
            seeds.len() <= count,
            "{} episodes cannot run side by side in {count} worlds. Raise task.worlds",
            seeds.len()
        );
        let steps = asked.iter().map(|(_, own)| own.len() / actions).max().unwrap_or(1);
        let mut given = vec![f32::NAN; steps * count * actions];
        for (world, own) in asked.iter().filter(|_| seeds.is_empty()) {
            for (step, action) in own.chunks(actions).enumerate() {
                given[(step * count + world) * actions..][..actions].copy_from_slice(action);
            }
        }
        let (verb, argument) =
            if seeds.is_empty() { ("step_all", steps.into()) } else { ("reset_all", seeds.into()) };
        let (answer, rows) = self.worker.ask(verb, argument, &bytes(&given), steps * count * row)?;
        let (keys, info) = split_line(&answer)?;
        Ok(Answer { rows, keys: serde_json::from_slice(keys)?, info: floats(info) })
    }
}

/// Stands for whichever world its present episode runs in.
pub struct World {
    worlds: Arc<Mutex<Worlds>>,
    batch: u64,
    number: usize,
    /// It has asked for this many rows.
    steps: usize,
    answer: Arc<Answer>,
}

impl World {
    pub fn new(worlds: Arc<Mutex<Worlds>>) -> Self {
        Self { worlds, batch: 0, number: 0, steps: 0, answer: Arc::default() }
    }
}

impl Remote for World {
    fn request_reset(&mut self, seed: u32) {
        let mut worlds = lock(&self.worlds);
        worlds.batch += u64::from(worlds.seeds.is_empty());
        self.batch = worlds.batch;
        self.number = worlds.seeds.len();
        self.steps = 1;
        worlds.seeds.push(seed);
    }

    fn request_steps(&mut self, actions: Vec<Vec<f32>>) {
        let mut worlds = lock(&self.worlds);
        if worlds.batch == self.batch {
            worlds.asked.push((self.number, actions.concat()));
        }
        self.steps = actions.len();
    }

    fn rows(&mut self) -> Result<VecDeque<Vec<f32>>> {
        let mut worlds = lock(&self.worlds);
        let Worlds { batch, count, row, .. } = *worlds;
        ensure!(
            batch == self.batch,
            "the worlds of a VectorEnv start their episodes together. Set task.worlds=none"
        );
        self.answer = worlds.answer()?;
        drop(worlds);
        let own = self.answer.rows.chunks(row).skip(self.number).step_by(count);
        Ok(own.take(self.steps).map(<[f32]>::to_vec).collect())
    }

    fn info(&self) -> Vec<(String, f64)> {
        let Answer { keys, info, .. } = &*self.answer;
        let own = info.iter().skip(self.number).step_by(lock(&self.worlds).count);
        let pairs = keys.iter().zip(own).filter(|(_, value)| value.is_finite());
        pairs.map(|(key, &value)| (key.clone(), value.into())).collect()
    }
}

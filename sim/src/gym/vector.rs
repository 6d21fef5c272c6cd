//! The worlds of a `VectorEnv` in one worker. `python/zpolicy_vector.py` describes the arrays that they share.
//!
//! Each world announces what it wants, and the first that needs its answer sends the requests of all.
//! A batch's episodes take the worlds in their order, so training and validation share one simulator.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{OUTCOME_COLUMNS, VECTOR, report, split_line};
use crate::external::{Backend, Report};
use crate::worker::{SharingWorker, WorkerFault, floats, lock};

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
    worlds: usize,
    row: usize,
    keys: Vec<String>,
    /// [keys × worlds]
    info: Vec<f32>,
}

impl Worlds {
    pub fn start(recipe: &Value, timeout: f64, count: usize, [actions, row]: [usize; 2]) -> Result<Self> {
        let worker = SharingWorker::start(&VECTOR, recipe, timeout)?;
        let (batch, seeds, asked) = Default::default();
        Ok(Self { worker, count, actions, row, batch, seeds, asked, answer: Ok(Arc::default()) })
    }

    pub fn describe(mut self, needs_horizon: bool) -> Result<Vec<u8>> {
        Ok(self.worker.ask("describe", needs_horizon.into(), &[], 0)?.0)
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
        let mut given = vec![f32::NAN.to_le_bytes(); steps * count * actions];
        for (world, own) in asked.iter().filter(|_| seeds.is_empty()) {
            for (step, action) in own.chunks(actions).enumerate() {
                let cells = given[(step * count + world) * actions..].iter_mut();
                cells.zip(action).for_each(|(cell, value)| *cell = value.to_le_bytes());
            }
        }
        let (verb, argument) =
            if seeds.is_empty() { ("step_all", steps.into()) } else { ("reset_all", seeds.into()) };
        let (answer, rows) = self.worker.ask(verb, argument, given.as_flattened(), steps * count * row)?;
        let (keys, info) = split_line(&answer)?;
        Ok(Answer { rows, worlds: count, row, keys: serde_json::from_slice(keys)?, info: floats(info) })
    }
}

/// Stands for whichever world its present episode runs in.
pub struct World {
    worlds: Arc<Mutex<Worlds>>,
    batch: u64,
    number: usize,
    is_awaiting: bool,
    answer: Arc<Answer>,
    /// The steps of the answer that the caller has not taken.
    steps: std::ops::Range<usize>,
}

impl World {
    pub fn new(worlds: Arc<Mutex<Worlds>>) -> Self {
        Self { worlds, batch: 0, number: 0, is_awaiting: false, answer: Arc::default(), steps: 0..0 }
    }

    fn next_row(&mut self) -> Result<&[f32]> {
        if std::mem::take(&mut self.is_awaiting) {
            let mut worlds = lock(&self.worlds);
            ensure!(
                worlds.batch == self.batch,
                "the worlds of a VectorEnv start their episodes together. Set task.worlds=none"
            );
            self.answer = worlds.answer()?;
        }
        let Answer { rows, worlds, row, .. } = &*self.answer;
        let step = self.steps.next();
        Ok(&rows[(step.context("the environment was stepped past its end")? * worlds + self.number) * row..]
            [..*row])
    }
}

impl Backend for World {
    fn expect_reset(&mut self, seed: u32) {
        let mut worlds = lock(&self.worlds);
        worlds.batch += u64::from(worlds.seeds.is_empty());
        (self.batch, self.number) = (worlds.batch, worlds.seeds.len());
        worlds.seeds.push(seed);
        (self.is_awaiting, self.steps) = (true, 0..1);
    }

    fn expect_steps(&mut self, actions: Vec<Vec<f32>>) {
        if !actions.is_empty() {
            let mut worlds = lock(&self.worlds);
            if worlds.batch == self.batch {
                worlds.asked.push((self.number, actions.concat()));
            }
            (self.is_awaiting, self.steps) = (true, 0..actions.len());
        }
    }

    fn reset(&mut self, seed: u32) -> Result<Vec<f32>> {
        if !self.is_awaiting {
            self.expect_reset(seed);
        }
        Ok(self.next_row()?[OUTCOME_COLUMNS..].to_vec())
    }

    fn step(&mut self, action: &[f32]) -> Result<Report> {
        if self.steps.is_empty() {
            self.expect_steps(vec![action.to_vec()]);
        }
        self.next_row().map(report)
    }

    fn info(&self) -> Vec<(String, f64)> {
        let own = self.answer.info.iter().skip(self.number).step_by(self.answer.worlds.max(1));
        let pairs = self.answer.keys.iter().zip(own).filter(|(_, value)| value.is_finite());
        pairs.map(|(key, &value)| (key.clone(), value.into())).collect()
    }
}

//! Gymnasium environments, shared out among one Python worker for each thread.

mod trust;
mod worker;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

pub use trust::{STORED_SETTINGS, approve_arguments, name_arguments, trust_id};
pub use worker::{WorkerFault, use_python};

use crate::config::TaskConfig;
use crate::environment::parallel::thread_count;
use crate::environment::{ActionColumn, Actuation, Capabilities, End, Layout, ObservationGroup, Spec, Step};
use crate::external::{Backend, BackendFactory, Report, check_spec};
use worker::Worker;

/// A worker answers `describe` with this.
#[derive(Deserialize)]
struct Description {
    /// Each part has a name and a number of columns.
    observations: Vec<(String, usize)>,
    actions: Vec<[f32; 2]>,
    rate_hz: f64,
    horizon: usize,
    layouts: Vec<Layout>,
    can_render: bool,
}

/// A step's row begins with the reward, success or NaN, terminated, truncated, and the score or NaN.
const OUTCOME_COLUMNS: usize = 5;

/// A renderer that finds no display may raise or crash, each in its own words, so any fault of a film gets this.
const DISPLAY_ADVICE: &str = "If it lacks a display, run under xvfb-run, or for MuJoCo set MUJOCO_GL=egl or MUJOCO_GL=osmesa and install that library";

/// Python is slow to start, and a run asks for its task several times.
static KNOWN_SPECS: Mutex<Vec<(Value, Spec)>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn open(id: &str, config: &TaskConfig) -> Result<(Spec, BackendFactory)> {
    let TaskConfig { arguments, rate_hz, success_key, success_at, score, goal_key, .. } = config;
    let rules = json!({
        "rate_hz": rate_hz, "success_key": success_key, "success_at": success_at, "score": score, "goal_key": goal_key,
    });
    let benchmarks: Value = toml::from_str(include_str!("benchmarks.toml"))?;
    let recipe = json!({"id": id, "arguments": arguments, "rules": rules, "benchmarks": benchmarks, "folder": trust::folder_for(id, config)?});
    let name = format!("gym:{id}");
    let pool =
        Arc::new(Pool { recipe, timeout: config.timeout, size: thread_count(), slots: Mutex::default() });
    let known =
        lock(&KNOWN_SPECS).iter().find(|(recipe, _)| *recipe == pool.recipe).map(|(_, spec)| spec.clone());
    let spec =
        known.map_or_else(|| pool.describe(&name), Ok).with_context(|| format!("cannot use {name}"))?;
    let row = OUTCOME_COLUMNS + spec.observation_size();
    Ok((spec, Arc::new(move || Ok(Box::new(pool.acquire(row)?)))))
}

struct Pool {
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
    fn describe(self: &Arc<Self>, name: &str) -> Result<Spec> {
        let env = self.acquire(0)?;
        let found: Description = serde_json::from_slice(&env.ask("describe", Value::Null)?)?;
        let group = |(name, size): (String, usize)| ObservationGroup {
            columns: (0..size.min(100_000)).map(|index| format!("{name}.{index}")).collect(),
            name,
        };
        let action = |(index, range)| ActionColumn {
            name: format!("action.{index}"),
            actuation: Actuation::Direct { range },
        };
        let spec = Spec {
            name: name.to_owned(),
            observations: found.observations.into_iter().map(group).collect(),
            actions: found.actions.into_iter().enumerate().map(action).collect(),
            rate_hz: found.rate_hz,
            horizon: found.horizon,
            layouts: found.layouts,
            can: Capabilities { whole_segments: true, render: found.can_render, ..Capabilities::default() },
            ..Spec::default()
        };
        check_spec(&spec)?;
        lock(&KNOWN_SPECS).push((self.recipe.clone(), spec.clone()));
        Ok(spec)
    }

    fn acquire(self: &Arc<Self>, row: usize) -> Result<RemoteEnv> {
        let mut slots = lock(&self.slots);
        let number = slots.is_taken.iter().position(|&is_taken| !is_taken).unwrap_or(slots.is_taken.len());
        if slots.workers.len() <= number % self.size {
            slots.workers.push(Arc::new(Mutex::new(Worker::start(&self.recipe, self.timeout)?)));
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
struct RemoteEnv {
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
            let line_end =
                bytes.iter().position(|&byte| byte == b'\n').context("the worker gave no answer")?;
            self.info = bytes[..line_end].to_vec();
            let numbers: Vec<_> =
                bytes[line_end + 1..].as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            ensure!(
                numbers.len() % self.row == 0,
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
        let mut row = self.next_row()?;
        let (observation, [success, terminated, truncated]) =
            (row.split_off(OUTCOME_COLUMNS), [1, 2, 3].map(|at| row[at] > 0.0));
        let end = terminated.then_some(End::Terminal).or(truncated.then_some(End::TimeLimit));
        let is_unjudged = row[1].is_nan();
        let score = Some(row[4]).filter(|score| !score.is_nan());
        Ok(Report { observation, step: Step { reward: row[0], success, is_unjudged, score, end } })
    }

    /// The instance gets a worker of its own, since a renderer's fault would end all that share one.
    fn enable_drawing(&mut self) -> Result<()> {
        let mut recipe = self.pool.recipe.clone();
        recipe["draws"] = true.into();
        let pool = Arc::new(Pool { recipe, timeout: self.pool.timeout, size: 1, slots: Mutex::default() });
        *self = pool.acquire(self.row)?;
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

//! Gymnasium environments, which run in Python workers.

mod pool;
mod trust;
mod vector;

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

pub use trust::{STORED_SETTINGS, approve_arguments, name_arguments, trust_id};

use crate::config::TaskConfig;
use crate::environment::parallel::thread_count;
use crate::environment::{ActionColumn, Actuation, Capabilities, End, Layout, ObservationGroup, Spec, Step};
use crate::external::{BackendFactory, Report, check_spec};
use crate::worker::{Program, lock};
use pool::Pool;
use vector::{World, Worlds};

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

/// Python is slow to start, and a run asks for its task several times.
static KNOWN_SPECS: Mutex<Vec<(Value, Spec)>> = Mutex::new(Vec::new());

const MAKING: [&str; 2] = ["zpolicy_making", include_str!("python/zpolicy_making.py")];
const ENVIRONMENT: [&str; 2] = ["zpolicy_environment", include_str!("python/zpolicy_environment.py")];
const SINGLE: Program =
    Program { modules: &[MAKING, ENVIRONMENT], class: "Environment", package: "gymnasium" };
const VECTOR: Program = Program {
    modules: &[MAKING, ENVIRONMENT, ["zpolicy_vector", include_str!("python/zpolicy_vector.py")]],
    class: "Worlds",
    ..SINGLE
};

pub fn open(id: &str, config: &TaskConfig) -> Result<(Spec, BackendFactory)> {
    let TaskConfig { arguments, rate_hz, success_key, success_at, score, goal_key, .. } = config;
    let rules = json!({
        "rate_hz": rate_hz, "success_key": success_key, "success_at": success_at, "score": score, "goal_key": goal_key,
    });
    let benchmarks: Value = toml::from_str(include_str!("benchmarks.toml"))?;
    // A VectorEnv is one worker, which may use every thread.
    let threads = config.worlds.map_or(1, |_| thread_count());
    let recipe = json!({
        "id": id, "arguments": arguments, "rules": rules, "benchmarks": benchmarks, "worlds": config.worlds,
        "threads": threads, "folder": trust::folder_for(id, config)?,
    });
    let (name, timeout) = (format!("gym:{id}"), config.timeout);
    let pool = Pool::new(recipe.clone(), timeout, thread_count());
    let describe = || {
        let answer = match config.worlds {
            Some(count) => Worlds::start(&recipe, timeout, count, [0; 2])?.describe()?,
            None => pool.describe()?,
        };
        let spec = spec_of(&name, serde_json::from_slice(&answer)?, config.worlds);
        check_spec(&spec)?;
        lock(&KNOWN_SPECS).push((recipe.clone(), spec.clone()));
        anyhow::Ok(spec)
    };
    let known = lock(&KNOWN_SPECS).iter().find(|(known, _)| *known == recipe).map(|(_, spec)| spec.clone());
    let spec = known.map_or_else(describe, Ok).with_context(|| format!("cannot use {name}"))?;
    let (actions, row) = (spec.actions.len(), OUTCOME_COLUMNS + spec.observation_size());
    let Some(count) = config.worlds else {
        return Ok((spec, Arc::new(move || Ok(Box::new(pool.acquire(row)?)))));
    };
    let started = Mutex::new(None);
    let world = move || {
        let mut started = lock(&started);
        if started.is_none() {
            *started = Some(Arc::new(Mutex::new(Worlds::start(&recipe, timeout, count, [actions, row])?)));
        }
        Ok(Box::new(World::new(started.clone().expect("it was just started"))) as _)
    };
    Ok((spec, Arc::new(world)))
}

fn spec_of(name: &str, found: Description, worlds: Option<usize>) -> Spec {
    let group = |(name, size): (String, usize)| ObservationGroup {
        columns: (0..size.min(100_000)).map(|index| format!("{name}.{index}")).collect(),
        name,
    };
    let action = |(index, range)| ActionColumn {
        name: format!("action.{index}"),
        actuation: Actuation::Direct { range },
    };
    Spec {
        name: name.to_owned(),
        observations: found.observations.into_iter().map(group).collect(),
        actions: found.actions.into_iter().enumerate().map(action).collect(),
        rate_hz: found.rate_hz,
        horizon: found.horizon,
        layouts: found.layouts,
        can: Capabilities {
            whole_segments: true,
            render: found.can_render,
            only_lockstep: worlds.is_some(),
            ..Capabilities::default()
        },
        ..Spec::default()
    }
}

/// Cuts an answer into its line of JSON and the rest.
fn split_line(answer: &[u8]) -> Result<(&[u8], &[u8])> {
    let end = answer.iter().position(|&byte| byte == b'\n').context("the worker gave no answer")?;
    Ok((&answer[..end], &answer[end + 1..]))
}

fn report(row: &[f32]) -> Report {
    let [success, terminated, truncated] = [1, 2, 3].map(|at| row[at] > 0.0);
    let end = terminated.then_some(End::Terminal).or(truncated.then_some(End::TimeLimit));
    let score = Some(row[4]).filter(|score| !score.is_nan());
    let step = Step { reward: row[0], success, is_unjudged: row[1].is_nan(), score, end };
    Report { observation: row[OUTCOME_COLUMNS..].to_vec(), step }
}

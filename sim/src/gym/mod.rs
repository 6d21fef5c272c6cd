//! Gymnasium environments, which run in Python workers.

mod limits;
mod parts;
mod pool;
mod trust;
mod vector;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use zpolicy_files::picture::{Span, shape_of};

pub use trust::{STORED_SETTINGS, approve_arguments, name_arguments, trust_id};

use crate::config::TaskConfig;
use crate::environment::parallel::thread_count;
use crate::environment::{
    ActionColumn, Actuation, Capabilities, End, GoalTest, ImageSpec, Layout, ObservationGroup, OneHot, Spec,
    Step,
};
use crate::external::{BackendFactory, MAX_HORIZON, Report, check_spec};
use crate::worker::{Program, lock};
use limits::Limits;
use parts::RowLayout;
use pool::Pool;
use vector::{World, Worlds};

/// A worker answers `describe` with this.
#[derive(Clone, Deserialize)]
struct Description {
    /// Each part has a name and a number of columns.
    observations: Vec<(String, usize)>,
    one_hots: Vec<OneHot>,
    /// Each has a name and axes.
    pictures: Vec<(String, Vec<usize>)>,
    /// The bounds of each picture that is not bytes.
    spans: Vec<(String, f32, f32)>,
    true_state: usize,
    text_bytes: usize,
    /// These instructions were seen at resets.
    sentences: Vec<String>,
    goal_test: Option<GoalTest>,
    /// A continuous action has a range for each number, and a discrete one a count of options for each choice.
    actions: Vec<Limits>,
    integer_actions: bool,
    choices: Vec<usize>,
    first_choices: Vec<f32>,
    rate_hz: f64,
    /// It declares this many steps.
    time_limit: Option<usize>,
    /// If it declares none, and a horizon was needed, an episode ended by itself after this many steps, or else 0.
    trial_length: Option<usize>,
    layouts: Vec<Layout>,
    can_render: bool,
    software: BTreeMap<String, String>,
}

/// A step's row begins with the reward, success or NaN, terminated, truncated, and the score or NaN.
const OUTCOME_COLUMNS: usize = 5;

/// An environment that declares no time limit gets this many steps, unless it is seen to end later by itself.
const USUAL_HORIZON: usize = 1000;

/// Python is slow to start, and a run asks for its task several times.
static DESCRIBED: Mutex<Vec<(Value, Description)>> = Mutex::new(Vec::new());

macro_rules! modules {
    ($($name:literal),*) => { &[$([$name, include_str!(concat!("python/", $name, ".py"))]),*] };
}

/// Each imports only those before it. The last two serve many worlds.
const MODULES: &[[&str; 2]] = modules![
    "zpolicy_values",
    "zpolicy_layers",
    "zpolicy_old_gym",
    "zpolicy_spaces",
    "zpolicy_actions",
    "zpolicy_scoring",
    "zpolicy_goals",
    "zpolicy_robosuite",
    "zpolicy_making",
    "zpolicy_software",
    "zpolicy_environment",
    "zpolicy_drivers",
    "zpolicy_vector"
];
const SINGLE: Program =
    Program { modules: MODULES.split_at(MODULES.len() - 2).0, class: "Environment", package: "gymnasium" };
const VECTOR: Program = Program { modules: MODULES, class: "Worlds", ..SINGLE };

/// The names of robosuite's tasks begin with this.
pub const ROBOSUITE: &str = "gym:robosuite/";

/// Also returns a sample of its instructions.
pub fn open(id: &str, config: &TaskConfig) -> Result<(Spec, BackendFactory, Vec<String>)> {
    let TaskConfig { arguments, rate_hz, success_key, success_at, score, goal_key, .. } = config;
    let rules = json!({
        "rate_hz": rate_hz, "success_key": success_key, "success_at": success_at, "score": score, "goal_key": goal_key,
    });
    let benchmarks: Value = toml::from_str(include_str!("benchmarks.toml"))?;
    // A VectorEnv is one worker, which may use every thread.
    let threads = config.worlds.map_or(1, |_| thread_count());
    let identity = json!({
        "id": id, "arguments": arguments, "rules": rules, "benchmarks": benchmarks, "worlds": config.worlds,
        "cameras": config.cameras, "state_key": config.state_key, "reads_text": config.read_text && config.worlds.is_none(),
        "threads": threads, "folder": trust::folder_for(id, config)?, "env_args": config.env_args,
    });
    let name = format!("gym:{id}");
    let timeout = config.timeout;
    // These two do not change what the environment is.
    let mut recipe = identity.clone();
    recipe["horizon"] = config.horizon.into();
    recipe["timeout"] = timeout.into();
    let needs_horizon = config.horizon.is_none();
    let pool = Pool::new(recipe.clone(), timeout, thread_count());
    let describe = || {
        let answer = match config.worlds {
            Some(count) => Worlds::start(&recipe, timeout, count, [0; 2])?.describe(needs_horizon)?,
            None => pool.describe(needs_horizon)?,
        };
        let found: Description = serde_json::from_slice(&answer)?;
        lock(&DESCRIBED).push((identity.clone(), found.clone()));
        anyhow::Ok(found)
    };
    let serves = |(known, found): &&(Value, Description)| {
        *known == identity && (!needs_horizon || found.time_limit.or(found.trial_length).is_some())
    };
    let known = lock(&DESCRIBED).iter().find(serves).map(|(_, found)| found.clone());
    let (sentences, (spec, layout)) = known
        .map_or_else(describe, Ok)
        .and_then(|found| Ok((found.sentences.clone(), spec_of(&name, found, config)?)))
        .with_context(|| format!("cannot use {name}"))?;
    let actions = spec.own_action_size();
    let row = OUTCOME_COLUMNS + layout.floats();
    let layout = Arc::new(layout);
    let Some(count) = config.worlds else {
        return Ok((spec, Arc::new(move || Ok(layout.over(pool.acquire(row)?))), sentences));
    };
    let started = Mutex::new(None);
    let world = move || {
        let mut started = lock(&started);
        if started.is_none() {
            *started = Some(Arc::new(Mutex::new(Worlds::start(&recipe, timeout, count, [actions, row])?)));
        }
        Ok(layout.over(World::new(started.clone().expect("it was just started"))))
    };
    Ok((spec, Arc::new(world), sentences))
}

fn spec_of(name: &str, found: Description, config: &TaskConfig) -> Result<(Spec, RowLayout)> {
    let group = |(name, size): (String, usize)| ObservationGroup {
        columns: (0..size.min(100_000)).map(|index| format!("{name}.{index}")).collect(),
        name,
    };
    let action = |(index, range)| ActionColumn {
        name: format!("action.{index}"),
        actuation: Actuation::Direct { range },
    };
    let options =
        std::iter::repeat_n([-1.0, 1.0], found.choices.iter().map(|&count| count.min(100_000)).sum());
    let crops = config.crops(&Vec::from_iter(found.pictures.iter().map(|(name, _)| &**name)))?;
    let picture = |((name, axes), crop): ((String, Vec<usize>), _)| {
        let [.., channels] = shape_of(&axes).with_context(|| {
            format!("{name} has the shape {axes:?}, and a picture has at least 8 pixels a side. Leave it out of task.cameras")
        })?;
        let span =
            found.spans.iter().find(|(own, ..)| *own == name).map(|&(_, low, high)| Span::new(low, high));
        Ok((ImageSpec { name, shape: [config.image_size, config.image_size, channels], crop, span }, axes))
    };
    let pictures = found.pictures.into_iter().zip(crops).map(picture).collect::<Result<Vec<_>>>()?;
    let limits = limits::replaced(&found.actions, &config.action_limits)?;
    let range = |&limits: &Limits| limits::range_of(limits, found.integer_actions);
    let horizon = found.time_limit.unwrap_or(USUAL_HORIZON.max(found.trial_length.unwrap_or(0)));
    let spec = Spec {
        name: name.to_owned(),
        images: pictures.iter().map(|(image, _)| image.clone()).collect(),
        true_state: found.true_state,
        goal_test: found.goal_test,
        observations: found.observations.into_iter().map(group).collect(),
        one_hots: found.one_hots,
        actions: limits.iter().map(range).chain(options).enumerate().map(action).collect(),
        unbounded_actions: (0..limits.len()).filter(|&column| limits[column].contains(&None)).collect(),
        integer_actions: found.integer_actions,
        choices: found.choices,
        first_choices: found.first_choices,
        rate_hz: found.rate_hz,
        horizon: horizon.min(MAX_HORIZON),
        guessed_horizon: found.time_limit.is_none().then_some(horizon),
        layouts: found.layouts,
        software: found.software,
        can: Capabilities {
            whole_segments: true,
            longer_horizon: found.time_limit.is_none(),
            render: found.can_render,
            only_lockstep: config.worlds.is_some(),
            ..Capabilities::default()
        },
        ..Spec::default()
    };
    check_spec(&spec)?;
    let layout = RowLayout {
        vector: spec.observation_size(),
        true_state: spec.true_state,
        text: found.text_bytes / 4,
        pictures,
        is_blank: config.blank,
    };
    Ok((spec, layout))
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

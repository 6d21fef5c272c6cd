//! Gymnasium environments, which run in Python workers.

mod backend;
pub(crate) mod limits;
mod ogbench;
mod pool;
mod trust;
mod vector;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use zpolicy_files::picture::{Span, shape_of};

pub use ogbench::OgBench;
pub use trust::{
    STORED_SETTINGS, approve_arguments, folder_where_named, is_named_here, name_arguments, trust_id,
};

use crate::config::TaskConfig;
use crate::environment::{ActionColumn, Capabilities, ImageSpec, Members, ObservationGroup, Spec};
use crate::external::{BackendFactory, MAX_HORIZON, Robot, check_spec};
use crate::threads::{lock, thread_count};
use crate::worker::{Program, SharingWorker};
use backend::RowLayout;
use limits::Limits;
use pool::Pool;
use vector::{World, Worlds};

/// A worker answers `describe` with this.
#[derive(Clone, Deserialize)]
struct Description {
    /// Each part has a name and a number of columns.
    observations: Vec<(String, usize)>,
    /// Each has a name and axes.
    pictures: Vec<(String, Vec<usize>)>,
    /// The bounds of each picture that is not bytes.
    spans: Vec<(String, f32, f32)>,
    text_bytes: usize,
    /// These instructions were seen at resets.
    sentences: Vec<String>,
    /// A continuous action has a range for each number, and a discrete one has none.
    actions: Vec<Limits>,
    /// It declares this many steps.
    time_limit: Option<usize>,
    /// If it declares none, and a horizon was needed, an episode ended by itself after this many steps, or else 0.
    trial_length: Option<usize>,
    can_render: bool,
    has_expert: bool,
    is_real: bool,
    /// It gives the other fields as they are.
    #[serde(flatten)]
    spec: Spec,
}

/// An environment that declares no time limit gets this many steps, unless it is seen to end later by itself.
const USUAL_HORIZON: usize = 1000;

/// Python is slow to start, and a run asks for its task several times.
static DESCRIBED: Mutex<Vec<(Value, Description)>> = Mutex::new(Vec::new());

/// A real robot is opened once, and stays open.
static ROBOTS: Mutex<Vec<(Value, Arc<Pool>)>> = Mutex::new(Vec::new());

/// Lets every real robot's environment close, once nothing else holds it.
pub fn close_robots() {
    lock(&ROBOTS).clear();
}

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
    "zpolicy_metaworld",
    "zpolicy_ogbench",
    "zpolicy_lerobot",
    "zpolicy_making",
    "zpolicy_software",
    "zpolicy_environment",
    "zpolicy_drivers",
    "zpolicy_vector"
];

/// The names of robosuite's tasks begin with this.
pub const ROBOSUITE: &str = "gym:robosuite/";

/// And those of Meta-World's tasks with this.
pub const METAWORLD: &str = "gym:metaworld/";

/// Lists the tasks of a published set, such as `gym:metaworld/MT10`.
pub fn tasks_of_set(name: &str) -> Option<Vec<String>> {
    let mut sets: BTreeMap<String, Vec<String>> = toml::from_str(include_str!("metaworld.toml")).ok()?;
    let tasks = sets.remove(&name.strip_prefix(METAWORLD)?.to_uppercase())?;
    Some(tasks.iter().map(|task| format!("{METAWORLD}{task}")).collect())
}

pub fn open(id: &str, config: &TaskConfig) -> Result<(Spec, BackendFactory)> {
    let TaskConfig { rate_hz, success_key, success_at, score, goal_key, worlds, horizon, timeout, .. } =
        config;
    let name = format!("gym:{id}");
    let ogbench = OgBench::named(&name);
    let identity = json!({
        "ogbench": ogbench.as_ref().map(OgBench::recipe).transpose()?,
        "id": id, "arguments": config.arguments, "env_args": config.env_args, "folder": trust::folder_for(id, config)?,
        "rules": { "rate_hz": rate_hz, "success_key": success_key, "success_at": success_at, "score": score, "goal_key": goal_key },
        "benchmarks": toml::from_str::<Value>(include_str!("benchmarks.toml"))?,
        "cameras": config.cameras, "state_key": config.state_key, "reads_text": config.read_text && worlds.is_none(),
        // A VectorEnv is one worker, which may use every thread.
        "worlds": worlds, "threads": worlds.map_or(1, |_| thread_count()),
    });
    // These do not change what the environment is.
    let mut recipe = identity.clone();
    recipe["horizon"] = json!(horizon);
    recipe["timeout"] = json!(timeout);
    recipe["reset_options"] = json!(config.reset_options);
    let (modules, class) = match worlds {
        Some(_) => (MODULES, "Worlds"),
        None => (&MODULES[..MODULES.len() - 2], "Environment"),
    };
    let program = Program { modules, class, package: "gymnasium", recipe, timeout: *timeout };
    let needs_horizon = horizon.is_none();
    let open = lock(&ROBOTS).iter().find(|(known, _)| *known == identity).map(|(_, pool)| pool.clone());
    let pool = open.unwrap_or_else(|| Pool::new(program.clone(), thread_count()));
    let describe = || {
        let answer = match worlds {
            Some(_) => {
                SharingWorker::start(program.clone())?.ask("describe", needs_horizon.into(), &[], 0)?.0
            }
            None => pool.acquire(0)?.ask("describe", needs_horizon.into())?,
        };
        let found: Description = serde_json::from_slice(&answer)?;
        lock(&DESCRIBED).push((identity.clone(), found.clone()));
        lock(&ROBOTS).extend(found.is_real.then(|| (identity.clone(), pool.clone())));
        anyhow::Ok(found)
    };
    let serves = |(known, found): &&(Value, Description)| {
        *known == identity && (!needs_horizon || found.time_limit.or(found.trial_length).is_some())
    };
    let known = lock(&DESCRIBED).iter().find(serves).map(|(_, found)| found.clone());
    let unusable = || format!("cannot use {name}");
    let found = known.map_or_else(describe, Ok).with_context(unusable)?;
    let sentences = found.sentences.clone();
    let (mut spec, layout) = spec_of(&name, found, config).with_context(unusable)?;
    spec.instruct(config, &sentences)?;
    if let Some(ogbench) = ogbench {
        spec.can.play = ogbench.has_oracles();
        spec.members = Members::by_seed(ogbench.goals());
    }
    let actions = spec.own_action_size();
    let row = layout.floats();
    if spec.can.real {
        let rate_hz = spec.rate_hz;
        let robot = move || {
            let only = pool
                .acquire_first(row)
                .with_context(|| format!("{name} is real, so it runs one episode at a time"))?;
            Ok(Box::new(Robot::new(layout.over(only), rate_hz)) as _)
        };
        return Ok((spec, Arc::new(robot)));
    }
    let Some(count) = *worlds else {
        return Ok((spec, Arc::new(move || Ok(layout.over(pool.acquire(row)?)))));
    };
    let started = Mutex::new(None);
    let world = move || {
        let mut started = lock(&started);
        let worlds =
            started.take().map_or_else(|| Worlds::start(program.clone(), count, actions, row), Ok)?;
        Ok(layout.over(World::new(started.insert(worlds).clone())))
    };
    Ok((spec, Arc::new(world)))
}

fn spec_of(name: &str, found: Description, config: &TaskConfig) -> Result<(Spec, Arc<RowLayout>)> {
    let group = |(name, size): &(String, usize)| ObservationGroup::new(name, 0..100_000.min(*size));
    let options =
        std::iter::repeat_n([-1.0, 1.0], found.spec.choices.iter().map(|&count| count.min(100_000)).sum());
    let crops = config.crops(&Vec::from_iter(found.pictures.iter().map(|(name, _)| name.clone())))?;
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
    let range = |&limits: &Limits| limits::range_of(limits, found.spec.integer_actions);
    let horizon = found.time_limit.unwrap_or(USUAL_HORIZON.max(found.trial_length.unwrap_or(0)));
    let spec = Spec {
        name: name.to_owned(),
        images: pictures.iter().map(|(image, _)| image.clone()).collect(),
        observations: found.observations.iter().map(group).collect(),
        actions: ActionColumn::numbered(limits.iter().map(range).chain(options)),
        unbounded_actions: (0..limits.len()).filter(|&column| limits[column].contains(&None)).collect(),
        horizon: horizon.min(MAX_HORIZON),
        guessed_horizon: found.time_limit.is_none().then_some(horizon),
        can: Capabilities {
            whole_segments: !found.is_real,
            real: found.is_real,
            longer_horizon: found.time_limit.is_none(),
            render: found.can_render && !found.is_real,
            expert: found.has_expert,
            only_lockstep: config.worlds.is_some(),
            ..Capabilities::default()
        },
        ..found.spec
    };
    check_spec(&spec)?;
    let layout = RowLayout {
        vector: spec.observation_size(),
        true_state: spec.true_state,
        text: found.text_bytes / 4,
        pictures,
        is_blank: config.blank,
    };
    Ok((spec, Arc::new(layout)))
}

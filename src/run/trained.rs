//! A checkpoint's policy, under the settings that the user asks for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::json;
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_downstream::{Draws, Hierarchy, Score, adapt_skills};
use zpolicy_kernels::Device;
use zpolicy_sim::{Split, Task, TaskConfig, approve_arguments, name_arguments};
use zpolicy_skills::Space;

use super::find_checkpoint;
use super::software::{changes_in, software};
use crate::config::{Change, Config, Layer};
use crate::process::{Log, note};

const ARGUMENTS: &str = "task.arguments";

/// What the user asked for, ready to be laid over a checkpoint's settings.
#[derive(Default)]
pub struct Request {
    /// Empty for a baseline agent.
    pub path: PathBuf,
    pub file: Layer,
    pub overrides: Layer,
}

pub struct Trained {
    pub task: Arc<Task>,
    pub hierarchy: Hierarchy,
    pub config: Config,
    pub saved: Config,
    /// Says how the code differs from what it was trained on, if it does.
    pub code_changes: Option<String>,
}

/// The request's overrides win, then the checkpoint's, then the request's file, then the
/// checkpoint's other settings.
fn requested(saved: &Config, checkpoint: &Checkpoint, request: &Request) -> Result<Config> {
    let file = request.file.only(|key| !checkpoint.header.overridden.contains(&key.name) && !key.is_path());
    let config = saved.changed(&with_trained_arguments(file.under(&request.overrides), &saved.task)?)?;
    let is_refused = |change: &&Change| change.is_fixed && !["seed", ARGUMENTS].contains(&change.key);
    if let Some(change) = config.changes_from(saved)?.iter().find(is_refused) {
        bail!("cannot change {change}, since the checkpoint was trained with it. Leave it out");
    }
    Ok(config)
}

/// Keeps each argument of training that `asked` does not name, so that only what the user gives changes the task.
fn with_trained_arguments(mut asked: Layer, trained: &TaskConfig) -> Result<Layer> {
    let given: Vec<String> =
        asked.0.get(ARGUMENTS).cloned().map_or(Ok(Vec::new()), serde_json::from_value)?;
    if given.is_empty() {
        return Ok(asked);
    }
    let name = |word: &String| word.split('=').next().map(|name| name.trim().to_owned());
    let new = |old: &String| given.iter().find(|word| name(word) == name(old)).unwrap_or(old).clone();
    let all = trained.arguments.iter().map(new).chain(given.clone()).unique().collect_vec();
    let is_named = |arguments| {
        approve_arguments(&TaskConfig { arguments, reset_options: Vec::new(), ..trained.clone() })
    };
    if is_named(trained.arguments.clone()) && is_named(given) {
        name_arguments(all.clone());
    }
    asked.set(ARGUMENTS, all)?;
    Ok(asked)
}

/// The stored horizon gives way if the changed task has another time limit.
fn with_own_horizon(config: Config, saved: &Config) -> Result<Config> {
    let own = |config: &Config| {
        anyhow::Ok(Task::new(&TaskConfig { horizon: None, ..config.task.clone() })?.spec().horizon)
    };
    let horizon = own(&config)?;
    let mut changes = Layer::default();
    changes.set_if_given("task.horizon", (horizon != own(saved)?).then_some(horizon))?;
    config.changed(&changes)
}

fn load(hierarchy: &mut Hierarchy, checkpoint: &Checkpoint, config: &Config) -> Result<()> {
    config.learner.set_exploration(hierarchy, checkpoint.header.standing.counters);
    hierarchy.load(&checkpoint.tensors).context("cannot load the checkpoint")
}

/// Loads a policy by the spec that its checkpoint stores, with no task. Returns `None` if it takes one after all: for an
/// earlier format, for the inverse kinematics of hand poses, or for settings that change the task.
pub fn alone(checkpoint: &Checkpoint, request: &Request) -> Result<Option<Hierarchy>> {
    let mut skills = checkpoint.skills(&Device::Cpu)?;
    let changes_task =
        request.overrides.0.keys().any(|&key| key.starts_with("task.") && key != "task.horizon");
    let Some(mut spec) =
        checkpoint.spec.clone().filter(|_| !changes_task && skills.description.space() == Space::Joints)
    else {
        return Ok(None);
    };
    let mut stored = checkpoint.header.config.clone();
    stored["task"] = json!({"horizon": spec.horizon});
    let mut config = requested(&Config::stored(&stored)?, checkpoint, request)?;
    config.fit(&mut skills);
    spec.horizon = config.settle_limits(spec.horizon)?;
    let no_task = || bail!("these skills need their task");
    let mut hierarchy = Hierarchy::new(&spec, no_task, skills, &config.skills, &config.policy, config.seed)?;
    config.learner.equip(&mut hierarchy, config.seed)?;
    load(&mut hierarchy, checkpoint, &config)?;
    Ok(Some(hierarchy))
}

pub fn trained(checkpoint: &Checkpoint, request: &Request, device: &Device) -> Result<Trained> {
    let stored = Config::stored(&checkpoint.header.config)?;
    let moved = stored.in_named_task(&request.overrides)?;
    let is_moved = moved.is_some();
    let saved = moved.unwrap_or(stored);
    let mut config = requested(&saved, checkpoint, request)?;
    if config.task.arguments != saved.task.arguments && config.task.horizon == saved.task.horizon {
        config = with_own_horizon(config, &saved)?;
    }
    ensure!(
        config.task.instruction.is_none() || !saved.task.vocabulary.is_empty(),
        "the policy was trained without instructions. Leave task.instruction out"
    );
    let mut skills = checkpoint.skills(device)?;
    if is_moved {
        skills = adapt_skills(skills, &*Task::new(&config.task)?, &config.demos, &config.skills)
            .with_context(|| format!("the policy does not fit {}", config.task.name))?;
    }
    let (task, mut hierarchy) = config.hierarchy(skills)?;
    if let Some(spec) = checkpoint.spec.as_ref().filter(|_| config.task.arguments != saved.task.arguments) {
        ensure!(
            spec.observation_names().eq(task.spec().observation_names())
                && spec.action_names() == task.spec().action_names(),
            "with these task.arguments the task has other observations or actions than the policy was trained on. \
             Change only what keeps those"
        );
    }
    config.check_task_can_follow(&task, &request.overrides)?;
    let code_changes =
        changes_in(software(&task, &config.learner), &checkpoint.header.software).filter(|_| !is_moved);
    for warning in config.idle_settings(&task, &request.overrides)?.iter().chain(&code_changes) {
        note(&format!("warning: {warning}"));
    }
    // A data set's z-policy was never trained, and the task may observe more than the data did.
    if !is_moved {
        load(&mut hierarchy, checkpoint, &config)?;
    }
    Ok(Trained { task, hierarchy, config, saved, code_changes })
}

/// Loads a run's last checkpoint under exact physics.
pub fn last_on_exact(run: &Path, device: &Device) -> Result<Trained> {
    let request = Request { file: Layer::from_toml("task.physics = 'exact'")?, ..Request::default() };
    let (_, mut checkpoint) = find_checkpoint(run, None, &mut Log::default())?;
    checkpoint.header.overridden.clear();
    trained(&checkpoint, &request, device)
}

/// Scores that checkpoint on the `test` placements.
pub fn score_on_test(run: &Path, device: &Device) -> Result<Score> {
    let Trained { task, hierarchy, config, .. } = last_on_exact(run, device)?;
    hierarchy.evaluate(&task, Draws::Greedy, Split::Test, config.eval.episodes, || Ok(()))
}

//! A task and its skills for a method that runs its own loop in Python.

use anyhow::{Context, Result};
use serde_json::Value;
use zpolicy_downstream::python::Sampler;
use zpolicy_downstream::{Driven, adapt_skills, scripted_count};
use zpolicy_kernels::Device;
use zpolicy_sim::Task;
use zpolicy_skills::Skills;

use crate::config::{Config, Layer, chosen};
use crate::process::Log;
use crate::run::gather;

/// SAC takes every kind of skill, and has the replay buffer and the prior that such a method wants.
const REPLAYING: &str = "
learner = { name = 'sac', kl_target = 'prior', reward = 'none', curiosity = 0, demo_starts = 0, offline_steps = 0 }
policy = { recurrent = false, memory = 'none', variable_nseg = false, residual = 'none', map = false }";

fn open(words: &[String]) -> Result<(Config, Skills)> {
    let mut config = Config::new(&chosen(words)?.under(&Layer::from_toml(REPLAYING)?))?;
    config = config.fitted_to_data(&mut Log::default())?;
    let path =
        config.skills.file.as_ref().context("give skills: a run's folder, or a task with skills.file")?;
    let skills = Skills::read(path, &Device::Cpu)?;
    let skills = adapt_skills(skills, &*Task::new(&config.task)?, &config.demos, &config.skills)
        .with_context(|| path.display().to_string())?;
    Ok((config, skills))
}

/// Returns `count` environments whose actions are z.
pub fn environments(words: &[String], count: usize) -> Result<Driven> {
    let (mut config, skills) = open(words)?;
    let (task, hierarchy) = config.hierarchy(skills)?;
    config.setup(task).driven(hierarchy, count)
}

/// Returns a replay buffer that holds the demonstrations, and warnings.
pub fn replay(words: &[String]) -> Result<(Sampler, Vec<String>)> {
    let (mut config, skills) = open(words)?;
    if let Some(share) = config.learner.own.0.get_mut("demo_share").filter(|share| **share == 0.0) {
        *share = Value::Null;
    }
    let task = Task::new(&config.task)?;
    config.skills.scripted = Some(if task.can().expert { scripted_count(&config.skills) } else { 0 });
    let mut gathered = match config.skills.demos.is_empty() && config.skills.scripted == Some(0) {
        true => Default::default(),
        false => gather(&config, true, &mut Log::default(), &Default::default())?,
    };
    let can_be_replayed =
        gathered.check_for_replay(&task, config.setup(task.clone()).replay_purpose(), true)?;
    config.learner.settle_demo_share(can_be_replayed);
    if !can_be_replayed {
        config.learner.forgo_demonstrations();
    }
    let mut trainer = config.trainer(skills)?;
    let taken = trainer.take_demonstrations(gathered.sources, &mut |_, _| Ok(()))?;
    gathered.warnings.extend(taken.warning.map(str::to_owned));
    Ok((trainer.into_sampler()?, gathered.warnings))
}

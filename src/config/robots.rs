//! Settings for a real robot, and for a data set alone.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use zpolicy_sim::{Origin, STORED_SETTINGS, Task};

use super::{Config, Layer};

/// It is past any joint's value in radians, degrees, millimetres or a servo's ticks.
const NO_LIMIT: u32 = 4096;

impl Config {
    pub fn is_data_alone(&self) -> bool {
        matches!(Origin::of(&self.task.name), Ok(Origin::Data(_)))
    }

    /// Returns the settings of a data set's policy in the task that `typed` names, if it names one.
    pub fn in_named_task(&self, typed: &Layer) -> Result<Option<Self>> {
        if !self.is_data_alone() || typed.text("task.name").is_none_or(|name| name == self.task.name) {
            return Ok(None);
        }
        // These stood in for what the environment says of itself.
        let mut all = Layer::of(self)?;
        all.0.extend(["task.observations", "task.action_limits"].map(|key| (key, json!([]))));
        all.0.extend(["task.rate_hz", "task.horizon", "policy.max_skills"].map(|key| (key, Value::Null)));
        let mut moved = Self::new(&all.under(&typed.only(|key| key.name.starts_with("task."))))?;
        moved.leave_limits_to_margin(&*Task::new(&moved.task)?);
        Ok(Some(moved))
    }

    /// Gives each action without limits ones that never act, if the margin limits it. Those of the demonstrations would
    /// snap an arm that stands outside them, where the margin leads it in or holds it.
    pub fn leave_limits_to_margin(&mut self, task: &Task) {
        let spec = task.spec();
        let word = |&action: &usize| format!("{}=-{NO_LIMIT}:{NO_LIMIT}", spec.actions[action].name);
        self.task
            .action_limits
            .extend(spec.unbounded_actions.iter().filter(|_| self.skills.margin.is_some()).map(word));
    }

    /// Refuses a run that would move a real robot in ways that nobody asked for, or that has no environment to learn in.
    pub fn check_without_simulator(&self, task: &Task) -> Result<()> {
        let name = &task.spec().name;
        let Self { train, skills, learner, .. } = self;
        if task.can().only_data {
            ensure!(
                train.episodes == Some(0) && self.pretrains() && !learner.uses_demonstrations(),
                "{name} has no environment, so its decoder is pretrained and nothing else. Leave out the length of training, \
                 skills.file, skills.decoder=none and the learner, or train on gym:ID with skills.demos"
            );
        }
        if !task.can().real {
            return Ok(());
        }
        ensure!(
            std::env::var_os(STORED_SETTINGS).is_none() && crate::process::launched() <= 1,
            "{name} is real, so it serves one `zpolicy train` at a time, and no sweep or MPI job"
        );
        ensure!(
            train.episodes.or(train.env_steps).is_some() && train.demo_multiple.is_none(),
            "{name} is real, so say how long it may run: set train.episodes or train.env_steps"
        );
        ensure!(
            train.seconds.is_none() && train.stop_at_success.is_none(),
            "{name} is real, so it is not validated, and runs while it learns. Set train.episodes or train.env_steps in \
             place of train.seconds and train.stop_at_success"
        );
        ensure!(
            learner.batch == 1 && learner.entry().pace.is_exact() && !learner.updates_between_skills(),
            "{name} is real, so it learns after each episode. Set learner.batch=1, with neither an asynchronous learner nor \
             learner.update_every"
        );
        ensure!(
            !self.pretrains() || !skills.demos.is_empty() && skills.scripted.unwrap_or(0) == 0,
            "{name} is real, so it does not play at random or by script. Give demonstrations in skills.demos"
        );
        Ok(())
    }
}

//! Whether settings fit their task and their learner. It is known before any work is done.

use anyhow::{Result, ensure};
use serde_json::Value;
use zpolicy_downstream::{check_learner, find_learner};
use zpolicy_sim::{RewardKind, Task, TaskConfig};
use zpolicy_skills::find_decoder;

use super::{Config, Key, Layer};

/// Adam's moments, a gradient and a checkpoint's copies make each weight take about 50 bytes.
const MAX_WEIGHTS: usize = 40_000_000;

impl Config {
    /// Refuses what cannot work or would mislead. Returns a warning for each of the `typed` settings that
    /// only has no effect.
    pub fn check_for_task(&self, typed: &Layer) -> Result<Vec<String>> {
        let task = Task::new(&TaskConfig { horizon: None, ..self.task.clone() })?;
        let mut settled = self.clone();
        settled.settle_offline();
        check_learner(&settled.learner, &self.policy, &task)?;
        let pretrains = self.skills.file.is_none() && self.train.init_from.is_none();
        ensure!(
            !(pretrains && find_learner(&self.learner.name)?.needs_codes)
                || find_decoder(&self.skills.decoder)?.has_codes,
            "{} chooses among discrete skills. Set skills.decoder=vq",
            self.learner.name
        );
        ensure!(
            !settled.learner.is_always_offline() || self.train.episodes.is_some(),
            "{} takes no simulator step on your demonstrations, so train.env_steps cannot end it. Set train.episodes",
            self.learner.name
        );
        let (name, own) = (&task.spec().name, task.spec().horizon);
        ensure!(
            task.can().model || self.task.reward == RewardKind::Guided,
            "{name} has one reward, so task.reward can have no effect. Leave it at guided, and choose with the environment's own task.arguments"
        );
        ensure!(
            task.can().longer_horizon
                || self.task.horizon.is_none_or(|horizon| horizon <= own)
                || !typed.0.contains_key("task.horizon"),
            "{name} ends its episodes at {own} steps, so a longer task.horizon can have no effect. Set task.arguments=max_episode_steps=N instead"
        );
        // A recurrent layer has four gates on its input and on its state.
        let (policy, decoder) = (
            if self.policy.recurrent { 8 } else { 1 },
            find_decoder(&self.skills.decoder)?.weights_per_layer,
        );
        for (section, weights) in [
            ("policy", self.policy.layers * self.policy.width.pow(2) * policy),
            ("skills", 2 * self.skills.layers * self.skills.width.pow(2) * decoder),
        ] {
            ensure!(
                weights <= MAX_WEIGHTS,
                "{section}.width and {section}.layers give about {} million weights, and the limit is {} million. Lower either",
                weights / 1_000_000,
                MAX_WEIGHTS / 1_000_000
            );
        }
        Ok(self.idle_settings(&task, typed))
    }

    pub fn idle_settings(&self, task: &Task, typed: &Layer) -> Vec<String> {
        let name = &task.spec().name;
        let own_keys = find_learner(&self.learner.name).map(|entry| (entry.settings)()).unwrap_or_default();
        let cause = |(key, _): (&Key, &Value)| {
            let is_owned = match key.name.split_once('.')? {
                ("learner", part) => {
                    own_keys.contains_key(part) || self.eval.plan && key.owners == ["planner"]
                }
                _ => key.owners.contains(&self.skills.decoder),
            };
            let cause = match &*key.name {
                "task.physics" if !task.can().fast_physics => format!("{name} has only its own physics"),
                "task.reward" if !task.can().model => format!("{name} has only its own reward"),
                _ if !is_owned && !key.owners.is_empty() => format!("it is for {}", key.owners.join(" and ")),
                _ => return None,
            };
            Some(format!("{} has no effect, since {cause}", key.name))
        };
        typed.entries().filter_map(cause).collect()
    }
}

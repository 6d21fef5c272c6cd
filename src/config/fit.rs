//! Whether settings fit their task and their learner. It is known before any work is done.

use anyhow::{Result, ensure};
use serde_json::Value;
use zpolicy_downstream::{check_learner, learners};
use zpolicy_sim::{Origin, RewardKind, Task, TaskConfig};

use super::{Config, Layer};

/// Adam's moments, a gradient and a checkpoint's copies make each weight take about 50 bytes.
const MAX_WEIGHTS: usize = 40_000_000;

impl Config {
    /// Refuses what cannot work or would mislead. Returns a warning for each of the `typed` settings that
    /// only has no effect.
    pub fn check_for_task(&self, typed: &Layer) -> Result<Vec<String>> {
        let task = Task::new(&TaskConfig { horizon: None, ..self.task.clone() })?;
        check_learner(&self.learner, &self.policy, &task)?;
        let (name, own) = (&task.spec().name, task.spec().horizon);
        ensure!(
            !task.is_outside() || self.task.reward == RewardKind::Guided,
            "{name} has one reward, so task.reward can have no effect. Leave it at guided, and choose with the environment's own task.arguments"
        );
        let is_gym = matches!(Origin::of(&self.task.name)?, Origin::Gym(_));
        ensure!(
            !is_gym
                || self.task.horizon.is_none_or(|horizon| horizon <= own)
                || !typed.0.contains_key("task.horizon"),
            "{name} ends its episodes at {own} steps, so a longer task.horizon can have no effect. Set task.arguments=max_episode_steps=N instead"
        );
        // A recurrent layer has four gates on its input and on its state.
        let per_layer = |width: usize, is_recurrent: bool| width * width * if is_recurrent { 8 } else { 1 };
        for (section, weights) in [
            ("policy", self.policy.layers * per_layer(self.policy.width, self.policy.recurrent)),
            (
                "skills",
                2 * self.skills.layers
                    * per_layer(self.skills.width, self.skills.decoder == zpolicy_skills::DecoderKind::Lstm),
            ),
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
        let cause = |(key, _): (&super::keys::Key, &Value)| {
            // The reference says whom a key is for, as in "For `sac`: …".
            let (owners, _) =
                key.help.strip_prefix("For ").and_then(|help| help.split_once(": ")).unwrap_or_default();
            let owners: Vec<_> = owners
                .split([' ', ','])
                .filter(|word| !["", "and", "or"].contains(word))
                .map(|word| word.trim_matches('`'))
                .collect();
            let are_learners =
                !owners.is_empty() && owners.iter().all(|owner| learners().any(|entry| entry.name == *owner));
            let cause = match &*key.name {
                "task.physics" if !task.has_two_physics() => format!("{name} has only its own physics"),
                "task.reward" if task.is_outside() => format!("{name} has only its own reward"),
                _ if are_learners && !owners.contains(&&*self.learner.name) => {
                    format!("it is for {}", owners.join(" and "))
                }
                _ => return None,
            };
            Some(format!("{} has no effect, since {cause}", key.name))
        };
        typed.entries().filter_map(cause).collect()
    }
}

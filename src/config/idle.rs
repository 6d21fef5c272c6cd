//! Which settings have no effect on a run, and why.

use anyhow::Result;
use serde_json::Value;
use zpolicy_sim::Task;
use zpolicy_skills::find_decoder;

use super::{Config, Key, Layer, find_key};

/// Only pretraining reads these, and a skill file does not record them.
const FOR_PRETRAINING: [&str; 9] = [
    "keep_best",
    "failures",
    "steps",
    "prior_steps",
    "batch",
    "learning_rate",
    "kl_weight",
    "held_out",
    "jitter",
];
const FOR_FROZEN_ENCODER: [&str; 5] =
    ["backbone", "backbone_folder", "encoder_steps", "encoder_targets", "encoder_features"];

/// A learner in Python has its own networks, optimiser and exploration.
const FOR_OWN_NETWORKS: [&str; 16] = [
    "learner.learning_rate",
    "learner.final_rate_share",
    "learner.exploration",
    "learner.final_exploration",
    "learner.decay_episodes",
    "learner.decay_steps",
    "learner.max_gradient_norm",
    "learner.kl_weight",
    "learner.kl_target",
    "policy.width",
    "policy.layers",
    "policy.recurrent",
    "policy.memory",
    "policy.clock",
    "policy.from_prior",
    "policy.encoder",
];

fn is_off(value: &Value) -> bool {
    value.is_null() || *value == false || *value == 0.0
}

fn is_for_learning(key: &str) -> bool {
    ["learner.", "policy.", "train."].iter().any(|section| key.starts_with(section))
        && !["train.pictures", "train.stop_at_success", "train.tracker"].contains(&key)
}

impl Config {
    pub fn decoder_ignores(&self, key: &str) -> bool {
        let Some((part, entry)) = key.strip_prefix("skills.").zip(find_decoder(&self.skills.decoder).ok())
        else {
            return false;
        };
        // Cuts of variable length are always found by a VAE.
        entry.ignores.contains(&part) && (part != "kl_weight" || self.skills.min_length.is_none())
    }

    /// Returns a warning for each of the `typed` settings that has no effect.
    pub fn idle_settings(&self, task: &Task, typed: &Layer) -> Result<Vec<String>> {
        let causes = self.idle(task, typed)?.into_iter();
        Ok(causes.map(|(key, cause)| format!("{key} has no effect, since {cause}")).collect())
    }

    /// Lists those keys of `some` that have no effect, each with the cause.
    pub(super) fn idle(&self, task: &Task, some: &Layer) -> Result<Vec<(&'static str, String)>> {
        let settled = self.clone().settled_offline();
        let all = Layer::of(&settled)?;
        let cause = |(key, value): (&'static Key, _)| {
            let cause =
                settled.by_declaration(key, &all, task).or_else(|| settled.by_task(&key.name, value, task));
            Some((&*key.name, cause.or_else(|| settled.by_settings(&key.name, value, &all))?))
        };
        Ok(some.entries().filter_map(cause).collect())
    }

    /// A key declares the learners, decoders or kind of task that own it, and any key that it goes with.
    fn by_declaration(&self, key: &Key, all: &Layer, task: &Task) -> Option<String> {
        let is_owned = match key.name.split_once('.')? {
            ("learner", part) => {
                self.learner.entry().declares(part) || self.eval.plan && key.owners == ["planner"]
            }
            ("task", _) => !task.can().model,
            _ => key.owners.contains(&self.skills.decoder),
        };
        match &key.owners[..] {
            [_, ..] if !is_owned && self.learner.is_in_python() && key.name.starts_with("learner.") => {
                Some(format!("{} takes its own settings in learner.arguments", self.learner.name))
            }
            [only] if !is_owned => Some(format!("it is for {only}")),
            [some @ .., last] if !is_owned => Some(format!("it is for {} and {last}", some.join(", "))),
            _ => {
                let switch = find_key(key.with.as_ref()?).ok()?;
                let value = &all.0[&*switch.name];
                is_off(value)
                    .then(|| format!("{} is {}", switch.name, switch.show(value).trim_end_matches(".0")))
            }
        }
    }

    fn by_task(&self, key: &str, value: &Value, task: &Task) -> Option<String> {
        let name = &task.spec().name;
        let freezes = self.skills.encoder.map(|chosen| chosen.form().is_some());
        let may_freeze = freezes.unwrap_or(!self.skills.demos.is_empty() && !task.images().is_empty());
        Some(match key {
            _ if task.can().only_data && is_for_learning(key) => "a data set alone is only cloned".into(),
            "task.physics" if !task.can().fast_physics => format!("{name} has only its own physics"),
            "task.reward" if !task.can().model && *value != "sparse" => {
                format!("{name} has only its own reward")
            }
            "task.timeout" if !task.can().whole_segments && !task.can().real => {
                "it is for gym:ID tasks and MuJoCo Warp".into()
            }
            "train.stop_at_success" | "task.end_on_success" | "task.success_at"
                if !value.is_null() && *value != false && !task.has_success().unwrap_or(true) =>
            {
                format!("{name} has no notion of success")
            }
            "task.image_size" if task.images().is_empty() => "task.cameras is empty".into(),
            "task.shuffle" | "task.one_hot" | "task.shortened" if task.orders().is_none() => {
                "task.set has no orders of goals".into()
            }
            "policy.encoder" if task.images().is_empty() || freezes == Some(true) => {
                "the policy itself reads no image".into()
            }
            "skills.shift" | "skills.colour_jitter" | "skills.grey"
                if task.images().is_empty() || freezes == Some(true) && self.skills.file.is_some() =>
            {
                "no encoder learns".into()
            }
            "policy.language" if task.spec().tokens.is_empty() && self.skills.demos.is_empty() => {
                format!("{name} has no instructions")
            }
            _ if !may_freeze && FOR_FROZEN_ENCODER.contains(&key.strip_prefix("skills.")?) => {
                "no encoder is pretrained. See skills.encoder".into()
            }
            _ => return None,
        })
    }

    fn by_settings(&self, key: &str, value: &Value, all: &Layer) -> Option<String> {
        let Self { skills, policy, learner, .. } = self;
        let entry = learner.entry();
        let pretrains = skills.file.is_none() && !skills.is_flat();
        let is_for_pretraining = match key.split_once('.')? {
            ("skills", "trim" | "learn") => !learner.uses_demonstrations(),
            ("skills", part) => FOR_PRETRAINING.contains(&part) || FOR_FROZEN_ENCODER.contains(&part),
            // A skill file's own observations are matched by those rules too.
            ("demos", part) => !learner.uses_demonstrations() && part != "observations",
            _ => false,
        };
        Some(match key {
            _ if learner.is_in_python() && FOR_OWN_NETWORKS.contains(&key) => {
                format!("{} has its own networks. See learner.arguments", learner.name)
            }
            "policy.separate_beliefs" if policy.auxiliary.len() < 2 => {
                "policy.auxiliary has fewer than two tasks".into()
            }
            "policy.recurrent" | "policy.layers" if policy.memory.is_some() => {
                "policy.memory takes the place of those layers".into()
            }
            "learner.kl_weight" if entry.declares("target_kl") && !all.0["learner.target_kl"].is_null() => {
                "learner.target_kl sets that weight".into()
            }
            "learner.kl_target" | "learner.kl_weight" if !entry.has_kl => {
                format!("{} has no KL divergence in its loss", entry.name)
            }
            "learner.kl_target" if *value == "prior" && skills.is_flat() => {
                "flat control has no prior".into()
            }
            "learner.curiosity" | "learner.reward" | "task.weights" if entry.is_supervised => {
                format!("{} reads no reward", entry.name)
            }
            "learner.discount" if entry.is_supervised && !entry.declares("lookahead") => {
                format!("{} reads no reward", entry.name)
            }
            "learner.curiosity" | "policy.residual" | "train.episodes" | "train.env_steps"
                if self.stays_offline() && !is_off(value) =>
            {
                "the run learns from demonstrations alone, for learner.offline_steps".into()
            }
            "skills.execute" if !value.is_null() && skills.is_flat() => {
                "flat control chooses at every step".into()
            }
            "skills.execute" if pretrains && skills.length.is_some() && skills.execute > skills.length => {
                format!("a segment has only {} steps", skills.length())
            }
            _ if pretrains && self.decoder_ignores(key) => format!("{} has no use for it", skills.decoder),
            _ if is_for_pretraining && skills.file.is_some() => "the skills are already trained".into(),
            _ if is_for_pretraining && skills.is_flat() => "flat control has no skills to pretrain".into(),
            _ => return None,
        })
    }
}

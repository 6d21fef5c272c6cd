//! Whether settings fit their task and their learner. It is known before any work is done.

use std::cell::LazyCell;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use zpolicy_downstream::{Trainer, as_seen, check_learner, find_learner};
use zpolicy_kernels::MAX_FILE_BYTES;
use zpolicy_sim::{RewardKind, Task, TaskConfig};
use zpolicy_skills::find_decoder;

use super::{Config, Key, Layer};

/// Adam's moments, a gradient and a checkpoint's copies make each weight take about 50 bytes.
const MAX_WEIGHTS: usize = 40_000_000;
/// Only pretraining reads these, and a skill file does not record them.
const FOR_PRETRAINING: [&str; 10] = [
    "steps",
    "prior_steps",
    "batch",
    "learning_rate",
    "kl_weight",
    "held_out",
    "jitter",
    "encoder_steps",
    "encoder_targets",
    "encoder_features",
];

/// One order in place of a set would train on it alone, even if it is held out.
pub fn check_trains_on_its_set(task: &Task) -> Result<()> {
    ensure!(
        task.orders().is_none_or(|orders| orders.fixed.is_none()),
        "a run trains on task.set, so task.goals and task.instruction are for eval, replay and play. Leave them out"
    );
    Ok(())
}

/// A member with no notion of success would count as failing in its set's total.
fn check_judged_alike(task: &Task) -> Result<()> {
    if task.has_goals() || task.spec().members.names.is_empty() {
        return Ok(());
    }
    let mut config = task.config().clone();
    let mut last = [None, None];
    for name in config.tasks_mut() {
        let alone = Task::new(&TaskConfig { name: name.clone(), ..task.config().without_set() })?;
        last[usize::from(alone.has_success()?)] = Some(name);
    }
    if let [Some(without), Some(with)] = last {
        bail!(
            "{with} has a notion of success, and {without} has none. Give it one, or take it out of the set"
        );
    }
    Ok(())
}

impl Config {
    /// Refuses what cannot work or would mislead. Returns a warning for each of the `typed` settings that
    /// only has no effect.
    pub fn check_for_task(&self, typed: &Layer) -> Result<Vec<String>> {
        let task = Task::new(&TaskConfig { horizon: None, ..self.task.clone() })?;
        let mut settled = self.clone();
        settled.settle_offline();
        check_learner(&settled.learner, &self.policy, &task)?;
        check_trains_on_its_set(&task)?;
        check_judged_alike(&task)?;
        let pretrains = self.skills.file.is_none() && self.train.init_from.is_none();
        ensure!(
            !(pretrains && find_learner(&self.learner.name)?.needs_codes)
                || find_decoder(&self.skills.decoder)?.has_codes
                || self.skills.is_flat() && task.spec().choices.len() == 1,
            "{} chooses among discrete skills. Set skills.decoder=vq",
            self.learner.name
        );
        ensure!(
            !settled.learner.is_always_offline() || self.train.episodes.is_some(),
            "{} takes no simulator step on your demonstrations, so train.env_steps cannot end it. Set train.episodes",
            self.learner.name
        );
        ensure!(
            settled.learner.offline_episodes() == 0
                || !self.skills.demos.is_empty()
                || task.can().model
                || task.can().expert,
            "{} learns from demonstrations. Give them in skills.demos",
            self.learner.name
        );
        self.check_task_can_follow(
            &task,
            &Layer::of(self)?.only(|key| key.name == "task.reward").under(typed),
        )?;
        // A recurrent layer has four gates on its input and on its state.
        let policy = if self.policy.recurrent { 8 } else { 1 };
        let decoder = find_decoder(&self.skills.decoder)?.weights_per_layer;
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
        if self.task.success_key.is_some() || self.task.score.is_some() {
            task.has_success()?;
        }
        let share = self.learner.batch.div_ceil(crate::process::launched());
        if let Some(worlds) = self.task.worlds.filter(|_| task.can().only_lockstep) {
            ensure!(
                share <= worlds,
                "{share} episodes of a batch cannot run side by side in {worlds} worlds. Lower learner.batch, or raise task.worlds"
            );
        }
        if task.can().model {
            (0..share).map(|_| task.environment()).collect::<Result<Vec<_>>>().with_context(|| {
                format!("cannot hold {share} simulations at once, one for each episode of a batch. Lower learner.batch")
            })?;
        }
        task.check_simulator()?;
        // No default sets these two, so they are the user's even if they come from a file.
        let about_success = Layer::of(self)?
            .only(|key| ["train.stop_at_success", "task.end_on_success"].contains(&&*key.name));
        let mut warnings = self.idle_settings(&task, &about_success.under(typed));
        if self.learner.uses_hindsight() && !task.images().is_empty() {
            warnings.push(
                "learner.hindsight cannot redraw a picture. Keep the goal out of the cameras' view".into(),
            );
        }
        Ok(warnings)
    }

    /// Refuses settings under which a score would pass for what it is not.
    pub fn check_task_can_follow(&self, task: &Task, typed: &Layer) -> Result<()> {
        let name = &task.spec().name;
        ensure!(
            task.can().model
                || self.task.reward == RewardKind::Guided
                || !typed.0.contains_key("task.reward"),
            "{name} has one reward, so task.reward can have no effect. Leave it at guided, and choose with the environment's own task.arguments"
        );
        if let Some(horizon) =
            self.task.horizon.filter(|_| !task.can().longer_horizon && typed.0.contains_key("task.horizon"))
        {
            let own = Task::new(&TaskConfig { horizon: None, ..self.task.clone() })?.spec().horizon;
            ensure!(
                horizon <= own,
                "{name} ends its episodes at {own} steps, so a longer task.horizon can have no effect. Set task.arguments=max_episode_steps=N instead"
            );
        }
        Ok(())
    }

    /// Refuses a replay buffer that would outgrow a checkpoint, once the length of an episode is settled.
    pub fn check_fits_a_checkpoint(&self, trainer: &Trainer) -> Result<()> {
        let settings = Layer::of(self)?;
        let replays = find_learner(&self.learner.name)?.replays() && !self.learner.is_always_offline();
        let room = settings.0.get("learner.replay").and_then(Value::as_u64).filter(|_| replays).unwrap_or(0);
        let in_episode = self.policy.max_skills.unwrap_or(1) as u64;
        let run =
            self.train.episodes.map(|episodes| episodes.saturating_mul(in_episode)).or(self.train.env_steps);
        let skills = room.min(run.unwrap_or(u64::MAX));
        let spec = as_seen(trainer.task().spec(), trainer.skills())?;
        let pixels: usize = spec.images.iter().map(|image| image.bytes()).sum();
        let row = (pixels + size_of::<f32>() * (spec.observation_size() + spec.true_state)) as u64;
        // Each episode has a last observation too, and the networks need some room.
        let most = MAX_FILE_BYTES / 10 * 9 / row.max(1) * in_episode / (in_episode + 1);
        ensure!(
            skills <= most,
            "a checkpoint holds up to {} GiB, which is {most} skills with observations of {row} bytes. Lower learner.replay \
             to that, or lower task.image_size",
            MAX_FILE_BYTES >> 30
        );
        Ok(())
    }

    pub fn decoder_ignores(&self, key: &str) -> bool {
        let part = key.strip_prefix("skills.");
        let entry = find_decoder(&self.skills.decoder).ok();
        part.zip(entry).is_some_and(|(part, entry)| entry.ignores.contains(&part))
    }

    pub fn idle_settings(&self, task: &Task, typed: &Layer) -> Vec<String> {
        let name = &task.spec().name;
        let own_keys = find_learner(&self.learner.name).map(|entry| (entry.settings)()).unwrap_or_default();
        let has_success = LazyCell::new(|| task.has_success().unwrap_or(true));
        let ready_made = match self.skills.file {
            Some(_) => Some("the skills are already trained"),
            None => self.skills.is_flat().then_some("flat control has no skills to pretrain"),
        };
        let freezes = self.skills.encoder.is_some_and(|chosen| chosen.form().is_some());
        let may_freeze = freezes
            || self.skills.encoder.is_none() && !self.skills.demos.is_empty() && !task.images().is_empty();
        let reads_demos = self.learner.uses_demonstrations().unwrap_or(true);
        let has_target_kl =
            Layer::of(self).is_ok_and(|all| all.0.get("learner.target_kl").is_some_and(Value::is_number));
        let mut settled = self.clone();
        settled.settle_offline();
        let stays_offline = self
            .train
            .episodes
            .is_some_and(|episodes| (1..=settled.learner.offline_episodes()).contains(&episodes));
        let is_for_pretraining = |name: &str| match name.split_once('.') {
            Some(("skills", part)) => {
                FOR_PRETRAINING.contains(&part) || !reads_demos && ["trim", "learn"].contains(&part)
            }
            // A skill file's own observations are matched by those rules too.
            Some(("demos", part)) => !reads_demos && part != "observations",
            _ => false,
        };
        let cause = |(key, value): (&Key, &Value)| {
            let is_on = !value.is_null() && *value != false;
            let is_owned = match key.name.split_once('.')? {
                ("learner", part) => {
                    own_keys.contains_key(part) || self.eval.plan && key.owners == ["planner"]
                }
                _ => key.owners.contains(&self.skills.decoder),
            };
            let cause = match &*key.name {
                "task.physics" if !task.can().fast_physics => format!("{name} has only its own physics"),
                "task.reward" if !task.can().model => format!("{name} has only its own reward"),
                "task.timeout" if !task.can().whole_segments => {
                    "it is for gym:ID tasks and MuJoCo Warp".to_owned()
                }
                "train.stop_at_success" | "task.end_on_success" | "task.success_at"
                    if is_on && !*has_success =>
                {
                    format!("{name} has no notion of success")
                }
                "skills.encoder_steps" | "skills.encoder_targets" | "skills.encoder_features"
                    if !may_freeze =>
                {
                    "no encoder is pretrained. See skills.encoder".to_owned()
                }
                "task.image_size" if task.images().is_empty() => "task.cameras is empty".to_owned(),
                "skills.shift" | "skills.colour_jitter" | "skills.grey"
                    if task.images().is_empty() || freezes && self.skills.file.is_some() =>
                {
                    "no encoder learns".to_owned()
                }
                "policy.encoder" if task.spec().images.is_empty() || freezes => {
                    "the policy itself reads no image".to_owned()
                }
                "policy.language" if task.spec().tokens.is_empty() && self.skills.demos.is_empty() => {
                    format!("{name} has no instructions")
                }
                "policy.separate_beliefs" if self.policy.auxiliary.len() < 2 => {
                    "policy.auxiliary has fewer than two tasks".to_owned()
                }
                "policy.map_reach" if !self.policy.map => "policy.map is false".to_owned(),
                "learner.stop_entropy" | "learner.stop_weight" if !self.policy.variable_nseg => {
                    "policy.variable_nseg is false".to_owned()
                }
                "learner.hindsight_skills" if is_owned && !self.learner.uses_hindsight() => {
                    "learner.hindsight is 0".to_owned()
                }
                "learner.kl_weight" if own_keys.contains_key("target_kl") && has_target_kl => {
                    "learner.target_kl sets that weight".to_owned()
                }
                "learner.curiosity" | "task.weights"
                    if find_learner(&self.learner.name).is_ok_and(|entry| entry.is_supervised) =>
                {
                    format!("{} reads no reward", self.learner.name)
                }
                "learner.curiosity" | "policy.residual" if is_on && *value != 0.0 && stays_offline => {
                    "the run learns from demonstrations alone, and takes no step".to_owned()
                }
                "learner.kl_target" | "learner.kl_weight"
                    if find_learner(&self.learner.name).is_ok_and(|entry| !entry.has_kl) =>
                {
                    format!("{} has no KL divergence in its loss", self.learner.name)
                }
                "task.shuffle" | "task.one_hot" | "task.shortened" if task.orders().is_none() => {
                    "task.set has no orders of goals".to_owned()
                }
                "learner.curiosity_skills" if self.learner.curiosity == 0.0 => {
                    "learner.curiosity is 0".to_owned()
                }
                "policy.recurrent" | "policy.layers" if self.policy.memory.is_some() => {
                    "policy.memory takes the place of those layers".to_owned()
                }
                "skills.multiply_scale" | "skills.multiply_time" if self.skills.multiply == 0 => {
                    "skills.multiply is 0".to_owned()
                }
                "skills.execute" if is_on && self.skills.is_flat() => {
                    "flat control chooses at every step".to_owned()
                }
                "skills.execute"
                    if ready_made.is_none() && self.skills.execute > Some(self.skills.length) =>
                {
                    format!("a segment has only {} steps", self.skills.length)
                }
                name if ready_made.is_none() && self.decoder_ignores(name) => {
                    format!("{} has no use for it", self.skills.decoder)
                }
                name if is_for_pretraining(name) => ready_made?.to_owned(),
                _ if !is_owned && !key.owners.is_empty() => match &key.owners[..] {
                    [some @ .., last] if !some.is_empty() => {
                        format!("it is for {} and {last}", some.join(", "))
                    }
                    only => format!("it is for {}", only.concat()),
                },
                _ => return None,
            };
            Some(format!("{} has no effect, since {cause}", key.name))
        };
        typed.entries().filter_map(cause).collect()
    }
}

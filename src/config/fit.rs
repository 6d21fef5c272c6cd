//! Whether settings fit their task and their learner. It is known before any work is done.

use anyhow::{Context, Result, bail, ensure};
use zpolicy_downstream::{Trainer, as_seen};
use zpolicy_kernels::{Device, MAX_FILE_BYTES};
use zpolicy_sim::{RewardKind, Task, TaskConfig};
use zpolicy_skills::{Skills, find_decoder};

use super::{Config, Layer};

/// Adam's moments, a gradient and a checkpoint's copies make each weight take about 50 bytes.
const MAX_WEIGHTS: usize = 40_000_000;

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
    if task.has_goals() || !task.spec().members.is_set() {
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
        self.check_without_simulator(&task)?;
        let mut settled = self.clone().settled_offline();
        // If a skill file cannot be read, the run says why later.
        if let Some(Ok(skills)) = self.skills.file.as_ref().map(|path| Skills::read(path, &Device::Cpu)) {
            skills.describe_in(&mut settled.skills);
        }
        settled.setup(task.clone()).check()?;
        check_trains_on_its_set(&task)?;
        check_judged_alike(&task)?;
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
        let mut warnings = self.idle_settings(&task, &about_success.under(typed))?;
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
                || self.task.reward != RewardKind::Shaped
                || !typed.0.contains_key("task.reward"),
            "{name} has no shaped reward to choose. Leave task.reward at guided for its own, which its task.arguments may change, or set sparse"
        );
        ensure!(
            self.task.reward != RewardKind::Sparse || task.can().model || task.has_success()?,
            "task.reward=sparse pays for success, and {name} reports none. Name a key of its info in task.success_key"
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
        let replays = self.learner.replays() && !self.learner.is_always_offline();
        let room = self.learner.own.0["replay"].as_u64().filter(|_| replays).unwrap_or(0);
        let in_episode = self.policy.max_skills.unwrap_or(1) as u64;
        let run =
            self.train.episodes.map(|episodes| episodes.saturating_mul(in_episode)).or(self.train.env_steps);
        let skills = room.min(run.unwrap_or(u64::MAX));
        let spec = as_seen(trainer.task().spec(), &trainer.hierarchy().skills)?;
        let pixels: usize = spec.images.iter().map(|image| image.bytes()).sum();
        let edited = trainer.hierarchy().editor.as_ref().map_or(0, |editor| editor.stored_numbers());
        let row = (pixels + size_of::<f32>() * (spec.observation_size() + spec.true_state + edited)) as u64;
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
}

//! Works out each `auto` once the skills and the task are known, and builds what the settings describe.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use zpolicy_downstream::{Hierarchy, Setup, Trainer};
use zpolicy_sim::{Origin, Task};
use zpolicy_skills::demos::is_builtin;
use zpolicy_skills::{Skills, SkillsConfig};

use super::{Config, Layer};

/// The most one-hot inputs that `policy.clock=auto` gives.
const MAX_AUTO_CLOCK: usize = 64;

pub fn has_users_demos(skills: &SkillsConfig) -> bool {
    skills.demos.iter().any(|path| !is_builtin(path))
}

impl Config {
    /// Decides whether a new run learns from its demonstrations alone.
    pub fn settled_offline(mut self) -> Self {
        self.learner.settle_offline(has_users_demos(&self.skills));
        self
    }

    /// Whether the run ends without a step of the simulator.
    pub fn stays_offline(&self) -> bool {
        let Self { learner, train, .. } = self;
        learner.is_always_offline()
            || learner.offline_steps() > 0 && train.episodes.or(train.env_steps).is_none()
    }

    pub fn pretrains(&self) -> bool {
        self.train.init_from.is_none() && self.skills.file.is_none() && !self.skills.is_flat()
    }

    /// Returns the horizon that was set, or else the one that a set number of skills fills.
    pub fn chosen_horizon(&self) -> Option<usize> {
        self.task.horizon.or(self.policy.max_skills.map(|count| count * self.skills.stride()))
    }

    /// Returns it as a run stores it. The run keeps its own copy of a task file, wherever it is moved.
    pub fn portable(&self) -> Self {
        let mut config = self.clone();
        for name in config.task.tasks_mut() {
            if let Ok(Origin::File(path)) = Origin::of(name) {
                *name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            }
        }
        config
    }

    /// Returns it as a checkpoint stores it.
    pub fn shareable(&self) -> Result<Value> {
        Ok(Layer::of(&self.portable())?.without_folders().to_json())
    }

    /// Fits the settings and the skills to each other.
    pub fn fit(&mut self, skills: &mut Skills) {
        skills.describe_in(&mut self.skills);
        skills.description.architecture.execute = self.skills.execute;
    }

    /// Works out the limits of an episode, given the horizon that would suit it.
    pub fn settle_limits(&mut self, suited: usize) -> Result<usize> {
        let horizon = *self.task.horizon.insert(self.chosen_horizon().unwrap_or(suited));
        let shortest = self.skills.min_length.unwrap_or(self.skills.stride());
        let max_skills = *self.policy.max_skills.get_or_insert(horizon.div_ceil(shortest));
        self.policy.clock.get_or_insert(max_skills.min(MAX_AUTO_CLOCK));
        Layer::of(self)
            .context("the horizon that policy.max_skills and skills.length give is too long. Lower either")?;
        Ok(horizon)
    }

    /// Works out each `auto` for these skills, and returns the task.
    fn settle(&mut self, skills: &mut Skills) -> Result<Arc<Task>> {
        self.fit(skills);
        let unhurried = Task::new(&self.task)?;
        if self.task.goals.is_empty() && self.task.set.is_empty() {
            self.task.goals = unhurried.goal_names(Default::default());
        }
        unhurried.spec().instructions.iter().for_each(|own| self.task.vocabulary.clone_from(&own.vocabulary));
        // Such a task's horizon is its expert's, and people take longer. Any other's is part of its rules.
        let suited = match unhurried.spec().horizon {
            usual if unhurried.can().expert && unhurried.can().longer_horizon => {
                usual.max(skills.description.typical_steps).next_multiple_of(self.skills.stride())
            }
            usual => usual,
        };
        let horizon = self.settle_limits(suited)?;
        // A demonstration may be a short piece of the task, or take longer than the policy may.
        let typical = skills.description.typical_steps.clamp(horizon / 8, horizon);
        self.learner.settle_discount(self.skills.stride(), typical);
        Task::new(&self.task)
    }

    pub fn setup(&self, task: Arc<Task>) -> Setup {
        let Self { skills, policy, learner, seed, .. } = self.clone();
        let ranks = if cfg!(feature = "mpi") { crate::process::launched().max(1) } else { 1 };
        Setup { task, skills, policy, learner, seed, ranks }
    }

    /// Builds an untrained trainer on these skills.
    pub fn trainer(&mut self, mut skills: Skills) -> Result<Trainer> {
        let task = self.settle(&mut skills)?;
        Trainer::new(self.setup(task), skills)
    }

    /// Builds the task, and an untrained policy on these skills with nothing to train it.
    pub fn hierarchy(&mut self, mut skills: Skills) -> Result<(Arc<Task>, Hierarchy)> {
        let task = self.settle(&mut skills)?;
        let mut hierarchy =
            Hierarchy::new(task.spec(), || Ok(task.clone()), skills, &self.skills, &self.policy, self.seed)?;
        self.learner.equip(&mut hierarchy, self.seed)?;
        Ok((task, hierarchy))
    }
}

//! The environments that the rollout loop runs over.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use zpolicy_sim::{Environment, Placement, Snapshot, Task, for_each_parallel};

use super::method::{self, BetweenSkills, TimeSpent};
use crate::agents::Agent;
use crate::episode::{Discount, Episode, SubEnv};

/// Runs batches of episodes, in environments that are kept from one batch to the next.
pub struct Rollouts {
    task: Arc<Task>,
    environments: Vec<Box<dyn Environment>>,
    /// Whether episodes keep their [`Trace`].
    pub traced: bool,
    /// The discount on the rewards inside a skill.
    pub discount: Discount,
    pub time: TimeSpent,
    /// Past this moment, episodes end as at a time limit, once a quarter of their horizon has run.
    pub deadline: Option<Instant>,
}

impl Rollouts {
    pub fn new(task: &Arc<Task>) -> Self {
        Self {
            task: task.clone(),
            environments: Vec::new(),
            traced: false,
            discount: Discount::NONE,
            time: TimeSpent::default(),
            deadline: None,
        }
    }

    /// Its episodes keep a trace, from which they can be filmed or recorded.
    pub fn traced(task: &Arc<Task>) -> Self {
        Self { traced: true, ..Self::new(task) }
    }

    /// Counts the episodes that a long list runs side by side. It is fixed, since a matrix product may round
    /// differently in a batch of another size. Another simulator's environments may be large.
    pub fn side_by_side(&self) -> usize {
        match self.task.can() {
            can if can.real => 1,
            can => self.task.config().worlds.unwrap_or(if can.model { 50 } else { 16 }),
        }
    }

    /// Refuses to move a real robot for a score that the user did not ask for.
    pub fn check_is_simulated(&self) -> Result<()> {
        let name = &self.task.spec().name;
        ensure!(
            !self.task.can().real,
            "{name} is real, and this would run episodes of its own. Use `zpolicy train` or `zpolicy eval`"
        );
        Ok(())
    }

    /// Runs one episode for each placement, in their order.
    pub fn run(&mut self, agent: &mut dyn Agent, placements: &[Placement]) -> Result<Vec<Episode>> {
        self.run_from(&[], agent, placements, &mut |_| Ok(()))
    }

    /// An episode that has a state in `starts` goes on from that, under its placement's rules.
    pub fn run_from(
        &mut self,
        starts: &[Option<&Snapshot>],
        agent: &mut dyn Agent,
        placements: &[Placement],
        between: BetweenSkills,
    ) -> Result<Vec<Episode>> {
        if starts.iter().any(Option::is_some) {
            self.task.check_has_model()?;
        }
        while self.environments.len() < placements.len() {
            self.environments.push(self.task.environment()?);
        }
        let started = Instant::now();
        let envs = self.environments.iter_mut().zip(placements);
        let mut envs: Vec<_> = envs
            .map(|(environment, &placement)| SubEnv::new(&mut **environment, placement, self.deadline))
            .collect();
        for_each_parallel(&mut envs, |index, env| {
            env.reset(starts.get(index).copied().flatten(), self.traced)
        })?;
        agent.begin(placements)?;
        self.time.resetting += started.elapsed();
        method::collect(agent, &mut envs, between, self.discount, &mut self.time)?;
        Ok(envs.into_iter().map(|env| env.episode).collect())
    }
}

//! What must hold of a run's settings before any work is done.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zpolicy_sim::Task;

use crate::data::Purpose;
use crate::learners::{LEARNERS, LearnerConfig, find_learner};
use crate::policy::{AuxiliaryTask, ObservationSpace, PolicyConfig};

/// Returns what a learner's replay buffer wants demonstrations for.
pub fn replay_purpose(learner: &LearnerConfig) -> Result<Purpose> {
    Ok(if find_learner(&learner.name)?.is_supervised {
        Purpose::Cloning
    } else if learner.uses_hindsight() {
        Purpose::Hindsight
    } else if learner.offline_episodes() > 0 {
        Purpose::Offline
    } else {
        Purpose::Replay
    })
}

/// Refuses a learner that cannot train this policy on this task.
pub fn check_learner(learner: &LearnerConfig, policy: &PolicyConfig, task: &Arc<Task>) -> Result<()> {
    let entry = find_learner(&learner.name)?;
    let able: Vec<_> = LEARNERS.iter().filter(|entry| entry.learns_to_stop).map(|entry| entry.name).collect();
    ensure!(
        entry.learns_to_stop || !policy.variable_nseg,
        "{} does not learn when to stop. Set policy.variable_nseg=false, or use {}",
        entry.name,
        able.join(" or ")
    );
    ensure!(
        entry.pace.is_exact() || policy.residual.is_none(),
        "{} cannot train a residual policy. Set policy.residual=none, or use ppo",
        entry.name
    );
    ensure!(
        entry.pace.is_exact() || !task.can().only_lockstep,
        "the actors of {} each need a simulator of their own. Set task.worlds=none, or use ppo",
        entry.name
    );
    AuxiliaryTask::parse_all(policy, &ObservationSpace::of(task.spec()))?;
    ensure!(
        !policy.map || learner.uses_hindsight(),
        "policy.map needs a policy that reaches any goal. Set learner.name=sac and learner.hindsight=0.8"
    );
    ensure!(
        !policy.map || policy.residual.is_none(),
        "a residual policy would not see the goals of policy.map. Set policy.residual=none"
    );
    ensure!(
        learner.demo_starts == 0.0 || task.orders().is_none(),
        "learner.demo_starts follows one order of goals, and task.set has several. Set learner.demo_starts=0"
    );
    let teacher = entry
        .teacher
        .filter(|_| !learner.is_always_offline())
        .map(|build| build(task, learner, learner.schedule(0), 0));
    teacher.transpose().map(drop).with_context(|| format!("cannot use {}", entry.name))
}

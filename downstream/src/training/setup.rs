//! All that a run is made from.

use std::sync::Arc;

use anyhow::Result;
use zpolicy_sim::Task;
use zpolicy_skills::SkillsConfig;

use crate::agents::Hierarchy;
use crate::data::Purpose;
use crate::distributed::ProcessGroup;
use crate::episode::{Batch, Counters};
use crate::learners::{Build, LearnerConfig};
use crate::policy::{PolicyConfig, ZPolicy};
use crate::rollout::Driven;
use crate::update::{Learner, UpdateContext};

#[derive(Clone)]
pub struct Setup {
    pub task: Arc<Task>,
    pub skills: SkillsConfig,
    pub policy: PolicyConfig,
    pub learner: LearnerConfig,
    pub seed: u64,
    /// The processes that share the run.
    pub ranks: usize,
}

impl Setup {
    /// `parts` holds what the learner has equipped.
    pub(super) fn build_learner(
        &self,
        config: &LearnerConfig,
        policy: &ZPolicy,
        parts: Option<&Hierarchy>,
    ) -> Result<Box<dyn Learner>> {
        let LearnerConfig { name, batch, own, .. } = config;
        (config.entry().build)(Build {
            name,
            batch: *batch,
            own,
            policy,
            editor: parts.and_then(|parts| parts.editor.as_ref()),
            guest: parts.and_then(|parts| parts.guest.as_ref()),
            task: &self.task,
            seed: self.seed,
        })
    }

    pub(super) fn context<'a>(
        &self,
        hierarchy: &'a Hierarchy,
        batch: &'a Batch,
        counters: Counters,
        group: &'a ProcessGroup,
    ) -> UpdateContext<'a> {
        UpdateContext {
            policy: &hierarchy.policy,
            editor: hierarchy.editor.as_ref(),
            batch,
            schedule: self.learner.schedule(counters),
            discount: self.learner.discount(&hierarchy.skills),
            discount_inside: self.learner.discount_inside(&hierarchy.skills),
            group,
            seed: self.seed,
        }
    }

    /// Returns `count` environments that the caller steps by z.
    pub fn driven(&self, hierarchy: Hierarchy, count: usize) -> Result<Driven> {
        let discount = self.learner.discount_inside(&hierarchy.skills);
        Driven::new(self.task.clone(), hierarchy, self.skills.actions, discount, count)
    }

    /// Returns what a learner's replay buffer wants demonstrations for.
    pub fn replay_purpose(&self) -> Purpose {
        if self.learner.entry().is_supervised || self.learner.only_refits_demonstrations() {
            Purpose::Cloning
        } else if self.learner.uses_hindsight() {
            Purpose::Hindsight
        } else if self.learner.offline_steps() > 0 {
            Purpose::Offline
        } else {
            Purpose::Replay
        }
    }
}

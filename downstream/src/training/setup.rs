//! All that a run is made from.

use std::sync::Arc;

use anyhow::Result;
use zpolicy_sim::Task;
use zpolicy_skills::SkillsConfig;

use crate::agents::{Editor, Hierarchy};
use crate::data::Purpose;
use crate::distributed::ProcessGroup;
use crate::episode::{Batch, Counters};
use crate::learners::{Build, LearnerConfig};
use crate::policy::{PolicyConfig, ZPolicy};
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
    pub(super) fn build_learner(
        &self,
        config: &LearnerConfig,
        policy: &ZPolicy,
        editor: Option<&Editor>,
    ) -> Result<Box<dyn Learner>> {
        let LearnerConfig { name, batch, own, .. } = config;
        (config.entry().build)(Build {
            name,
            batch: *batch,
            own,
            policy,
            editor,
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

//! What a learner declares of itself.

use std::sync::Arc;

use anyhow::Result;
use zpolicy_sim::Task;
use zpolicy_skills::own_settings::{Keys, OwnSettings};

use super::LearnerConfig;
use crate::agents::{Editor, Guest, Hierarchy};
use crate::policy::ZPolicy;
use crate::update::Learner;

/// What a learner is built from.
#[derive(Clone, Copy)]
pub struct Build<'a> {
    pub name: &'a str,
    /// Episodes in each update.
    pub batch: usize,
    pub own: &'a OwnSettings,
    pub policy: &'a ZPolicy,
    pub editor: Option<&'a Editor>,
    pub guest: Option<&'a Arc<Guest>>,
    pub task: &'a Arc<Task>,
    pub seed: u64,
}

type Builder = fn(Build) -> Result<Box<dyn Learner>>;

/// What a learner or a setting may ask of the rest of a run. `training/needs.rs` checks and explains each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    Codes,
    NoStop,
    OneProcess,
    Replay,
    Hindsight,
    OneLength,
    Segments,
    OneOrder,
    OpenLoopJoints,
    Demonstrations,
    OwnEpisodes,
    Expert,
    Snapshots,
    GoalSpace,
    TrueState,
    Vector,
    OwnNetworks,
    InTurn,
}

/// How collecting and learning take turns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// A batch is collected, by any number of ranks, and then one process updates.
    InTurn,
    /// Like `InTurn`, but each rank works out the gradients of its own share too.
    Shared,
    /// Actors collect while the learner updates.
    Overlapped,
    /// Actors collect, and work out the gradients too.
    Delegated,
}

impl Pace {
    /// Whether a run repeats and resumes bit for bit. One test holds every such learner to it.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::InTurn | Self::Shared)
    }
}

pub struct LearnerEntry {
    pub name: &'static str,
    pub pace: Pace,
    pub needs: &'static [Need],
    /// What `learner.offline_steps=auto` is for it.
    pub offline_steps: u64,
    /// Whether it learns from labels, and reads no reward.
    pub is_supervised: bool,
    /// Whether its loss holds z's KL divergence.
    pub has_kl: bool,
    /// The `learner.*` keys that it declares.
    pub settings: Keys,
    /// The settings that go with it unless the user gives others, as TOML.
    pub words: &'static str,
    /// The names of the metrics in its gradients, in the order of their columns.
    pub metrics: &'static [&'static str],
    pub(crate) build: Builder,
    /// Adds its own parts of the policy to a hierarchy, given its settings and the seed.
    pub(crate) equip: fn(&LearnerConfig, &mut Hierarchy, u64) -> Result<()>,
}

impl LearnerEntry {
    pub(super) const fn new(name: &'static str, metrics: &'static [&'static str], build: Builder) -> Self {
        Self {
            name,
            pace: Pace::InTurn,
            needs: &[],
            offline_steps: 0,
            is_supervised: false,
            has_kl: true,
            settings: serde_json::Map::new,
            words: "",
            metrics,
            build,
            equip: |_, _, _| Ok(()),
        }
    }

    pub fn declares(&self, key: &str) -> bool {
        (self.settings)().contains_key(key)
    }
}

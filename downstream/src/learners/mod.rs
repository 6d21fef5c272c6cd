//! Learning rules. A new one is a file, its `mod` line
//! and an entry in [`LEARNERS`].

mod a3c;
pub mod added;
mod appo;
mod cloning;
mod config;
mod dqn;
mod iql;
mod planner;
mod ppo;
#[cfg(test)]
mod pytorch;
mod reinforce;
mod sac;

use std::sync::Arc;

use anyhow::{Context, Result};
use zpolicy_sim::Task;
use zpolicy_skills::own_settings::Keys;

pub use config::LearnerConfig;
pub(crate) use planner::search;
pub(crate) use ppo::ENTRY as PPO;

use crate::agents::Teacher;
use crate::policy::ZPolicy;
use crate::update::{Learner, Schedule};

/// The first is the default.
pub static LEARNERS: &[LearnerEntry] = &[
    reinforce::ENTRY,
    ppo::ENTRY,
    sac::ENTRY,
    dqn::ENTRY,
    iql::ENTRY,
    cloning::BC,
    cloning::DAGGER,
    planner::ENTRY,
    appo::ENTRY,
    a3c::ENTRY,
];

/// Takes the settings, the policy to train and the run's seed.
type Builder = fn(&LearnerConfig, &ZPolicy, u64) -> Result<Box<dyn Learner>>;
/// Fails, saying why, if the teacher cannot work on this task.
type TeacherBuilder = fn(&Arc<Task>, &LearnerConfig, Schedule, u64) -> Result<Box<dyn Teacher>>;

/// How collecting and learning take turns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// One process collects a batch, and then updates.
    InTurn,
    /// Like `InTurn`, but several ranks can each collect a share of the batch.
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
    /// Whether it can learn the stop head.
    pub learns_to_stop: bool,
    /// Whether z must be discrete.
    pub needs_codes: bool,
    /// Whether it learns from the user's demonstrations alone, when there are any.
    pub clones_data: bool,
    /// Whether it learns from labels, and reads no reward.
    pub is_supervised: bool,
    /// Whether its loss holds z's KL divergence.
    pub has_kl: bool,
    /// The `learner.*` keys that it declares.
    pub settings: Keys,
    /// Values of any keys that suit it, as TOML.
    pub defaults: &'static str,
    /// Overrides of `defaults` for flat control, as TOML.
    pub flat_defaults: &'static str,
    /// The names of the metrics in its gradients, in the order of their columns.
    pub(crate) metrics: &'static [&'static str],
    pub(crate) build: Builder,
    /// Builds the teacher that labels the policy's choices during collection.
    pub(crate) teacher: Option<TeacherBuilder>,
}

impl LearnerEntry {
    const fn new(name: &'static str, metrics: &'static [&'static str], build: Builder) -> Self {
        let pace = Pace::InTurn;
        let settings = serde_json::Map::new;
        Self {
            name,
            pace,
            learns_to_stop: false,
            needs_codes: false,
            clones_data: false,
            is_supervised: false,
            has_kl: true,
            settings,
            defaults: "",
            flat_defaults: "",
            metrics,
            build,
            teacher: None,
        }
    }

    pub fn replays(&self) -> bool {
        (self.settings)().contains_key("replay")
    }
}

/// Lists the built-in ones, and then any that a program has added.
pub fn learners() -> impl Iterator<Item = &'static LearnerEntry> {
    LEARNERS.iter().chain(added::entries())
}

pub fn find_learner(name: &str) -> Result<&'static LearnerEntry> {
    learners().find(|learner| learner.name == name).with_context(|| format!("there is no learner `{name}`"))
}

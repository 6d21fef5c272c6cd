//! Learning rules. A new one is a new file and a line in [`LEARNERS`].

mod baseline;
mod config;
mod reinforce;
mod table;

use anyhow::{Context, Result};
use candle_core::Tensor;
use zpolicy_kernels::State;

pub use config::{LearnerConfig, Schedule};

use crate::episode::Batch;
use crate::policy::ZPolicy;

/// The first is the default.
pub static LEARNERS: &[LearnerEntry] = &[reinforce::ENTRY];

/// Takes the settings, the policy to train and the run's seed.
type Builder = fn(&LearnerConfig, &ZPolicy, u64) -> Result<Box<dyn Learner>>;

pub struct LearnerEntry {
    pub name: &'static str,
    /// Whether a run repeats and resumes bit for bit. One test holds every such learner to it.
    pub is_exact: bool,
    /// The names of [`Gradients::metrics`].
    pub(crate) metrics: &'static [&'static str],
    pub(crate) build: Builder,
}

pub struct Gradients {
    /// One flat vector for each network that the learner trains, the z-policy first.
    pub vectors: Vec<Tensor>,
    pub metrics: Vec<f64>,
}

pub trait Learner {
    /// Changes no weight, so that several processes can average their results first.
    fn gradients(&mut self, policy: &ZPolicy, batch: &Batch, schedule: Schedule) -> Result<Gradients>;

    /// Returns the norm of the z-policy's gradient before clipping.
    fn apply(&mut self, policy: &ZPolicy, gradients: &Gradients, schedule: Schedule) -> Result<f64>;

    /// All that later updates depend on.
    fn save(&self) -> Result<State>;

    fn load(&mut self, state: &State) -> Result<()>;
}

pub fn find_learner(name: &str) -> Result<&'static LearnerEntry> {
    LEARNERS
        .iter()
        .find(|learner| learner.name == name)
        .with_context(|| format!("there is no learner `{name}`"))
}

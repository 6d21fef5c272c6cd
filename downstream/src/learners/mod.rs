//! Learning rules. A new one is a new file and a line in [`LEARNERS`].

mod a3c;
pub mod added;
mod appo;
mod baseline;
mod cloning;
mod config;
mod discount;
mod network;
mod ppo;
#[cfg(test)]
mod pytorch;
mod reinforce;
mod replay;
mod sac;
mod table;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use candle_core::Tensor;
use zpolicy_kernels::State;
use zpolicy_sim::Task;

pub use config::{KlTarget, LearnerConfig, Schedule};
pub use discount::Discount;
pub(crate) use ppo::ENTRY as PPO;
use replay::Replay;

use crate::advisors::Advisor;
use crate::episode::Batch;
use crate::policy::ZPolicy;
use crate::team::Team;

/// The first is the default.
pub static LEARNERS: &[LearnerEntry] = &[
    reinforce::ENTRY,
    ppo::ENTRY,
    sac::ENTRY,
    cloning::BC,
    cloning::DAGGER,
    cloning::PLANNER,
    appo::ENTRY,
    a3c::ENTRY,
];

/// Takes the settings, the policy to train and the run's seed.
type Builder = fn(&LearnerConfig, &ZPolicy, u64) -> Result<Box<dyn Learner>>;
type AdvisorBuilder = fn(&Arc<Task>, &LearnerConfig, Schedule, u64) -> Box<dyn Advisor>;

/// How collecting and learning take turns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// A batch, then its update, in one process.
    InTurn,
    /// The same, and ranks can share each batch out.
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
    /// Whether it has a replay buffer.
    pub replays: bool,
    /// Settings that suit it, as TOML. They lie under the user's, and over the task's unless those name it.
    pub defaults: &'static str,
    /// Those that lie over them for flat control.
    pub flat_defaults: &'static str,
    /// The names of [`Gradients::metrics`].
    pub(crate) metrics: &'static [&'static str],
    pub(crate) build: Builder,
    /// Who advises the policy while it collects.
    pub(crate) advisor: Option<AdvisorBuilder>,
}

/// All that one update learns from.
pub struct Lesson<'a> {
    pub policy: &'a ZPolicy,
    pub batch: &'a Batch,
    pub schedule: Schedule,
    pub discount: Discount,
    /// The batch is this rank's share.
    pub team: &'a Team,
}

/// In a team, this rank's part of each sum.
pub struct Gradients {
    /// One flat vector for each network that the learner trains, the z-policy first.
    pub vectors: Vec<Tensor>,
    pub metrics: Vec<f64>,
}

pub trait Learner {
    /// Takes in a new batch, and returns how many gradient steps to take on it.
    fn prepare(&mut self, _: &Lesson) -> Result<usize> {
        Ok(1)
    }

    /// Changes no weight, so that several processes can add up their results first.
    fn gradients(&mut self, lesson: &Lesson, step: usize) -> Result<Gradients>;

    /// Returns the norm of the z-policy's gradient before clipping.
    fn apply(&mut self, lesson: &Lesson, gradients: &Gradients) -> Result<f64>;

    fn replay(&mut self) -> Option<&mut Replay> {
        None
    }

    /// All that later updates depend on.
    fn save(&self) -> Result<State>;

    fn load(&mut self, state: &State) -> Result<()>;
}

/// The built-in ones, and then any that a program has added.
pub fn learners() -> impl Iterator<Item = &'static LearnerEntry> {
    LEARNERS.iter().chain(added::entries())
}

pub fn find_learner(name: &str) -> Result<&'static LearnerEntry> {
    learners().find(|learner| learner.name == name).with_context(|| format!("there is no learner `{name}`"))
}

/// Takes all of an update's steps, or just one with gradients that are `given`. Returns the means of
/// the metrics called `names`, and of the gradient's norm.
pub fn learn(
    learner: &mut dyn Learner,
    names: &[&str],
    lesson: &Lesson,
    mut given: Option<Gradients>,
) -> Result<Vec<f64>> {
    const FIX: &str = "Lower learner.learning_rate, or set learner.max_gradient_norm";
    let (steps, mut means) = (learner.prepare(lesson)?, vec![0.0; names.len() + 1]);
    for step in 0..steps {
        let gradients = given.take().map_or_else(|| learner.gradients(lesson, step), Ok)?;
        let gradients = lesson.team.add_up(gradients)?;
        if let Some((name, value)) =
            names.iter().zip(&gradients.metrics).find(|(_, value)| !value.is_finite())
        {
            bail!("{name} is {value}. {FIX}");
        }
        let norm = learner.apply(lesson, &gradients).map_err(|error| anyhow::anyhow!("{error}. {FIX}"))?;
        let values = gradients.metrics.into_iter().chain([norm]);
        means.iter_mut().zip(values).for_each(|(mean, value)| *mean += value / steps as f64);
    }
    Ok(means)
}

/// The values of scalar tensors, as metrics.
fn numbers<const N: usize>(scalars: [&Tensor; N]) -> Result<Vec<f64>> {
    scalars.into_iter().map(|scalar| Ok(scalar.to_scalar::<f32>()?.into())).collect()
}

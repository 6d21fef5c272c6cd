//! What the rollout loop needs of whoever acts.

mod baselines;
mod skilled;

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Environment, Placement};

pub use baselines::{RandomAgent, ScriptedAgent};
pub use skilled::{Draws, SkilledAgent};

use crate::episode::Choice;

/// Runs one skill on a physics thread.
pub trait Controller: Send {
    fn is_finished(&self) -> bool;

    /// Writes the next control step's action. It may read the environment, and must not step it.
    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()>;
}

pub struct Skill {
    pub choice: Choice,
    pub controller: Box<dyn Controller>,
}

/// Chooses skills for a batch of episodes.
pub trait Agent {
    /// Forgets the batch before.
    fn begin(&mut self, placements: &[Placement]) -> Result<()>;

    /// One skill for each episode, given its observation and measured pose. Episodes that have
    /// ended are asked too, so that a batch keeps its shape.
    fn choose(&mut self, observations: &[&[f32]], poses: &[&[f32]]) -> Result<Vec<Skill>>;

    fn max_skills(&self) -> usize;
}

/// An episode's own stream for the agent's draws.
fn stream(seed: u64, placement: Placement) -> Stream {
    Stream::new(seed, &format!("acting in {}", placement.split.name()), placement.episode)
}

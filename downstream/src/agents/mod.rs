//! What the rollout loop needs of whoever acts.

mod baselines;
mod play;
mod residual;
mod skilled;

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Environment, Placement};

pub use baselines::{RandomAgent, ScriptedAgent};
pub use play::Players;
pub use residual::Residual;
pub use skilled::{Draws, SkilledAgent};

use crate::episode::{Choice, Segment};
use crate::rollout::Lane;

/// Runs one skill on a physics thread.
pub trait Controller: Send {
    fn is_finished(&self) -> bool;

    /// Writes the next control step's action. It may read the environment, and must not step it.
    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()>;

    /// [steps × actions]: all that it will do, if that does not depend on what happens.
    fn known_actions(&self) -> Option<Vec<f32>> {
        None
    }

    /// What a residual policy chose in the latest step.
    fn take_correction(&mut self) -> Option<Segment> {
        None
    }
}

pub struct Skill<'a> {
    pub choice: Choice,
    pub controller: Box<dyn Controller + 'a>,
}

/// Chooses skills for a batch of episodes.
pub trait Agent {
    /// Forgets the batch before.
    fn begin(&mut self, placements: &[Placement]) -> Result<()>;

    /// Adds to each lane's present situation, before every choice and after the last skill.
    fn perceive(&self, _: &mut [Lane]) -> Result<()> {
        Ok(())
    }

    /// One skill for each lane. Those that have ended are asked too, so that a batch keeps its shape.
    fn choose(&mut self, lanes: &mut [Lane]) -> Result<Vec<Skill<'_>>>;

    fn max_skills(&self) -> usize;

    /// The control steps that it has simulated on the side, to plan.
    fn imagined_steps(&self) -> u64 {
        0
    }
}

/// An episode's own stream for one purpose.
pub(crate) fn stream(seed: u64, purpose: &str, placement: Placement) -> Stream {
    Stream::new(seed, &format!("{purpose} in {}", placement.split.name()), placement.episode)
}

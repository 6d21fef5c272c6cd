//! What the loop needs of whoever acts.

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Environment, Placement};
use zpolicy_skills::{Decoded, KnownSteps};

use super::SubEnv;
use crate::episode::{Choice, Transition};

/// Runs one skill on a physics thread.
pub trait Controller: Send {
    fn is_finished(&self) -> bool;

    /// Writes the next control step's action. It may read the environment, and must not step it.
    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()>;

    /// Returns all that it will do, if a simulator can follow that alone.
    fn known_steps(&self) -> Option<KnownSteps> {
        None
    }

    /// Returns what a residual policy chose in the latest step.
    fn take_correction(&mut self) -> Option<Transition> {
        None
    }
}

pub type Controllers<'a> = Vec<Box<dyn Controller + 'a>>;

/// Acts in a batch of episodes. Those that have ended are asked too, so that a batch keeps its shape.
/// The defaults are for an agent without skills, whose one controller lasts the whole episode.
pub trait Agent {
    /// Resets the agent for a new batch of episodes.
    fn begin(&mut self, _: &[Placement]) -> Result<()> {
        Ok(())
    }

    /// Adds what only this agent needs to each present observation, such as the skill prior and a frozen
    /// encoder's estimates.
    fn complete_observations(&self, _: &mut [SubEnv]) -> Result<()> {
        Ok(())
    }

    fn choose(&mut self, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        Ok(vec![Choice::default(); envs.len()])
    }

    fn decode(&self, _: &[Choice], _: &[SubEnv]) -> Result<Option<Decoded>> {
        Ok(None)
    }

    fn controllers(
        &mut self,
        choices: &[Choice],
        segments: Option<Decoded>,
        envs: &[SubEnv],
    ) -> Result<Controllers<'_>>;

    fn max_skills(&self) -> usize {
        1
    }

    /// Counts the control steps that it has simulated on the side, to plan.
    fn imagined_steps(&self) -> u64 {
        0
    }
}

/// Returns an episode's own random stream for one purpose.
pub fn stream(seed: u64, purpose: &str, placement: Placement) -> Stream {
    Stream::new(seed, &format!("{purpose} in {}", placement.split.name()), placement.episode)
}

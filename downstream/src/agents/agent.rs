//! What the loop needs of whoever acts.

use anyhow::Result;
use zpolicy_sim::Placement;
use zpolicy_skills::Decoded;

use crate::episode::{Choice, SubEnv};
use crate::execution::{Controller, Controllers};

/// Acts in a batch of episodes. Those that have ended are asked too, so that a batch keeps its shape.
/// The defaults are for an agent without skills.
pub trait Agent {
    /// Resets the agent for a new batch of episodes.
    fn begin(&mut self, _: &[Placement]) -> Result<()> {
        Ok(())
    }

    /// Adds what only this agent needs to each present observation, such as the skill prior.
    fn complete_observations(&mut self, _: &mut [SubEnv]) -> Result<()> {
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
}

/// An agent without skills, whose one controller lasts the whole episode.
pub trait StepAgent {
    fn controller(&self, placement: Placement) -> impl Controller;
}

impl<A: StepAgent> Agent for A {
    fn controllers(&mut self, _: &[Choice], _: Option<Decoded>, envs: &[SubEnv]) -> Result<Controllers<'_>> {
        Ok(envs.iter().map(|env| Box::new(self.controller(env.episode.placement)) as _).collect())
    }
}

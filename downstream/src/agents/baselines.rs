//! Agents to compare a policy with. Each acts through one skill that lasts the whole episode.

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Environment, Placement};

use super::StepAgent;
use crate::episode::stream;
use crate::execution::Controller;

/// Draws every action uniformly, at every step.
pub struct RandomAgent {
    pub seed: u64,
}

/// The task's scripted expert.
pub struct ScriptedAgent;

impl StepAgent for RandomAgent {
    fn controller(&self, placement: Placement) -> impl Controller {
        stream(self.seed, "acting", placement)
    }
}

impl StepAgent for ScriptedAgent {
    fn controller(&self, _: Placement) -> impl Controller {
        Self
    }
}

impl Controller for Stream {
    fn act(&mut self, _: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        action.fill_with(|| self.symmetric(1.0));
        Ok(())
    }
}

impl Controller for ScriptedAgent {
    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        environment.expert_action(action)
    }
}

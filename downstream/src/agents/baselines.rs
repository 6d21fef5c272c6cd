//! Agents to compare a policy with. Each acts through one skill that lasts the whole episode.

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::Environment;
use zpolicy_skills::Decoded;

use super::Agent;
use crate::episode::{Choice, SubEnv, stream};
use crate::execution::{Controller, Controllers};

/// Draws every action uniformly, at every step.
pub struct RandomAgent {
    pub seed: u64,
}

/// The task's scripted expert.
pub struct ScriptedAgent;

impl Agent for RandomAgent {
    fn controllers(&mut self, _: &[Choice], _: Option<Decoded>, envs: &[SubEnv]) -> Result<Controllers<'_>> {
        Ok(envs.iter().map(|env| Box::new(stream(self.seed, "acting", env.episode.placement)) as _).collect())
    }
}

impl Agent for ScriptedAgent {
    fn controllers(&mut self, _: &[Choice], _: Option<Decoded>, envs: &[SubEnv]) -> Result<Controllers<'_>> {
        Ok(envs.iter().map(|_| Box::new(ScriptedAgent) as _).collect())
    }
}

impl Controller for Stream {
    fn is_finished(&self) -> bool {
        false
    }

    fn act(&mut self, _: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        action.fill_with(|| self.symmetric(1.0));
        Ok(())
    }
}

impl Controller for ScriptedAgent {
    fn is_finished(&self) -> bool {
        false
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        environment.expert_action(action)
    }
}

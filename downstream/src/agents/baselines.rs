//! Agents to compare a policy with. Each acts through one skill that lasts the whole episode.

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Environment, Placement};

use super::{Agent, Controller, Skill, stream};
use crate::episode::Choice;
use crate::rollout::Lane;

/// Draws every action uniformly, at every step.
pub struct RandomAgent {
    seed: u64,
    placements: Vec<Placement>,
}

/// The task's scripted expert.
pub struct ScriptedAgent;

impl RandomAgent {
    pub fn new(seed: u64) -> Self {
        Self { seed, placements: Vec::new() }
    }
}

impl Agent for RandomAgent {
    fn begin(&mut self, placements: &[Placement]) -> Result<()> {
        self.placements = placements.to_vec();
        Ok(())
    }

    fn choose(&mut self, _: &mut [Lane]) -> Result<Vec<Skill<'_>>> {
        Ok(self.placements.iter().map(|&placement| endless(stream(self.seed, "acting", placement))).collect())
    }

    fn max_skills(&self) -> usize {
        1
    }
}

impl Agent for ScriptedAgent {
    fn begin(&mut self, _: &[Placement]) -> Result<()> {
        Ok(())
    }

    fn choose(&mut self, lanes: &mut [Lane]) -> Result<Vec<Skill<'_>>> {
        Ok(lanes.iter().map(|_| endless(ScriptedAgent)).collect())
    }

    fn max_skills(&self) -> usize {
        1
    }
}

pub fn endless(controller: impl Controller + 'static) -> Skill<'static> {
    Skill { choice: Choice::default(), controller: Box::new(controller) }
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

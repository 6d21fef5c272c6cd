//! Agents to compare a policy with. Each acts through one skill that lasts the whole episode.

use anyhow::Result;
use zpolicy_kernels::Stream;
use zpolicy_sim::{Environment, Placement};

use super::{Agent, Controller, Skill, stream};
use crate::episode::Choice;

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

    fn choose(&mut self, _: &[&[f32]], _: &[&[f32]]) -> Result<Vec<Skill>> {
        Ok(self.placements.iter().map(|&placement| endless(stream(self.seed, placement))).collect())
    }

    fn max_skills(&self) -> usize {
        1
    }
}

impl Agent for ScriptedAgent {
    fn begin(&mut self, _: &[Placement]) -> Result<()> {
        Ok(())
    }

    fn choose(&mut self, observations: &[&[f32]], _: &[&[f32]]) -> Result<Vec<Skill>> {
        Ok(observations.iter().map(|_| endless(ScriptedAgent)).collect())
    }

    fn max_skills(&self) -> usize {
        1
    }
}

fn endless(controller: impl Controller + 'static) -> Skill {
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

//! Advisors tell a z-policy what they would choose, and may take over its choice.

mod expert;
mod search;

use anyhow::Result;
use zpolicy_sim::{Placement, Task};

pub use expert::Expert;
pub use search::Search;

use crate::agents::{Agent, Skill, SkilledAgent};
use crate::rollout::Lane;

pub struct Advice {
    /// The z to learn from.
    pub label: Vec<f32>,
    /// The z to perform in place of the policy's.
    pub imposed: Option<Vec<f32>>,
}

pub trait Advisor {
    /// Fails, saying why, if it cannot advise on this task.
    fn check(&self, task: &Task) -> Result<()>;

    /// One for each lane. `agent` has not chosen yet.
    fn advise(&mut self, agent: &SkilledAgent, lanes: &mut [Lane]) -> Result<Vec<Advice>>;

    /// The control steps that it has simulated.
    fn imagined_steps(&self) -> u64 {
        0
    }
}

/// A z-policy with its advisor, if it has one.
pub struct Advised<'a> {
    pub agent: SkilledAgent<'a>,
    pub advisor: Option<Box<dyn Advisor>>,
}

impl Agent for Advised<'_> {
    fn begin(&mut self, placements: &[Placement]) -> Result<()> {
        self.agent.begin(placements)
    }

    fn perceive(&self, lanes: &mut [Lane]) -> Result<()> {
        self.agent.perceive(lanes)
    }

    fn choose(&mut self, lanes: &mut [Lane]) -> Result<Vec<Skill<'_>>> {
        let advice = self.advisor.as_mut().map(|advisor| advisor.advise(&self.agent, lanes)).transpose()?;
        self.agent.choose_advised(lanes, advice.unwrap_or_default())
    }

    fn max_skills(&self) -> usize {
        self.agent.max_skills()
    }

    fn imagined_steps(&self) -> u64 {
        self.advisor.as_ref().map_or(0, |advisor| advisor.imagined_steps())
    }
}

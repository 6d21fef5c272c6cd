//! How a map, an editor, a residual policy or a learner takes part in acting.

use anyhow::Result;
use zpolicy_sim::Placement;

use super::Chooser;
use crate::episode::{Choice, SubEnv};
use crate::execution::Controller;

pub trait Wrapper: Send {
    /// Resets it for a new batch of episodes.
    fn begin(&mut self, _: &[Placement]) {}

    /// Adds what it needs to each present observation, an episode's last included.
    fn observe(&mut self, _: &mut [SubEnv]) -> Result<()> {
        Ok(())
    }

    /// It may change what `inner` observes, and what that chose.
    fn choose(&mut self, inner: Inner, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        inner.choose(envs)
    }

    /// It may change the actions of a skill that is about to run.
    fn control<'a>(&'a self, skill: Box<dyn Controller + 'a>, _: &SubEnv) -> Box<dyn Controller + 'a> {
        skill
    }
}

/// All that a wrapper wraps. The last of its wrappers is the outermost.
pub struct Inner<'i, 'a> {
    pub chooser: &'i mut Chooser<'a>,
    pub(super) wrappers: &'i mut [Box<dyn Wrapper + 'a>],
}

impl Inner<'_, '_> {
    pub fn choose(self, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        match self.wrappers.split_last_mut() {
            Some((outer, wrappers)) => outer.choose(Inner { chooser: self.chooser, wrappers }, envs),
            None => self.chooser.choose(envs),
        }
    }
}

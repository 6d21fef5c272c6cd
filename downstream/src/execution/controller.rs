//! What plays one skill out, step by step.

use anyhow::Result;
use zpolicy_sim::Environment;
use zpolicy_skills::KnownSteps;

use super::Played;
use crate::episode::Transition;

/// Runs one skill on a physics thread.
pub trait Controller: Send {
    /// By default it goes on until the episode ends.
    fn is_finished(&self) -> bool {
        false
    }

    /// Writes the next control step's action. It may read the environment, and must not step it.
    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()>;

    /// Returns all that it will do, if a simulator can follow that alone.
    fn known_steps(&self) -> Option<KnownSteps> {
        None
    }

    /// Hears that a person took the latest step, with this pose.
    fn overridden_by(&mut self, _pose: &[f32]) -> Result<()> {
        Ok(())
    }

    /// Keeps the pose for the rest of the skill, if it can.
    fn hold(&mut self, reason: &str) -> Result<()> {
        anyhow::bail!("{reason}. Fix that in the environment, or set skills.margin to hold the pose")
    }

    /// Tells how it has gone so far, if what is performed may differ from what was decoded.
    fn played(&self) -> Option<Played<'_>> {
        None
    }

    /// Returns what a residual policy chose in the latest step.
    fn take_correction(&mut self) -> Option<Transition> {
        None
    }
}

pub type Controllers<'a> = Vec<Box<dyn Controller + 'a>>;

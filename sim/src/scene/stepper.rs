//! What a scene needs of another simulator that takes its physics steps.

use anyhow::Result;

use crate::mujoco::Simulation;

pub struct Segment {
    /// [steps × 2 × actions]: each step's commands, and then the noise on each measured pose.
    pub commands: Vec<f32>,
    /// This is as in [`crate::Notice::Steps`].
    pub has_targets: bool,
}

pub trait Stepper: Send {
    /// Asks for a segment's steps from this state, without waiting for them.
    fn send(&mut self, simulation: &Simulation, segment: Segment);

    /// Tells whether any step that was sent has yet to be taken.
    fn has_steps(&self) -> bool;

    /// Drops those steps.
    fn forget(&mut self);

    /// Sets the state to that after the next step. Frames and contacts are left as they were.
    fn advance(&mut self, simulation: &mut Simulation) -> Result<()>;
}

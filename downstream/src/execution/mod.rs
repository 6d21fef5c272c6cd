//! Skills on one task's robot: from a decoded segment to the controller that executes it.

mod executor;
mod pose_space;
mod stepper;

pub use executor::{SingleAction, SkillExecutor};
pub use pose_space::PoseSpace;
#[cfg(test)]
pub use pose_space::inputs;
pub use stepper::SkillStepper;

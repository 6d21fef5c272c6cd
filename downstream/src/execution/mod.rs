//! Skills on one task's robot: from a decoded segment to the controller that executes it.

mod controller;
mod executor;
mod frame;
mod hand_driver;
mod playing;
mod pose_space;
mod pursuing;
pub mod seeing;
mod stepper;

pub use controller::{Controller, Controllers};
pub use executor::{SingleAction, SkillExecutor};
pub use frame::Frame;
pub use hand_driver::{HandDriver, HandStep};
pub use playing::{Guard, Played, Playing, Rules};
pub use pose_space::PoseSpace;
#[cfg(test)]
pub use pose_space::inputs;
pub use pursuing::Pursuer;
pub use stepper::SkillStepper;

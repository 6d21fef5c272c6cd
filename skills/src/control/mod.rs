//! Turns decoded poses into a robot's actions.

mod differences;
mod link;

pub use differences::{FiniteDifferences, Input, KnownSteps, Motion, Tracker};
pub use link::Link;

//! Forward and inverse kinematics of arms.

mod arm;
mod chain;
mod fingers;
mod hands;
mod tracker;

pub use arm::{Arm, Posture, nearest_axis};
pub use chain::{Chain, middle_position, random_position, turn_between};
pub use fingers::{Fingers, has_word};
pub use hands::{HandTraits, Hands};

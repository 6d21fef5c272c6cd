//! Forward and inverse kinematics of arms.

mod arm;
mod chain;
mod hands;
mod tracker;

pub use arm::{Arm, Posture};
pub use chain::{Chain, turn_between};
pub use hands::{HandTraits, Hands};

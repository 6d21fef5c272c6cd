//! The built-in robots: their MJCF, drives, observations and home poses.

pub mod baxter;
mod gripper;
pub mod mjcf;
mod robot;
pub mod sawyer;

pub use robot::{Arm, Robot};

//! Forward and inverse kinematics of arms.

mod chain;
mod hands;
mod tracker;

pub use chain::Chain;
pub use hands::Hands;

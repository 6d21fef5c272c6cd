//! A task that runs in our own MuJoCo: a model, and the named parts that reset, observe and reward it.

mod drive;
mod expert;
mod mujoco_env;
mod orders;
mod parts;
mod shared;
pub mod wording;

pub use drive::{Drive, Finger};
pub use expert::{GAIN, Plan, RATE_HZ, TICK, travel};
pub use mujoco_env::MujocoEnv;
pub use orders::{Assignment, Order, Orders, find_goals, goal_names};
pub use parts::{
    Condition, Expert, GOALS, Goal, Measure, Observation, Parts, Reads, Reset, RewardTerm, StateFn,
    jitter_joints, uniform,
};
pub use shared::{Scene, Source};

//! MuJoCo behind a safe interface, the tasks built on it, parallel stepping and rendering.
//! Lengths are in metres, angles in radians and times in seconds. This crate knows no network.

mod baxter;
mod environment;
mod expert;
mod hands;
mod kinematics;
mod mujoco;
mod parallel;
mod render;
mod robot;
mod sawyer;
mod task;
mod tasks;

pub use environment::{
    ActionColumn, Actuation, End, Environment, ObservationGroup, Placement, Snapshot, Spec, Split, Step,
};
pub use hands::Hands;
pub use mujoco::MUJOCO_VERSION;
pub use parallel::{for_each_parallel, start_threads, thread_count};
pub use render::{Picture, Renderer};
pub use task::{BarePhysics, Physics, RewardKind, Task, TaskConfig};
pub use tasks::{TASKS, TaskEntry, find_task};

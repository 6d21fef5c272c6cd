//! MuJoCo behind a safe interface, the tasks built on it, parallel stepping and rendering.
//! Lengths are in metres, angles in radians and times in seconds. This crate knows no network.

mod baxter;
mod catalogue;
mod environment;
mod expert;
mod gym;
mod hands;
mod kinematics;
mod mujoco;
mod outside;
mod package;
mod parallel;
mod render;
mod robot;
mod sawyer;
mod task;
mod task_file;
mod tasks;
mod wheel;

pub use catalogue::{Origin, task_names};
pub use environment::{
    ActionColumn, Actuation, Capabilities, Diverged, End, Environment, ImageSpec, Layout, Notice,
    ObservationGroup, Placement, Progress, Snapshot, Spec, Split, Step, TokenSpec, no_expert,
};
pub use gym::{STORED_SETTINGS, WorkerFault, name_task, use_python};
pub use hands::Hands;
pub use mujoco::MUJOCO_VERSION;
pub use outside::{Backend, Report, add_task};
pub use parallel::{for_each_parallel, on_one_thread, start_threads, thread_count};
pub use render::{Picture, Renderer};
pub use task::{BarePhysics, Checkup, Physics, Relabelled, RewardKind, Task, TaskConfig};
pub use task_file::{is_task_file, settings_text};
pub use tasks::{TASKS, TaskEntry};

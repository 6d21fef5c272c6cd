//! MuJoCo behind a safe interface, the tasks built on it, parallel stepping and rendering.
//! Lengths are in metres, angles in radians and times in seconds. This crate knows no network.
//!
//! Start with [`Environment`], the counterpart of `gymnasium.Env`, and [`Task`], which makes environments as
//! `gymnasium.make` does. Each module imports only those before it in this order: `config`, `threads`,
//! `environment`, `mujoco`, `package`, `worker`, `warp`, `render`, `kinematics`, `scene`, `robots`, `external`,
//! `gym`, `task`.

mod config;
mod environment;
mod external;
mod gym;
mod kinematics;
mod mujoco;
mod package;
mod render;
mod robots;
mod scene;
mod task;
#[cfg(test)]
mod tests;
mod threads;
mod warp;
mod worker;

pub use config::{Evaluated, Physics, RewardKind, Simulator, TaskConfig};
pub use environment::{
    ActionColumn, Actuation, Capabilities, Diverged, End, Environment, GoalSpace, GoalTest, ImageSpec,
    Layout, Members, Notice, ObservationGroup, OneHot, Placement, Progress, Snapshot, Spec, Split, Step,
    TokenSpec, words,
};
pub use external::{Backend, Report, halt_robots};
pub use gym::{
    METAWORLD, OgBench, ROBOSUITE, STORED_SETTINGS, approve_arguments, close_robots, folder_where_named,
    is_named_here, name_arguments, tasks_of_set, trust_id,
};
pub use kinematics::{HandTraits, Hands};
pub use mujoco::MUJOCO_VERSION;
pub use package::cache_folder;
pub use render::cameras::Cameras;
pub use render::{Camera, Picture, Renderer};
pub use scene::Order;
pub use task::Task;
pub use task::bare_physics::BarePhysics;
pub use task::builtin::{TASKS, TaskEntry};
pub use task::checkup::report::Checkup;
pub use task::file::{draft_task, is_task_file, names_hands, settings_text};
pub use task::origin::{Origin, add_task, name_task, task_names};
pub use task::recorded::Relabelled;
pub use threads::{for_each_parallel, in_pool, on_one_thread, start_threads, thread_count};
pub use worker::{Program, Worker, WorkerFault, use_python};

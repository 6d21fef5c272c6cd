//! Hierarchical skill policies for robot learning.
//!
//! [`Policy`] runs a trained policy one control step at a time. [`add_task`] and [`add_learner`]
//! extend the `zpolicy` command, which [`main`] then runs as your own program.

mod commands;
mod config;
mod library;
mod play;
mod process;
mod run;
mod search;
mod serve;

pub use anyhow::{Error, Result};
pub use commands::program::main;
pub use library::{Outcome, Pacing, Policy, Task, TaskInfo, add_learner, add_task};
pub use zpolicy_downstream::added::{EpisodeView as Episode, Learner, Skill};

/// For the Python package alone. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::commands::program::run;
    pub use crate::config::{Config, configure};
    pub use crate::library::over_z;
    pub use crate::run::{RunFolder, WriterLock};
}

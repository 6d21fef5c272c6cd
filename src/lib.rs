//! Hierarchical skill policies for robot learning.
//!
//! [`Policy`] runs a trained policy one control step at a time. [`add_task`] and [`add_learner`]
//! extend the `zpolicy` command, which [`main`] then runs as your own program.

mod actor;
mod commands;
mod config;
mod console;
mod extend;
mod film;
mod jobs;
mod machine;
mod plan_folder;
mod policy;
mod population;
mod pretraining;
mod program;
mod ranks;
mod run;
mod signals;
mod slurm;
mod sweep;

pub use anyhow::{Error, Result};
pub use extend::{Outcome, Task, TaskInfo, add_learner, add_task};
pub use policy::Policy;
pub use program::main;
pub use zpolicy_downstream::added::{Episode, Learner, Skill};

/// For the Python package alone. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::config::{Config, configure};
    pub use crate::program::run;
    pub use crate::run::{RunFolder, WriterLock};
}

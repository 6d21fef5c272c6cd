//! The built-in tasks. A new task is a new file and a line in [`TASKS`].

mod baxter_lift;
mod baxter_peg_in_hole;
mod baxter_play;
mod baxter_reach;
mod kitchen;
mod sawyer_lift;
mod sawyer_stack;
#[cfg(test)]
mod tests;

use anyhow::Result;

use crate::mujoco::Model;
use crate::package::Package;
use crate::task::{Looks, Parts, Physics, RewardKind};

/// The first is the default.
pub static TASKS: &[TaskEntry] = &[
    baxter_lift::ENTRY,
    baxter_reach::ENTRY,
    baxter_peg_in_hole::ENTRY,
    baxter_play::ENTRY,
    sawyer_lift::ENTRY,
    sawyer_stack::ENTRY,
    kitchen::ENTRY,
];

pub struct TaskEntry {
    pub name: &'static str,
    pub summary: &'static str,
    pub(crate) build: Build,
}

pub(crate) enum Build {
    Code(Code),
    /// A task file's text, and the package that holds its model.
    File(&'static str, Package),
}

pub(crate) struct Code {
    pub rate_hz: f64,
    /// Control steps that the scripted expert needs, with time to spare.
    pub horizon: usize,
    pub model: fn(Physics, Looks) -> String,
    pub parts: fn(&Model, RewardKind) -> Result<Parts>,
}

impl TaskEntry {
    /// Whether using it would first download its model.
    pub fn needs_fetching(&self) -> bool {
        matches!(&self.build, Build::File(_, package) if !package.is_fetched())
    }
}

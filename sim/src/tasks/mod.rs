//! The built-in tasks. A new task is a new file and a line in [`TASKS`].

mod baxter_lift;
mod baxter_peg_in_hole;
mod baxter_play;
mod baxter_reach;
mod sawyer_lift;
mod sawyer_stack;
#[cfg(test)]
mod tests;

use anyhow::Result;

use crate::mujoco::Model;
use crate::task::{Looks, Parts, Physics, RewardKind};

/// The first is the default.
pub static TASKS: &[TaskEntry] = &[
    baxter_lift::ENTRY,
    baxter_reach::ENTRY,
    baxter_peg_in_hole::ENTRY,
    baxter_play::ENTRY,
    sawyer_lift::ENTRY,
    sawyer_stack::ENTRY,
];

pub struct TaskEntry {
    pub name: &'static str,
    pub summary: &'static str,
    /// Settings that suit this task, as TOML. They lie over the defaults and under the user's.
    pub defaults: &'static str,
    pub(crate) rate_hz: f64,
    /// Control steps that the scripted expert needs, with time to spare.
    pub(crate) horizon: usize,
    pub(crate) model: fn(Physics, Looks) -> String,
    pub(crate) parts: fn(&Model, RewardKind) -> Result<Parts>,
}

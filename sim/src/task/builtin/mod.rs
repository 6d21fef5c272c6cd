//! The built-in tasks. A new task is a new file and a line in [`TASKS`].

mod baxter_lift;
mod baxter_peg_in_hole;
mod baxter_play;
mod baxter_reach;
mod entry;
mod kitchen;
mod sawyer_lift;
mod sawyer_recall;
mod sawyer_stack;

pub use entry::{Build, Code, TaskEntry};

pub static TASKS: &[TaskEntry] = &[
    baxter_lift::ENTRY,
    baxter_reach::ENTRY,
    baxter_peg_in_hole::ENTRY,
    baxter_play::ENTRY,
    sawyer_lift::ENTRY,
    sawyer_lift::PIXELS,
    sawyer_recall::ENTRY,
    sawyer_stack::ENTRY,
    kitchen::ENTRY,
    kitchen::INSTRUCTED,
];

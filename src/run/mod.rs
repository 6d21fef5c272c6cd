//! A run: its folder on disk, how it starts or resumes, and the loop that trains it.

mod checkpoints;
mod folder;
mod speed;
mod start;
mod training;
mod watchers;

pub use checkpoints::{Which, find_checkpoint};
pub use folder::RunFolder;
pub use start::{resume, start};
pub use training::{Run, Summary};
pub use watchers::Watcher;

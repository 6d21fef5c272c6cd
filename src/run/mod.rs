//! A run: its folder on disk, how it starts or resumes, and the loop that trains it.

mod checkpoints;
mod folder;
mod resume;
mod rows;
mod speed;
mod start;
mod training;
mod watchers;
mod writer;

pub use checkpoints::{Which, find_checkpoint};
pub use folder::{JOB, RunFolder, WriterLock, names_in};
pub use resume::resume;
pub use start::start;
pub use training::{Run, Summary};
pub use watchers::Watcher;

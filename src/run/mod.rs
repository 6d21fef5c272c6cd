//! A run: its folder on disk, how it starts or resumes, and the loop that trains it.

mod checkpoints;
mod film;
mod folder;
pub mod forecast;
mod hub;
mod init_from;
mod inputs;
pub mod map;
mod pretraining;
pub mod progress;
pub mod ranks;
mod rehearsal;
mod resume;
mod rows;
pub mod slurm;
mod software;
mod speed;
mod start;
mod summary;
mod tracker;
mod trained;
mod training;
mod watchers;
mod writer;

pub use checkpoints::{Which, find_checkpoint, holds_policy};
pub use film::{DEFAULT_SIZE, Film};
pub use folder::{CONFIG, JOB, RunFolder, WriterLock, names_in};
pub use pretraining::{describe_source, gather, pretrain_skills, shared_skills};
pub use resume::resume;
pub use start::start;
pub use summary::Summary;
pub use trained::{Request, Trained, alone, last_on_exact, score_on_test, trained};
pub use training::Run;
pub use watchers::Watcher;

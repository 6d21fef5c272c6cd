//! The whole state of training, the step that advances it, and its checkpoints. No signal reaches here.

mod actor_pool;
pub mod checkpoint;
mod checks;
mod collection;
mod curriculum;
mod remote;
mod trainer;

pub use checks::{check_learner, replay_purpose};
pub use remote::RemoteControl;
pub use trainer::{Counters, Setup, Trainer, Update};

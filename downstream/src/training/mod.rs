//! The whole state of training, the step that advances it, and its checkpoints. No signal reaches here.

mod actor;
mod actor_pool;
pub mod checkpoint;
mod curriculum;
mod needs;
mod setup;
mod sharing;
mod trainer;
mod wrappers;

pub use actor_pool::Budget;
pub use needs::table_of_needs;
pub use setup::Setup;
pub use trainer::{Trainer, Update};

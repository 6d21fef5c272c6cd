//! What other Rust programs use: a trained policy, and tasks and learners of their own.

mod extend;
pub mod over_z;
mod policy;

pub use extend::{Outcome, Task, TaskInfo, add_learner, add_task};
pub use policy::Policy;
pub use zpolicy_downstream::Pacing;

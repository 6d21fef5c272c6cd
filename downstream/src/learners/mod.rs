//! Learning rules. A new one is a file, its `mod` line, and an entry in [`LEARNERS`].

mod a3c;
pub mod added;
mod appo;
mod cloning;
mod config;
mod dqn;
mod edit;
mod entry;
mod iql;
mod list;
mod planner;
mod ppo;
mod python;
#[cfg(test)]
mod pytorch;
mod reinforce;
mod sac;

pub use config::LearnerConfig;
pub use entry::{Build, LearnerEntry, Need, Pace};
pub use list::{LEARNERS, declared_learners, find_learner, learners};
pub(crate) use planner::Search;
pub(crate) use ppo::ENTRY as PPO;

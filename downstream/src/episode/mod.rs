//! Episodes as they are collected, and what they are worth.

mod counters;
mod discount;
mod record;
mod sub_env;

pub use counters::{Counters, Mark};
pub use discount::Discount;
#[cfg(test)]
pub(crate) use record::tests;
pub use record::{Batch, Choice, Ending, Episode, Observation, Start, Trace, Transition, stream};
pub use sub_env::SubEnv;

//! The interface to other simulators. Their actions pass through unchanged, and their state is hidden.

mod backend;
mod env;
mod robot;

pub use backend::{Backend, BackendFactory, MAX_HORIZON, Report, check_spec};
pub use env::{ExternalEnv, Scoring};
pub use robot::{Robot, halt_robots};

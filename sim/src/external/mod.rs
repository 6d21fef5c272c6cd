//! The interface to other simulators. Their actions pass through unchanged, and their state is hidden.

mod backend;
mod env;

pub use backend::{Backend, BackendFactory, MAX_HORIZON, Report, check_spec};
pub use env::{ExternalEnv, Scoring};

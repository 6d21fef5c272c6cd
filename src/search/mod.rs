//! Many runs under one manager: sweeps, and population-based training.

pub mod jobs;
pub mod paths;
pub mod plan_folder;
pub mod population;
pub mod suite;
pub mod sweep;

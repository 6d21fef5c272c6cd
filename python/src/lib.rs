//! `zpolicy._native`. Arrays cross as the bytes of `f32`s and descriptions as JSON, and the Python
//! half gives them shapes and types. Every call that works for long releases the interpreter's lock.

mod arrays;
mod bridge;
mod host;
mod over_z;
mod runs;
mod simulator;
mod skills;

use pyo3::pymodule;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::bridge::Error;
    #[pymodule_export]
    use crate::over_z::{Replay, SkillEnvironments};
    #[pymodule_export]
    use crate::runs::{Policy, RunLog, wilson_interval};
    #[pymodule_export]
    use crate::simulator::{Simulator, task_names};
    #[pymodule_export]
    use crate::skills::{SkillStepper, Skills, demonstrations};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(python: Python, launcher: Vec<OsString>, words: Vec<OsString>) -> u8 {
        python.detach(|| zpolicy::internal::run(launcher, words))
    }

    #[pyfunction]
    fn use_python(path: OsString) {
        zpolicy_sim::use_python(path);
        zpolicy_downstream::python::set_host(crate::host::open);
    }
}

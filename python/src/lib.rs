//! `zpolicy._native`. Arrays cross as the bytes of `f32`s and descriptions as JSON, and the Python
//! half gives them shapes and types. Every call that works for long releases the interpreter's lock.

mod runs;
mod simulator;
mod skills;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::create_exception!(zpolicy, Error, pyo3::exceptions::PyException, "Bad input, or a run that failed.");

/// Runs `work` without the interpreter's lock.
fn released<T: Send>(python: Python, work: impl FnOnce() -> anyhow::Result<T> + Send) -> PyResult<T> {
    python.detach(work).map_err(|error| Error::new_err(format!("{error:#}")))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}

fn bytes(floats: impl IntoIterator<Item = f32>) -> Vec<u8> {
    floats.into_iter().flat_map(f32::to_ne_bytes).collect()
}

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::Error;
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
    }
}

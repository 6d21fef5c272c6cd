//! What every call shares: its error, its locks, and arrays as bytes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

pyo3::create_exception!(zpolicy, Error, pyo3::exceptions::PyException, "Bad input, or a run that failed.");

/// Runs `work` without the interpreter's lock.
pub fn released<T: Send>(python: Python, work: impl FnOnce() -> anyhow::Result<T> + Send) -> PyResult<T> {
    python.detach(work).map_err(|error| Error::new_err(format!("{error:#}")))
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}

pub fn bytes(floats: impl IntoIterator<Item = f32>) -> Vec<u8> {
    floats.into_iter().flat_map(f32::to_ne_bytes).collect()
}

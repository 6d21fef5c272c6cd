//! Limits on what a file may declare, which are checked before any memory is taken.

use anyhow::{Context, Result, ensure};

use super::excerpt;

/// Values in one array or episode, as stored or resampled: 4 GiB of them.
pub const MAX_VALUES: usize = 1 << 30;
/// A wider array is a picture or a point cloud.
pub const MAX_COLUMNS: usize = 4096;
/// Values for each byte of a file. Deflate packs at most 1,032 bytes into one.
const MAX_PACKING: u64 = 1100;

/// How many values a file may still declare.
#[derive(Clone, Copy, Default)]
pub struct Budget(u64);

impl Budget {
    pub fn of_file(bytes: u64) -> Self {
        Self(bytes.saturating_mul(MAX_PACKING))
    }

    /// Returns the number of values.
    pub fn spend(&mut self, name: &str, shape: &[u64]) -> Result<usize> {
        self.0 = self.0.checked_sub(extent(name, shape)?).with_context(|| {
format!("{} declares the shape {shape:?}, far more than the file can hold. Copy it again from its source", excerpt(name))
})?;
        Ok(shape.iter().product::<u64>() as usize)
    }
}

/// Counts the values of a shape, in which an empty axis counts as 1. Refuses more than would fit in memory.
pub fn extent(name: &str, shape: &[u64]) -> Result<u64> {
    let extent = shape.iter().fold(1_u64, |count, &size| count.saturating_mul(size.max(1)));
    ensure!(
        extent <= MAX_VALUES as u64,
        "{} declares the shape {shape:?}, over the limit of {MAX_VALUES} values. If that is real, split the file",
        excerpt(name)
    );
    Ok(extent)
}

//! A temporary file that a worker maps, for arrays too large to send as JSON.

use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Program, Worker, floats};

const NO_SPACE: &str = "cannot share arrays with the worker. Set TMPDIR to a folder that has room";

/// Runs one object in a worker. The file holds what it is given, and then the floats that it returns.
pub struct SharingWorker {
    worker: Worker,
    file: NamedTempFile,
}

impl SharingWorker {
    pub fn start(mut program: Program) -> Result<Self> {
        let file = NamedTempFile::new().context(NO_SPACE)?;
        program.recipe["shared"] = file.path().to_string_lossy().into();
        Ok(Self { worker: Worker::start(&program)?, file })
    }

    /// Returns the worker's answer, and the `count` floats that it wrote after `given`.
    pub fn ask(
        &mut self,
        verb: &str,
        argument: Value,
        given: &[u8],
        count: usize,
    ) -> Result<(Vec<u8>, Vec<f32>)> {
        let file = self.file.as_file();
        let mut returned = vec![0; 4 * count];
        file.write_all_at(given, 0).context(NO_SPACE)?;
        // Writing to a mapped hole would kill the worker if the disk were full.
        if file.metadata()?.len() < (given.len() + returned.len()) as u64 {
            file.write_all_at(&returned, given.len() as u64).context(NO_SPACE)?;
        }
        self.worker.queue(0, verb, argument);
        let answer = self.worker.answer(0)?;
        file.read_exact_at(&mut returned, given.len() as u64)?;
        Ok((answer, floats(&returned)))
    }
}

//! The one process that may write a run.

use std::time::Instant;

use anyhow::Result;

use super::folder::{LOG, RunFolder, WriterLock};
use crate::process::{Interrupted, Log, StopRequest, command_line};

pub struct Writer {
    pub folder: RunFolder,
    pub lock: WriterLock,
    pub log: Log,
    pub stop: StopRequest,
    pub started: Instant,
}

impl Writer {
    pub fn new(folder: RunFolder, lock: WriterLock, stop: StopRequest) -> Result<Self> {
        folder.remove_partial_files(&lock)?;
        let mut log = Log::appending_to(&folder.file(LOG))?;
        log.record(&format!("$ {}", command_line().join(" ")));
        Ok(Self { folder, lock, log, stop, started: Instant::now() })
    }

    /// Logs an error, and adds to an interruption how to go on.
    pub fn explain(&mut self, error: anyhow::Error) -> anyhow::Error {
        self.log.end_bar();
        match error.downcast_ref::<Interrupted>() {
            Some(cause) => {
                self.log.record(&cause.to_string());
                let advice =
                    format!("{cause}. Continue with `zpolicy train --resume {}`", self.folder.0.display());
                error.context(advice)
            }
            None => {
                self.log.record(&format!("error: {error:#}"));
                error
            }
        }
    }
}

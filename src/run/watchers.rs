//! How an evaluation that follows a run stops it from pruning checkpoints too soon.
//!
//! A watcher holds a locked file whose text is the first checkpoint
//! that it still awaits. A dead watcher's file is unlocked, and so is ignored.

use std::io::{Seek, Write};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use zpolicy_downstream::Mark;
use zpolicy_files::read_text;

use super::folder::{RunFolder, is_locked, names_in};

const PREFIX: &str = ".watcher-";

pub struct Watcher(NamedTempFile);

impl Watcher {
    /// Registers a watcher that awaits every checkpoint of the run.
    pub fn new(run: &RunFolder) -> Result<Self> {
        let file = NamedTempFile::with_prefix_in(PREFIX, &run.0)
            .and_then(|file| file.as_file().lock().map(|()| file));
        file.map(Self)
            .with_context(|| format!("cannot write in {}, so checkpoints could be missed", run.0.display()))
    }

    pub fn await_from(&mut self, first: Mark) -> Result<()> {
        self.0.rewind()?;
        Ok(self.0.write_all(format!("{:100}", serde_json::to_string(&first)?).as_bytes())?)
    }
}

/// Returns the first checkpoint that a live watcher awaits.
pub fn awaited_from(run: &RunFolder) -> Result<Option<Mark>> {
    let paths =
        names_in(&run.0)?.into_iter().filter(|name| name.starts_with(PREFIX)).map(|name| run.file(&name));
    let texts =
        paths.filter(|path| is_locked(path)).map(|path| read_text(&path, "a count").unwrap_or_default());
    Ok(texts.map(|text| serde_json::from_str(&text).unwrap_or_default()).min())
}

//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use crate::folder_of;

/// After a crash or a full disk, `path` holds either all its old bytes or all the new ones. A
/// crash can leave a hidden file that ends in `.partial` beside it.
pub fn write_atomically(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_atomically_with(path, |mut file| file.write_all(bytes.as_ref()))
}

/// Does the same for contents that are too large to build in memory first.
pub fn write_atomically_with(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
    let name = path.file_name().with_context(|| format!("{} is not a file's name", path.display()))?;
    let partial = path.with_file_name(format!(".{}.{}.partial", name.display(), std::process::id()));
    let draft = AtomicFile::create(partial).map_err(|error| cannot_write(path, &error))?;
    fill(&draft.file).map_err(|error| cannot_write(path, &error))?;
    draft.publish(path).map(drop)
}

fn cannot_write(path: &Path, error: &io::Error) -> anyhow::Error {
    let fix = match error.kind() {
        io::ErrorKind::NotFound => "Create its folder first",
        _ => "Check the free space and the permissions there",
    };
    anyhow!("cannot write {}: {error}. {fix}", path.display())
}

/// A file under a temporary name, removed unless it is published.
pub struct AtomicFile {
    pub file: File,
    path: PathBuf,
}

impl AtomicFile {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self { file: File::create(&path)?, path })
    }

    /// Moves the draft to `path` and returns a handle that appends to it.
    pub fn publish(self, path: &Path) -> Result<File> {
        let publish = || {
            self.file.sync_all()?;
            fs::rename(&self.path, path)?;
            File::open(folder_of(path))?.sync_all()?;
            self.file.try_clone()
        };
        publish().map_err(|error| cannot_write(path, &error))
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        // A published draft is already gone, and an abandoned one has its own error to report.
        let _ = fs::remove_file(&self.path);
    }
}

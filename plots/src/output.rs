//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::metrics::METRICS_FILE;

/// Refuses an output that could not be written, before any slow work, and returns which of
/// `extensions` it has.
pub fn check_output(path: &Path, extensions: &[&'static str]) -> Result<&'static str> {
    let found = path.extension().unwrap_or_default();
    let Some(extension) = extensions.iter().find(|known| found.eq_ignore_ascii_case(known)) else {
        bail!("cannot write {}: end its name with .{}", path.display(), extensions.join(" or ."));
    };
    ensure!(
        !(path.ends_with(METRICS_FILE) && path.with_file_name("run.json").exists()),
        "cannot write {}: it is a run's own record; choose another name",
        path.display()
    );
    ensure!(!path.is_dir(), "cannot write {}: it is a folder; name a file", path.display());
    if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        ensure!(
            folder.is_dir(),
            "cannot write {}: there is no folder {}; create it first",
            path.display(),
            folder.display()
        );
    }
    Ok(extension)
}

/// Refuses an output that is one of `inputs`, by any path or link.
pub fn check_not_input<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Ok(target) = output.canonicalize() else { return Ok(()) };
    ensure!(
        !inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == target)),
        "cannot write {}: it is one of the files being read; choose another name",
        output.display()
    );
    Ok(())
}

/// Writes `bytes` to `path`. A failure leaves what was there before.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut draft = Draft::create(path.with_file_name(format!(".{name}.partial")))
        .with_context(|| format!("cannot write {}", path.display()))?;
    draft.file.write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
    draft.publish(path)?;
    Ok(())
}

/// A file under a temporary name, removed unless it is published.
pub(crate) struct Draft {
    pub file: File,
    path: PathBuf,
}

impl Draft {
    /// Callers give a fixed `path`, so that the next attempt replaces what a killed process left.
    pub fn create(path: PathBuf) -> std::io::Result<Self> {
        Ok(Self { file: File::create(&path)?, path })
    }

    /// Moves the draft to `path` and returns a handle that appends to it.
    pub fn publish(self, path: &Path) -> Result<File> {
        self.file
            .sync_all()
            .and_then(|()| fs::rename(&self.path, path))
            .and_then(|()| self.file.try_clone())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // A published draft is already gone, and an abandoned one has its own error to report.
        let _ = fs::remove_file(&self.path);
    }
}

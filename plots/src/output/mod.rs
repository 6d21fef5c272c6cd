//! What all written files share: checks on their paths, and the spelling of text, numbers and tables.

pub mod escape;
pub mod number;
mod table;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
pub use zpolicy_files::write_atomically;

pub use table::Table;

pub const METRICS_FILE: &str = "metrics.csv";
/// The header of the numbers that a plot exports, by which a later search for runs passes over them.
pub const EXPORT_COLUMNS: [&str; 6] = ["group", "x", "value", "low", "high", "runs"];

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

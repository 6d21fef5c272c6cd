//! What all written files share: checks on their paths, and the spelling of text, numbers and tables.

pub mod escape;
pub mod number;
mod table;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use zpolicy_files::{cannot_write, folder_of};

pub use table::{Table, csv_text};

pub const METRICS_FILE: &str = "metrics.csv";
/// The header of the numbers that a plot exports, by which a later search for runs passes over them.
pub const EXPORT_COLUMNS: [&str; 6] = ["group", "x", "value", "low", "high", "runs"];
/// A message names this many runs or keys, and offers this many to choose from.
pub const NAMED: usize = 8;
pub const OFFERED: usize = 60;

/// Refuses an output that could not be written, before any slow work, and returns which of
/// `extensions` it has.
pub fn check_output(path: &Path, extensions: &[&'static str]) -> Result<&'static str> {
    let refusal = cannot_write(path);
    let found = path.extension().unwrap_or_default();
    let Some(extension) = extensions.iter().find(|known| found.eq_ignore_ascii_case(known)) else {
        bail!("{refusal}: end its name with .{}", extensions.join(" or ."));
    };
    let is_record = path.ends_with(METRICS_FILE) && path.with_file_name("run.json").exists();
    ensure!(!is_record, "{refusal}: it is a run's own record; choose another name");
    ensure!(!path.is_dir(), "{refusal}: it is a folder; name a file");
    let folder = folder_of(path);
    ensure!(folder.is_dir(), "{refusal}: there is no folder {}; create it first", folder.display());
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

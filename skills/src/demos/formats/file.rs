//! Reading the files of a data set, and what to say of one that is damaged.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use zip::ZipArchive;
use zpolicy_files::{read_start, read_text};

pub const CUT_OFF: &str = "the file is cut off there. Remove that line, or copy the file again";

pub type Zip = ZipArchive<BufReader<File>>;

/// Refuses what stands where a file's data should be.
pub fn first_bytes(path: &Path) -> Result<Vec<u8>> {
    ensure!(path.is_file(), "it is not a regular file. Save the data to one first");
    let start = read_start(path)?;
    ensure!(!start.is_empty(), "it is empty. Copy it again from its source");

    Ok(start)
}

/// A text file that goes with the one being read.
pub fn read_companion(path: &Path) -> Result<String> {
    first_bytes(path)?;
    read_text(path, "the data set's own file")
}

pub fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("the file is cut off or damaged ({error}). Copy it again from its source")
}

/// Finds the names in JSON. They come alone, as a list, as a list in a list, or under a key such as `motors`.
pub fn texts(names: &Value) -> Vec<&str> {
    match names {
        Value::String(name) => vec![name],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(groups) => groups.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

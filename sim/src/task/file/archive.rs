//! A task file and all that its model reads, as one zip file that a run can keep.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Cursor, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::mujoco::ModelFiles;

/// In format 1, an actuator that is no joint's is used only if the task file lists it.
pub const VERSION: u32 = 2;
/// A task's own text has up to this many bytes.
pub const MAX_BYTES: u64 = 1 << 20;
const MANIFEST: &str = "task.json";
const TASK: &str = "task.toml";
/// The model's files are stored under this prefix, with the folder names of [`ModelFiles::anonymous`].
const FILES: &str = "files";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format_version: u32,
    model: String,
}

pub fn write(text: &str, files: &ModelFiles, format_version: u32) -> Result<Vec<u8>> {
    let manifest = serde_json::to_vec(&Manifest { format_version, model: files.main.clone() })?;
    let own = [(MANIFEST.to_owned(), &manifest[..]), (TASK.to_owned(), text.as_bytes())];
    let model = files.contents.iter().map(|(path, bytes)| (format!("{FILES}{path}"), &bytes[..]));
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in own.into_iter().chain(model) {
        archive.start_file(name, SimpleFileOptions::default().compression_level(Some(1)))?;
        archive.write_all(bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}

/// Returns the task's text alone.
pub fn read_text(path: &Path) -> Result<String> {
    let mut archive = ZipArchive::new(File::open(path)?)?;
    Ok(std::io::read_to_string(archive.by_name(TASK)?.take(MAX_BYTES))?)
}

/// Returns the task's text, its model's files and the archive's format.
pub fn read(path: &Path) -> Result<(String, ModelFiles, u32)> {
    const DAMAGED: &str =
        "it is damaged, or is not a task that a run kept. Copy it again from the run's folder";
    let file =
        File::open(path).context("cannot open it. A run keeps it beside config.toml, and needs it there")?;
    let mut archive = ZipArchive::new(file).context(DAMAGED)?;
    let mut entries = BTreeMap::new();
    let mut room = ModelFiles::MAX_BYTES + 2 * MAX_BYTES;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).context(DAMAGED)?;
        let mut bytes = Vec::new();
        let size = entry.size();
        room = room.checked_sub(size).context("it unpacks to over the limit of 1 GiB")?;
        (&mut entry).take(size + 1).read_to_end(&mut bytes).context(DAMAGED)?;
        entries.insert(entry.name().context(DAMAGED)?.to_string(), bytes);
    }
    let (manifest, text) = entries.remove(MANIFEST).zip(entries.remove(TASK)).context(DAMAGED)?;
    let Manifest { format_version, model } = serde_json::from_slice(&manifest).context(DAMAGED)?;
    ensure!(
        format_version <= VERSION,
        "it has task format {format_version}, and this zpolicy reads up to format {VERSION}. Upgrade zpolicy"
    );
    let contents =
        entries.into_iter().filter_map(|(name, bytes)| Some((name.strip_prefix(FILES)?.to_owned(), bytes)));
    let text = String::from_utf8(text).context(DAMAGED)?;
    Ok((text, ModelFiles::new(&model, contents.collect()), format_version))
}

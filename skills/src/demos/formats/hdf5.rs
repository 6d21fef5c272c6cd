//! HDF5 files: their layouts told apart, and the layouts of D4RL and Minari.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use hdf5_reader::group::Group;
use hdf5_reader::{Hdf5File, OpenOptions};
use serde_json::Value;

use super::arrays::{Array, are_numbered};
use super::file::{damaged, read_companion, texts};
use super::flat::add_flat;
use super::hdf5_array::{self, JPEG_LENGTHS, arrays_in, episodes_in};
use super::robosuite;
use crate::demos::{Convention, Intake, excerpt, listed};

/// Each chunk is read once, so few need be kept.
const CACHE_BYTES: usize = 1 << 20;

/// HDF5 puts its signature at the start, or after a user block of 512 × 2ⁿ bytes.
pub fn superblock(start: &[u8]) -> Option<&[u8]> {
    [0, 512, 1024, 2048]
        .into_iter()
        .filter_map(|at| start.get(at..))
        .find(|rest| rest.starts_with(b"\x89HDF\r\n\x1a\n"))
}

/// The end of the file, which is the third address in a superblock of any version.
fn stated_length(superblock: &[u8]) -> Option<u64> {
    let (size_at, first_address) = match superblock.get(8)? {
        0 => (13, 24),
        1 => (13, 28),
        _ => (9, 12),
    };
    let size = usize::from(*superblock.get(size_at)?).min(8);
    let bytes = superblock.get(first_address + 2 * size..)?.get(..size)?;
    Some(bytes.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte)))
}

pub fn read(path: &Path, superblock: &[u8], intake: &mut Intake) -> Result<()> {
    let found = path.metadata()?.len();
    let whole = stated_length(superblock).unwrap_or(0);
    ensure!(
        found >= whole,
        "the file is cut off, at {found} of its {whole} bytes. Copy it again from its source"
    );
    let options = OpenOptions::default()
        .with_filter_registry(hdf5_array::filters())
        .with_chunk_cache_bytes(CACHE_BYTES);
    let root =
        Hdf5File::open_with_options(path, options).and_then(|file| file.root_group()).map_err(damaged)?;
    intake.convention = convention(&root);
    let (groups, datasets) = root.member_names().map_err(damaged)?;

    if groups.iter().any(|name| name == "data") {
        return robosuite::read(path, &root, intake);
    }
    if !datasets.is_empty() || !are_numbered(groups.iter()) {
        let arrays = arrays_in(&root, intake, |_| true)?;
        let is_d4rl = arrays.iter().any(|array| ["terminals", "timeouts"].contains(&&*array.name));
        intake.format = if is_d4rl { "d4rl" } else { "hdf5" };
        return add_flat("", arrays, intake);
    }
    for group in episodes_in(&root)? {
        let mut add = || {
            let arrays = arrays_in(&group, intake, |_| true)?;
            let is_minari = group.name().starts_with("episode_") && arrays.iter().any(Array::is_actions);
            intake.format = if is_minari { "minari" } else { "hdf5" };
            add_flat(group.name(), arrays, intake)
        };
        add().with_context(|| excerpt(group.name()))?;
    }
    if intake.format == "minari" {
        describe_minari(path, intake);
    }
    Ok(())
}

/// LIBERO notes which way up robosuite drew. ALOHA gives its RGB pictures to OpenCV's encoder, which takes them
/// for BGR.
fn convention(root: &Group) -> Convention {
    let drawn = root.group("data").and_then(|data| data.attribute("macros_image_convention")?.read_string());
    Convention {
        is_upside_down: drawn.is_ok_and(|drawn| drawn == "opengl"),
        are_files_bgr: root.dataset(JPEG_LENGTHS).is_ok()
            || root.attribute("compress").is_ok() && root.attribute("sim").is_ok(),
        are_cropped: false,
    }
}

/// The episodes stand without their metadata, so a file that cannot be read is passed over.
fn describe_minari(path: &Path, intake: &mut Intake) {
    let text = read_companion(&path.with_file_name("metadata.json")).unwrap_or_default();
    let metadata: Value = serde_json::from_str(&text).unwrap_or_default();
    intake.promised_episodes = metadata["total_episodes"].as_u64();
    let authors = texts(&metadata["author"]);
    if let Some(name) = metadata["dataset_id"].as_str().filter(|_| !authors.is_empty()) {
        intake.credits.push(format!("Minari's {}, by {}", excerpt(name), listed(authors)));
    }
}

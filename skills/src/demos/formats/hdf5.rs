//! HDF5 files: their layouts told apart, their arrays, and the layouts of D4RL and Minari.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use hdf5_reader::group::Group;
use hdf5_reader::{Hdf5File, OpenOptions};
use serde_json::Value;
use zpolicy_files::natural_order;

use super::arrays::{Array, Budget, are_numbered};
use super::flat::add_flat;
use super::{damaged, hdf5_array, read_companion, robosuite, stored};
use crate::demos::choose::{excerpt, listed};
use crate::demos::intake::{Convention, Intake};

/// Groups within groups, and groups in one episode. Links can make either endless.
const MAX_DEPTH: usize = 8;
const MAX_GROUPS: usize = 10_000;
/// Each chunk is read once, so few need be kept.
const CACHE_BYTES: usize = 1 << 20;
/// ALOHA pads its JPEG files, and keeps their lengths here. A file marks its own end too.
const JPEG_LENGTHS: &str = "compress_len";
/// Arrays to skip: they describe a whole episode or policy.
const UNREAD: [&str; 5] = ["initial_state", "initial_progress", "metadata", "mask", JPEG_LENGTHS];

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
    let budget = &mut Budget::of_file(found);
    if groups.iter().any(|name| name == "data") {
        return robosuite::read(path, &root, budget, intake);
    }
    if !datasets.is_empty() || !are_numbered(groups.iter().map(String::as_str)) {
        let arrays = arrays_in(&root, budget, intake, |_| true)?;
        let is_d4rl = arrays.iter().any(|array| ["terminals", "timeouts"].contains(&&*array.name));
        intake.format = if is_d4rl { "d4rl" } else { "hdf5" };
        return add_flat("", arrays, intake).map(drop);
    }
    for group in episodes_in(&root)? {
        let mut add = || add_flat(group.name(), arrays_in(&group, budget, intake, |_| true)?, intake);
        let is_minari = add().with_context(|| excerpt(group.name()))? && group.name().starts_with("episode_");
        intake.format = if is_minari { "minari" } else { "hdf5" };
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
    }
}

/// The episodes stand without their metadata, so a file that cannot be read is passed over.
fn describe_minari(path: &Path, intake: &mut Intake) {
    let text = read_companion(&path.with_file_name("metadata.json")).unwrap_or_default();
    let metadata: Value = serde_json::from_str(&text).unwrap_or_default();
    intake.promised_episodes = metadata["total_episodes"].as_u64().map(|count| count as usize);
    let authors =
        metadata["author"].as_array().map_or(std::slice::from_ref(&metadata["author"]), Vec::as_slice);
    let authors: Vec<_> = authors.iter().filter_map(Value::as_str).collect();
    if let Some(name) = metadata["dataset_id"].as_str().filter(|_| !authors.is_empty()) {
        intake.credit(&format!("Minari's {}, by {}", excerpt(name), listed(authors)));
    }
}

pub fn episodes_in(parent: &Group) -> Result<Vec<Group>> {
    let mut groups = parent.groups().map_err(damaged)?;
    groups.sort_by(|a, b| natural_order(a.name(), b.name()));
    Ok(groups)
}

pub fn text_attribute(group: &Group, name: &str) -> Result<Option<String>> {
    let attributes = group.attributes().map_err(damaged)?;
    let found = attributes.iter().find(|attribute| attribute.name == name);
    found.map(|attribute| attribute.read_string().map_err(damaged)).transpose()
}

/// h5py stores a flag as an enumeration, and other writers as an integer of any size.
pub fn flag_attribute(group: &Group, name: &str) -> Option<bool> {
    let attribute =
        group.attribute(name).ok().filter(|attribute| hdf5_array::number(&attribute.datatype).is_some())?;
    Some(attribute.raw_data.iter().any(|&byte| byte != 0))
}

/// Every array of vectors under a group, named by its path. Its pictures go to `intake`, and text is never read.
pub fn arrays_in(
    top: &Group,
    budget: &mut Budget,
    intake: &mut Intake,
    is_wanted: fn(&str) -> bool,
) -> Result<Vec<Array>> {
    let mut all = Vec::new();
    let mut pending = vec![(String::new(), top.members().map_err(damaged)?)];
    let mut visited = 0;
    while let Some((prefix, (groups, datasets))) = pending.pop() {
        let path = |name: &str| {
            Some(format!("{prefix}{name}"))
                .filter(|path| is_wanted(path) && !UNREAD.contains(&&**path) && !intake.ignores(path))
        };
        all.extend(datasets.into_iter().filter_map(|dataset| Some((path(dataset.name())?, dataset))));
        for (name, group) in groups.iter().filter_map(|group| Some((path(group.name())?, group))) {
            visited += 1;
            ensure!(
                visited <= MAX_GROUPS && name.matches('/').count() < MAX_DEPTH,
                "its groups are over {MAX_DEPTH} deep or over {MAX_GROUPS} in number. Save the arrays in a flatter file"
            );
            pending.push((name + "/", group.members().map_err(damaged)?));
        }
    }
    stored::read(all, budget, intake)
}

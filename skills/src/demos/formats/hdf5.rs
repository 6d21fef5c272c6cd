//! HDF5 files: their layouts told apart, their arrays, and the layouts of D4RL and Minari.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hdf5_reader::group::Group;
use hdf5_reader::{Dataset, Datatype, Hdf5File, SliceInfo, SliceInfoElem};
use serde_json::Value;
use zpolicy_files::natural_order;

use super::arrays::{Array, Budget, MAX_COLUMNS, Number, are_numbered, most_rows, picture_axes};
use super::flat::add_flat;
use super::{damaged, read_companion, robosuite};
use crate::demos::choose::{excerpt, listed};
use crate::demos::intake::{Intake, Sink, check_rows};

/// Groups within groups, and groups in one episode. Links can make either endless.
const MAX_DEPTH: usize = 8;
const MAX_GROUPS: usize = 10_000;
/// Pictures are read about this many pixels at a time.
const BLOCK: usize = 1 << 23;
/// Arrays to skip: they describe a whole episode or policy.
const UNREAD: [&str; 4] = ["initial_state", "initial_progress", "metadata", "mask"];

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
    let (found, whole) = (path.metadata()?.len(), stated_length(superblock).unwrap_or(0));
    ensure!(
        found >= whole,
        "the file is cut off, at {found} of its {whole} bytes. Copy it again from its source"
    );
    let root = Hdf5File::open(path).and_then(|file| file.root_group()).map_err(damaged)?;
    let ((groups, datasets), budget) = (root.member_names().map_err(damaged)?, &mut Budget::of_file(found));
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
    let attribute = group.attribute(name).ok().filter(|attribute| number(&attribute.datatype).is_some())?;
    Some(attribute.raw_data.iter().any(|&byte| byte != 0))
}

/// Every array of vectors under a group, named by its path. Its pictures go to `intake`, and text is never read.
pub fn arrays_in(
    top: &Group,
    budget: &mut Budget,
    intake: &mut Intake,
    is_wanted: fn(&str) -> bool,
) -> Result<Vec<Array>> {
    let (mut arrays, mut pictures, mut unread) = (Vec::new(), Vec::new(), Vec::new());
    let (mut pending, mut visited) = (vec![(String::new(), top.members().map_err(damaged)?)], 0);
    while let Some((prefix, (groups, datasets))) = pending.pop() {
        let path = |name: &str| {
            Some(format!("{prefix}{name}"))
                .filter(|path| is_wanted(path) && !UNREAD.contains(&&**path) && !intake.ignores(path))
        };
        for (name, dataset) in datasets.iter().filter_map(|dataset| Some((path(dataset.name())?, dataset))) {
            let is_vectors = match *dataset.shape() {
                [] | [_] => true,
                [_, width] => width <= MAX_COLUMNS as u64 || name == "states",
                _ => false,
            };
            match (number(dataset.dtype()), picture_axes(dataset.shape())) {
                (Some(number), _) if is_vectors => arrays.push(read_array(name, dataset, number, budget)?),
                _ if name.starts_with("next_") => {}
                (Some(number), Some(axes)) => pictures.push((name, (dataset.clone(), number, axes))),
                _ => unread.push(name),
            }
        }
        for (name, group) in groups.iter().filter_map(|group| Some((path(group.name())?, group))) {
            visited += 1;
            ensure!(
                visited <= MAX_GROUPS && name.matches('/').count() < MAX_DEPTH,
                "its groups are over {MAX_DEPTH} deep or over {MAX_GROUPS} in number. Save the arrays in a flatter file"
            );
            pending.push((name + "/", group.members().map_err(damaged)?));
        }
    }
    if !unread.is_empty() {
        unread.sort();
        intake.warn(format!(
            "text and other arrays that are neither vectors nor pictures are left out: {}",
            listed(unread)
        ));
    }
    arrays.sort_by(|a, b| natural_order(&a.name, &b.name));
    pictures.sort_by(|a, b| natural_order(&a.0, &b.0));
    let ((names, pictures), rows): ((Vec<_>, Vec<_>), _) = (pictures.into_iter().unzip(), most_rows(&arrays));
    intake.add_pictures(&names, rows, |index, sink| {
        let (dataset, number, axes) = &pictures[index];
        check_rows(&names[index], dataset.shape()[0], rows)?;
        read_pictures(dataset, *number, axes, sink)
    })?;
    Ok(arrays)
}

fn read_pictures(dataset: &Dataset, number: Number, axes: &[usize], sink: &mut Sink) -> Result<()> {
    let (rows, size) = (dataset.shape()[0], axes.iter().product::<usize>());
    let at_once = BLOCK.div_ceil(size);
    for start in (0..rows).step_by(at_once) {
        let mut block = SliceInfo::all(dataset.ndim());
        block.selections[0] = SliceInfoElem::Slice { start, end: rows.min(start + at_once as u64), step: 1 };
        match (number.kind, number.size) {
            ('u', 1) => {
                let pixels =
                    dataset.read_slice::<u8>(&block).map_err(unreadable)?.into_raw_vec_and_offset().0;
                pixels.chunks(size).try_for_each(|picture| sink.push(picture, axes))
            }
            ('f', 4) => sink.push_floats(
                &dataset.read_slice(&block).map_err(unreadable)?.into_raw_vec_and_offset().0,
                axes,
            ),
            ('f', 8) => {
                let values = dataset.read_slice::<f64>(&block).map_err(unreadable)?;
                sink.push_floats(&Vec::from_iter(values.iter().map(|&value| value as f32)), axes)
            }
            _ => bail!("its pixels are neither bytes nor floats. Save them as uint8"),
        }?;
    }
    Ok(())
}

fn unreadable(error: impl std::fmt::Display) -> anyhow::Error {
    match error.to_string() {
        cause if cause.contains("unsupported filter") => {
            anyhow!(
                "it is compressed in a way that cannot be read ({cause}). Save it with gzip or no compression"
            )
        }
        cause => damaged(cause),
    }
}

/// h5py stores a boolean as an enumeration.
fn number(datatype: &Datatype) -> Option<Number> {
    let (kind, size) = match datatype {
        Datatype::FloatingPoint { size, .. } => ('f', size),
        Datatype::FixedPoint { size, signed, .. } => (if *signed { 'i' } else { 'u' }, size),
        Datatype::Bitfield { size, .. } => ('u', size),
        Datatype::Enum { base, .. } => return number(base),
        _ => return None,
    };
    Some(Number { kind, size: usize::from(*size), is_big_endian: cfg!(target_endian = "big") })
        .filter(|number| number.is_known())
}

fn read_array(name: String, dataset: &Dataset, number: Number, budget: &mut Budget) -> Result<Array> {
    let count = budget.spend(&name, dataset.shape())?;
    let bytes = if count == 0 { Ok(Vec::new()) } else { dataset.read_native_bytes() };
    let values = number.decode(&name, &bytes.map_err(unreadable)?);
    ensure!(values.len() == count, damaged(format!("{} has the wrong size", excerpt(&name))));
    Ok(Array { name, shape: dataset.shape().iter().map(|&size| size as usize).collect(), values })
}

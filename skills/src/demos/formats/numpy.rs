//! NumPy's `.npy`, and `.npz`, which is a ZIP archive of those.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ndarray::{ArrayD, ShapeBuilder};
use ndarray_npy::npy::header::Header;
use zip::ZipArchive;
use zpolicy_files::natural_order;

use super::arrays::{Array, BARE, Budget, are_numbered};
use super::flat::add_flat;
use super::numbers::{Decoder, Number};
use super::{archive, damaged, zarr};
use crate::demos::choose::{excerpt, listed};
use crate::demos::intake::Intake;
use crate::demos::values::{BLOCK, Values};

/// NumPy's own limit when it loads a file.
const MAX_HEADER_BYTES: usize = 10_000;

pub type Zip = ZipArchive<BufReader<File>>;

pub fn read_npy(path: &Path, intake: &mut Intake) -> Result<()> {
    intake.format = "numpy";
    let mut file = BufReader::new(File::open(path)?);
    let mut budget = Budget::of_file(path.metadata()?.len());
    let header = read_header(&mut file)?;
    let Some(number) = number(&header) else {
        bail!(
            "it holds {}, not plain numbers. Save one array of floats for each episode with numpy.savez",
            if header.type_descriptor.to_string().contains("|O") {
                "pickled Python objects"
            } else {
                "text or records"
            }
        )
    };
    let array = Array { name: BARE.to_owned(), ..read_array("it", &header, number, &mut file, &mut budget)? };
    add_flat("", vec![array], intake).map(drop)
}

pub fn read_npz(path: &Path, intake: &mut Intake) -> Result<()> {
    let mut budget = Budget::of_file(path.metadata()?.len());
    let mut zip = ZipArchive::new(BufReader::new(File::open(path)?)).map_err(damaged)?;
    if zip.by_name(archive::MANIFEST).is_ok() {
        return archive::read(&mut zip, &mut budget, intake);
    }
    if zarr::is_zipped(&zip) {
        return zarr::read_zip(zip, &mut budget, intake);
    }
    intake.format = "numpy";
    let mut arrays = Vec::new();
    let mut unread = Vec::new();
    for index in 0..zip.len() {
        let mut member = zip.by_index(index).map_err(damaged)?;
        let Some(name) = member.name().map_err(damaged)?.strip_suffix(".npy").map(str::to_owned) else {
            continue;
        };
        if intake.ignores(&name) {
            continue;
        }
        let header = read_header(&mut member).with_context(|| excerpt(&name))?;
        match number(&header).filter(|_| header.shape.len() <= 3) {
            Some(number) => arrays.push(read_array(&name, &header, number, &mut member, &mut budget)?),
            None => unread.push(name),
        }
    }
    ensure!(
        !arrays.is_empty(),
        "it is a workbook, or a ZIP archive with no NumPy arrays of numbers. Unpack it, or save the table as CSV"
    );
    unread.retain(|name| !name.starts_with("next_"));
    if !unread.is_empty() {
        intake.warn(format!("pictures, text and pickled objects are left out: {}", listed(unread)));
    }
    let is_episode = |array: &Array| array.shape.len() >= 2 && array.shape.last() == arrays[0].shape.last();
    if !(arrays.iter().all(is_episode) && are_numbered(arrays.iter().map(|array| &*array.name))) {
        return add_flat("", arrays, intake).map(drop);
    }
    arrays.sort_by(|a, b| natural_order(&a.name, &b.name));
    for mut array in arrays {
        let name = std::mem::replace(&mut array.name, BARE.to_owned());
        add_flat(&name, vec![array], intake)?;
    }
    Ok(())
}

/// The library takes whatever length and nesting a header declares, so both are checked first.
pub fn read_header(reader: &mut impl Read) -> Result<Header> {
    let mut bytes = vec![0; 12];
    reader.read_exact(&mut bytes).map_err(damaged)?;
    let end = if bytes[6] == 1 { 10 } else { 12 };
    let length = bytes[8..end].iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
    ensure!((2..=MAX_HEADER_BYTES).contains(&length), damaged(format!("its header declares {length} bytes")));
    bytes.resize(end + length, 0);
    reader.read_exact(&mut bytes[12..]).map_err(damaged)?;
    let deepest = bytes[end..].iter().scan(0_usize, |depth, byte| {
        *depth =
            (*depth + usize::from(b"([{".contains(byte))).saturating_sub(usize::from(b")]}".contains(byte)));
        Some(*depth)
    });
    ensure!(deepest.max() <= Some(4), "it holds nested records. Save plain arrays of floats");
    Header::from_reader(&mut &bytes[..]).map_err(|error| damaged(excerpt(&error.to_string())))
}

pub fn number(header: &Header) -> Option<Number> {
    Number::parse(header.type_descriptor.as_string()?)
}

/// Memory grows with the bytes that arrive, not with the count that was declared.
pub fn read_values(name: &str, reader: &mut impl Read, number: Number, count: usize) -> Result<Values> {
    let mut numbers = Decoder::new(name, number, count);
    let mut bytes = Vec::new();
    for first in (0..count).step_by(BLOCK) {
        let wanted = BLOCK.min(count - first);
        bytes.clear();
        reader.take((wanted * number.size) as u64).read_to_end(&mut bytes).map_err(damaged)?;
        let found = first + bytes.len() / number.size;
        ensure!(
            found == first + wanted,
            "the file is cut off, after {found} of {count} values. Copy it again from its source"
        );
        numbers.push(&bytes);
    }
    Ok(numbers.finish())
}

/// Reading past the last value also makes a ZIP member check its checksum.
pub fn check_end(reader: &mut impl Read) -> Result<()> {
    ensure!(
        reader.read(&mut [0]).map_err(damaged)? == 0,
        "more data follows its array. Save several arrays with numpy.savez"
    );
    Ok(())
}

fn read_array(
    name: &str,
    header: &Header,
    number: Number,
    reader: &mut impl Read,
    budget: &mut Budget,
) -> Result<Array> {
    let count = budget.spend(name, &header.shape.iter().map(|&size| size as u64).collect::<Vec<_>>())?;
    let mut values = read_values(name, reader, number, count)?;
    check_end(reader)?;
    if header.layout.is_fortran() {
        values = ArrayD::from_shape_vec(header.shape.clone().f(), values.to_vec())?.iter().copied().collect();
    }
    Ok(Array { name: name.to_owned(), shape: header.shape.clone(), values })
}

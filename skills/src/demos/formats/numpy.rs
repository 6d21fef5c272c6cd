//! NumPy's `.npy`, and `.npz`, which is a ZIP archive of those.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use ndarray::{ArrayD, ShapeBuilder};
use ndarray_npy::npy::header::Header;
use zpolicy_files::natural_order;

use super::arrays::{Array, BARE, are_numbered};
use super::file::{Zip, damaged};
use super::flat::add_flat;
use super::numbers::{Decoder, Number};
use crate::demos::values::BLOCK;
use crate::demos::{Budget, Intake, Values, excerpt};

/// NumPy's own limit when it loads a file.
const MAX_HEADER_BYTES: usize = 10_000;

/// An array of numbers that is being read.
pub struct Npy<R> {
    pub header: Header,
    number: Number,
    reader: R,
}

impl<R: Read> Npy<R> {
    /// Reads up to the first value. For an array of anything but numbers, it returns NumPy's name of its type.
    pub fn open(mut reader: R) -> Result<Result<Self, String>> {
        let header = read_header(&mut reader)?;
        let kind = &header.type_descriptor;
        let number = kind.as_string().and_then(|kind| Number::parse(kind)).ok_or(kind.to_string());
        Ok(number.map(|number| Self { header, number, reader }))
    }

    /// Memory grows with the bytes that arrive, not with the count that was declared.
    pub fn read(&mut self, name: &str, count: usize) -> Result<Values> {
        let mut numbers = Decoder::new(name, self.number, count);
        let mut bytes = Vec::new();
        for first in (0..count).step_by(BLOCK) {
            let wanted = BLOCK.min(count - first);
            bytes.clear();
            self.reader
                .by_ref()
                .take((wanted * self.number.size) as u64)
                .read_to_end(&mut bytes)
                .map_err(damaged)?;
            let found = first + bytes.len() / self.number.size;
            ensure!(
                found == first + wanted,
                "the file is cut off, after {found} of {count} values. Copy it again from its source"
            );
            numbers.push(&bytes);
        }
        Ok(numbers.finish())
    }

    /// Reading past the last value also makes a ZIP member check its checksum.
    pub fn check_end(&mut self) -> Result<()> {
        ensure!(
            self.reader.read(&mut [0]).map_err(damaged)? == 0,
            "more data follows its array. Save several arrays with numpy.savez"
        );
        Ok(())
    }

    pub fn read_all(mut self, name: &str, budget: &mut Budget) -> Result<Array> {
        let shape = self.header.shape.clone();
        let count = budget.spend(name, &shape.iter().map(|&size| size as u64).collect_vec())?;
        let mut values = self.read(name, count)?;
        self.check_end()?;
        if self.header.layout.is_fortran() {
            values = ArrayD::from_shape_vec(shape.clone().f(), values.to_vec())?.into_iter().collect();
        }
        Ok(Array { name: name.to_owned(), shape, values })
    }
}

pub fn read_npy(path: &Path, intake: &mut Intake) -> Result<()> {
    intake.format = "numpy";
    let file = Npy::open(BufReader::new(File::open(path)?))?.map_err(|kind| {
let content = if kind.contains("|O") { "pickled Python objects" } else { "text or records" };
anyhow!("it holds {content}, not plain numbers. Save one array of floats for each episode with numpy.savez")
})?;
    let array = Array { name: BARE.to_owned(), ..file.read_all("it", &mut intake.budget)? };
    add_flat("", vec![array], intake)
}

pub fn read_npz(mut zip: Zip, intake: &mut Intake) -> Result<()> {
    intake.format = "numpy";
    let mut arrays = Vec::new();
    let mut unread = Vec::new();
    for index in 0..zip.len() {
        let member = zip.by_index(index).map_err(damaged)?;
        let Some(name) = member.name().map_err(damaged)?.strip_suffix(".npy").map(str::to_owned) else {
            continue;
        };
        if intake.ignores(&name) {
            continue;
        }
        match Npy::open(member).with_context(|| excerpt(&name))? {
            Ok(member) if member.header.shape.len() <= 3 => {
                arrays.push(member.read_all(&name, &mut intake.budget)?)
            }
            _ if name.starts_with("next_") => {}
            _ => unread.push(name),
        }
    }
    ensure!(
        !arrays.is_empty(),
        "it is a workbook, or a ZIP archive with no NumPy arrays of numbers. Unpack it, or save the table as CSV"
    );
    intake.leave_out("pictures, text and pickled objects", &unread);
    let is_episode = |array: &Array| array.shape.len() >= 2 && array.shape.last() == arrays[0].shape.last();
    if !(arrays.iter().all(is_episode) && are_numbered(arrays.iter().map(|array| &array.name))) {
        return add_flat("", arrays, intake);
    }
    arrays.sort_by(|a, b| natural_order(&a.name, &b.name));
    for mut array in arrays {
        let name = std::mem::replace(&mut array.name, BARE.to_owned());
        add_flat(&name, vec![array], intake)?;
    }
    Ok(())
}

/// The library takes whatever length and nesting a header declares, so both are checked first.
fn read_header(reader: &mut impl Read) -> Result<Header> {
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

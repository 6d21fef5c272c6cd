//! The arrays and the attributes of an HDF5 file.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use hdf5_reader::error::Error;
use hdf5_reader::group::Group;
use hdf5_reader::{
    ByteOrder, Dataset, Datatype, FilterRegistry, H5Type, SliceInfo, SliceInfoElem, StringSize, VarLenKind,
    dtype_element_size,
};
use zpolicy_files::natural_order;

use super::arrays::Array;
use super::file::damaged;
use super::numbers::Number;
use super::stored::{self, Element, Stored};
use crate::demos::Intake;

/// The number under which h5py's own filter is registered.
const LZF: u16 = 32000;

/// Groups within groups, and groups in one episode. Links can make either endless.
const MAX_DEPTH: usize = 8;
const MAX_GROUPS: usize = 10_000;
/// ALOHA pads its JPEG files, and keeps their lengths here. A file marks its own end too.
pub const JPEG_LENGTHS: &str = "compress_len";
/// Arrays to skip: they describe a whole episode or policy.
const UNREAD: [&str; 5] = ["initial_state", "initial_progress", "metadata", "mask", JPEG_LENGTHS];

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
pub fn arrays_in(top: &Group, intake: &mut Intake, is_wanted: fn(&str) -> bool) -> Result<Vec<Array>> {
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
    stored::read(all, intake)
}

pub fn filters() -> FilterRegistry {
    let mut filters = FilterRegistry::new();
    let broken = || Error::InvalidData("LZF cannot unpack a chunk".to_owned());
    filters.register(LZF, Box::new(move |_, packed, _| unpack_lzf(packed).ok_or_else(broken)));
    filters
}

/// LZF is a series of runs. A run's first byte has three bits of length, which are 0 if bytes follow as they
/// are, and five of how far back the run repeats from.
fn unpack_lzf(mut packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let next = |packed: &mut &[u8]| packed.split_off_first().map(|&byte| usize::from(byte));
    while let Some(first) = next(&mut packed) {
        let length = match first >> 5 {
            0 => {
                bytes.extend(packed.split_off(..first + 1)?);
                continue;
            }
            7 => 9 + next(&mut packed)?,
            short => 2 + short,
        };
        let start = bytes.len().checked_sub(((first & 31) << 8) + next(&mut packed)? + 1)?;
        // A run may overlap what it adds.
        let end = bytes.len() + length;
        while bytes.len() < end {
            bytes.extend_from_within(start..bytes.len().min(start + end - bytes.len()));
        }
    }
    Some(bytes)
}

impl Stored for Dataset {
    fn shape(&self) -> &[u64] {
        Dataset::shape(self)
    }

    fn element(&self) -> Element {
        match self.dtype() {
            Datatype::String { size: StringSize::Fixed(_), .. } | Datatype::Opaque { .. } => Element::Bytes,
            Datatype::VarLen { base, kind: VarLenKind::Sequence, .. }
                if number(base).is_some_and(|number| number.size == 1) =>
            {
                Element::Bytes
            }
            other => number(other).map_or(Element::Other, Element::Number),
        }
    }

    fn chunk_rows(&self) -> u64 {
        self.chunks().and_then(|chunk| chunk.first().copied()).map_or(1, u64::from)
    }

    fn numbers(&self, rows: Range<u64>) -> Result<Vec<u8>> {
        if Dataset::shape(self).first().is_none_or(|&all| rows == (0..all)) {
            return self.read_raw_bytes().map_err(unreadable);
        }
        match self.raw_element_size().map_err(damaged)? {
            1 => fixed::<1>(self, rows),
            2 => fixed::<2>(self, rows),
            4 => fixed::<4>(self, rows),
            _ => fixed::<8>(self, rows),
        }
    }

    fn strings(&self, rows: Range<u64>) -> Result<Vec<Vec<u8>>> {
        let string = |Raw(bytes): Raw<Vec<u8>>| match self.dtype() {
            Datatype::VarLen { .. } => self.resolve_vlen_reference_bytes(&bytes, 1).map_err(damaged),
            _ => Ok(bytes),
        };
        elements(self, rows)?.into_iter().map(string).collect()
    }
}

/// h5py stores a boolean as an enumeration.
fn number(datatype: &Datatype) -> Option<Number> {
    let (kind, size, order) = match datatype {
        Datatype::FloatingPoint { size, byte_order } => ('f', size, byte_order),
        Datatype::FixedPoint { size, signed, byte_order } => {
            (if *signed { 'i' } else { 'u' }, size, byte_order)
        }
        Datatype::Bitfield { size, byte_order } => ('u', size, byte_order),
        Datatype::Enum { base, .. } => return number(base),
        _ => return None,
    };
    Number::new(kind, usize::from(*size), *order == ByteOrder::BigEndian)
}

/// An element's bytes as they are stored. The library reads a part of an array only as elements.
#[derive(Clone)]
struct Raw<T>(T);

impl<T: for<'a> TryFrom<&'a [u8]> + Clone + Send> H5Type for Raw<T> {
    fn hdf5_type() -> Datatype {
        Datatype::Opaque { size: size_of::<T>() as u32, tag: String::new() }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> Result<Self, Error> {
        T::try_from(bytes)
            .map(Self)
            .map_err(|_| Error::InvalidData("an element has the wrong size".to_owned()))
    }

    fn element_size(datatype: &Datatype) -> usize {
        dtype_element_size(datatype).unwrap_or(0)
    }

    fn decode_vec(raw: &[u8], _: &Datatype, count: usize) -> Option<Result<Vec<Self>, Error>> {
        let each = raw.chunks_exact(raw.len().checked_div(count).filter(|&size| size > 0)?);
        each.map(|bytes| T::try_from(bytes).ok().map(Self)).collect::<Option<_>>().map(Ok)
    }
}

fn elements<T: H5Type>(dataset: &Dataset, rows: Range<u64>) -> Result<Vec<T>> {
    let mut block = SliceInfo::all(dataset.ndim());
    block.selections[0] = SliceInfoElem::Slice { start: rows.start, end: rows.end, step: 1 };
    Ok(dataset.read_slice(&block).map_err(unreadable)?.into_raw_vec_and_offset().0)
}

fn fixed<const SIZE: usize>(dataset: &Dataset, rows: Range<u64>) -> Result<Vec<u8>> {
    let each = elements::<Raw<[u8; SIZE]>>(dataset, rows)?;
    Ok(Vec::from_iter(each.into_iter().map(|Raw(bytes)| bytes)).into_flattened())
}

fn unreadable(error: Error) -> anyhow::Error {
    match error.to_string() {
        cause if cause.contains("unsupported filter") => anyhow!(
            "it is compressed in a way that cannot be read ({cause}). Save it with gzip, LZF or no compression"
        ),
        cause => damaged(cause),
    }
}

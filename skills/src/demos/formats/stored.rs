//! The arrays of HDF5 and Zarr, sorted into vectors, which are read whole, and pictures, which are read only
//! if they are wanted, a few at a time.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use zpolicy_files::natural_order;
use zpolicy_files::picture::shape_of;

use super::arrays::Array;
use super::encoded;
use super::file::damaged;
use super::numbers::{Decoder, Number};
use crate::demos::{Budget, Intake, MAX_COLUMNS, Sink, excerpt, extent, uneven};

/// Arrays are read about this many values at a time, or this many files.
const BLOCK_VALUES: u64 = 1 << 22;
const BLOCK_FILES: u64 = 64;
const MAX_BLOCK_VALUES: u64 = 1 << 27;
/// No picture's file is shorter than this many bytes.
const MIN_FILE_BYTES: u64 = 64;

#[derive(Clone, Copy)]
pub enum Element {
    Number(Number),
    /// A string of bytes, of a fixed or a varying length.
    Bytes,
    /// The array's pictures are each stored as a file.
    File,
    Other,
}

/// An array that is still in its file.
pub trait Stored {
    fn shape(&self) -> &[u64];

    fn element(&self) -> Element;

    /// The rows that are packed together, and so are best read together.
    fn chunk_rows(&self) -> u64;

    /// The numbers in these rows, in row-major order. An array with no axis has one row.
    fn numbers(&self, rows: Range<u64>) -> Result<Vec<u8>>;

    /// The bytes of each of these rows, in an array of [`Element::Bytes`] or [`Element::File`].
    fn strings(&self, rows: Range<u64>) -> Result<Vec<Vec<u8>>>;
}

enum Content {
    Vectors(Number),
    /// Each row is a picture with these axes.
    Pixels(Number, Vec<usize>),
    /// Each row is a file such as a JPEG, which may be padded.
    Files,
    Other,
}

/// Returns the arrays of vectors, in the order of their names. The pictures go to `intake`, and text is never read.
pub fn read(mut all: Vec<(String, impl Stored)>, intake: &mut Intake) -> Result<Vec<Array>> {
    all.sort_by(|a, b| natural_order(&a.0, &b.0));
    let mut arrays = Vec::new();
    let mut pictures = Vec::new();
    let mut unread = Vec::new();
    for (name, stored) in &all {
        match content(name, stored) {
            Content::Vectors(number) => arrays.push(read_array(name, stored, number, &mut intake.budget)?),
            _ if name.starts_with("next_") => {}
            Content::Other => unread.push(name),
            kind => pictures.push((name, stored, kind)),
        }
    }
    intake.leave_out("text and other arrays that are neither vectors nor pictures", &unread);
    let names = pictures.iter().map(|(name, ..)| name.to_string()).collect_vec();
    // An array has at most one row more than the actions, unless it is no part of the episode.
    let steps = arrays.iter().find(|array| array.is_actions()).map(Array::rows);
    let rows = arrays
        .iter()
        .map(Array::rows)
        .filter(|&rows| steps.is_none_or(|steps| rows <= steps + 1))
        .fold(0, usize::max);
    intake.add_pictures(&names, rows, |index, sink| {
        let (name, stored, ref kind) = pictures[index];
        let count = stored.shape()[0];
        ensure!(count.abs_diff(rows as u64) <= 1, uneven(name, count, rows));
        match kind {
            Content::Pixels(number, axes) => read_pixels(stored, *number, axes, sink),
            _ => read_files(stored, sink),
        }
    })?;
    Ok(arrays)
}

fn content(name: &str, stored: &dyn Stored) -> Content {
    // Text that cannot be read is left out like any other.
    let starts_with_picture =
        || files(stored, 0..1).is_ok_and(|first| first.iter().any(|file| encoded::is_picture(file)));
    let axes = stored.shape().iter().skip(1).map(|&size| size as usize).collect_vec();
    match (stored.element(), stored.shape()) {
        (Element::Bytes, [(1..)])
        | (Element::Number(Number { size: 1, .. }), [(1..), (MIN_FILE_BYTES..)])
            if starts_with_picture() =>
        {
            Content::Files
        }
        (Element::Number(number), [] | [_]) => Content::Vectors(number),
        // A model's states may be as wide as it is large.
        (Element::Number(number), [_, _]) if axes[0] <= MAX_COLUMNS || name == "states" => {
            Content::Vectors(number)
        }
        (Element::Number(number), _) if shape_of(&axes).is_some() => Content::Pixels(number, axes),
        (Element::File, _) => Content::Files,
        _ => Content::Other,
    }
}

fn read_array(name: &str, stored: &dyn Stored, number: Number, budget: &mut Budget) -> Result<Array> {
    let count = budget.spend(name, stored.shape())?;
    let mut decoder = Decoder::new(name, number, count);
    for rows in blocks(stored, None).filter(|_| count > 0) {
        decoder.push(&stored.numbers(rows).with_context(|| excerpt(name))?);
    }
    let values = decoder.finish();
    ensure!(values.len() == count, damaged(format!("{} has the wrong size", excerpt(name))));
    let shape = stored.shape().iter().map(|&size| size as usize).collect();
    Ok(Array { name: name.to_owned(), shape, values })
}

/// Cuts the rows into runs of whole chunks, each of at least `least` rows, or else of a block of values. Chunks that are
/// too long for memory are cut.
fn blocks(stored: &dyn Stored, least: Option<u64>) -> impl Iterator<Item = Range<u64>> {
    let rows = stored.shape().first().copied().unwrap_or(1);
    let row_values =
        stored.shape().iter().skip(1).fold(1_u64, |count, &size| count.saturating_mul(size.max(1)));
    let least = least.unwrap_or(BLOCK_VALUES.div_ceil(row_values));
    let most = MAX_BLOCK_VALUES.div_ceil(row_values);
    let step = least.next_multiple_of(stored.chunk_rows().clamp(1, most)).min(most);
    (0..rows).step_by(step as usize).map(move |start| start..rows.min(start.saturating_add(step)))
}

/// Refuses rows that would not fit in memory, and otherwise reads their numbers.
fn numbers(stored: &dyn Stored, rows: Range<u64>) -> Result<Vec<u8>> {
    let shape = [&[rows.end - rows.start], &stored.shape()[1..]].concat();
    extent("it", &shape)?;
    stored.numbers(rows)
}

fn read_pixels(stored: &dyn Stored, number: Number, axes: &[usize], sink: &mut Sink) -> Result<()> {
    let size: usize = axes.iter().product();
    for rows in blocks(stored, None) {
        for picture in numbers(stored, rows)?.chunks(size * number.size) {
            match (number.kind, number.size) {
                ('u', 1) => sink.push(picture, axes),
                ('f' | 'b', _) => sink.push_floats(&floats(picture, number), axes),
                _ => sink.push_integers(&floats(picture, number), axes),
            }?;
        }
    }
    Ok(())
}

fn read_files(stored: &dyn Stored, sink: &mut Sink) -> Result<()> {
    for rows in blocks(stored, Some(BLOCK_FILES)) {
        for (file, row) in files(stored, rows.clone())?.iter().zip(rows) {
            encoded::push(file, sink).with_context(|| format!("row {}", row + 1))?;
        }
    }
    Ok(())
}

fn files(stored: &dyn Stored, rows: Range<u64>) -> Result<Vec<Vec<u8>>> {
    let Element::Number(_) = stored.element() else { return stored.strings(rows) };
    Ok(numbers(stored, rows)?.chunks(stored.shape()[1] as usize).map(<[u8]>::to_vec).collect())
}

fn floats(bytes: &[u8], number: Number) -> Vec<f32> {
    let mut values = Vec::new();
    number.append_singles(bytes, &mut values);
    values
}

//! The columns of numbers, of lists of numbers and of pictures in a Parquet file.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use parquet::basic::{LogicalType, Repetition, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescriptor, Type as SchemaType};

use super::arrays::Array;
use super::file::damaged;
use super::numbers::{Decoder, Number};
use crate::demos::{Budget, excerpt};

/// Rows are read this many at a time, so that only the result is ever whole in memory.
const BATCH_ROWS: usize = 4096;
const DOUBLE: Number = Number { kind: 'f', size: 8, is_big_endian: false };

/// Some rows of a column.
struct Rows {
    doubles: Vec<[u8; 8]>,
    /// Each row has this many of them.
    widths: Vec<usize>,
}

/// A null becomes a NaN. Columns of other types are not read.
pub fn read(path: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Array>> {
    let mut budget = Budget::of_file(path.metadata()?.len());
    let file = SerializedFileReader::new(File::open(path)?).map_err(damaged)?;
    let metadata = file.metadata();
    let schema = metadata.file_metadata().schema_descr();
    let mut arrays = Vec::new();
    for (index, column) in schema.columns().iter().enumerate() {
        let name = name_of_numbers(schema.root_schema(), column);
        let Some(name) = name.filter(|name| is_wanted(name)) else { continue };
        let counts = metadata.row_groups().iter().map(|group| group.column(index).num_values() as u64);
        let count = budget.spend(&name, &[counts.fold(0, u64::saturating_add)])?;
        let mut values = Decoder::new(&name, DOUBLE, count);
        let mut rows = 0;
        let mut first_width = None;
        for group in 0..file.num_row_groups() {
            let mut reader = column_reader(&file, group, index)?;
            while let Some(Rows { doubles, widths }) = next_rows(&mut reader, column.max_def_level())? {
                for width in widths {
                    let first = *first_width.get_or_insert(width);
                    rows += 1;
                    ensure!(
                        width == first,
                        "row {rows}: {} has {width} values, and {first} in the first row. Remove the row, or leave the \
                         column out with demos.ignore",
                        excerpt(&name)
                    );
                }
                ensure!(rows * first_width.unwrap_or(0) <= count, damaged("a column has the wrong size"));
                values.push(doubles.as_flattened());
            }
        }
        ensure!(rows as i64 == metadata.file_metadata().num_rows(), damaged("a column lacks rows"));
        let shape =
            if column.max_rep_level() == 0 { vec![rows] } else { vec![rows, first_width.unwrap_or(0)] };
        arrays.push(Array { name, shape, values: values.finish() });
    }
    Ok(arrays)
}

/// Returns a leaf's name, if each row has a number or a list of them there. A field of a list of records, such
/// as the `timestamp` in LeRobot's annotations, is neither. Nor is a column of no type, which is null throughout.
fn name_of_numbers(root: &SchemaType, column: &ColumnDescriptor) -> Option<String> {
    let is_numbers = matches!(
        column.physical_type(),
        Type::BOOLEAN | Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE
    );
    if !is_numbers || column.max_rep_level() > 1 || column.logical_type_ref() == Some(&LogicalType::Unknown) {
        return None;
    }
    let parts = column.path().parts();
    let mut node = root;
    for (depth, part) in parts.iter().enumerate() {
        node = node.get_fields().iter().find(|field| field.name() == part)?;
        if node.get_basic_info().repetition() == Repetition::REPEATED {
            let is_plain = node.is_primitive() || matches!(node.get_fields(), [only] if only.is_primitive());
            // A list is a group of its own name around the repeated one.
            return is_plain.then(|| parts[..depth.max(1)].join("."));
        }
    }
    Some(parts.join("."))
}

/// Passes on each row's value in the first column of text or bytes that `is_wanted`. Returns whether every row has one.
pub fn for_each_bytes(
    path: &Path,
    is_wanted: impl Fn(&[String]) -> bool,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<bool> {
    let file = SerializedFileReader::new(File::open(path)?).map_err(damaged)?;
    let mut columns = file.metadata().file_metadata().schema_descr().columns().iter();
    let found = columns
        .position(|column| column.physical_type() == Type::BYTE_ARRAY && is_wanted(column.path().parts()));
    let Some(index) = found else { return Ok(false) };
    for group in 0..file.num_row_groups() {
        let ColumnReader::ByteArrayColumnReader(mut reader) = column_reader(&file, group, index)? else {
            return Ok(false);
        };
        loop {
            let mut values = Vec::new();
            match reader
                .read_records(16, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut values)
                .map_err(damaged)?
                .0
            {
                0 => break,
                rows if rows != values.len() => return Ok(false),
                _ => values.iter().try_for_each(|value| take(value.data()))?,
            }
        }
    }
    Ok(true)
}

fn column_reader(file: &SerializedFileReader<File>, group: usize, column: usize) -> Result<ColumnReader> {
    // The Parquet library panics on invalid offsets, so they are checked first.
    let chunk = file.metadata().row_group(group).column(column);
    let offsets =
        [chunk.dictionary_page_offset().unwrap_or(0), chunk.data_page_offset(), chunk.compressed_size()];
    ensure!(offsets.iter().all(|&offset| offset >= 0), damaged("a column starts before the file does"));
    file.get_row_group(group).and_then(|group| group.get_column_reader(column)).map_err(damaged)
}

/// A value is there if it has the definition level `defined`.
fn next_rows(reader: &mut ColumnReader, defined: i16) -> Result<Option<Rows>> {
    match reader {
        ColumnReader::BoolColumnReader(reader) => next_typed(reader, defined, f64::from),
        ColumnReader::Int32ColumnReader(reader) => next_typed(reader, defined, f64::from),
        ColumnReader::Int64ColumnReader(reader) => next_typed(reader, defined, |value| value as f64),
        ColumnReader::FloatColumnReader(reader) => next_typed(reader, defined, f64::from),
        ColumnReader::DoubleColumnReader(reader) => next_typed(reader, defined, f64::from),
        _ => Ok(None),
    }
}

fn next_typed<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    defined: i16,
    number: fn(T::T) -> f64,
) -> Result<Option<Rows>> {
    let mut present = Vec::new();
    let mut definitions = Vec::new();
    let mut repetitions = Vec::new();
    let (rows, _, levels) = reader
        .read_records(BATCH_ROWS, Some(&mut definitions), Some(&mut repetitions), &mut present)
        .map_err(damaged)?;
    // A column with no nulls stores no definition levels, and one with no lists no repetition levels.
    definitions.resize(levels, 0);
    repetitions.resize(levels, 0);
    let mut present = present.into_iter().map(number);
    let values = definitions.into_iter().map(|level| if level == defined { present.next() } else { None });
    Ok((rows > 0).then_some(Rows {
        doubles: values.map(|value| value.unwrap_or(f64::NAN).to_le_bytes()).collect(),
        widths: repetitions.chunk_by(|_, &next| next != 0).map(<[_]>::len).collect(),
    }))
}

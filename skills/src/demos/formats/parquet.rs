//! The columns of numbers, of lists of numbers and of pictures in a Parquet file.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use parquet::basic::{LogicalType, Repetition, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescriptor, Type as SchemaType};

use super::arrays::{Array, Budget};
use super::damaged;
use super::numbers::{Decoder, Number};
use crate::demos::choose::excerpt;

/// Rows are read this many at a time, so that only the result is ever whole in memory.
const BATCH_ROWS: usize = 4096;
const DOUBLE: Number = Number { kind: 'f', size: 8, is_big_endian: false };

/// One leaf column while it is read.
struct Leaf<'a> {
    name: &'a str,
    column: &'a ColumnDescriptor,
    values: Decoder,
    rows: usize,
    /// The values in the first row.
    width: usize,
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
        let mut leaf =
            Leaf { name: &name, column, values: Decoder::new(&name, DOUBLE, count), rows: 0, width: 0 };
        for group in 0..file.num_row_groups() {
            match column_reader(&file, group, index)? {
                ColumnReader::BoolColumnReader(reader) => leaf.extend(reader, count, f64::from),
                ColumnReader::Int32ColumnReader(reader) => leaf.extend(reader, count, f64::from),
                ColumnReader::Int64ColumnReader(reader) => leaf.extend(reader, count, |value| value as f64),
                ColumnReader::FloatColumnReader(reader) => leaf.extend(reader, count, f64::from),
                ColumnReader::DoubleColumnReader(reader) => leaf.extend(reader, count, |value| value),
                _ => Ok(()),
            }?;
        }
        ensure!(leaf.rows as i64 == metadata.file_metadata().num_rows(), damaged("a column lacks rows"));
        let shape = if column.max_rep_level() == 0 { vec![leaf.rows] } else { vec![leaf.rows, leaf.width] };
        let values = leaf.values.finish();
        arrays.push(Array { name, shape, values });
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

/// Passes on the file of each row's picture, in a column that Hugging Face's datasets wrote.
pub fn for_each_picture(path: &Path, name: &str, take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    const NOT_EMBEDDED: &str =
        "the file does not hold its pictures. Save the data set with them embedded, as LeRobot does";
    ensure!(for_each_bytes(path, |parts| parts == [name, "bytes"], take)?, NOT_EMBEDDED);
    Ok(())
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
            let mut levels = [Vec::new(), Vec::new()];
            let [definitions, repetitions] = levels.each_mut().map(Some);
            match reader.read_records(16, definitions, repetitions, &mut values).map_err(damaged)?.0 {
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

impl Leaf<'_> {
    /// Adds a row group's values. The whole column has declared `most`.
    fn extend<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        most: usize,
        number: fn(T::T) -> f64,
    ) -> Result<()> {
        loop {
            let mut present = Vec::new();
            let mut definitions = Vec::new();
            let mut repetitions = Vec::new();
            let (rows, ..) = reader
                .read_records(BATCH_ROWS, Some(&mut definitions), Some(&mut repetitions), &mut present)
                .map_err(damaged)?;
            if rows == 0 {
                return Ok(());
            }
            let mut present = present.into_iter().map(number);
            let doubles: Vec<_> = match self.column.max_def_level() {
                0 => present.map(f64::to_le_bytes).collect(),
                defined => {
                    let value = |&level| if level == defined { present.next() } else { None };
                    definitions
                        .iter()
                        .map(value)
                        .map(|value| value.unwrap_or(f64::NAN).to_le_bytes())
                        .collect()
                }
            };
            self.values.push(doubles.as_flattened());
            let before = self.rows;
            if self.column.max_rep_level() == 0 {
                self.rows += rows;
                self.width = 1;
            } else {
                repetitions.chunk_by(|_, &next| next != 0).try_for_each(|row| self.count_row(row.len()))?;
            }
            ensure!(
                doubles.len() == (self.rows - before) * self.width && self.rows * self.width <= most,
                damaged("a column has the wrong size")
            );
        }
    }

    fn count_row(&mut self, width: usize) -> Result<()> {
        if self.rows == 0 {
            self.width = width;
        }
        self.rows += 1;
        ensure!(
            width == self.width,
            "row {}: {} has {width} values, and {} in the first row. Remove the row, or leave the column out with demos.ignore",
            self.rows,
            excerpt(self.name),
            self.width
        );
        Ok(())
    }
}

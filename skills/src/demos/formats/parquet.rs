//! The columns of numbers, of lists of numbers and of pictures in a Parquet file.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use parquet::basic::Type;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::arrays::{Array, Budget};
use super::damaged;
use crate::demos::choose::excerpt;

/// One leaf column as Parquet stores it.
#[derive(Default)]
struct Leaf {
    /// The values that are not null.
    values: Vec<f64>,
    /// Parquet's definition and repetition levels, one of each for every entry.
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

/// A null becomes a NaN. Columns of other types are not read.
pub fn read(path: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Array>> {
    let mut budget = Budget::of_file(path.metadata()?.len());
    let file = SerializedFileReader::new(File::open(path)?).map_err(damaged)?;
    let (metadata, mut arrays) = (file.metadata(), Vec::new());
    let schema = metadata.file_metadata().schema_descr();
    for (index, column) in schema.columns().iter().enumerate() {
        let parts = column.path().parts();
        let name = if column.max_rep_level() == 0 { parts.join(".") } else { parts[0].clone() };
        let is_numbers = matches!(
            column.physical_type(),
            Type::BOOLEAN | Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE
        );
        if !is_numbers || column.max_rep_level() > 1 || !is_wanted(&name) {
            continue;
        }
        let chunks = || metadata.row_groups().iter().map(|group| group.column(index));
        budget.spend(
            &name,
            &[chunks().fold(0, |sum: u64, chunk| sum.saturating_add(chunk.num_values() as u64))],
        )?;
        let mut leaf = Leaf::default();
        for (group, chunk) in chunks().enumerate() {
            let reader = column_reader(&file, group, index)?;
            let most = chunk.num_values() as usize;
            match reader {
                ColumnReader::BoolColumnReader(reader) => leaf.extend(reader, most, f64::from),
                ColumnReader::Int32ColumnReader(reader) => leaf.extend(reader, most, f64::from),
                ColumnReader::Int64ColumnReader(reader) => leaf.extend(reader, most, |value| value as f64),
                ColumnReader::FloatColumnReader(reader) => leaf.extend(reader, most, f64::from),
                ColumnReader::DoubleColumnReader(reader) => leaf.extend(reader, most, |value| value),
                _ => Ok(()),
            }?;
        }
        let array = leaf.into_array(name, column)?;
        ensure!(array.rows() as i64 == metadata.file_metadata().num_rows(), damaged("a column lacks rows"));
        arrays.push(array);
    }
    Ok(arrays)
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
            let (mut values, mut levels) = (Vec::new(), [Vec::new(), Vec::new()]);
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

impl Leaf {
    fn extend<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        most: usize,
        number: fn(T::T) -> f64,
    ) -> Result<()> {
        let mut values = Vec::new();
        reader
            .read_records(most, Some(&mut self.definitions), Some(&mut self.repetitions), &mut values)
            .map_err(damaged)?;
        self.values.extend(values.into_iter().map(number));
        Ok(())
    }

    fn into_array(self, name: String, column: &ColumnDescriptor) -> Result<Array> {
        let mut values = self.values;
        if column.max_def_level() > 0 {
            let mut present = values.into_iter();
            let value = |&level| if level == column.max_def_level() { present.next() } else { None };
            values = self.definitions.iter().map(value).map(|value| value.unwrap_or(f64::NAN)).collect();
        }
        if column.max_rep_level() == 0 {
            return Ok(Array { name, shape: vec![values.len()], values: values.into() });
        }
        let widths: Vec<_> = self.repetitions.chunk_by(|_, &next| next != 0).map(<[i16]>::len).collect();
        let width = widths.first().copied().unwrap_or(0);
        if let Some(row) = widths.iter().position(|&other| other != width) {
            bail!(
                "row {}: {} has {} values, and {width} in the first row. Remove the row, or leave the column out with demos.ignore",
                row + 1,
                excerpt(&name),
                widths[row]
            );
        }
        ensure!(values.len() == widths.len() * width, damaged("a column lacks values"));
        Ok(Array { name, shape: vec![widths.len(), width], values: values.into() })
    }
}

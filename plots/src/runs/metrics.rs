//! A run's `metrics.csv` and the event file that mirrors it.
//!
//! The CSV file is the record. The event file is made again from it whenever a run is opened, so a
//! kill at any moment leaves nothing that the next opening does not put right.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use zpolicy_files::{AtomicFile, cannot_write, create_folder, write_atomically};

use super::metrics_table::{Columns, MetricsTable};
use super::saved::{MetricsReader, Row, STEP_COLUMN};
use crate::events::{EventWriter, fresh_file_name, now, our_event_files};
use crate::output::METRICS_FILE;
use crate::output::number::exact_text;

/// Appends one row for each update to `metrics.csv` and to TensorBoard's event file.
pub struct MetricsWriter {
    table: File,
    path: PathBuf,
    events: EventWriter,
    /// The caller's columns, then any that were added by name or by an earlier release.
    header: Vec<String>,
    rows: usize,
}

impl MetricsWriter {
    /// Opens the logs in `folder` and drops all but their first `kept_rows` rows.
    pub fn open(folder: &Path, columns: &[&str], kept_rows: usize) -> Result<Self> {
        ensure!(columns.contains(&STEP_COLUMN), "the metrics need a column named {STEP_COLUMN}");
        if let Some(name) = columns.iter().find(|name| name.contains([',', '"', '\n'])) {
            bail!("the metric name {name:?} holds a comma, a quote or a line end");
        }
        create_folder(folder)?;
        let path = folder.join(METRICS_FILE);
        let (header, rows, table) = rewrite_table(&path, columns, kept_rows)
            .with_context(|| format!("cannot open {}", path.display()))?;
        let events = rewrite_events(folder, &path)
            .with_context(|| format!("cannot write the event file in {}", folder.display()))?;
        Ok(Self { table, path, events, header, rows })
    }

    /// Appends a row, with a value or `None` for each of the caller's columns.
    pub fn write(&mut self, row: &[Option<f64>]) -> Result<()> {
        let count = self.header.len();
        ensure!(row.len() <= count, "a row has {} values for {count} columns", row.len());
        let cells = row.iter().copied().pad_using(count, |_| None);
        self.table.write_all(line(cells).as_bytes()).with_context(|| cannot_write(&self.path))?;
        self.rows += 1;
        log_row(&mut self.events, now(), &self.header, row)
    }

    /// Appends a row of named values. A new name becomes a new column, after all the others.
    pub fn write_named(&mut self, values: &[(String, f64)]) -> Result<()> {
        let names = values.iter().map(|(name, _)| name).filter(|name| !self.header.contains(name));
        let columns = self.header.iter().chain(names).map(String::as_str).collect_vec();
        if columns.len() > self.header.len() {
            (self.header, self.rows, self.table) =
                rewrite_table(&self.path, &columns, self.rows).with_context(|| cannot_write(&self.path))?;
        }
        let cell = |column: &String| Some(values.iter().find(|(name, _)| name == column)?.1);
        self.write(&self.header.iter().map(cell).collect_vec())
    }

    /// Puts the rows so far on disk. Call it before saving a checkpoint that counts them.
    pub fn sync(&mut self) -> Result<()> {
        self.table.sync_data().with_context(|| format!("cannot sync {}", self.path.display()))
    }

    /// The rows in the file: those kept and those written since.
    pub fn rows(&self) -> usize {
        self.rows
    }
}

/// Puts a table that a spreadsheet has saved back in our own form, sorted by `first`, which comes first.
pub fn restore_metrics(folder: &Path, first: &str) -> Result<()> {
    let path = folder.join(METRICS_FILE);
    let is_as_written = MetricsReader::open(&path).is_ok_and(|mut saved| {
        let rises =
            saved.try_fold(0.0, |latest, row| row.ok()?[0].filter(|&count| count >= latest)).is_some();
        rises && saved.column(first) == Some(0) && !saved.is_cut_short
    });
    if is_as_written || path.metadata().map_or(0, |facts| facts.len()) == 0 {
        return Ok(());
    }
    let restore = || {
        let table = MetricsTable::open(&path)?;
        let leading = table.column(first)?.with_context(|| format!("it has no column {first}"))?;
        let order = [leading]
            .into_iter()
            .chain(table.header.iter().positions(|name| !name.is_empty()))
            .unique()
            .collect_vec();
        let Columns { numbers, lines } = table.read(&order, &mut [], &mut Vec::new())?;
        if let Some(row) = numbers[0].iter().position(Option::is_none) {
            bail!("line {} has no {first}", lines[row]);
        }
        let count = |&row: &usize| numbers[0][row].unwrap_or_default();
        let rows = (0..lines.len()).sorted_by(|a, b| count(a).total_cmp(&count(b)));
        let header = order.iter().map(|&at| &table.header[at]).join(",");
        let body = rows.map(|row| line(numbers.iter().map(|column| column[row]))).join("");
        write_atomically(&path, format!("{header}\n{body}"))
    };
    restore().with_context(|| {
        format!("cannot use {}. Mend it, or move it away to resume without the earlier rows", path.display())
    })
}

fn line(cells: impl Iterator<Item = Option<f64>>) -> String {
    cells.map(|cell| cell.map(exact_text).unwrap_or_default()).join(",") + "\n"
}

/// Replaces the table by its first `kept_rows` rows; returns its header, its rows and its handle.
fn rewrite_table(path: &Path, columns: &[&str], kept_rows: usize) -> Result<(Vec<String>, usize, File)> {
    let saved = if kept_rows == 0 { MetricsReader::default() } else { MetricsReader::open(path)? };
    let header = columns.iter().map(ToString::to_string).chain(saved.header.clone()).unique().collect_vec();
    let sources = header.iter().map(|name| saved.column(name)).collect_vec();

    let draft = AtomicFile::create(path.with_file_name(".metrics.partial"))?;
    let mut buffer = BufWriter::new(&draft.file);
    writeln!(buffer, "{}", header.join(","))?;
    let mut rows = 0;
    for row in saved.take(kept_rows) {
        let row = row?;
        buffer.write_all(line(sources.iter().map(|&source| row[source?])).as_bytes())?;
        rows += 1;
    }
    buffer.flush()?;
    drop(buffer);
    Ok((header, rows, draft.publish(path)?))
}

fn rewrite_events(folder: &Path, table: &Path) -> Result<EventWriter> {
    let saved = MetricsReader::open(table)?;
    let header = saved.header.clone();
    let seconds_column = saved.column("seconds");
    let seconds = |row: &Row| row[seconds_column?];
    // Dating the last kept row now keeps the pause out of TensorBoard's time axis.
    let start = now() - saved.map_while(Result::ok).last().and_then(|row| seconds(&row)).unwrap_or(0.0);

    // TensorBoard would read a draft with "tfevents" in its name.
    let draft = AtomicFile::create(folder.join(".events.partial"))?;
    let path = folder.join(fresh_file_name());
    let mut events = EventWriter::begin(draft.file.try_clone()?, path.clone(), start)?;
    for row in MetricsReader::open(table)? {
        let row = row?;
        log_row(&mut events, start + seconds(&row).unwrap_or(0.0), &header, &row)?;
    }

    // Replacing the old file and then renaming it never shows two files, and the new name makes a
    // running TensorBoard open it.
    let mut earlier = our_event_files(folder);
    let replaced = earlier.pop().unwrap_or_else(|| path.clone());
    earlier.iter().try_for_each(fs::remove_file)?;
    draft.publish(&replaced)?;
    fs::rename(&replaced, &path)?;
    Ok(events)
}

fn log_row(events: &mut EventWriter, wall_time: f64, header: &[String], row: &[Option<f64>]) -> Result<()> {
    let filled = header.iter().zip(row).filter_map(|(name, cell)| Some((name.as_str(), (*cell)?)));
    let (step, scalars): (Vec<_>, Vec<_>) = filled.partition(|(name, _)| *name == STEP_COLUMN);
    events.scalars(wall_time, step.first().map_or(0, |step| step.1 as u64), &scalars)
}

//! A run's `metrics.csv` and the event file that mirrors it.
//!
//! The CSV file is the record. The event file is made again from it whenever a run is opened, so a
//! kill at any moment leaves nothing that the next opening does not put right.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zpolicy_files::{AtomicFile, plain, read_json, write_atomically};

use super::metrics_table::{Columns, MetricsTable};
use crate::events::{EventWriter, WRITER_MARK, fresh_file_name, now};
use crate::output::METRICS_FILE;
use crate::output::number::exact_text;

const STEP_COLUMN: &str = "env_steps";

/// Appends one row for each update to `metrics.csv` and to TensorBoard's event file.
pub struct MetricsWriter {
    table: File,
    path: PathBuf,
    events: EventWriter,
    /// The caller's columns, then any that were added by name or by an earlier release.
    header: Vec<String>,
    row_length: usize,
    rows: usize,
}

impl MetricsWriter {
    /// Opens the logs in `folder` and drops all but their first `kept_rows` rows.
    pub fn open(folder: &Path, columns: &[&str], kept_rows: usize) -> Result<Self> {
        ensure!(columns.contains(&STEP_COLUMN), "the metrics need a column named {STEP_COLUMN}");
        if let Some(name) = columns.iter().find(|name| name.contains([',', '"', '\n'])) {
            anyhow::bail!("the metric name {name:?} holds a comma, a quote or a line end");
        }
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let path = folder.join(METRICS_FILE);
        let (header, rows, table) = rewrite_table(&path, columns, kept_rows)
            .with_context(|| format!("cannot open {}", path.display()))?;
        let events = rewrite_events(folder, &path)
            .with_context(|| format!("cannot write the event file in {}", folder.display()))?;
        Ok(Self { table, path, events, header, row_length: columns.len(), rows })
    }

    /// Appends a row, with a value or `None` for each column.
    pub fn write(&mut self, row: &[Option<f64>]) -> Result<()> {
        ensure!(
            row.len() == self.row_length,
            "a row has {} values for {} columns",
            row.len(),
            self.row_length
        );
        self.append(row)
    }

    fn append(&mut self, row: &[Option<f64>]) -> Result<()> {
        let cells = (0..self.header.len()).map(|column| row.get(column).copied().flatten());
        self.table
            .write_all(line(cells).as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        self.rows += 1;
        log_row(&mut self.events, now(), &self.header, row)
    }

    /// Appends a row of named values. A new name becomes a new column, after all the others.
    pub fn write_named(&mut self, values: &[(String, f64)]) -> Result<()> {
        let known = self.header.iter().map(String::as_str);
        let names = values.iter().map(|(name, _)| name.as_str());
        let columns: Vec<_> =
            known.chain(names.filter(|name| !self.header.iter().any(|own| own == name))).collect();
        if columns.len() > self.header.len() {
            (self.header, self.rows, self.table) = rewrite_table(&self.path, &columns, self.rows)
                .with_context(|| format!("cannot write {}", self.path.display()))?;
        }
        let cell = |column: &String| values.iter().find(|(name, _)| name == column).map(|(_, value)| *value);
        self.append(&Vec::from_iter(self.header.iter().map(cell)))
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
    let is_as_written = || {
        let mut saved = MetricsReader::open(&path).ok()?;
        let mut latest = 0.0;
        while let Some(row) = saved.next_row().ok()? {
            latest = row[0].filter(|&count| count >= latest)?;
        }
        (saved.reader.is_none() || saved.column(first) == Some(0) && !saved.is_cut_short).then_some(())
    };
    if is_as_written().is_some() || path.metadata().is_ok_and(|facts| facts.len() == 0) {
        return Ok(());
    }
    let restore = || {
        let table = MetricsTable::open(&path)?;
        let leading = table.column(first)?.with_context(|| format!("it has no column {first}"))?;
        let others = (0..table.header.len()).filter(|&at| at != leading && !table.header[at].is_empty());
        let order: Vec<_> = [leading].into_iter().chain(others).collect();
        let Columns { numbers, lines } = table.read(&order, &mut drop, |_| {})?;
        if let Some(row) = numbers[0].iter().position(Option::is_none) {
            anyhow::bail!("line {} has no {first}", lines[row]);
        }
        let mut rows = Vec::from_iter(0..lines.len());
        rows.sort_by(|&a, &b| numbers[0][a].partial_cmp(&numbers[0][b]).unwrap_or(std::cmp::Ordering::Equal));
        let header = Vec::from_iter(order.iter().map(|&at| &*table.header[at])).join(",");
        let body: String =
            rows.into_iter().map(|row| line(numbers.iter().map(|column| column[row]))).collect();
        write_atomically(&path, format!("{header}\n{body}").as_bytes())
    };
    restore().with_context(|| {
        format!("cannot use {}. Mend it, or move it away to resume without the earlier rows", path.display())
    })
}

/// What the skills' prior alone gave for a metric of training or validation, if `run` is ours and has it.
pub fn prior_level(run: &Path, metric: &str) -> Option<f64> {
    let mut saved = MetricsReader::open(&run.join(METRICS_FILE)).ok()?;
    let column = saved.column(&format!("prior_{}", plain(metric).trim_start_matches("val_")))?;
    saved.next_row().ok()??[column]
}

/// Adds the validation that ended a finished run of ours, if `metric` is of validation. It is in the
/// summary and has no row, since rows must not depend on where a run was stopped.
pub fn add_last_validation(run: &Path, x: &str, metric: &str, series: &mut Vec<(f64, f64)>) {
    let last = || {
        let key = plain(metric).strip_prefix("val_")?.to_owned();
        let summary: serde_json::Value = read_json(&run.join("summary.json")).ok()?;
        let axis = if plain(x) == "steps" { STEP_COLUMN.to_owned() } else { plain(x) };
        let steps = summary[STEP_COLUMN].as_f64()?;
        let at = summary[axis].as_f64()?;
        let mut saved = MetricsReader::open(&run.join(METRICS_FILE)).ok()?;
        let step = saved.column(STEP_COLUMN)?;
        let column = saved.column(&plain(metric))?;
        let row = std::iter::from_fn(|| saved.next_row().ok()?).last()?;
        (row[step] == Some(steps) && row[column].is_none()).then_some((at, summary[key].as_f64()?))
    };
    series.extend(last().filter(|last| series.last().is_some_and(|point| point.0 < last.0)));
}

fn line(cells: impl Iterator<Item = Option<f64>>) -> String {
    cells.map(|cell| cell.map(exact_text).unwrap_or_default()).collect::<Vec<_>>().join(",") + "\n"
}

/// Replaces the table by its first `kept_rows` rows; returns its header, its rows and its handle.
fn rewrite_table(path: &Path, columns: &[&str], kept_rows: usize) -> Result<(Vec<String>, usize, File)> {
    let mut saved = if kept_rows == 0 { MetricsReader::default() } else { MetricsReader::open(path)? };
    let mut header: Vec<String> = columns.iter().map(|&name| name.to_owned()).collect();
    header.extend(saved.header.iter().filter(|name| !columns.contains(&name.as_str())).cloned());
    let sources: Vec<_> = header.iter().map(|name| saved.column(name)).collect();

    let draft = AtomicFile::create(path.with_file_name(".metrics.partial"))?;
    let mut buffer = BufWriter::new(&draft.file);
    writeln!(buffer, "{}", header.join(","))?;
    let mut rows = 0;
    while rows < kept_rows
        && let Some(row) = saved.next_row()?
    {
        buffer.write_all(line(sources.iter().map(|&source| row[source?])).as_bytes())?;
        rows += 1;
    }
    buffer.flush()?;
    drop(buffer);
    Ok((header, rows, draft.publish(path)?))
}

fn rewrite_events(folder: &Path, table: &Path) -> Result<EventWriter> {
    let mut saved = MetricsReader::open(table)?;
    let seconds_column = saved.column("seconds");
    let seconds = |row: &[Option<f64>]| seconds_column.and_then(|column| row[column]).unwrap_or(0.0);
    // Dating the last kept row now keeps the pause out of TensorBoard's time axis.
    let mut start = now();
    while let Some(row) = saved.next_row()? {
        start = now() - seconds(&row);
    }

    // TensorBoard would read a draft with "tfevents" in its name.
    let draft = AtomicFile::create(folder.join(".events.partial"))?;
    let path = folder.join(fresh_file_name());
    let mut events = EventWriter::begin(draft.file.try_clone()?, path.clone(), start)?;
    let mut saved = MetricsReader::open(table)?;
    while let Some(row) = saved.next_row()? {
        log_row(&mut events, start + seconds(&row), &saved.header, &row)?;
    }

    // Replacing the old file and then renaming it never shows two files, and the new name makes a
    // running TensorBoard open it.
    let mut earlier = own_event_files(folder)?;
    let replaced = earlier.pop().unwrap_or_else(|| path.clone());
    earlier.iter().try_for_each(fs::remove_file)?;
    draft.publish(&replaced)?;
    fs::rename(&replaced, &path)?;
    Ok(events)
}

fn own_event_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with("events.out.tfevents.") && name.contains(WRITER_MARK) {
            files.push(entry.path());
        }
    }
    Ok(files)
}

fn log_row(events: &mut EventWriter, wall_time: f64, header: &[String], row: &[Option<f64>]) -> Result<()> {
    let filled = header.iter().zip(row).filter_map(|(name, cell)| Some((name.as_str(), (*cell)?)));
    let step = filled.clone().find(|(name, _)| *name == STEP_COLUMN).map_or(0.0, |(_, step)| step);
    events.scalars(wall_time, step as u64, filled.filter(|(name, _)| *name != STEP_COLUMN))
}

/// The whole lines of a table that we wrote, one at a time. A missing file has none.
#[derive(Default)]
pub struct MetricsReader {
    reader: Option<BufReader<File>>,
    header: Vec<String>,
    line_number: usize,
    /// Whether the last line was found to have no end.
    is_cut_short: bool,
}

impl MetricsReader {
    pub fn open(path: &Path) -> Result<Self> {
        let reader = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            file => Some(BufReader::new(file?)),
        };
        let mut saved = Self { reader, ..Self::default() };
        if let Some(header) = saved.next_line()? {
            saved.header = header.split(',').map(|name| name.trim_matches('"').to_owned()).collect();
            ensure!(
                saved.column(STEP_COLUMN).is_some(),
                "its first line has no {STEP_COLUMN} among names separated by commas; \
                 restore the file, or move it away to resume without the earlier rows"
            );
        }
        Ok(saved)
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.header.iter().position(|column| column == name)
    }

    pub fn next_row(&mut self) -> Result<Option<Vec<Option<f64>>>> {
        let Some(line) = self.next_line()? else { return Ok(None) };
        let cells = line.split(',').map(|cell| (!cell.is_empty()).then(|| cell.parse()).transpose());
        match cells.collect::<Result<Vec<_>, _>>() {
            Ok(row) if row.len() == self.header.len() => Ok(Some(row)),
            _ => anyhow::bail!(
                "line {} is not {} numbers separated by commas; \
                 mend it, or move the file away to resume without the earlier rows",
                self.line_number,
                self.header.len()
            ),
        }
    }

    fn next_line(&mut self) -> Result<Option<String>> {
        let Some(reader) = &mut self.reader else { return Ok(None) };
        loop {
            let mut bytes = Vec::new();
            reader.read_until(b'\n', &mut bytes)?;
            if !bytes.ends_with(b"\n") {
                self.is_cut_short |= !bytes.is_empty();
                return Ok(None);
            }
            self.line_number += 1;
            let text = String::from_utf8_lossy(&bytes);
            let text = text.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() {
                return Ok(Some(text.to_owned()));
            }
        }
    }
}

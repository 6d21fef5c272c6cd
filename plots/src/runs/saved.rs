//! Reads a `metrics.csv` that we wrote, a row at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::output::METRICS_FILE;

pub const STEP_COLUMN: &str = "env_steps";

/// `None` stands for an empty cell.
pub type Row = Vec<Option<f64>>;

/// Yields the whole lines under the header. A missing file has none.
#[derive(Default)]
pub struct MetricsReader {
    reader: Option<BufReader<File>>,
    pub header: Vec<String>,
    line_number: usize,
    /// Whether the last line was found to have no end.
    pub is_cut_short: bool,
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

    fn parse(&self, line: &str) -> Result<Row> {
        let cells = line
            .split(',')
            .map(|cell| if cell.is_empty() { Some(None) } else { cell.parse().ok().map(Some) });
        let count = self.header.len();
        cells.collect::<Option<Row>>().filter(|row| row.len() == count).with_context(|| {
            format!(
                "line {} is not {count} numbers separated by commas; \
                 mend it, or move the file away to resume without the earlier rows",
                self.line_number
            )
        })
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

impl Iterator for MetricsReader {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        Some(self.next_line().transpose()?.and_then(|line| self.parse(&line)))
    }
}

/// Yields the cells under these names in a run's table, as far as it can be read. If it lacks one, there are none.
pub fn cells<const N: usize>(
    run: &Path,
    names: [&str; N],
) -> impl Iterator<Item = [Option<f64>; N]> + use<N> {
    let saved = MetricsReader::open(&run.join(METRICS_FILE)).unwrap_or_default();
    let columns = names.map(|name| saved.column(name));
    let rows = (!columns.contains(&None)).then_some(saved).into_iter().flatten();
    rows.map_while(Result::ok).map(move |row| columns.map(|column| row[column?]))
}

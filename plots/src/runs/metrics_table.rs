//! Columns of numbers from a table of metrics.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use zpolicy_files::{Cell, CsvTable, Row};

use super::convert::table_text;
use super::names;
use super::run::{MOST_RUNS, check_size};
use super::split::Categorical;

/// The file's decimal mark is looked for in this many rows.
const SEARCHED_ROWS: usize = 100;

/// A table whose columns are found by their names in any tool, and read as numbers.
pub struct MetricsTable<'a> {
    pub path: &'a Path,
    pub header: Vec<String>,
    pub csv: CsvTable,
}

pub struct Columns {
    /// The line of the file that each row is on.
    pub lines: Vec<usize>,
    /// `None` stands for an empty cell.
    pub numbers: Vec<Vec<Option<f64>>>,
}

/// Where a spreadsheet's last row of totals begins. A method of such a name has more rows than one.
fn total_row(text: &str) -> Option<usize> {
    const WORDS: [&str; 9] =
        ["total", "totals", "grand_total", "sum", "average", "mean", "gesamt", "summe", "ergebnis"];
    let label = |line: &str| {
        let first = line.split([',', ';', '\t', '|']).find(|cell| !cell.trim().is_empty());
        first.map(|cell| names::plain(cell.trim_matches(['"', ':'])))
    };
    let filled = text.trim_end_matches(|letter: char| letter.is_whitespace() || ",;".contains(letter));
    let (above, last) = filled.rsplit_once('\n')?;
    let word = label(last);
    (WORDS.contains(&word.as_deref()?) && !above.lines().map(label).contains(&word))
        .then_some(above.len() + 1)
}

impl<'a> MetricsTable<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let mut text = table_text(path)?;
        while let Some(start) = total_row(&text) {
            text.truncate(start);
        }
        let csv = CsvTable::new(text, |name| names::axis_of(name).is_some());
        ensure!(
            !csv.header.is_empty() || csv.is_blank(),
            "it has no header; begin it with a line such as step,return"
        );
        Ok(Self { path, header: csv.header.clone(), csv })
    }

    /// The column that best answers to `wanted`.
    pub fn column(&self, wanted: &str) -> Result<Option<usize>> {
        let Some(column) = names::find(wanted, &self.header) else { return Ok(None) };
        let name = &self.header[column];
        ensure!(!self.header[column + 1..].contains(name), "two columns are named {name}; rename one");
        Ok(Some(column))
    }

    /// The names of its columns.
    pub fn present(&self) -> Vec<String> {
        self.header.iter().filter(|name| !name.is_empty()).cloned().collect()
    }

    /// Reads `columns` as numbers, and fills `keys`.
    pub fn read(
        &self,
        columns: &[usize],
        keys: &mut [Categorical],
        warnings: &mut Vec<String>,
    ) -> Result<Columns> {
        let path = self.path.display();
        let mut lines = Vec::new();
        let mut cells = vec![Vec::new(); columns.len()];
        let mut file_mark = None;
        self.csv.visit_rows(|found| {
            let Row { cells: row, line, is_ended, .. } = found;
            if !is_ended && row.len() < self.header.len() {
                warnings.push(format!("{path}: line {line} is cut short and is left out"));
                return Ok(false);
            }
            if lines.is_empty() && !found.has_numbers() {
                return Ok(true);
            }
            ensure!(
                row.iter().skip(self.header.len()).all(|cell| cell.trim().is_empty()),
                "line {line} has {} cells under {} names; name every column, and quote numbers that hold a comma",
                row.len(),
                self.header.len()
            );
            for (&column, cells) in columns.iter().zip(&mut cells) {
                let text = row.get(column).unwrap_or_default();
                let cell = Cell::parse(text);
                ensure!(
                    cell != Cell::Text,
                    "line {line} has {:?} under {}; put a number there or remove the line",
                    format!("{text:.40}"),
                    self.header[column]
                );
                cells.push(cell);
            }
            if file_mark.is_none() && lines.len() < SEARCHED_ROWS {
                file_mark = row.iter().find_map(|cell| Cell::parse(cell).decimal_mark());
            }
            lines.push(line);
            check_size(lines.len() * columns.len())?;
            // A column with more values than there may be runs is no setting, and is not read on.
            for key in keys.iter_mut().filter(|key| key.names.len() <= MOST_RUNS) {
                key.add(row.get(key.column).unwrap_or_default());
            }
            Ok(true)
        })?;
        let mut numbers = Vec::new();
        for (&column, cells) in columns.iter().zip(cells) {
            let name = &self.header[column];
            // A column that is mostly empty is a metric that is logged now and then, and a first row may
            // come before any training.
            let empty = cells.iter().positions(|cell| *cell == Cell::Empty).collect_vec();
            if 3 * empty.len() <= lines.len()
                && let Some(&row) = empty.iter().find(|&&row| row > 0)
            {
                warnings.push(format!(
                    "{path}: rows with no {name} are left out ({} in all, the first on line {})",
                    empty.len(),
                    lines[row]
                ));
            }
            // Numbers such as `1,234` are settled by the others in their column, or else in the file.
            let decimal_mark = cells.iter().find_map(|cell| cell.decimal_mark()).or(file_mark);
            let is_count = matches!(names::axis_of(name), Some(names::STEPS | names::EPISODES));
            let value = |(cell, &line): (Cell, &usize)| match cell {
                Cell::Ambiguous { mark, whole, .. }
                    if decimal_mark.is_none() && is_count && (mark == ',' || self.csv.separator == b';') =>
                {
                    Ok(Some(whole))
                }
                _ => self.csv.settle(cell, decimal_mark, line, name),
            };
            numbers.push(cells.into_iter().zip(&lines).map(value).try_collect()?);
        }
        Ok(Columns { lines, numbers })
    }
}

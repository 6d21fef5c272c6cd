//! Columns of numbers from a table of metrics.

use std::ops::Deref;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use csv::StringRecord;
use zpolicy_files::{Cell, CsvTable};

use super::convert::table_text;
use super::names;

/// The file's decimal mark is looked for in this many rows.
const SEARCHED_ROWS: usize = 100;

/// A table whose columns are found by their names in any tool, and read as numbers.
pub struct MetricsTable(CsvTable);

impl Deref for MetricsTable {
    type Target = CsvTable;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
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
        names::plain(
            line.split([',', ';', '\t', '|'])
                .find(|cell| !cell.trim().is_empty())
                .unwrap_or_default()
                .trim_matches(['"', ':']),
        )
    };
    let filled = text.trim_end_matches(|letter: char| letter.is_whitespace() || ",;".contains(letter));
    let (above, last) = filled.rsplit_once('\n')?;
    let word = label(last);
    (WORDS.contains(&&*word) && above.lines().all(|line| label(line) != word)).then_some(above.len() + 1)
}

impl MetricsTable {
    pub fn open(path: &Path) -> Result<Self> {
        let mut text = table_text(path)?;
        while let Some(start) = total_row(&text) {
            text.truncate(start);
        }
        let table = CsvTable::new(text, |name| names::axis_of(name).is_some());
        ensure!(
            !table.header.is_empty() || table.is_blank(),
            "it has no header; begin it with a line such as step,return"
        );
        Ok(Self(table))
    }

    /// The column that best answers to `wanted`.
    pub fn column(&self, wanted: &str) -> Result<Option<usize>> {
        let Some(column) = names::find(wanted, &self.header) else { return Ok(None) };
        let name = &self.header[column];
        ensure!(
            self.header.iter().filter(|other| *other == name).count() == 1,
            "two columns are named {name}; rename one"
        );
        Ok(Some(column))
    }

    /// Reads `columns` as numbers, and shows `visit` each row that it keeps.
    pub fn read(
        &self,
        columns: &[usize],
        warn: &mut dyn FnMut(String),
        mut visit: impl FnMut(&StringRecord),
    ) -> Result<Columns> {
        let mut lines = Vec::new();
        let mut cells = vec![Vec::new(); columns.len()];
        let mut file_mark = None;
        self.visit_rows(|found| {
            let row = found.cells;
            let line = found.line;
            if !found.is_ended && row.len() < self.header.len() {
                warn(format!("line {line} is cut short and is left out"));
                return Ok(false);
            }
            if lines.is_empty() && !found.has_numbers() {
                return Ok(true);
            }
            let parsed: Vec<Cell> =
                columns.iter().map(|&column| Cell::parse(row.get(column).unwrap_or_default())).collect();
            self.check_row(row, line, columns, &parsed)?;
            if file_mark.is_none() && lines.len() < SEARCHED_ROWS {
                file_mark = row.iter().find_map(|cell| Cell::parse(cell).decimal_mark());
            }
            lines.push(line);
            super::check_size(lines.len() * columns.len())?;
            cells.iter_mut().zip(parsed).for_each(|(column, cell)| column.push(cell));
            visit(row);
            Ok(true)
        })?;
        for (&column, cells) in columns.iter().zip(&cells) {
            // A column that is mostly empty is a metric that is logged now and then, and a first row may
            // come before any training.
            let empty: Vec<_> = lines.iter().zip(cells).filter(|(_, cell)| **cell == Cell::Empty).collect();
            if let Some((line, _)) =
                empty.iter().find(|(line, _)| **line != lines[0]).filter(|_| 3 * empty.len() <= lines.len())
            {
                let name = &self.header[column];
                warn(format!(
                    "rows with no {name} are left out ({} in all, the first on line {line})",
                    empty.len()
                ));
            }
        }
        let numbers =
            columns.iter().zip(cells).map(|(&column, cells)| self.resolve(column, cells, &lines, file_mark));
        Ok(Columns { numbers: numbers.collect::<Result<_>>()?, lines })
    }

    fn check_row(&self, row: &StringRecord, line: usize, columns: &[usize], parsed: &[Cell]) -> Result<()> {
        ensure!(
            row.iter().skip(self.header.len()).all(|cell| cell.trim().is_empty()),
            "line {line} has {} cells under {} names; name every column, and quote numbers that hold a comma",
            row.len(),
            self.header.len()
        );
        if let Some((&column, _)) = columns.iter().zip(parsed).find(|(_, cell)| **cell == Cell::Text) {
            let shown: String = row[column].chars().take(40).collect();
            bail!(
                "line {line} has {shown:?} under {}; put a number there or remove the line",
                self.header[column]
            );
        }
        Ok(())
    }

    /// Settles numbers such as `1,234` by the others in their column, or else in the file.
    fn resolve(
        &self,
        column: usize,
        cells: Vec<Cell>,
        lines: &[usize],
        file_mark: Option<char>,
    ) -> Result<Vec<Option<f64>>> {
        let decimal_mark = cells.iter().find_map(|cell| cell.decimal_mark()).or(file_mark);
        let name = &self.header[column];
        let is_count = matches!(names::axis_of(name), Some(names::STEPS | names::EPISODES));
        let value = |(cell, &line): (Cell, &usize)| match cell {
            Cell::Ambiguous { mark, whole, .. }
                if decimal_mark.is_none() && is_count && (mark == ',' || self.separator == b';') =>
            {
                Ok(Some(whole))
            }
            _ => self.settle(cell, decimal_mark, line, name),
        };
        cells.into_iter().zip(lines).map(value).collect()
    }
}

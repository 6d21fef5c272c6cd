//! Tables of text: Baxter's recorder files, and plain ones with any separator.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use jiff::SignedDuration;
use jiff::civil::Date;
use zpolicy_files::{Cell, CsvTable, Row, plain};

use super::arrays::name_bare;
use super::file::CUT_OFF;
use super::rostopic::Echo;
use crate::demos::{DataFrame, Intake, MAX_COLUMNS, Role, Series, excerpt, grippers, labels};

/// One column while it is read.
#[derive(Default)]
struct Cells {
    name: String,
    /// NaN where a cell holds no number.
    values: Vec<f64>,
    numbers: usize,
    /// The line and text of the first cell that holds none.
    first_other: Option<(usize, String)>,
    has_dates: bool,
    /// The number given to each label, in a column that names episodes with text.
    labels: HashMap<String, f64>,
}

pub fn read(text: String, intake: &mut Intake) -> Result<()> {
    let sheet = CsvTable::new(text, |name| labels::is_time(&column_name(name)));
    ensure!(!sheet.is_blank(), "it is empty. Copy it again from its source");
    let mark = decimal_mark(&sheet)?;
    let echo = Echo { sheet: &sheet, decimal_mark: mark };
    if let Some(states) = echo.read(intake)? {
        intake.format = "rostopic";
        return states.finish(intake);
    }
    let (columns, lines) = read_cells(&sheet, mark, intake)?;
    let has_numbers = columns.iter().any(|column| column.numbers > 0);
    ensure!(has_numbers, "it holds no rows of numbers. Give a table, or an HDF5, Parquet or NumPy file");
    let mut series = Vec::new();
    let mut unread = Vec::new();
    for (index, column) in columns.into_iter().enumerate() {
        let is_counter =
            index == 0 && column.values.windows(2).all(|pair| pair[1] > pair[0] && pair[1].fract() == 0.0);
        let name = match column.name {
            // pandas writes its index under no name.
            name if name.is_empty() && is_counter && !sheet.header.is_empty() => continue,
            name if name.is_empty() => format!("column.{index}"),
            name if column.has_dates => name + "_s",
            name => name,
        };
        match column.first_other {
            _ if intake.ignores(&name) && !sheet.header.is_empty() => {}
            Some((_, text)) if column.numbers == 0 && !labels::is_time(&name) && !is_odd_number(&text) => {
                unread.extend((!name.starts_with("column.") || !text.is_empty()).then_some(name));
            }
            Some(_) if labels::is_bookkeeping(&name) => {}
            Some((line, text)) => bail!(
                "line {line}: {} is {}. Put a number there, remove the row, or leave the column out with demos.ignore",
                excerpt(&name),
                if text.is_empty() { "empty".to_owned() } else { format!("`{text}`, not a number") }
            ),
            None => series.push(Series::new(&name, labels::role(&name, Role::Joint), column.values)),
        }
    }
    intake.leave_out("columns with no numbers", &unread);
    if sheet.header.is_empty() {
        name_bare(&mut series, intake)?;
    }
    let mut frame = DataFrame { lines, ..DataFrame::new("", series) };
    labels::interpret(&mut frame, intake)?;
    let is_baxters = grippers::rescale_baxters(&mut frame.series, intake);
    intake.format = if is_baxters && frame.times.is_some() { "baxter-recorder" } else { "csv" };
    intake.add(frame)
}

/// Detects numbers such as an accountant's `(1.5)`, whose column must not be dropped as if it were notes.
fn is_odd_number(text: &str) -> bool {
    Cell::parse(text.trim_matches(['(', ')', '[', ']', '-', '°'])).is_number()
}

/// MATLAB's comments begin with `%`, and so does the name of ROS's clock.
fn column_name(cell: &str) -> String {
    let name = plain(cell);
    if name == "%time" { name } else { plain(cell.trim_start_matches('%')) }
}

/// The first decimal mark that some cell's spelling proves.
fn decimal_mark(sheet: &CsvTable) -> Result<Option<char>> {
    let mut mark = None;
    sheet.visit_rows(|row| {
        mark = row.cells.iter().find_map(|cell| Cell::parse(cell).decimal_mark());
        Ok(mark.is_none())
    })?;
    Ok(mark)
}

/// The columns, and each row's line.
fn read_cells(sheet: &CsvTable, mark: Option<char>, intake: &mut Intake) -> Result<(Vec<Cells>, Vec<usize>)> {
    let mut columns: Vec<_> =
        sheet.header.iter().map(|name| Cells { name: column_name(name), ..Cells::default() }).collect();
    let mut lines = Vec::new();
    let mut shortest_ending = usize::MAX;
    sheet.visit_rows(|row @ Row { cells, line, is_ended }| {
        let is_nan = |cell: &str| cell.trim().eq_ignore_ascii_case("nan");
        if lines.is_empty() && !row.has_numbers() && !cells.iter().any(is_nan) {
            for (column, cell) in columns.iter_mut().zip(cells) {
                let unit = cell.trim_matches([' ', '(', ')', '[', ']']);
                if labels::is_unit(unit) {
                    column.name = format!("{}_{}", column.name, unit.to_lowercase());
                }
            }
            return Ok(true);
        }
        if columns.is_empty() {
            columns.resize_with(cells.len(), Cells::default);
        }
        check_width(sheet, row, &columns)?;
        for (index, column) in columns.iter_mut().enumerate() {
            column.push(sheet, cells.get(index).unwrap_or_default().trim(), mark, line)?;
        }
        let ending = cells.iter().next_back().map_or(0, str::len);
        if !is_ended && lines.len() >= 3 && ending + 1 < shortest_ending {
            intake.warn(format!(
                "line {line} ends in a short number and no line end, so the file may be cut off"
            ));
        }
        shortest_ending = shortest_ending.min(ending);
        lines.push(line);
        Ok(true)
    })?;
    Ok((columns, lines))
}

fn check_width(sheet: &CsvTable, Row { cells, line, is_ended }: Row, columns: &[Cells]) -> Result<()> {
    let found = cells.len();
    let width = columns.len();
    ensure!(
        width <= MAX_COLUMNS,
        "it has {width} columns, over the limit of {MAX_COLUMNS}. If time runs across, transpose it"
    );
    let lacks_cells = columns.iter().skip(found).any(|column| !column.name.is_empty() || column.numbers > 0);
    ensure!(!lacks_cells || is_ended, "line {line} has {found} of {width} cells: {CUT_OFF}");
    let has_more = cells.iter().skip(width).any(|cell| !cell.trim().is_empty());
    ensure!(
        !lacks_cells && !has_more,
        "line {line} has {found} cells where {width} are expected. Mend or remove that row{}",
        if has_more && sheet.separator == b',' {
            ". With decimal commas, separate the cells with semicolons"
        } else {
            ""
        }
    );
    Ok(())
}

impl Cells {
    fn push(&mut self, sheet: &CsvTable, text: &str, mark: Option<char>, line: usize) -> Result<()> {
        let mut value = sheet.settle(Cell::parse(text), mark, line, &self.name)?;
        if value.is_none() && !text.is_empty() {
            if labels::is_episode(&self.name) {
                let next = self.labels.len() as f64;
                value = Some(*self.labels.entry(text.to_owned()).or_insert(next));
            } else if labels::is_time(&self.name) {
                value = clock_seconds(text);
                self.has_dates |= value.is_some();
            }
        }
        if value.is_none() {
            self.first_other.get_or_insert_with(|| (line, excerpt(text)));
        }
        self.numbers += usize::from(value.is_some());
        self.values.push(value.unwrap_or(f64::NAN));
        Ok(())
    }
}

/// Reads `14:05:09.25`, alone or after a date such as `2024-03-01`. Only differences count, so a
/// time zone is passed over.
fn clock_seconds(text: &str) -> Option<f64> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or(("2000-01-01", text));
    let date = Date::strptime("%Y-%m-%d", date).ok().filter(|date| date.year() >= 1000)?;
    // A stopwatch may pass 24 hours, so the clock is read as a duration.
    let clock = time.split(['Z', '+', '-']).next().filter(|clock| clock.contains(':'))?;
    let clock: SignedDuration = clock.trim().parse().ok()?;
    Some(date.duration_since(Date::constant(2000, 1, 1)).checked_add(clock)?.as_secs_f64())
}

#[cfg(test)]
mod tests {
    #[test]
    fn clocks_count_from_the_year_2000() {
        for (text, seconds) in [
            ("25:00:01,5", Some(90_001.5)),
            ("2000-3-1 0:0:9.25 +0100", Some(60.0 * 86_400.0 + 9.25)),
            ("1999-12-31T23:59:59Z", Some(-1.0)),
            ("5s", None),
            ("01-03-2024 10:00:00", None),
        ] {
            assert_eq!(super::clock_seconds(text), seconds, "{text}");
        }
    }
}

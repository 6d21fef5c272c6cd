//! A table of text: finds its separator and its header, and reads columns of numbers.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use csv::StringRecord;

use super::cell::Cell;
use super::{names, text};

/// On a tie the later wins, since a comma may also be a decimal mark.
const SEPARATORS: [u8; 5] = [b' ', b',', b'|', b';', b'\t'];
/// The header is looked for in this many rows that are not empty.
const SEARCHED_ROWS: usize = 100;

pub struct Sheet {
    text: String,
    separator: u8,
    /// Where the header's line begins and where the rows do.
    header_start: usize,
    body_start: usize,
    pub header: Vec<String>,
}

/// Some columns of a sheet.
pub struct Columns {
    /// The line of the file that each row is on.
    pub lines: Vec<usize>,
    /// `None` stands for an empty cell.
    pub numbers: Vec<Vec<Option<f64>>>,
}

impl Sheet {
    pub fn open(path: &Path) -> Result<Self> {
        let text = text::read(path)?;
        let best = SEPARATORS
            .into_iter()
            .flat_map(|separator| possible_headers(&text, separator))
            .max_by_key(|header| header.merit());
        let Some(Header { separator, start, end, names }) = best else {
            ensure!(text.trim().is_empty(), "it has no header; begin it with a line such as step,return");
            return Ok(Self { text, separator: b',', header_start: 0, body_start: 0, header: Vec::new() });
        };
        Ok(Self { text, separator, header_start: start, body_start: end, header: names })
    }

    /// The lines above the header.
    pub fn preamble(&self) -> &str {
        &self.text[..self.header_start]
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
        let body = &self.text[self.body_start..];
        let lines_above = self.text[..self.body_start].matches('\n').count();
        let mut reader = reader(body, self.separator);
        let mut row = StringRecord::new();
        let (mut lines, mut cells) = (Vec::new(), vec![Vec::new(); columns.len()]);
        let mut file_mark = None;
        while reader.read_record(&mut row)? {
            tidy(&mut row, self.separator);
            if self.is_filler(&row) {
                continue;
            }
            let end = reader.position();
            let is_ended = body[..end.byte() as usize].ends_with('\n');
            let line = lines_above + end.line() as usize - usize::from(is_ended);
            let parsed: Vec<Cell> =
                columns.iter().map(|&column| Cell::parse(row.get(column).unwrap_or_default())).collect();
            if !is_ended && row.len() < self.header.len() {
                warn(format!("line {line} is cut short and is left out"));
                break;
            }
            if lines.is_empty()
                && !row.iter().any(|cell| {
                    cell.contains(|letter: char| letter.is_ascii_digit()) && Cell::parse(cell).is_number()
                })
            {
                // Units, or a rule under the header.
                continue;
            }
            self.check_row(&row, line, columns, &parsed)?;
            if file_mark.is_none() && lines.len() < SEARCHED_ROWS {
                file_mark = row.iter().find_map(|cell| Cell::parse(cell).decimal_mark());
            }
            lines.push(line);
            super::check_size(lines.len() * columns.len())?;
            cells.iter_mut().zip(parsed).for_each(|(column, cell)| column.push(cell));
            visit(&row);
        }
        for (&column, cells) in columns.iter().zip(&cells) {
            // A column that is mostly empty is a metric that is logged now and then.
            let empty: Vec<_> = lines.iter().zip(cells).filter(|(_, cell)| **cell == Cell::Empty).collect();
            if let Some((line, _)) = empty.first().filter(|_| 3 * empty.len() <= lines.len()) {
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

    /// An empty row, a comment, or the header again where two files were joined.
    fn is_filler(&self, row: &StringRecord) -> bool {
        let first = row.get(0).unwrap_or_default().trim_start();
        row.iter().all(|cell| cell.trim().is_empty())
            || first.starts_with('#') && !Cell::parse(first).is_number()
            || self.header.iter().map(String::as_str).eq(row.iter().take(self.header.len()).map(str::trim))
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
        let value = |(cell, line): (Cell, &usize)| match cell {
            Cell::Empty | Cell::Text => Ok(None),
            Cell::Number(value, _) => Ok(Some(value)),
            Cell::Ambiguous { mark, fraction, whole } => match decimal_mark {
                Some(decimal) => Ok(Some(if decimal == mark { fraction } else { whole })),
                None if is_count && (mark == ',' || self.separator == b';') => Ok(Some(whole)),
                None if mark == '.' || self.separator == b';' => Ok(Some(fraction)),
                None => bail!(
                    "line {line} has a number under {name} that may be {fraction} or {whole}; \
                     write it with a decimal point and no thousands mark"
                ),
            },
        };
        cells.into_iter().zip(lines).map(value).collect()
    }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// Where spaces separate the columns, any number of them count as one.
fn tidy(row: &mut StringRecord, separator: u8) {
    if separator == b' ' {
        *row = row.iter().filter(|cell| !cell.is_empty()).collect();
    }
}

struct Header {
    separator: u8,
    start: usize,
    end: usize,
    names: Vec<String>,
}

impl Header {
    /// A title may split into cells too, but the header names an axis, and has more names.
    fn merit(&self) -> (bool, bool, bool, usize) {
        let named = self.names.iter().filter(|name| !name.is_empty()).count();
        (named > 1 && self.separator != b' ', names_an_axis(&self.names), named > 1, named)
    }
}

fn names_an_axis(names: &[String]) -> bool {
    names.iter().any(|name| names::axis_of(name).is_some())
}

/// The lines near the top that hold names and no numbers, or the name of an axis.
fn possible_headers(text: &str, separator: u8) -> Vec<Header> {
    let mut headers = Vec::new();
    let mut end = 0;
    let lines = text.split_inclusive('\n').map(|line| {
        end += line.len();
        (line, end)
    });
    let is_filled = |(line, _): &(&str, usize)| line.chars().any(char::is_alphanumeric);
    for (line, end) in lines.filter(is_filled).take(SEARCHED_ROWS) {
        // NumPy writes its header as a comment.
        let bare = line.trim_start_matches(['#', ' ']);
        let Some(Ok(mut row)) = reader(bare, separator).into_records().next() else { continue };
        tidy(&mut row, separator);
        let names: Vec<String> = row.iter().map(|name| name.trim().trim_matches('"').to_owned()).collect();
        let numbers = names.iter().filter(|name| Cell::parse(name).is_number()).count();
        let is_plain = numbers == 0 && !line.starts_with('#') && bare.contains(char::is_alphabetic);
        let is_candidate = match separator {
            b' ' => numbers == 0 && names_an_axis(&names),
            _ => is_plain || names_an_axis(&names) && (numbers == 0 || headers.is_empty() && names.len() > 2),
        };
        if is_candidate {
            headers.push(Header { separator, start: end - line.len(), end, names });
        } else if numbers > 1 {
            break;
        }
    }
    headers
}

//! A table of text: finds its separator and its header, and hands out its rows.

use anyhow::{Result, bail};
use csv::StringRecord;

use crate::Cell;

/// On a tie the later wins, since a comma may also be a decimal mark.
const SEPARATORS: [u8; 5] = [b' ', b',', b'|', b';', b'\t'];
/// The header is looked for in this many rows that are not empty.
const SEARCHED_ROWS: usize = 100;

pub struct CsvTable {
    text: String,
    pub separator: u8,
    /// Where the header's line begins and where the rows do.
    header_start: usize,
    body_start: usize,
    /// It is empty if no line names the columns.
    pub header: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub cells: &'a StringRecord,
    /// The file's lines are counted from 1.
    pub line: usize,
    /// Whether a line end follows. Only the last row can lack one.
    pub is_ended: bool,
}

impl CsvTable {
    /// `is_axis` knows the names of columns such as the time, which mark a line as the header.
    pub fn new(text: String, is_axis: fn(&str) -> bool) -> Self {
        let headers =
            SEPARATORS.into_iter().flat_map(|separator| possible_headers(&text, separator, is_axis));
        let first_row = first_row_of_numbers(&text);
        // One name above several columns is a title.
        let is_title = |header: &Header| header.named() < 2 && !header.names_an_axis && first_row.is_some();
        if let Some(header) = headers.max_by_key(Header::merit).filter(|header| !is_title(header)) {
            let Header { separator, start, end, names, .. } = header;
            return Self { text, separator, header_start: start, body_start: end, header: names };
        }
        let (start, separator) = first_row.unwrap_or((0, b';'));
        Self { text, separator, header_start: start, body_start: start, header: Vec::new() }
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// The lines above the header.
    pub fn preamble(&self) -> &str {
        &self.text[..self.header_start]
    }

    /// Shows `visit` each row below the header that is no filler, for as long as it returns true.
    pub fn visit_rows(&self, mut visit: impl FnMut(Row) -> Result<bool>) -> Result<()> {
        let body = &self.text[self.body_start..];
        let lines_above = self.text[..self.body_start].matches('\n').count();
        let mut reader = reader(body, self.separator);
        let mut cells = StringRecord::new();
        while reader.read_record(&mut cells)? {
            tidy(&mut cells, self.separator);
            if self.is_filler(&cells) {
                continue;
            }
            let end = reader.position();
            let is_ended = body[..end.byte() as usize].ends_with('\n');
            let line = lines_above + end.line() as usize - usize::from(is_ended);
            if !visit(Row { cells: &cells, line, is_ended })? {
                break;
            }
        }
        Ok(())
    }

    /// A cell's number, if it has one. `decimal_mark` is the one that other cells prove.
    pub fn settle(
        &self,
        cell: Cell,
        decimal_mark: Option<char>,
        line: usize,
        name: &str,
    ) -> Result<Option<f64>> {
        match cell {
            Cell::Empty | Cell::Text => Ok(None),
            Cell::Number(value, _) => Ok(Some(value)),
            Cell::Ambiguous { mark, fraction, whole } => match decimal_mark {
                Some(decimal) => Ok(Some(if decimal == mark { fraction } else { whole })),
                None if mark == '.' || self.separator == b';' => Ok(Some(fraction)),
                None => bail!(
                    "line {line} has a number under {name} that may be {fraction} or {whole}; \
                     write it with a decimal point and no thousands mark"
                ),
            },
        }
    }

    /// Whether it is an empty row, a comment, or the header again where two files were joined.
    fn is_filler(&self, row: &StringRecord) -> bool {
        let first = row.get(0).unwrap_or_default().trim_start();
        let names = row.iter().take(self.header.len()).map(str::trim);
        row.iter().all(|cell| cell.trim().is_empty())
            || first.starts_with('#') && !Cell::parse(first).is_number()
            || !self.header.is_empty() && self.header.iter().map(String::as_str).eq(names)
    }
}

impl Row<'_> {
    /// A row of units, or a rule under the header, has none.
    pub fn has_numbers(&self) -> bool {
        let has_digit = |cell: &str| cell.contains(|letter: char| letter.is_ascii_digit());
        self.cells.iter().any(|cell| has_digit(cell) && Cell::parse(cell).is_number())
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

fn split(line: &str, separator: u8) -> Option<StringRecord> {
    let mut row = reader(line, separator).into_records().next()?.ok()?;
    tidy(&mut row, separator);
    Some(row)
}

/// Counts a line's numbers, and its other cells that are not empty.
fn count_cells(line: &str, separator: u8) -> (usize, usize) {
    let row = split(line, separator).unwrap_or_default();
    let count = |test: fn(Cell) -> bool| row.iter().filter(|cell| test(Cell::parse(cell))).count();
    (count(Cell::is_number), count(|cell| cell == Cell::Text))
}

/// The start and the separator of the first line that has several cells, half or more of them numbers.
fn first_row_of_numbers(text: &str) -> Option<(usize, u8)> {
    let mut lines = filled_lines(text).take(SEARCHED_ROWS).filter(|(line, _)| !line.starts_with('#'));
    lines.find_map(|(line, end)| {
        let merit = |separator: u8| {
            let (numbers, others) = count_cells(line, separator);
            // A title such as `Take 2` splits at its spaces too.
            let is_row = others == 0 || separator != b' ' && numbers >= others;
            let is_certain = separator != b',' && separator != b' ';
            (numbers + others > 1 && is_row).then_some((is_certain, others == 0, numbers, separator))
        };
        SEPARATORS.into_iter().filter_map(merit).max().map(|(.., separator)| (end - line.len(), separator))
    })
}

/// Yields each line that has a letter or a digit, with the offset of its end.
fn filled_lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    let mut end = 0;
    text.split_inclusive('\n').filter_map(move |line| {
        end += line.len();
        line.contains(char::is_alphanumeric).then_some((line, end))
    })
}

struct Header {
    separator: u8,
    start: usize,
    end: usize,
    names: Vec<String>,
    names_an_axis: bool,
    /// Whether the next line holds one number for each name.
    fits: bool,
}

impl Header {
    fn named(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    /// A title may split into cells too, but the header names an axis, and has more names.
    fn merit(&self) -> ([bool; 5], usize) {
        let has_several = self.named() > 1;
        let is_certain = self.names_an_axis && self.fits;
        (
            [is_certain, has_several && self.separator != b' ', self.names_an_axis, has_several, self.fits],
            self.named(),
        )
    }
}

/// The lines near the top that hold names and no numbers, or the name of an axis.
fn possible_headers(text: &str, separator: u8, is_axis: fn(&str) -> bool) -> Vec<Header> {
    let mut headers = Vec::new();
    let mut lines = filled_lines(text).take(SEARCHED_ROWS).peekable();
    while let Some((line, end)) = lines.next() {
        // NumPy writes its header as a comment.
        let bare = line.trim_start_matches(['#', ' ']);
        let Some(row) = split(bare, separator) else { continue };
        let names: Vec<String> = row.iter().map(|name| name.trim().trim_matches('"').to_owned()).collect();
        let numbers = names.iter().filter(|name| Cell::parse(name).is_number()).count();
        let names_an_axis = names.iter().any(|name| is_axis(name));
        let fits = numbers == 0
            && names.len() > 1
            && lines.peek().is_some_and(|(next, _)| count_cells(next, separator) == (names.len(), 0));
        // The e of 1e-3 is no name.
        let is_plain = numbers == 0
            && !line.starts_with('#')
            && bare.contains(char::is_alphabetic)
            && SEPARATORS.iter().all(|&other| count_cells(bare, other).1 > 0);
        let is_candidate = match separator {
            b' ' => numbers == 0 && names_an_axis,
            _ => is_plain || names_an_axis && (numbers == 0 || headers.is_empty() && names.len() > 2),
        };
        if is_candidate || fits {
            headers.push(Header { separator, start: end - line.len(), end, names, names_an_axis, fits });
        } else if numbers > 1 {
            break;
        }
    }
    headers
}

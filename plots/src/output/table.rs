//! A table of text, for a terminal or as Markdown, LaTeX or CSV.

use std::iter::once;

use anyhow::Result;
use itertools::Itertools;

use super::escape;

/// One long cell must not push the other rows' cells off the screen.
const WIDEST_PADDING: usize = 80;

#[derive(Default)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The first columns hold names and are set left; the rest hold numbers and are set right.
    pub name_columns: usize,
    /// Says what the numbers are, or is empty.
    pub note: String,
}

impl Table {
    /// Takes the first row as the header, and sets every column left.
    pub fn new(rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let mut rows = rows.into_iter();
        let header = rows.next().unwrap_or_default();
        Self { name_columns: header.len(), header, rows: rows.collect(), note: String::new() }
    }

    /// Puts each text beside its label.
    pub fn labelled<'a>(lines: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        Self::new(lines.into_iter().map(|(label, text)| vec![label.to_owned(), text]))
    }

    /// Adds a column of numbers, with a cell for each row. The first column makes the rows.
    pub fn add_numbers(&mut self, title: &str, cells: impl ExactSizeIterator<Item = String>) {
        self.header.push(title.to_owned());
        self.rows.resize(cells.len(), Vec::new());
        self.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
    }

    /// Adds a column of names. These come before any of numbers.
    pub fn add_names(&mut self, title: &str, cells: impl ExactSizeIterator<Item = String>) {
        self.add_numbers(title, cells);
        self.name_columns += 1;
    }

    /// Lines the cells up with spaces. A row of one cell stands outside the columns, and a cell past the
    /// header's last is a remark, which is set left.
    pub fn text(&self) -> String {
        let width = |column| {
            let cells = self.lines().filter(|row| row.len() > 1).filter_map(|row| row.get(column));
            cells.map(|cell: &String| cell.chars().count()).fold(0, usize::max).min(WIDEST_PADDING)
        };
        let widths = (0..self.header.len()).map(width).collect_vec();
        let cell = |(column, text): (usize, String)| match widths.get(column) {
            Some(width) if column < self.name_columns => format!("{text:<width$}"),
            Some(width) => format!("{text:>width$}"),
            None => text,
        };
        let line = |row| escaped(row, escape::printable).enumerate().map(cell).join("  ");
        self.lines().map(|row| format!("{}\n", line(row).trim_end())).collect()
    }

    pub fn markdown(&self) -> String {
        let cell = |(column, text): (usize, String)| {
            if column < self.name_columns {
                return text;
            }
            // An interval's brackets start no link, and read better bare.
            text.replace("\\[", "[").replace("\\]", "]").replace("](", "\\](").replace('−', "-")
        };
        let header = escaped(&self.header, escape::markdown).join(" | ");
        let rule = self.sides("---", "---:").join(" | ");
        let rows =
            self.rows.iter().map(|row| escaped(row, escape::markdown).enumerate().map(cell).join(" | "));
        let lines: String =
            [header, rule].into_iter().chain(rows).map(|line| format!("| {line} |\n")).collect();
        if self.note.is_empty() { lines } else { format!("{lines}\n{}\n", self.note) }
    }

    /// Leaves out the note, so that programs can read the file.
    pub fn csv(&self) -> Result<Vec<u8>> {
        let cell = |text: &str| {
            if text.parse::<f64>().is_ok() { text.to_owned() } else { escape::spreadsheet(text) }
        };
        Ok(csv_text(self.lines().map(|row| escaped(row, cell).collect()))?.into())
    }

    /// A bare `tabular`, for `\input` inside the paper's own `table`.
    pub fn latex(&self) -> String {
        let line = |cells: &Vec<String>| escaped(cells, escape::latex).join(" & ") + " \\\\\n";
        format!(
            "% Needs \\usepackage{{booktabs}}.\n% {}\n\\begin{{tabular}}{{{}}}\n\\toprule\n{}\\midrule\n{}\
             \\bottomrule\n\\end{{tabular}}\n",
            self.note,
            self.sides("l", "r").concat(),
            line(&self.header),
            self.rows.iter().map(line).join("")
        )
    }

    fn lines(&self) -> impl Iterator<Item = &Vec<String>> {
        once(&self.header).chain(&self.rows)
    }

    fn sides(&self, left: &'static str, right: &'static str) -> Vec<&str> {
        (0..self.header.len()).map(|column| if column < self.name_columns { left } else { right }).collect()
    }
}

pub fn csv_text(rows: impl IntoIterator<Item = Vec<String>>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn escaped(cells: &[String], escape: fn(&str) -> String) -> impl Iterator<Item = String> {
    cells.iter().map(move |cell| escape(cell))
}

//! A table of text, for a terminal or as Markdown, LaTeX or CSV.

use anyhow::Result;

use super::escape;

/// One long cell must not push the other rows' cells off the screen.
const WIDEST_PADDING: usize = 80;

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

    /// Lines the cells up with spaces. A row of one cell stands outside the columns, and a cell past the
    /// header's last is a remark, which is set left.
    pub fn text(&self) -> String {
        let rows = || [&self.header].into_iter().chain(&self.rows);
        let width = |column| {
            let cells = rows().filter(|row| row.len() > 1).filter_map(|row| row.get(column));
            cells.map(|cell: &String| cell.chars().count()).fold(0, usize::max).min(WIDEST_PADDING)
        };
        let widths = Vec::from_iter((0..self.header.len()).map(width));
        let cell = |(column, text): (usize, String)| match widths.get(column) {
            Some(width) if column < self.name_columns => format!("{text:<width$}"),
            Some(width) => format!("{text:>width$}"),
            None => text,
        };
        let line = |row: &Vec<String>| {
            let cells = Vec::from_iter(escaped(row, escape::printable).into_iter().enumerate().map(cell));
            format!("{}\n", cells.join("  ").trim_end())
        };
        rows().map(line).collect()
    }

    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let cell = |(column, text): (usize, String)| {
            if column < self.name_columns {
                return text;
            }
            // An interval's brackets start no link, and read better bare.
            text.replace("\\[", "[").replace("\\]", "]").replace("](", "\\](").replace('−', "-")
        };
        let rows = self
            .rows
            .iter()
            .map(|row| line(escaped(row, escape::markdown).into_iter().enumerate().map(cell).collect()));
        format!(
            "{}| {} |\n{}{}",
            line(escaped(&self.header, escape::markdown)),
            self.sides("---", "---:").join(" | "),
            rows.collect::<String>(),
            if self.note.is_empty() { String::new() } else { format!("\n{}\n", self.note) }
        )
    }

    /// Leaves out the note, so that programs can read the file.
    pub fn csv(&self) -> Result<Vec<u8>> {
        let cell = |text: &str| {
            if text.parse::<f64>().is_ok() { text.to_owned() } else { escape::spreadsheet(text) }
        };
        let mut writer = csv::Writer::from_writer(Vec::new());
        [&self.header]
            .into_iter()
            .chain(&self.rows)
            .try_for_each(|row| writer.write_record(escaped(row, cell)))?;
        Ok(writer.into_inner()?)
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
            self.rows.iter().map(line).collect::<String>()
        )
    }

    fn sides(&self, left: &'static str, right: &'static str) -> Vec<&'static str> {
        (0..self.header.len()).map(|column| if column < self.name_columns { left } else { right }).collect()
    }
}

fn escaped(cells: &[String], escape: fn(&str) -> String) -> Vec<String> {
    cells.iter().map(|cell| escape(cell)).collect()
}

//! Small tables of scores, for commands that have their numbers already.

use anyhow::Result;

use crate::curves::Table;
use crate::escape::{markdown, spreadsheet};

/// The first row is the header, and the first `name_columns` of each row are set left.
pub fn latex_table(rows: &[Vec<String>], name_columns: usize) -> String {
    let (header, rows) = (rows.first().cloned().unwrap_or_default(), rows.iter().skip(1).cloned().collect());
    Table { header, rows, name_columns, note: "Means over seeds, with 95% intervals.".to_owned() }.latex()
}

/// The first row is the header.
pub fn markdown_table(rows: &[Vec<String>]) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut lines: Vec<_> =
        rows.iter().map(|row| line(row.iter().map(|cell| markdown(cell)).collect())).collect();
    lines.splice(1..1, rows.first().map(|header| line(vec!["---".to_owned(); header.len()])));
    lines.concat()
}

pub fn csv_table(rows: &[Vec<String>]) -> Result<Vec<u8>> {
    let cell = |text: &String| if text.parse::<f64>().is_ok() { text.clone() } else { spreadsheet(text) };
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.write_record(row.iter().map(cell)))?;
    Ok(writer.into_inner()?)
}

//! Small tables of scores, for commands that have their numbers already.

use anyhow::Result;

use crate::curves::statistics::Bootstrap;
use crate::escape::{markdown, spreadsheet};
use crate::options::Statistic;

/// The mean, and the ends of its 95% bootstrap interval.
pub fn mean_with_interval(values: &[f64]) -> [f64; 3] {
    let estimate = Bootstrap::with(values.len(), Statistic::Mean, 0.95, 0).estimate(values);
    [estimate.value, estimate.low, estimate.high]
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

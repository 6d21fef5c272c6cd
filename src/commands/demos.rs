//! `zpolicy demos`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use zpolicy_skills::demos::{self, Episode};

use crate::console::report;

/// Episodes whose row counts the text lists.
const LISTED: usize = 12;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the format, episodes, columns and rate, and anything suspect
    Inspect {
        /// A demo.hdf5, its folder, or builtin:human-lifts
        path: PathBuf,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Move a few demonstrations to many placements, and keep those that succeed
    Multiply(super::multiply::Arguments),
    /// Save a scripted agent's or a policy's episodes as demonstrations
    Record(super::record::Arguments),
}

pub fn run(command: Command) -> Result<()> {
    let (path, json) = match command {
        Command::Inspect { path, json } => (path, json),
        Command::Multiply(arguments) => return super::multiply::run(arguments),
        Command::Record(arguments) => return super::record::run(arguments),
    };
    let found = demos::read(&path)?;
    let rows: Vec<_> = found.episodes.iter().map(Episode::rows).collect();
    let range = |index: usize| {
        let values = found.episodes.iter().flat_map(|episode| episode.column(index));
        values.fold([f32::MAX, f32::MIN], |[low, high], &value| [low.min(value), high.max(value)])
    };
    let ranges: Vec<_> = (0..found.columns.len()).map(range).collect();

    let counts: Vec<_> = rows
        .iter()
        .take(LISTED)
        .map(usize::to_string)
        .chain((rows.len() > LISTED).then(|| "…".to_owned()))
        .collect();
    let rate = found.rate_hz().map_or("unknown".to_owned(), |rate| format!("{rate:.2} Hz"));
    let mut text = format!(
        "format    {}\nepisodes  {}\nrows      {}\nrate      {rate}\n",
        found.format,
        rows.len(),
        counts.join(", ")
    );
    text.extend(found.credit.iter().map(|credit| format!("credit    {credit}\n")));
    text.extend(found.warnings.iter().map(|warning| format!("warning   {warning}\n")));
    let width = found.columns.iter().map(|column| column.name.len()).fold(6, usize::max);
    text += &format!("\n{:<width$}  {:<8}{:>9}{:>9}\n", "column", "role", "lowest", "highest");
    for (column, [low, high]) in found.columns.iter().zip(&ranges) {
        let (name, role) =
            (column.name.escape_debug().to_string(), format!("{:?}", column.role).to_lowercase());
        text += &format!("{name:<width$}  {role:<8}{low:>9.3}{high:>9.3}\n");
    }
    let object = json!({
        "format": found.format,
        "episodes": rows.len(),
        "rows": rows,
        "columns": found.columns.iter().map(|column| &column.name).collect::<Vec<_>>(),
        "roles": found.columns.iter().map(|column| column.role).collect::<Vec<_>>(),
        "ranges": ranges,
        "rate_hz": found.rate_hz(),
        "credit": found.credit,
        "warnings": found.warnings,
    });
    report(json, &object, &text)
}

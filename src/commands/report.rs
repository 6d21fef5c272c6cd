//! `zpolicy report`: one HTML page about some runs.

use std::path::PathBuf;

use anyhow::Result;
use zpolicy_plots::CurveOptions;

use crate::process::{Replacing, redrawable, report, warn};
use crate::search::sweep::summarise;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    curves: CurveOptions,
    /// The page to write, ending in .html
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The page's heading [default: the sweep's name, or the folder that holds the runs]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Do not film a sweep's winner
    #[arg(long)]
    no_film: bool,
    #[command(flatten)]
    replacing: Replacing,
    /// Print one JSON object that sums up the page
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { curves, out, title, no_film, replacing, json }: Arguments) -> Result<()> {
    replacing.check(&out, &curves.paths)?;
    let mut warnings = Vec::new();
    let summary = zpolicy_plots::report(
        &curves,
        title.as_deref(),
        &out,
        &|folder, shown, warnings| summarise(folder, shown, !no_film, warnings),
        &mut warnings,
    );
    warnings.iter().for_each(warn);
    let mut summary = summary?;
    redrawable(&out);
    summary["warnings"] = warnings.into();
    report(json, summary, &out.display().to_string())
}

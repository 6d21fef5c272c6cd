//! `zpolicy report`: one HTML page about some runs.

use std::path::PathBuf;

use anyhow::Result;
use zpolicy_plots::CurveOptions;

use crate::process::console::{note, report};
use crate::process::output::{Replacing, redrawable};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    curves: CurveOptions,
    /// The page to write, ending in .html
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The page's heading [default: the folder that holds the runs]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    replacing: Replacing,
    /// Print one JSON object that sums up the page
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { curves, out, title, replacing, json } = arguments;
    replacing.check(&out, &curves.paths)?;
    let mut warnings = Vec::new();
    let summary = zpolicy_plots::report(&curves, title.as_deref(), &out, &mut warnings);
    warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    let mut summary = summary?;
    redrawable(&out);
    summary["warnings"] = warnings.into();
    report(json, &summary, &out.display().to_string())
}

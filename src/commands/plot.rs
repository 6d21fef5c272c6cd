//! `zpolicy plot`: curves over seeds, as a figure, numbers or a table.

use std::path::PathBuf;

use anyhow::Result;
use zpolicy_plots::{CurveOptions, FigureOptions};

use crate::process::console::{note, report};
use crate::process::output::{Replacing, redrawable};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    curves: CurveOptions,
    /// A figure (.png, .svg, .pdf), its numbers (.csv) or a table of scores (.md, .tex); may be repeated
    #[arg(long, value_name = "FILE")]
    out: Vec<PathBuf>,
    #[command(flatten)]
    replacing: Replacing,
    /// Print one JSON object in place of the table of scores
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    figure: FigureOptions,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let json = arguments.json;
    let mut warnings = Vec::new();
    let outputs = arguments.out;
    outputs.iter().try_for_each(|out| arguments.replacing.check(out, &arguments.curves.paths))?;
    let plotted = zpolicy_plots::plot(&arguments.curves, &arguments.figure, &outputs, &mut warnings);
    warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    let mut plotted = plotted?;
    outputs.iter().for_each(|out| redrawable(out));
    plotted.summary["warnings"] = warnings.into();
    report(json, &plotted.summary, &plotted.table)
}

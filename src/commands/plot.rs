//! `zpolicy plot`: curves over seeds, as a figure, numbers or a table.

use std::path::PathBuf;

use anyhow::Result;
use zpolicy_plots::{CurveOptions, FigureOptions};

use crate::process::{Replacing, redrawable, report, warn};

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

pub fn run(Arguments { curves, out, replacing, json, figure }: Arguments) -> Result<()> {
    out.iter().try_for_each(|out| replacing.check(out, &curves.paths))?;
    let mut warnings = Vec::new();
    let plotted = zpolicy_plots::plot(&curves, &figure, &out, &mut warnings);
    warnings.iter().for_each(warn);
    let (mut summary, table) = plotted?;
    out.iter().for_each(|out| redrawable(out));
    summary["warnings"] = warnings.into();
    report(json, summary, &table)
}

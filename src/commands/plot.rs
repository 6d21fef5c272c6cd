//! `zpolicy plot`: curves over seeds, as a figure, numbers or a table.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use zpolicy_plots::{CurveOptions, FigureOptions};

use crate::process::{Replacing, redrawable, report, warn};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    curves: CurveOptions,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    figure: FigureOptions,
}

#[derive(clap::Args)]
pub struct Outputs {
    /// A figure (.png, .svg, .pdf), its numbers (.csv) or a table of scores (.md, .tex); may be repeated
    #[arg(long, value_name = "FILE")]
    out: Vec<PathBuf>,
    #[command(flatten)]
    replacing: Replacing,
    /// Print one JSON object in place of the table of scores
    #[arg(long)]
    json: bool,
}

impl Outputs {
    /// `make` writes the files, gathers warnings, and returns the JSON object and the table.
    pub fn write(
        self,
        inputs: &[PathBuf],
        make: impl FnOnce(&[PathBuf], &mut Vec<String>) -> Result<(Value, String)>,
    ) -> Result<()> {
        let Self { out, replacing, json } = self;
        out.iter().try_for_each(|out| replacing.check(out, inputs))?;
        let mut warnings = Vec::new();
        let made = make(&out, &mut warnings);
        warnings.iter().for_each(warn);
        let (mut summary, table) = made?;
        out.iter().for_each(|out| redrawable(out));
        summary["warnings"] = warnings.into();
        report(json, summary, &table)
    }
}

pub fn run(Arguments { curves, outputs, figure }: Arguments) -> Result<()> {
    outputs.write(&curves.paths, |out, warnings| zpolicy_plots::plot(&curves, &figure, out, warnings))
}

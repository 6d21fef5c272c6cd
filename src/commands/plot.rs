//! `zpolicy plot`: curves over seeds, as a figure, numbers or a table.

use std::path::PathBuf;

use anyhow::Result;
use zpolicy_plots::{
    Baseline, Confidence, CurveOptions, FigureOptions, Grouping, Range, Size, Smoothing, Statistic,
};

use super::output::{Replacing, redrawable};
use crate::process::console::{note, report};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    curves: CurveArguments,
    /// A figure (.png, .svg, .pdf), its numbers (.csv) or a table of scores (.md, .tex); may be repeated
    #[arg(long, value_name = "FILE")]
    out: Vec<PathBuf>,
    #[command(flatten)]
    replacing: Replacing,
    /// Print one JSON object in place of the table of scores
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    figure: FigureArguments,
}

/// What `plot` and `report` both take.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct CurveArguments {
    /// Run folders, folders of them, TensorBoard event files, monitor files, tables or JSON lines
    #[arg(required = true, value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
    /// A column or tag; repeat it, or separate names by commas, for more panels [default: return]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    metric: Vec<String>,
    /// steps, episodes, seconds, or any column or tag [default: steps]
    #[arg(long, value_name = "NAME")]
    x: Option<String>,
    /// auto (the settings that differ), folder, run, or settings separated by commas
    #[arg(long, value_name = "HOW", default_value = "auto")]
    group_by: Grouping,
    /// task, folder, none or a setting [default: task, if the runs have several]
    #[arg(long, value_name = "HOW")]
    panel_by: Option<String>,
    /// A group's name; give one for each group, in the legend's order
    #[arg(long, value_name = "TEXT")]
    label: Vec<String>,
    /// mean, median or iqm (the interquartile mean) over runs
    #[arg(long, visible_alias = "stat", value_name = "NAME", default_value = "mean")]
    statistic: Statistic,
    /// The level of the bootstrap interval
    #[arg(long, value_name = "SHARE", default_value = "0.95")]
    confidence: Confidence,
    /// The bootstrap's seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Smooth each run over a window of points (25), or with TensorBoard's weight (0.9)
    #[arg(long, value_name = "AMOUNT")]
    smooth: Option<Smoothing>,
    /// Keep only the stretch that every run of a group covers
    #[arg(long)]
    common_range: bool,
    /// Add to the table the time until the first metric reaches this value
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// The threshold is reached from above, as by a loss
    #[arg(long, requires = "threshold")]
    lower_is_better: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Figure")]
struct FigureArguments {
    /// A title above all panels
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// The words under the x axis
    #[arg(long, value_name = "TEXT")]
    x_label: Option<String>,
    /// The words beside the y axis; one for each metric
    #[arg(long, value_name = "TEXT")]
    y_label: Vec<String>,
    /// A logarithmic x axis
    #[arg(long)]
    log_x: bool,
    /// A logarithmic y axis
    #[arg(long)]
    log_y: bool,
    /// The ends of the x axis, such as 0,1.5M
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true)]
    x_range: Option<Range>,
    /// The ends of the y axis
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true)]
    y_range: Option<Range>,
    /// A level line, on the first metric unless @METRIC follows the value; may be repeated
    #[arg(long, value_name = "NAME=VALUE", allow_negative_numbers = true)]
    baseline: Vec<Baseline>,
    /// Panels in a row
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    columns: Option<u8>,
    /// The whole figure in inches, such as 5.5x3
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    size: Option<Size>,
    /// A PNG's dots to the inch [default: 300]
    #[arg(long, value_name = "N")]
    dpi: Option<u16>,
}

impl From<CurveArguments> for CurveOptions {
    fn from(arguments: CurveArguments) -> Self {
        Self {
            paths: arguments.paths,
            metrics: arguments.metric,
            x: arguments.x,
            group_by: arguments.group_by,
            panel_by: arguments.panel_by,
            labels: arguments.label,
            statistic: arguments.statistic,
            confidence: arguments.confidence,
            seed: arguments.seed,
            smoothing: arguments.smooth,
            common_range: arguments.common_range,
            threshold: arguments.threshold,
            lower_is_better: arguments.lower_is_better,
        }
    }
}

impl From<FigureArguments> for FigureOptions {
    fn from(arguments: FigureArguments) -> Self {
        Self {
            title: arguments.title,
            x_label: arguments.x_label,
            y_labels: arguments.y_label,
            log_x: arguments.log_x,
            log_y: arguments.log_y,
            x_range: arguments.x_range,
            y_range: arguments.y_range,
            baselines: arguments.baseline,
            columns: arguments.columns.map(usize::from),
            size: arguments.size,
            dots_per_inch: arguments.dpi,
        }
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let (json, mut warnings) = (arguments.json, Vec::new());
    let outputs = arguments.out;
    outputs.iter().try_for_each(|out| arguments.replacing.check(out, &arguments.curves.paths))?;
    let plotted =
        zpolicy_plots::plot(&arguments.curves.into(), &arguments.figure.into(), &outputs, &mut warnings);
    warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    let mut plotted = plotted?;
    outputs.iter().for_each(|out| redrawable(out));
    plotted.summary["warnings"] = warnings.into();
    report(json, &plotted.summary, &plotted.table)
}

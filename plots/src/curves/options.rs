//! What a plot can be asked for, and the words that ask for it.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use itertools::Itertools;

use crate::runs::{Request, RunLocation, progress};

/// Chooses the numbers to plot. `plot` and `report` both take these flags.
#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct CurveOptions {
    /// Run folders, folders of them, TensorBoard event files, monitor files, tables or JSON lines
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// A column or tag; repeat it, or separate names by commas, for more panels [default: return]
    #[arg(long = "metric", value_name = "NAME", value_delimiter = ',')]
    pub metrics: Vec<String>,
    /// steps, episodes, seconds, or any column or tag [default: steps]
    #[arg(long, value_name = "NAME")]
    pub x: Option<String>,
    /// Draw final scores against this setting, in place of curves
    #[arg(long, value_name = "SETTING")]
    pub against: Option<String>,
    /// auto (the settings that differ), folder, run, or settings separated by commas
    #[arg(long, value_name = "HOW", default_value = "auto")]
    pub group_by: Grouping,
    /// task, folder, none or a setting [default: task, if the runs have several]
    #[arg(long, value_name = "HOW")]
    pub panel_by: Option<String>,
    /// A group's name; give one for each group, in the legend's order
    #[arg(long = "label", value_name = "TEXT")]
    pub labels: Vec<String>,
    /// mean, median or iqm (the interquartile mean) over runs
    #[arg(long, visible_alias = "stat", value_name = "NAME", default_value = "mean")]
    pub statistic: Statistic,
    /// The level of the bootstrap interval
    #[arg(long, value_name = "SHARE", default_value = "0.95")]
    pub confidence: Confidence,
    /// The bootstrap's seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Smooth each run over a window of points (25), or with TensorBoard's weight (0.9)
    #[arg(long = "smooth", value_name = "AMOUNT")]
    pub smoothing: Option<Smoothing>,
    /// Keep only the stretch that every run of a group covers
    #[arg(long)]
    pub common_range: bool,
    /// Add to the table the time until the first metric reaches this value
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    pub threshold: Option<f64>,
    /// The threshold is reached from above, as by a loss
    #[arg(long, requires = "threshold")]
    pub lower_is_better: bool,
}

impl CurveOptions {
    /// What to read. Runs go against the axis that suits them all, and otherwise against `mixed_x`.
    pub(crate) fn request(
        &self,
        locations: &[RunLocation],
        mixed_x: &str,
        usual_metrics: &[&str],
    ) -> Request {
        let usual_x = locations
            .iter()
            .map(|location| progress::axis(&location.path))
            .all_equal_value()
            .unwrap_or(mixed_x);
        let mut metrics = self.metrics.clone();
        if metrics.is_empty() {
            metrics.extend(usual_metrics.iter().map(ToString::to_string));
        }
        Request { x: self.x.clone().unwrap_or(usual_x.to_owned()), metrics }
    }
}

/// Chooses how the curves are drawn.
#[derive(Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Figure")]
pub struct FigureOptions {
    /// A title above all panels
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,
    /// The words under the x axis
    #[arg(long, value_name = "TEXT")]
    pub x_label: Option<String>,
    /// The words beside the y axis; one for each metric
    #[arg(long = "y-label", value_name = "TEXT")]
    pub y_labels: Vec<String>,
    /// A logarithmic x axis
    #[arg(long)]
    pub log_x: bool,
    /// A logarithmic y axis
    #[arg(long)]
    pub log_y: bool,
    /// The ends of the x axis, such as 0,1.5M
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true, value_parser = range)]
    pub x_range: Option<(f64, f64)>,
    /// The ends of the y axis
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true, value_parser = range)]
    pub y_range: Option<(f64, f64)>,
    /// A level line, on the first metric unless @METRIC follows the value; may be repeated
    #[arg(long = "baseline", value_name = "NAME=VALUE", allow_negative_numbers = true)]
    pub baselines: Vec<Baseline>,
    /// Panels in a row
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    pub columns: Option<u8>,
    /// The whole figure in inches, such as 5.5x3
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = size)]
    pub size: Option<(f32, f32)>,
    /// A PNG's dots to the inch [default: 300]
    #[arg(long = "dpi", value_name = "N")]
    pub dots_per_inch: Option<u16>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Grouping {
    /// Groups runs by the settings that differ, or else by their paths, less any seed number.
    #[default]
    Auto,
    /// Groups runs by the folder that holds them.
    Folder,
    Run,
    Settings(Vec<String>),
}

impl FromStr for Grouping {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text {
            "auto" | "settings" => Self::Auto,
            "folder" => Self::Folder,
            "run" | "none" => Self::Run,
            keys => Self::Settings(keys.split(',').map(|key| key.trim().to_owned()).collect()),
        })
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Statistic {
    #[default]
    Mean,
    Median,
    InterquartileMean,
}

impl Statistic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::Median => "median",
            Self::InterquartileMean => "interquartile mean",
        }
    }
}

impl FromStr for Statistic {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_lowercase().as_str() {
            "mean" => Self::Mean,
            "median" => Self::Median,
            "iqm" => Self::InterquartileMean,
            _ => bail!("choose mean, median or iqm"),
        })
    }
}

/// The share of resamples inside an interval.
#[derive(Clone, Copy)]
pub struct Confidence(pub f64);

impl Default for Confidence {
    fn default() -> Self {
        Self(0.95)
    }
}

impl FromStr for Confidence {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let share = number(text)?;
        ensure!((0.5..=0.99).contains(&share), "give a share from 0.5 to 0.99, such as 0.95");
        Ok(Self(share))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Smoothing {
    /// The mean of this many points around each one.
    Window(usize),
    /// TensorBoard's moving average, with this weight on the past.
    Exponential(f64),
}

impl FromStr for Smoothing {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match number(text)? {
            weight @ 0.0..1.0 => Self::Exponential(weight),
            points @ 1.0.. if points.fract() == 0.0 => Self::Window(points as usize),
            _ => bail!("give a whole number of points, such as 25, or a weight below 1, such as 0.9"),
        })
    }
}

/// A level line, written `[NAME=]VALUE[@METRIC]`.
#[derive(Clone)]
pub struct Baseline {
    pub name: String,
    pub value: f64,
    /// The default is the first metric.
    pub metric: Option<String>,
}

impl FromStr for Baseline {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, level) = text.rsplit_once('=').unwrap_or(("Baseline", text));
        let (value, metric) = level.split_once('@').unzip();
        let value = number(value.unwrap_or(level))
            .ok()
            .context("write NAME=VALUE, as in scripted=0.8 or scripted=0.8@success")?;
        Ok(Self { name: name.to_owned(), value, metric: metric.map(str::to_owned) })
    }
}

pub(crate) fn range(text: &str) -> Result<(f64, f64)> {
    let (low, high) = text.split_once([',', ':']).context("write LOW,HIGH, as in 0,1.5M")?;
    let low = number(low)?;
    let high = number(high)?;
    ensure!(high - low > 1e-9 * high.abs().max(1e-100), "give the low end first, and a higher one second");
    Ok((low, high))
}

/// Reads inches, and returns points.
pub(crate) fn size(text: &str) -> Result<(f32, f32)> {
    let (width, height) = text.split_once(['x', 'X']).context("write WIDTHxHEIGHT in inches, as in 5.5x3")?;
    let points = |side| {
        let inches = number(side)?;
        ensure!((1.0..=40.0).contains(&inches), "each side is 1 to 40 inches, as in 5.5x3");
        Ok(72.0 * inches as f32)
    };
    Ok((points(width)?, points(height)?))
}

/// Takes `250k` and `1.5M`, as the ticks write them.
fn number(text: &str) -> Result<f64> {
    let spelt = text.trim().replace('k', "e3").replace('M', "e6").replace('B', "e9");
    let value = spelt.parse().ok().filter(|value: &f64| value.abs() < 1e100);
    value.with_context(|| format!("{text:?} is not a number"))
}

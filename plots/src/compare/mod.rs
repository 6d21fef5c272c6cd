//! Compares methods across tasks, as a figure, a table or numbers.

mod forms;
mod scores;
mod statistics;

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use crate::curves::Estimate;
use crate::curves::options::{Confidence, Grouping, range, size};
use crate::plot::{Forms, locate};
use scores::Study;
use statistics::{Stratified, aggregates, improvement, profile};

/// A profile is read at this many steps from its lowest level to its highest.
const PROFILE_STEPS: u8 = 100;

/// A task's name, or none for all, and the scores that count as 0 and 1.
type Range = (Option<String>, (f64, f64));

#[derive(Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct CompareOptions {
    /// A folder of runs for each method, the baseline first, or one folder of them all
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// A column or tag [default: each task's score, success or return, on test if every run has that]
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,
    /// What tells methods apart: auto (the settings that differ), folder, or settings separated by commas
    #[arg(long, value_name = "HOW")]
    pub group_by: Option<Grouping>,
    /// What tells tasks apart: task, folder or a setting
    #[arg(long, value_name = "HOW", default_value = "task")]
    pub task_by: String,
    /// A method's name; give one for each, in their order
    #[arg(long = "label", value_name = "TEXT")]
    pub labels: Vec<String>,
    /// The scores that count as 0 and 1, for one task or for all; may be repeated
    #[arg(long = "range", value_name = "[TASK=]LOW,HIGH", allow_hyphen_values = true, value_parser = named_range)]
    pub ranges: Vec<Range>,
    /// The level of the bootstrap intervals
    #[arg(long, value_name = "SHARE", default_value = "0.95")]
    pub confidence: Confidence,
    /// The bootstrap's seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The whole figure in inches, such as 7x2.6
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = size)]
    pub size: Option<(f32, f32)>,
}

fn named_range(text: &str) -> Result<Range> {
    let (name, ends) = text.rsplit_once('=').unzip();
    Ok((name.map(str::to_owned), range(ends.unwrap_or(text))?))
}

struct Method {
    /// The interquartile mean, the median and the mean.
    aggregates: Vec<Estimate>,
    profile: Vec<Estimate>,
    /// Its chance of beating the first method, which has none.
    improvement: Option<Estimate>,
}

struct Comparison {
    study: Study,
    confidence: f64,
    levels: Vec<f64>,
    methods: Vec<Method>,
}

/// Writes each of `outputs` in the format of its extension. Returns every number, and the table as Markdown.
pub fn compare(
    options: &CompareOptions,
    outputs: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<(Value, String)> {
    let study = Study::read(&locate(&options.paths, outputs, warnings)?, options, warnings)?;
    let all = (0..study.methods.len()).map(|method| study.scaled(method)).collect_vec();
    let (least, most) = all.iter().flatten().flatten().copied().minmax().into_option().unwrap_or_default();
    let (low, high) =
        if least >= 0.0 && most <= 1.0 { (0.0, 1.0) } else { (least - 0.01 * (most - least), most) };
    let levels =
        (0..=PROFILE_STEPS).map(|step| low + (high - low) * f64::from(step) / f64::from(PROFILE_STEPS));
    let levels = levels.collect_vec();

    let bootstrap = Stratified { confidence: options.confidence.0, seed: options.seed };
    let method = |(index, own)| Method {
        aggregates: bootstrap.estimate([own], |[own]| aggregates(own)),
        profile: bootstrap.estimate([own], |[own]| profile(own, &levels)),
        improvement: (index > 0)
            .then(|| bootstrap.estimate([own, &all[0]], |[own, first]| vec![improvement(own, first)])[0]),
    };
    let methods = all.iter().enumerate().map(method).collect();
    let comparison = Comparison { study, confidence: bootstrap.confidence, levels, methods };
    let table = comparison.table();
    let forms = Forms {
        table: &table,
        csv: &|| comparison.numbers().csv(),
        figure: &|_| Ok(comparison.figure(options.size)),
        dots_per_inch: None,
    };
    forms.write(outputs, warnings)?;
    Ok((comparison.record(), table.markdown()))
}

//! How well a group ends, and how soon it reaches a threshold.

use std::path::Path;

use serde::Serialize;

use super::options::CurveOptions;
use super::statistics::{Bootstrap, Estimate};
use crate::runs::{Series, progress};

/// One point is too noisy to judge a run by.
const FINAL_SHARE: usize = 10;

#[derive(Clone, Copy, Serialize)]
pub struct TimeToThreshold {
    /// The median x over all runs, unless half of them or more never arrive.
    pub x: Option<f64>,
    pub runs: usize,
}

/// How far a run had come at its last value of a metric.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Untrained,
    Training,
    Finished,
}

impl Stage {
    pub fn of(run: &Path, metric: &str, series: &Series) -> Self {
        if !progress::is_unfinished(run) {
            Self::Finished
        } else if series.len() == 1 && progress::starts_untrained(run, metric) {
            Self::Untrained
        } else {
            Self::Training
        }
    }
}

/// The statistic, over runs, of the mean of the last tenth of each run's points, and the stage of those runs.
/// Unfinished runs count only if none has finished, and a value from before training never does.
pub fn final_score(runs: &[Series], stages: &[Stage], options: &CurveOptions) -> (Estimate, Stage) {
    let furthest = stages.iter().copied().max().unwrap_or(Stage::Finished);
    let counted = runs.iter().zip(stages).filter(|(_, stage)| **stage == furthest.max(Stage::Training));
    let finals: Vec<f64> = counted.map(|(run, _)| final_mean(run)).filter(|mean| mean.is_finite()).collect();
    (Bootstrap::new(finals.len(), options).estimate(&finals), furthest)
}

fn final_mean(run: &[(f64, f64)]) -> f64 {
    let last = run.iter().rev().take(run.len().div_ceil(FINAL_SHARE));
    let values: Vec<f64> = last.map(|point| point.1).filter(|value| !value.is_nan()).collect();
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn time_to_threshold(runs: &[Series], threshold: f64, lower_is_better: bool) -> TimeToThreshold {
    let arrives =
        |point: &&(f64, f64)| if lower_is_better { point.1 <= threshold } else { point.1 >= threshold };
    let mut times: Vec<f64> = runs.iter().filter_map(|run| Some(run.iter().find(arrives)?.0)).collect();
    times.sort_by(f64::total_cmp);
    // Runs that never arrive count as later than all others; leaving them out would flatter the group.
    let x = times.get(runs.len() / 2).map(|later| later.midpoint(times[(runs.len() - 1) / 2]));
    TimeToThreshold { x, runs: times.len() }
}

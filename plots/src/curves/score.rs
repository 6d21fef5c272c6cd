//! How well a group ends, and how soon it reaches a threshold.

use itertools::Itertools;
use serde::Serialize;

use super::options::CurveOptions;
use super::statistics::{Bootstrap, Estimate};
use crate::runs::{Run, Series, progress};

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

/// The statistic, over runs, of the mean of the last tenth of each run's points, and the stage of those runs.
/// Unfinished runs count only if none has finished, and a value from before training never does.
pub fn final_score(
    runs: &[&Run],
    series: &[Series],
    metric: &str,
    options: &CurveOptions,
) -> (Estimate, Stage) {
    let stage = |(run, series): (&&Run, &Series)| {
        if !progress::is_unfinished(&run.path) {
            Stage::Finished
        } else if series.len() == 1 && progress::starts_untrained(&run.path, metric) {
            Stage::Untrained
        } else {
            Stage::Training
        }
    };
    let stages = runs.iter().zip(series).map(stage).collect_vec();
    let furthest = stages.iter().copied().fold(Stage::Untrained, Stage::max);
    let counted = series.iter().zip(stages).filter(|(_, stage)| *stage == furthest.max(Stage::Training));
    let finals = counted.map(|(own, _)| final_mean(own)).filter(|mean| mean.is_finite()).collect_vec();
    (Bootstrap::new(finals.len(), options).estimate(&finals), furthest)
}

pub fn final_mean(run: &Series) -> f64 {
    let last = run.iter().rev().take(run.len().div_ceil(FINAL_SHARE));
    let values = last.map(|point| point.1).filter(|value| !value.is_nan()).collect_vec();
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn time_to_threshold(runs: &[Series], threshold: f64, lower_is_better: bool) -> TimeToThreshold {
    let arrives =
        |point: &&(f64, f64)| if lower_is_better { point.1 <= threshold } else { point.1 >= threshold };
    let times = runs
        .iter()
        .filter_map(|run| Some(run.iter().find(arrives)?.0))
        .sorted_unstable_by(f64::total_cmp)
        .collect_vec();
    // Runs that never arrive count as later than all others; leaving them out would flatter the group.
    let x = times.get(runs.len() / 2).map(|later| later.midpoint(times[(runs.len() - 1) / 2]));
    TimeToThreshold { x, runs: times.len() }
}

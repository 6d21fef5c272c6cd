//! A run as it is read, and what the readers of all formats share.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::settings::Settings;

/// This many points take about 800 MB.
const MOST_POINTS: usize = 50_000_000;
pub const MOST_RUNS: usize = 2000;

/// `(x, value)`, with x finite and rising. A NaN value is a gap.
pub type Series = Vec<(f64, f64)>;

/// What to read from each run.
#[derive(Clone, PartialEq)]
pub struct Request {
    pub x: String,
    pub metrics: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Run {
    pub path: PathBuf,
    /// The folders from the one that all runs share down to this run, and then whatever tells apart the runs of
    /// one table. A reader gives only the second part.
    pub name: Vec<String>,
    pub settings: Settings,
    pub task: Option<String>,
    /// One for each metric asked for; empty if the run lacks it.
    pub series: Vec<Series>,
    /// Every column or tag that the run has.
    pub present: Vec<String>,
    /// Where it is plotted, once runs are grouped. The panel is empty when all runs share one.
    pub panel: String,
    pub group: String,
    /// Its value of the setting that final scores are drawn against.
    pub against: Option<f64>,
}

impl Run {
    pub fn empty(request: &Request) -> Self {
        Self { series: vec![Vec::new(); request.metrics.len()], ..Self::default() }
    }

    pub fn title(&self) -> String {
        title(&self.name)
    }
}

/// The folder that all runs share is named only if nothing is below it.
pub fn title(name: &[String]) -> String {
    name[usize::from(name.len() > 1)..].join("/")
}

/// Counts the folders with which all these names begin.
pub fn shared_length<'a>(names: impl Iterator<Item = &'a Vec<String>> + Clone) -> usize {
    let is_shared =
        |&depth: &usize| matches!(names.clone().map(|name| name.get(depth)).all_equal_value(), Ok(Some(_)));
    (0..).take_while(is_shared).count()
}

pub fn check_size(points: usize) -> Result<()> {
    ensure!(points <= MOST_POINTS, "the runs hold over {MOST_POINTS} points; plot fewer runs or metrics");
    Ok(())
}

pub fn sort_by_x(points: &mut Series) {
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
}

/// Sorts points by x and leaves one at each; returns whether any x came more than once.
///
/// Values logged in a row at one x, as when episodes end together, give their mean. An x that comes
/// again later marks a restart, and the later value wins.
pub fn sort_and_merge(points: &mut Series) -> bool {
    let logged = points.len();
    if !points.is_sorted_by(|a, b| a.0 < b.0) {
        let mean = |same: &[(f64, f64)]| same.iter().map(|point| point.1).sum::<f64>() / same.len() as f64;
        *points = points.chunk_by(|a, b| a.0 == b.0).rev().map(|same| (same[0].0, mean(same))).collect();
        sort_by_x(points);
        points.dedup_by_key(|point| point.0);
    }
    points.iter_mut().filter(|point| point.1.is_infinite()).for_each(|point| point.1 = f64::NAN);
    points.shrink_to_fit();
    points.len() < logged
}

pub fn repeat_warning(path: &Path, metric: &str) -> String {
    format!(
        "{}: {metric} has several values at one x; those in a row are averaged, and otherwise the later wins",
        path.display()
    )
}

/// The value at `x`, on a straight line between its neighbours; `None` outside the series.
pub fn value_at(series: &[(f64, f64)], x: f64) -> Option<f64> {
    let next = series.partition_point(|point| point.0 < x);
    let &(right, after) = series.get(next)?;
    if right == x {
        return Some(after);
    }
    let (left, before) = series[next.checked_sub(1)?];
    Some(before + (after - before) * ((x - left) / (right - left)))
}

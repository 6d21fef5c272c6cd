//! Puts the runs of a group on one x axis and combines them.

use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::options::CurveOptions;
use super::statistics::{Bootstrap, Estimate};
use crate::runs::{Series, sort_by_x, value_at};

/// This is finer than a printed panel can show.
const MOST_POINTS: usize = 2000;
/// Runs whose ends lie within this share of their group's length count as ending together.
pub const RAGGED_SHARE: f64 = 0.02;

pub struct Aligned {
    pub line: Arc<Series>,
    /// Each point of the line has one, unless there is a single run.
    pub spread: Vec<Estimate>,
}

impl Aligned {
    pub fn points(&self) -> impl DoubleEndedIterator<Item = (f64, Estimate)> {
        let estimate = |at: usize, value| self.spread.get(at).copied().unwrap_or(Estimate::exact(value));
        self.line.iter().enumerate().map(move |(at, &(x, value))| (x, estimate(at, value)))
    }
}

/// Each run is read between its own points and never past its ends. No run is empty.
pub fn align(mut runs: Vec<Series>, options: &CurveOptions) -> Aligned {
    if runs.len() == 1 {
        return Aligned { line: Arc::new(runs.remove(0)), spread: Vec::new() };
    }
    let grid = grid(&runs, options);
    let values_at = |&x: &f64| {
        runs.iter().filter_map(|run| value_at(run, x)).filter(|value| value.is_finite()).collect_vec()
    };
    let values: Vec<_> = grid.par_iter().map(values_at).collect();
    let mut spread = vec![Estimate::exact(f64::NAN); grid.len()];
    for (count, points) in spread.iter_mut().zip(&values).into_group_map_by(|(_, values)| values.len()) {
        let bootstrap = Bootstrap::new(count, options);
        points.into_par_iter().for_each(|(estimate, values)| *estimate = bootstrap.estimate(values));
    }
    let line = grid.into_iter().zip(&spread).map(|(x, estimate)| (x, estimate.value)).collect();
    Aligned { line: Arc::new(line), spread }
}

/// The x of every run's points, or an even choice of them if they are many, and every run's ends.
fn grid(runs: &[Series], options: &CurveOptions) -> Vec<f64> {
    let mut spans = runs.iter().map(|run| (run[0].0, run[run.len() - 1].0)).collect_vec();
    sort_by_x(&mut spans);
    let all = rising(runs.iter().flat_map(|run| thinned(run)).map(|point| point.0));
    let mut grid = thinned(&all).copied().collect_vec();

    let mut covered = spans[0].1;
    for &(start, end) in &spans {
        grid.extend([start, end]);
        if start > covered {
            // No run has a value here, so the line breaks.
            grid.push(covered.midpoint(start));
        }
        covered = covered.max(end);
    }
    // Seeds seldom start and stop on the very same step, and the few points that only some of them
    // have there would put a hook on the line.
    let first = spans[0].0;
    let slack =
        if options.common_range { f64::INFINITY } else { RAGGED_SHARE * covered - RAGGED_SHARE * first };
    let start = spans.iter().map(|span| span.0).filter(|start| start - first <= slack).fold(first, f64::max);
    let end = spans.iter().map(|span| span.1).filter(|end| covered - end <= slack).fold(covered, f64::min);
    rising(grid.into_iter().filter(|x| (start..=end).contains(x)))
}

fn thinned<T>(points: &[T]) -> impl Iterator<Item = &T> {
    points.iter().step_by(points.len().div_ceil(MOST_POINTS))
}

fn rising(values: impl Iterator<Item = f64>) -> Vec<f64> {
    values.sorted_unstable_by(f64::total_cmp).dedup().collect()
}

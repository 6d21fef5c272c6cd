//! Smooths one run. A gap stays a gap, and counts toward no neighbour.

use itertools::Itertools;

use super::options::Smoothing;

/// Smoothing over more than this share of a run's points would flatten the run itself.
const WIDEST_SHARE: f64 = 0.25;

/// The most of `smoothing` that a run of this many points bears.
pub fn suited(smoothing: Smoothing, count: usize) -> Smoothing {
    let widest = (WIDEST_SHARE * count as f64).max(1.0);
    match smoothing {
        // An odd window is centred.
        Smoothing::Window(points) if points as f64 > widest => Smoothing::Window((widest as usize - 1) | 1),
        Smoothing::Exponential(weight) => Smoothing::Exponential(weight.min(1.0 - 1.0 / widest)),
        window => window,
    }
}

pub fn smooth(smoothing: Smoothing, series: &mut [(f64, f64)]) {
    let values = series.iter_mut().map(|point| &mut point.1).filter(|value| !value.is_nan()).collect_vec();
    match smoothing {
        Smoothing::Window(points) => {
            let sums = sum_tree(values.iter().map(|value| **value).collect());
            let count = values.len();
            for (at, value) in values.into_iter().enumerate() {
                let start = at.saturating_sub(points / 2);
                let end = (at + points.div_ceil(2)).min(count);
                *value = sum_of_nodes(&sums, count + start, count + end) / (end - start) as f64;
            }
        }
        Smoothing::Exponential(weight) => {
            let mut sum = 0.0;
            let mut total_weight = 0.0;
            for value in values {
                sum = weight * sum + *value;
                total_weight = weight * total_weight + 1.0;
                *value = sum / total_weight;
            }
        }
    }
}

/// A tree of partial sums, whose second half holds the values. A running sum would let one huge loss swamp every
/// small value after it.
fn sum_tree(values: Vec<f64>) -> Vec<f64> {
    let mut tree = values.repeat(2);
    for node in (1..values.len()).rev() {
        tree[node] = tree[2 * node] + tree[2 * node + 1];
    }
    tree
}

fn sum_of_nodes(tree: &[f64], mut start: usize, mut end: usize) -> f64 {
    let mut sum = 0.0;
    while start < end {
        if start % 2 == 1 {
            sum += tree[start];
        }
        if end % 2 == 1 {
            sum += tree[end - 1];
        }
        start = start.div_ceil(2);
        end /= 2;
    }
    sum
}

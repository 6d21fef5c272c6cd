//! Smooths one run. A gap stays a gap, and counts toward no neighbour.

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

pub fn smooth(series: &mut [(f64, f64)], smoothing: Smoothing) {
    let mut values: Vec<&mut f64> =
        series.iter_mut().map(|point| &mut point.1).filter(|value| !value.is_nan()).collect();
    match smoothing {
        Smoothing::Window(points) => {
            let sums = PrefixSums::new(values.iter().map(|value| **value).collect());
            let count = values.len();
            for (at, value) in values.iter_mut().enumerate() {
                let (start, end) = (at.saturating_sub(points / 2), (at + points.div_ceil(2)).min(count));
                **value = sums.between(start, end) / (end - start) as f64;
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

/// A tree of partial sums. A running sum would let one huge loss swamp every small value after it.
struct PrefixSums(Vec<f64>);

impl PrefixSums {
    fn new(values: Vec<f64>) -> Self {
        let mut tree = [vec![0.0; values.len()], values].concat();
        for node in (1..tree.len() / 2).rev() {
            tree[node] = tree[2 * node] + tree[2 * node + 1];
        }
        Self(tree)
    }

    fn between(&self, start: usize, end: usize) -> f64 {
        let mut start = start + self.0.len() / 2;
        let mut end = end + self.0.len() / 2;
        let mut sum = 0.0;
        while start < end {
            if start % 2 == 1 {
                sum += self.0[start];
            }
            if end % 2 == 1 {
                sum += self.0[end - 1];
            }
            (start, end) = (start.div_ceil(2), end / 2);
        }
        sum
    }
}

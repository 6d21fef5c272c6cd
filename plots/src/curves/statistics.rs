//! A statistic over runs, with its percentile bootstrap interval.
//!
//! The mean, the median and the interquartile mean are all means of what is left after trimming both
//! ends. So each resample is a fixed set of weights on the sorted values, drawn once for a whole curve.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::options::{CurveOptions, Statistic};

/// rliable takes as many for a curve.
const RESAMPLES: usize = 2000;
/// A bootstrap of fewer runs covers far less than it claims, so they give their range.
pub const FEWEST_RUNS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    pub runs: usize,
}

impl Estimate {
    /// The estimate from one run, or from none if `value` is NaN.
    pub fn exact(value: f64) -> Self {
        Self { value, low: value, high: value, runs: usize::from(!value.is_nan()) }
    }

    /// Adds Wilson's interval for a rate over so many episodes, in quadrature. All runs are validated on
    /// the same placements, so that noise does not show in their spread.
    pub fn with_episodes(self, episodes: f64, confidence: f64) -> Self {
        let Self { value, low, high, runs } = self;
        if runs < 2 || !(0.0..=1.0).contains(&value) {
            return self;
        }
        // The normal quantile, by Abramowitz and Stegun's formula 26.2.23.
        let t = (-2.0 * ((1.0 - confidence) / 2.0).ln()).sqrt();
        let z = t
            - (2.515517 + t * (0.802853 + t * 0.010328))
                / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
        let pull = z * z / episodes;
        let shift = (value + pull / 2.0) / (1.0 + pull) - value;
        let half = (pull * value * (1.0 - value) + pull * pull / 4.0).sqrt() / (1.0 + pull);
        let below = (value - low).hypot(half - shift);
        let above = (high - value).hypot(half + shift);
        Self { low: (value - below).max(0.0), high: (value + above).min(1.0), ..self }
    }
}

/// Estimates from a fixed number of runs.
pub struct Bootstrap {
    trimmed: usize,
    confidence: f64,
    /// Holds each rank's weight in each resample.
    weights: Vec<[f64; RESAMPLES]>,
}

impl Bootstrap {
    pub fn new(runs: usize, options: &CurveOptions) -> Self {
        let trimmed = match options.statistic {
            Statistic::Mean => 0,
            Statistic::Median => runs.saturating_sub(1) / 2,
            Statistic::InterquartileMean => runs / 4,
        };
        let mut random = ChaCha8Rng::seed_from_u64(options.seed);
        let mut weights = vec![[0.0; RESAMPLES]; runs];
        let draw = |_| (0..runs).map(|_| random.random_range(0..runs as u32)).sorted_unstable().collect_vec();
        for (resample, ranks) in (0..RESAMPLES).map(draw).enumerate() {
            let kept = &ranks[trimmed..runs - trimmed];
            kept.iter().for_each(|&rank| weights[rank as usize][resample] += 1.0 / kept.len() as f64);
        }
        Self { trimmed, confidence: options.confidence.0, weights }
    }

    pub fn estimate(&self, values: &[f64]) -> Estimate {
        let mut sorted = values.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        let [least, .., most] = sorted[..] else {
            return Estimate::exact(sorted.first().copied().unwrap_or(f64::NAN));
        };
        let mut resampled = [0.0; RESAMPLES];
        for (value, weights) in sorted.iter().zip(&self.weights) {
            resampled.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight * value);
        }
        let kept = &sorted[self.trimmed..sorted.len() - self.trimmed];
        let tail = (1.0 - self.confidence) / 2.0;
        // Rounding would otherwise give equal values an interval, or a rate a bound above one.
        let value = (kept.iter().sum::<f64>() / kept.len() as f64).clamp(least, most);
        let [low, high] = match sorted.len() {
            ..FEWEST_RUNS => [least, most],
            _ => [tail, 1.0 - tail].map(|share| quantile(&mut resampled, share).clamp(least, most)),
        };
        Estimate { value, low: low.min(value), high: high.max(value), runs: sorted.len() }
    }
}

/// Interpolates between order statistics, as NumPy does by default.
pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    let place = share * (values.len() - 1) as f64;
    let (_, &mut below, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let above = above.iter().copied().reduce(f64::min).unwrap_or(below);
    below + (above - below) * place.fract()
}

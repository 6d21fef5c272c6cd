//! Statistics across tasks, with stratified bootstrap intervals (Agarwal et al. 2021).
//!
//! Each resample draws every task's runs anew, and keeps the tasks.

use itertools::{Itertools, iproduct};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::curves::{Estimate, quantile};

const RESAMPLES: u64 = 4000;

/// Holds the score of each run, task by task.
pub type Scores = Vec<Vec<f64>>;

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn trimmed_mean(values: impl Iterator<Item = f64>, trimmed: fn(usize) -> usize) -> f64 {
    let sorted = values.sorted_unstable_by(f64::total_cmp).collect_vec();
    let cut = trimmed(sorted.len());
    mean(&sorted[cut..sorted.len() - cut])
}

/// Returns the interquartile mean of all runs, and the median and the mean of the tasks' means.
pub fn aggregates(scores: &Scores) -> Vec<f64> {
    let of_tasks = || scores.iter().map(|runs| mean(runs));
    vec![
        trimmed_mean(scores.iter().flatten().copied(), |count| count / 4),
        trimmed_mean(of_tasks(), |count| (count - 1) / 2),
        trimmed_mean(of_tasks(), |_| 0),
    ]
}

/// Returns the share of the runs above each level, with each task counting alike.
pub fn profile(scores: &Scores, levels: &[f64]) -> Vec<f64> {
    let share = |runs: &Vec<f64>, level| {
        runs.iter().filter(|&score| score > level).count() as f64 / runs.len() as f64
    };
    levels.iter().map(|level| mean(&scores.iter().map(|runs| share(runs, level)).collect_vec())).collect()
}

/// Returns the chance that a run of `own` beats one of `other` on a task, where a tie counts half.
pub fn improvement(own: &Scores, other: &Scores) -> f64 {
    let on_task = |(own, other): (&Vec<f64>, &Vec<f64>)| {
        let wins = iproduct!(own, other).map(|(a, b)| f64::from(a > b) + 0.5 * f64::from(a == b));
        wins.sum::<f64>() / (own.len() * other.len()) as f64
    };
    mean(&own.iter().zip(other).map(on_task).collect_vec())
}

#[derive(Clone, Copy)]
pub struct Stratified {
    pub confidence: f64,
    pub seed: u64,
}

impl Stratified {
    /// Estimates each number that `statistic` gives. Each method is resampled apart from the others.
    pub fn estimate<const N: usize>(
        self,
        methods: [&Scores; N],
        statistic: impl Fn([&Scores; N]) -> Vec<f64> + Sync,
    ) -> Vec<Estimate> {
        let resample = |number| {
            let mut random = ChaCha8Rng::seed_from_u64(self.seed);
            random.set_stream(number);
            let mut drawn = |runs: &Vec<f64>| {
                runs.iter().map(|_| runs[random.random_range(0..runs.len() as u32) as usize]).collect()
            };
            statistic(methods.map(|scores| scores.iter().map(&mut drawn).collect()).each_ref())
        };
        let resampled: Vec<_> = (0..RESAMPLES).into_par_iter().map(resample).collect();
        let runs = methods.iter().copied().flatten().map(Vec::len).min().unwrap_or(0);
        let tail = (1.0 - self.confidence) / 2.0;
        let estimate = |(index, value): (usize, f64)| {
            let mut own = resampled.iter().map(|all| all[index]).collect_vec();
            let [low, high] = [tail, 1.0 - tail].map(|share| quantile(&mut own, share));
            Estimate { value, low, high, runs }
        };
        statistic(methods).into_iter().enumerate().map(estimate).collect()
    }
}

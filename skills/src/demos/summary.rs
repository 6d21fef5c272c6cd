//! What is counted of a data set without keeping its rows.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{End, Outcome};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub path: String,
    pub format: String,
    pub episodes: usize,
}

/// Counts of episodes, by how they end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ends {
    /// These are flagged as ended, and not as cut short.
    pub terminals: usize,
    pub successes: usize,
    /// These are flagged as ended, and as no success.
    pub failures: usize,
    pub time_limits: usize,
}

impl Ends {
    pub fn of(outcome: &Outcome) -> Self {
        Self {
            terminals: outcome.has_ended().into(),
            successes: (outcome.success == Some(true)).into(),
            failures: (outcome.has_ended() && outcome.success == Some(false)).into(),
            time_limits: (outcome.end == End::TimeLimit).into(),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.terminals += other.terminals;
        self.successes += other.successes;
        self.failures += other.failures;
        self.time_limits += other.time_limits;
    }
}

/// The time steps of many episodes.
#[derive(Default)]
pub struct Steps {
    /// For each episode that advances, its median step and the number of its steps.
    medians: Vec<(f64, usize)>,
    /// These are the shortest and the longest step of each.
    extremes: Vec<f64>,
    repeats: usize,
}

impl Steps {
    pub fn add(&mut self, times: &[f64]) {
        let mut steps =
            times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0).collect_vec();
        self.repeats += times.len().saturating_sub(1) - steps.len();
        steps.sort_unstable_by(f64::total_cmp);
        if let (Some(&shortest), Some(&longest)) = (steps.first(), steps.last()) {
            self.medians.push((steps[steps.len() / 2], steps.len()));
            self.extremes.extend([shortest, longest]);
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.medians.extend(other.medians);
        self.extremes.extend(other.extremes);
        self.repeats += other.repeats;
    }

    fn count(&self) -> usize {
        self.medians.iter().map(|(_, count)| count).sum()
    }

    /// The median of the episodes' median steps, weighted by their lengths.
    pub fn usual(&self) -> Option<f64> {
        let half = self.count() / 2;
        let mut seen = 0;
        self.medians.iter().sorted_by(|a, b| a.0.total_cmp(&b.0)).find_map(|&(median, count)| {
            seen += count;
            (seen > half).then_some(median)
        })
    }

    /// Whether two steps in three leave the clock where it was.
    pub fn mostly_repeat(&self) -> bool {
        self.repeats > 2 * self.count().max(1)
    }

    pub fn rate_hz(&self) -> Option<f64> {
        self.usual().map(|step| (1e6 / step).round() / 1e6)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let (shortest, longest) =
            self.extremes.iter().map(|step| 1e3 * step).minmax().into_option().unwrap_or_default();
        let repeats = (self.repeats > 0)
            .then(|| format!("{} rows repeat the time before them; the last of each is used", self.repeats));
        let uneven = (longest > 1.05 * shortest).then(|| {
            format!("time steps are uneven, from {shortest:.1} to {longest:.1} ms; rows are resampled by the clock")
        });
        repeats.into_iter().chain(uneven)
    }
}

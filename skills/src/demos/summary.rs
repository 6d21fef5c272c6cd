//! What is known of a data set without keeping its rows.

use serde::Serialize;

use super::{Column, End, Field, Outcome};

#[derive(Clone, Debug, Serialize, serde::Deserialize)]
pub struct Origin {
    pub path: String,
    pub format: String,
    pub episodes: usize,
}

#[derive(Debug)]
pub struct Summary {
    pub format: &'static str,
    /// Each episode's row count.
    pub rows: Vec<usize>,
    pub schema: Vec<Field>,
    pub learned: Vec<Column>,
    pub pictures: Vec<String>,
    pub instructions: Vec<String>,
    /// `None` if the data has no times.
    pub rate_hz: Option<f64>,
    /// The return of each episode that has rewards.
    pub returns: Vec<f32>,
    pub ends: Ends,
    /// The numbers of the episodes that the data set keeps for validation.
    pub held_out: Vec<usize>,
    pub sources: Vec<Origin>,
    pub credit: Option<String>,
    pub warnings: Vec<String>,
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
    /// For each episode that advances, its shortest, median and longest step, and their number.
    episodes: Vec<([f64; 3], usize)>,
    repeats: usize,
}

impl Steps {
    pub fn add(&mut self, times: &[f64]) {
        let mut steps: Vec<_> =
            times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0).collect();
        self.repeats += times.len().saturating_sub(1) - steps.len();
        steps.sort_unstable_by(f64::total_cmp);
        if let (Some(&shortest), Some(&longest)) = (steps.first(), steps.last()) {
            self.episodes.push(([shortest, steps[steps.len() / 2], longest], steps.len()));
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.episodes.extend(other.episodes);
        self.repeats += other.repeats;
    }

    /// The median of the episodes' median steps, weighted by their lengths.
    pub fn usual(&self) -> Option<f64> {
        let mut medians: Vec<_> =
            self.episodes.iter().map(|&([_, median, _], count)| (median, count)).collect();
        medians.sort_by(|a, b| a.0.total_cmp(&b.0));
        let half = medians.iter().map(|(_, count)| count).sum::<usize>() / 2;
        let mut seen = 0;
        medians.into_iter().find_map(|(median, count)| {
            seen += count;
            (seen > half).then_some(median)
        })
    }

    /// Whether two steps in three leave the clock where it was.
    pub fn mostly_repeat(&self) -> bool {
        self.repeats > 2 * self.episodes.iter().map(|(_, count)| count).sum::<usize>().max(1)
    }

    pub fn rate_hz(&self) -> Option<f64> {
        self.usual().map(|step| (1e6 / step).round() / 1e6)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let (shortest, longest) = self.episodes.iter().fold((f64::MAX, 0.0), |(low, high), (steps, _)| {
            (low.min(1e3 * steps[0]), f64::max(high, 1e3 * steps[2]))
        });
        let repeats = (self.repeats > 0)
            .then(|| format!("{} rows repeat the time before them; the last of each is used", self.repeats));
        let uneven = (longest > 1.05 * shortest).then(|| {
            format!("time steps are uneven, from {shortest:.1} to {longest:.1} ms; rows are resampled by the clock")
        });
        repeats.into_iter().chain(uneven)
    }
}

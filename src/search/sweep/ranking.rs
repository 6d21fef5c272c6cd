//! A sweep's ranking. Points are ranked on `val`, so that their scores on `test` stay honest.

use std::cmp::Ordering;

use serde::Serialize;
use zpolicy_plots::{decimals_apart, fixed, shorten_paths};

use super::Sweep;
use super::interval::{Estimate, mean, of_means, of_success};
use super::scores::Scores;
use crate::config::Layer;
use crate::search::paths::{names_files, split_stored, texts_mut};

#[derive(Serialize)]
pub struct Ranking {
    /// The points that have a finished run, best first.
    pub points: Vec<Row>,
    /// Why returns rank nothing, if they do not.
    pub caveat: Option<String>,
    /// Whatever else a reader must know before trusting the order.
    pub notes: Vec<String>,
    /// The packages that were not the same in all runs. Nothing is ranked then.
    pub changed_code: Vec<String>,
    pub failures: Vec<Failure>,
    pub runs: usize,
    pub finished: usize,
}

#[derive(Serialize)]
pub struct Failure {
    pub run: String,
    pub error: String,
}

/// Means over the seeds that have finished. A task may lack a score, or a notion of success.
#[derive(Serialize)]
pub struct Row {
    /// The rank, from 1. Points that cannot be told apart share one.
    pub(super) rank: usize,
    /// Its paths are cut down to what tells them apart.
    pub(super) settings: Layer,
    pub(super) folder: String,
    pub(super) seeds: usize,
    val_score: Option<f64>,
    score: Option<f64>,
    score_interval: Option<[f64; 2]>,
    val_success: Option<f64>,
    val_return: Option<f64>,
    success: Option<f64>,
    success_interval: Option<[f64; 2]>,
    #[serde(rename = "return")]
    mean_return: Option<f64>,
    return_interval: Option<[f64; 2]>,
    /// The finished jobs.
    #[serde(skip)]
    pub(super) jobs: Vec<(usize, Scores)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Score,
    Success,
    Return,
}

impl Quantity {
    /// In the order in which they decide a rank.
    pub const ALL: [Self; 3] = [Self::Score, Self::Success, Self::Return];

    pub fn name(self) -> &'static str {
        match self {
            Self::Score => "score",
            Self::Success => "success",
            Self::Return => "return",
        }
    }
}

impl Row {
    pub(super) fn val(&self, quantity: Quantity) -> Option<f64> {
        match quantity {
            Quantity::Score => self.val_score,
            Quantity::Success => self.val_success,
            Quantity::Return => self.val_return,
        }
    }

    pub(super) fn test(&self, quantity: Quantity) -> Option<Estimate> {
        let (mean, interval) = match quantity {
            Quantity::Score => (self.score, self.score_interval),
            Quantity::Success => (self.success, self.success_interval),
            Quantity::Return => (self.mean_return, self.return_interval),
        };
        Some(Estimate { mean: mean?, interval })
    }
}

impl Ranking {
    /// Those that any point has.
    pub(super) fn quantities(&self) -> Vec<Quantity> {
        let is_known = |quantity: &Quantity| self.points.iter().any(|row| row.val(*quantity).is_some());
        Quantity::ALL.into_iter().filter(is_known).collect()
    }

    /// Those that every point has, in the same units.
    pub(super) fn deciding(&self) -> Vec<Quantity> {
        let decides = |quantity: &Quantity| {
            self.changed_code.is_empty()
                && self.points.iter().all(|row| row.val(*quantity).is_some())
                && (*quantity != Quantity::Return || self.caveat.is_none())
        };
        Quantity::ALL.into_iter().filter(decides).collect()
    }

    /// The decimals that tables give this quantity on `val`.
    pub(super) fn decimals(&self, quantity: Quantity) -> usize {
        decimals_apart(self.points.iter().filter_map(|row| row.val(quantity)))
    }

    /// Compares values as tables show them, so that no rank rests on a rounding error or an unseen digit.
    fn sort(&mut self) {
        let deciding =
            Vec::from_iter(self.deciding().into_iter().map(|quantity| (quantity, self.decimals(quantity))));
        let merit = |row: &Row| {
            let shown = |&(quantity, decimals)| fixed(row.val(quantity)?, decimals).parse::<f64>().ok();
            Vec::from_iter(deciding.iter().map(shown))
        };
        self.points.sort_by(|a, b| merit(b).partial_cmp(&merit(a)).unwrap_or(Ordering::Equal));
        let merits = Vec::from_iter(self.points.iter().map(merit));
        for (row, own) in self.points.iter_mut().zip(&merits) {
            row.rank = 1 + merits.partition_point(|other| other > own);
        }
    }
}

/// Cuts the paths in these settings down to what tells them apart, since tables are shared.
pub(super) fn without_folders(mut points: Vec<Layer>) -> Vec<Layer> {
    let keys = Vec::from_iter(points.first().into_iter().flat_map(|point| point.0.keys().copied()));
    for key in keys.into_iter().filter(|key| names_files(key)) {
        let values = points.iter_mut().filter_map(|point| point.0.get_mut(key));
        let mut paths = Vec::from_iter(values.flat_map(texts_mut));
        for path in &mut paths {
            if let Some((id, way)) = split_stored(path) {
                **path = format!("/{id}/{way}");
            }
        }
        shorten_paths(paths);
    }
    points
}

impl Sweep {
    /// Ranks the points by their runs as they stand now.
    pub fn ranking(&self) -> Ranking {
        let settings = without_folders(self.plan.points.clone()).into_iter().enumerate();
        let points = Vec::from_iter(settings.filter_map(|(point, settings)| self.row(point, settings)));
        let failure = |job| Some(Failure { run: self.name(job), error: self.failure(job)? });
        let stored = self.stored_settings(&points);
        let mut ranking = Ranking {
            caveat: super::caveats::on_returns(&points, &stored),
            notes: Vec::new(),
            changed_code: self.changed_code(&points),
            failures: self.unfinished().into_iter().filter_map(failure).collect(),
            runs: self.plan.jobs(),
            finished: points.iter().map(|row| row.seeds).sum(),
            points,
        };
        ranking.sort();
        ranking.notes = self.notes(&ranking, &stored);
        ranking
    }

    fn row(&self, point: usize, settings: Layer) -> Option<Row> {
        let jobs = (point..self.plan.jobs()).step_by(self.plan.points.len());
        let jobs = Vec::from_iter(jobs.filter_map(|job| Some((job, Scores::read(&self.run_folder(job))?))));
        jobs.first()?;
        // A mean on test over fewer seeds than the row names would mislead.
        let tests: Option<Vec<_>> = jobs.iter().map(|(_, scores)| scores.test).collect();
        let tests = tests.as_deref();
        let [(score, score_interval), (success, success_interval), (mean_return, return_interval)] = [
            tests.and_then(|tests| of_means(tests, |test| (test.score, test.score_error))),
            tests.and_then(of_success),
            tests.and_then(|tests| of_means(tests, |test| (Some(test.mean_return), test.return_error))),
        ]
        .map(|found| found.map_or((None, None), |Estimate { mean, interval }| (Some(mean), interval)));
        let validations = || jobs.iter().map(|(_, scores)| scores.val);
        Some(Row {
            rank: 0,
            settings,
            folder: format!("runs/{}", self.plan.title(point)),
            seeds: jobs.len(),
            val_score: mean(validations().map(|val| val.score)),
            val_success: mean(validations().map(|val| val.success)),
            val_return: mean(validations().map(|val| Some(val.mean_return))),
            score,
            score_interval,
            success,
            success_interval,
            mean_return,
            return_interval,
            jobs,
        })
    }
}

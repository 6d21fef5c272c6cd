//! A sweep's ranking. Points are ranked on `val`, so that their scores on `test` stay honest.

use std::cmp::Ordering;

use itertools::Itertools;
use serde::{Serialize, Serializer};
use serde_json::json;
use zpolicy_plots::{decimals_apart, fixed};

use super::interval::{Estimate, mean, of_means, of_success};
use super::scores::Scores;
use crate::config::Layer;

/// In the order in which they decide a rank. A task may lack a score, or a notion of success.
const QUANTITIES: [&str; 3] = ["score", "success", "return"];
/// The prior alone, and the policy before training.
pub const EARLIER: [&str; 2] = ["prior", "before"];

#[derive(Default, Serialize)]
pub struct Ranking {
    /// The points that have a finished run, best first.
    pub points: Vec<Row>,
    /// Why returns rank nothing, if they do not.
    pub caveat: Option<String>,
    /// Whatever else a reader must know before trusting the order.
    pub notes: Vec<String>,
    /// The packages that were not the same in all runs. Nothing is ranked then.
    pub changed_code: Vec<String>,
    pub failures: Vec<FailedRun>,
    pub runs: usize,
    pub finished: usize,
}

#[derive(Serialize)]
pub struct FailedRun {
    pub run: String,
    pub error: String,
}

pub struct Row {
    /// The rank, from 1. Points that cannot be told apart share one.
    pub rank: usize,
    /// Its paths are cut down to what tells them apart.
    pub settings: Layer,
    pub folder: String,
    /// The finished jobs, one for each seed.
    pub jobs: Vec<(usize, Scores)>,
}

impl Row {
    /// The mean over seeds of one of [`QUANTITIES`].
    pub fn val(&self, quantity: &str) -> Option<f64> {
        mean(self.jobs.iter().map(|(_, Scores { val, .. })| match quantity {
            "score" => val.val_score,
            "success" => val.val_success,
            _ => Some(val.val_return),
        }))
    }

    /// The mean over seeds of a number in their summaries.
    pub fn summed_up(&self, key: &str) -> Option<f64> {
        mean(self.jobs.iter().map(|(_, scores)| scores.summary[key].as_f64()))
    }

    /// The mean over seeds of a quantity on `val`, at one of [`EARLIER`].
    pub fn earlier(&self, quantity: &str, when: &str) -> Option<f64> {
        self.summed_up(&format!("{quantity}_{when}"))
    }

    /// `None` unless every seed is tested, since a mean over fewer than the row names would mislead.
    pub fn test(&self, quantity: &str) -> Option<Estimate> {
        let tests: Vec<_> = self.jobs.iter().map(|(_, scores)| scores.test).collect::<Option<_>>()?;
        match quantity {
            "score" => of_means(&tests, |test| (test.score, test.score_error)),
            "success" => of_success(&tests),
            _ => of_means(&tests, |test| (Some(test.mean_return), test.return_error)),
        }
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut record = json!({"rank": self.rank, "settings": self.settings, "folder": self.folder, "seeds": self.jobs.len()});
        for quantity in QUANTITIES {
            let test = self.test(quantity);
            record[format!("val_{quantity}")] = json!(self.val(quantity));
            for when in EARLIER {
                record[format!("{quantity}_{when}")] = json!(self.earlier(quantity, when));
            }
            record[quantity] = json!(test.map(|test| test.mean));
            record[format!("{quantity}_interval")] = json!(test.and_then(|test| test.interval));
        }
        record.serialize(serializer)
    }
}

impl Ranking {
    pub fn jobs(&self) -> impl Iterator<Item = &(usize, Scores)> {
        self.points.iter().flat_map(|row| &row.jobs)
    }

    /// The keys that are swept.
    pub fn keys(&self) -> Vec<&str> {
        self.points.iter().flat_map(|row| row.settings.0.keys().copied()).unique().collect()
    }

    /// Those that any point has.
    pub fn quantities(&self) -> Vec<&'static str> {
        QUANTITIES
            .into_iter()
            .filter(|quantity| self.points.iter().any(|row| row.val(quantity).is_some()))
            .collect()
    }

    /// Those that every point has, in the same units.
    pub fn deciding(&self) -> Vec<&'static str> {
        let decides = |&quantity: &&str| {
            self.changed_code.is_empty()
                && self.points.iter().all(|row| row.val(quantity).is_some())
                && (quantity != "return" || self.caveat.is_none())
        };
        QUANTITIES.into_iter().filter(decides).collect()
    }

    /// The decimals that tables give this quantity on `val`.
    pub fn decimals(&self, quantity: &str) -> usize {
        decimals_apart(self.points.iter().filter_map(|row| row.val(quantity)))
    }

    /// Compares values as tables show them, so that no rank rests on a rounding error or an unseen digit.
    pub fn sort(&mut self) {
        let deciding =
            self.deciding().into_iter().map(|quantity| (quantity, self.decimals(quantity))).collect_vec();
        let merit = |row: &Row| {
            let shown = |&(quantity, decimals)| fixed(row.val(quantity)?, decimals).parse::<f64>().ok();
            deciding.iter().map(shown).collect_vec()
        };
        self.points.sort_by(|a, b| merit(b).partial_cmp(&merit(a)).unwrap_or(Ordering::Equal));
        let merits = self.points.iter().map(merit).collect_vec();
        for (row, own) in self.points.iter_mut().zip(&merits) {
            row.rank = 1 + merits.partition_point(|other| other > own);
        }
    }
}

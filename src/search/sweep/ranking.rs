//! A sweep's table and figure. Points are ranked on `val`, so that their scores on `test` stay honest.

use anyhow::Result;
use serde::Serialize;
use zpolicy_kernels::write_atomically;
use zpolicy_plots::{CurveOptions, Table};

use super::Sweep;
use super::interval::{Estimate, mean, of_means, of_success};
use crate::config::Layer;
use crate::process::console::note;
use crate::process::output::{Replacing, redrawable};

pub const RESULTS: [&str; 4] = ["results.md", "results.tex", "results.csv", "curves.png"];
/// More curves than this cannot be told apart.
const DRAWN: usize = 8;
/// Returns under different values of these are in different units.
const CHANGE_THE_RETURN: [&str; 9] = [
    "task.name",
    "task.reward",
    "task.horizon",
    "task.arguments",
    "task.goals",
    "task.set",
    "task.held_out",
    "task.end_on_success",
    "policy.max_skills",
];

#[derive(Serialize)]
pub struct Ranking {
    /// The points, best first.
    pub points: Vec<Row>,
    /// Why returns rank nothing, if they do not.
    pub caveat: Option<String>,
    pub failures: Vec<Failure>,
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
    rank: usize,
    settings: Layer,
    folder: String,
    seeds: usize,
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
}

/// A quantity's name, its mean on `val`, and its mean and interval on `test`.
type Quantity = (&'static str, Option<f64>, Option<f64>, Option<[f64; 2]>);

impl Row {
    fn quantities(&self) -> [Quantity; 3] {
        [
            ("success", self.val_success, self.success, self.success_interval),
            ("return", self.val_return, self.mean_return, self.return_interval),
            ("score", self.val_score, self.score, self.score_interval),
        ]
    }
}

impl Sweep {
    /// Ranks the points, and writes the table in three formats and `curves.png`.
    pub fn rank(&self, replacing: Replacing) -> Result<Ranking> {
        let mut points: Vec<_> = (0..self.plan.points.len()).filter_map(|point| self.row(point)).collect();
        let is_shared =
            |key: &&str| points.iter().all(|row| row.settings.0.get(key) == points[0].settings.0.get(key));
        let varied = CHANGE_THE_RETURN.into_iter().find(|key| !is_shared(key));
        let returns_compare = varied.is_none();
        let merit = |row: &Row| (row.val_score, row.val_success, row.val_return.filter(|_| returns_compare));
        points.sort_by(|a, b| merit(b).partial_cmp(&merit(a)).unwrap_or(std::cmp::Ordering::Equal));
        let merits: Vec<_> = points.iter().map(merit).collect();
        points.iter_mut().for_each(|row| row.rank = 1 + merits.partition_point(|other| *other > merit(row)));

        let failure = |job| Some(Failure { run: self.name(job), error: self.failure(job)? });
        let caveat = varied.map(|key| {
            format!("Returns under different values of {key} do not compare, so points that differ only in return share a rank.")
        });
        let ranking =
            Ranking { points, caveat, failures: self.unfinished().into_iter().filter_map(failure).collect() };
        let Some(first) = ranking.points.first() else { return Ok(ranking) };
        let file = |name: &str| self.folder.path.join(name);
        replacing.check_results(&self.folder.path, &RESULTS)?;
        let write =
            |name: &str, bytes: &[u8]| write_atomically(&file(name), bytes).map(|()| redrawable(&file(name)));
        write("results.md", ranking.markdown().as_bytes())?;
        let table = Table {
            name_columns: 1 + first.settings.0.len(),
            note: format!(
                "Means over seeds, with 95% intervals. {}",
                ranking.caveat.as_deref().unwrap_or_default()
            )
            .trim_end()
            .to_owned(),
            ..Table::new(ranking.for_reading())
        };
        write("results.tex", table.latex().as_bytes())?;
        write("results.csv", &Table::new(ranking.numbers()).csv()?)?;

        let metrics = [2, 0, 1].into_iter().filter(|&quantity| ranking.has(quantity)).take(2);
        let keys = Vec::from_iter(first.settings.0.keys().copied()).join(",");
        let curves = CurveOptions {
            paths: ranking.points.iter().take(DRAWN).map(|row| file(&row.folder)).collect(),
            metrics: metrics.map(|quantity| format!("val_{}", first.quantities()[quantity].0)).collect(),
            group_by: keys.parse().unwrap_or_default(),
            panel_by: Some("none".to_owned()),
            ..CurveOptions::default()
        };
        match zpolicy_plots::plot(&curves, &Default::default(), &[file("curves.png")], &mut Vec::new()) {
            Ok(_) => redrawable(&file("curves.png")),
            Err(error) => note(&format!("warning: curves.png is not drawn: {error:#}")),
        }
        Ok(ranking)
    }

    fn row(&self, point: usize) -> Option<Row> {
        let jobs = (point..self.plan.jobs()).step_by(self.plan.points.len());
        let outcomes: Vec<_> = jobs.filter_map(|job| self.outcome(job)).collect();
        let tests: Vec<_> = outcomes.iter().map(|outcome| outcome.test).collect();
        tests.first()?;
        let [(score, score_interval), (success, success_interval), (mean_return, return_interval)] = [
            of_means(&tests, |test| (test.score, test.score_error)),
            of_success(&tests),
            of_means(&tests, |test| (Some(test.mean_return), test.return_error)),
        ]
        .map(|found| found.map_or((None, None), |Estimate { mean, interval }| (Some(mean), interval)));
        Some(Row {
            rank: 0,
            settings: self.plan.points[point].clone(),
            folder: format!("runs/{}", self.plan.title(point)),
            seeds: outcomes.len(),
            val_score: mean(outcomes.iter().map(|outcome| outcome.val_score)),
            val_success: mean(outcomes.iter().map(|outcome| outcome.val_success)),
            val_return: mean(outcomes.iter().map(|outcome| Some(outcome.val_return))),
            score,
            score_interval,
            success,
            success_interval,
            mean_return,
            return_interval,
        })
    }
}

impl Ranking {
    /// Whether any point has this one of [`Row::quantities`].
    fn has(&self, quantity: usize) -> bool {
        self.points.iter().any(|row| row.quantities()[quantity].2.is_some())
    }

    /// A header and a row for each point: its rank, settings and seeds, and then its titled `cells`.
    fn table(&self, cells: impl Fn(&Row) -> Vec<(String, String)>) -> Vec<Vec<String>> {
        let line = |row: &Row| {
            let settings = row.settings.0.clone().into_iter().map(|(key, value)| {
                let shown = match value.as_str() {
                    Some(text) => text.to_owned(),
                    None => crate::config::find_key(key)
                        .map_or_else(|_| value.to_string(), |key| key.show(&value)),
                };
                (key.to_owned(), shown)
            });
            let [rank, seeds] = [("rank", row.rank), ("seeds", row.seeds)]
                .map(|(title, count)| (title.to_owned(), count.to_string()));
            [rank]
                .into_iter()
                .chain(settings)
                .chain([seeds])
                .chain(cells(row))
                .unzip::<_, _, Vec<_>, Vec<_>>()
        };
        let header = self.points.first().map(|row| line(row).0);
        header.into_iter().chain(self.points.iter().map(|row| line(row).1)).collect()
    }

    fn for_reading(&self) -> Vec<Vec<String>> {
        let shown = |value: Option<f64>| value.map_or(String::new(), |value| format!("{value:.2}"));
        self.table(|row| {
            let known = || {
                [2, 0, 1].into_iter().filter(|&quantity| self.has(quantity)).map(|at| row.quantities()[at])
            };
            let test = |(name, _, mean, interval): Quantity| {
                let ends = interval.map(|ends| ends.map(Some).map(shown)).filter(|[low, high]| low != high);
                let interval = ends.map(|[low, high]| format!(" ({low} to {high})"));
                (format!("test {name}"), shown(mean) + &interval.unwrap_or_default())
            };
            known()
                .map(|(name, val, ..)| (format!("val {name}"), shown(val)))
                .chain(known().map(test))
                .collect()
        })
    }

    pub fn markdown(&self) -> String {
        Table { note: self.caveat.clone().unwrap_or_default(), ..Table::new(self.for_reading()) }.markdown()
    }

    fn numbers(&self) -> Vec<Vec<String>> {
        let cell = |title: String, value: Option<f64>| {
            (title, value.map_or(String::new(), |value| value.to_string()))
        };
        let val = |(name, val, ..): Quantity| vec![cell(format!("val_{name}"), val)];
        let test = |(name, _, mean, interval): Quantity| {
            let [low, high] = [0, 1].map(|end| interval.map(|ends| ends[end]));
            vec![
                cell(name.to_owned(), mean),
                cell(format!("{name}_low"), low),
                cell(format!("{name}_high"), high),
            ]
        };
        self.table(|row| {
            let [success, reward, score] = row.quantities();
            let parts = [val(success), val(reward), test(success), test(reward), val(score), test(score)];
            parts[..if self.has(2) { 6 } else { 4 }].concat()
        })
    }
}

//! A sweep's table and figure. Points are ranked on `val`, so that their scores on `test` stay honest.

use anyhow::Result;
use serde::Serialize;
use zpolicy_kernels::write_atomically;
use zpolicy_plots::{csv_table, markdown_table, mean_with_interval};

use super::{Outcome, Sweep};
use crate::commands::plot::draw;
use crate::config::Layer;
use crate::console::note;

/// More curves than this cannot be told apart.
const DRAWN: usize = 8;

#[derive(Serialize)]
pub struct Ranking {
    /// Best first.
    pub points: Vec<Row>,
    pub failures: Vec<Failure>,
}

#[derive(Serialize)]
pub struct Failure {
    pub run: String,
    pub error: String,
}

/// Means over the seeds that have finished.
#[derive(Serialize)]
pub struct Row {
    settings: Layer,
    folder: String,
    seeds: usize,
    /// These three are the task's own, if it has one. One seed has no interval.
    val_score: Option<f64>,
    score: Option<f64>,
    score_interval: Option<[f64; 2]>,
    val_success: f64,
    val_return: f64,
    success: f64,
    /// At 95%: by bootstrap over seeds, or for one seed Wilson's over its episodes.
    success_interval: [f64; 2],
    #[serde(rename = "return")]
    mean_return: f64,
    return_interval: [f64; 2],
}

impl Sweep {
    /// Also writes `results.md`, `results.csv` and `curves.png`.
    pub fn rank(&self) -> Result<Ranking> {
        let mut points: Vec<_> = (0..self.plan.points.len()).filter_map(|point| self.row(point)).collect();
        points.sort_by(|a, b| {
            let by_score = b.val_score.unwrap_or(f64::MIN).total_cmp(&a.val_score.unwrap_or(f64::MIN));
            by_score.then(b.val_success.total_cmp(&a.val_success)).then(b.val_return.total_cmp(&a.val_return))
        });
        let failure = |job| Some(Failure { run: self.name(job), error: self.failure(job)? });
        let ranking =
            Ranking { points, failures: self.unfinished().into_iter().filter_map(failure).collect() };
        if ranking.points.is_empty() {
            return Ok(ranking);
        }
        let file = |name: &str| self.folder.path.join(name);
        write_atomically(&file("results.md"), ranking.markdown().as_bytes())?;
        write_atomically(&file("results.csv"), &csv_table(&ranking.numbers())?)?;
        let metrics = if ranking.has_score() { "val_score,val_success" } else { "val_success,val_return" };
        let flags =
            ["--metric", metrics, "--group-by", "folder", "--panel-by", "none", "--out"].map(Into::into);
        let best = ranking.points.iter().take(DRAWN).map(|row| file(&row.folder).into_os_string());
        if let Err(error) = draw(best.chain(flags).chain([file("curves.png").into()])) {
            note(&format!("warning: curves.png is not drawn: {error:#}"));
        }
        Ok(ranking)
    }

    fn row(&self, point: usize) -> Option<Row> {
        let jobs = (point..self.plan.jobs()).step_by(self.plan.points.len());
        let outcomes: Vec<_> = jobs.filter_map(|job| self.outcome(job)).collect();
        let first = outcomes.first()?;
        let mean = |read: fn(&Outcome) -> f64| mean_with_interval(&Vec::from_iter(outcomes.iter().map(read)));
        let ([success, over_seeds @ ..], [mean_return, return_interval @ ..]) =
            (mean(|outcome| outcome.test.success), mean(|outcome| outcome.test.mean_return));
        let own = |read: fn(&Outcome) -> Option<f64>| {
            Some(mean_with_interval(&outcomes.iter().map(read).collect::<Option<Vec<_>>>()?))
        };
        let score = own(|outcome| outcome.test.score);
        Some(Row {
            val_score: own(|outcome| outcome.val_score).map(|[mean, ..]| mean),
            score: score.map(|[mean, ..]| mean),
            score_interval: score.filter(|_| outcomes.len() > 1).map(|[_, interval @ ..]| interval),
            settings: self.plan.points[point].clone(),
            folder: format!("runs/{}", self.plan.title(point)),
            seeds: outcomes.len(),
            val_success: mean(|outcome| outcome.val_success)[0],
            val_return: mean(|outcome| outcome.val_return)[0],
            success_interval: if outcomes.len() == 1 { first.test.success_interval } else { over_seeds },
            success,
            mean_return,
            return_interval,
        })
    }
}

impl Ranking {
    fn has_score(&self) -> bool {
        self.points.iter().any(|row| row.score.is_some())
    }

    /// A header and a row for each point: its rank and settings, and then `cells` under `titles`.
    fn table(&self, titles: &str, cells: impl Fn(&Row) -> Vec<String>) -> Vec<Vec<String>> {
        let keys = self.points.iter().take(1).flat_map(|row| row.settings.0.keys().copied());
        let header = ["rank"].into_iter().chain(keys).chain(titles.split(',')).map(str::to_owned).collect();
        let line = |(row, rank): (&Row, usize)| {
            let values = row.settings.0.iter().map(|(key, value)| match value.as_str() {
                Some(text) => text.to_owned(),
                None => {
                    crate::config::find_key(key).map_or_else(|_| value.to_string(), |key| key.show(value))
                }
            });
            [rank.to_string()].into_iter().chain(values).chain(cells(row)).collect()
        };
        [header].into_iter().chain(self.points.iter().zip(1..).map(line)).collect()
    }

    pub fn markdown(&self) -> String {
        let shown = |value: f64, [low, high]: [f64; 2]| format!("{value:.2} ({low:.2} to {high:.2})");
        let own = if self.has_score() { "val score,test score," } else { "" };
        markdown_table(&self.table(
            &format!("seeds,{own}val success,val return,test success,test return"),
            |row| {
                let own = [(row.val_score, None), (row.score, row.score_interval)].map(|cell| match cell {
                    (Some(score), Some(interval)) => shown(score, interval),
                    (score, _) => score.map_or(String::new(), |score| format!("{score:.2}")),
                });
                let own = if self.has_score() { &own[..] } else { &[] };
                let val = [row.val_success, row.val_return].map(|value| format!("{value:.2}"));
                let test =
                    [shown(row.success, row.success_interval), shown(row.mean_return, row.return_interval)];
                [&[row.seeds.to_string()][..], own, &val, &test].concat()
            },
        ))
    }

    fn numbers(&self) -> Vec<Vec<String>> {
        let titles =
            "seeds,val_success,val_return,success,success_low,success_high,return,return_low,return_high";
        let own = if self.has_score() { ",val_score,score,score_low,score_high" } else { "" };
        self.table(&format!("{titles}{own}"), |row| {
            let own = [
                row.val_score,
                row.score,
                row.score_interval.map(|ends| ends[0]),
                row.score_interval.map(|ends| ends[1]),
            ];
            let own = own
                .into_iter()
                .filter(|_| self.has_score())
                .map(|value| value.map_or(String::new(), |value| value.to_string()));
            let means = [row.seeds as f64, row.val_success, row.val_return, row.success];
            let all = [&means[..], &row.success_interval, &[row.mean_return], &row.return_interval].concat();
            all.iter().map(f64::to_string).chain(own).collect()
        })
    }
}

//! The table of final scores and times to a threshold.

use std::cmp::Ordering;

use itertools::Itertools;

use super::score::{Stage, TimeToThreshold};
use super::statistics::FEWEST_RUNS;
use super::{Curve, Curves, is_of_training};
use crate::output::Table;
use crate::output::number::{exact_text, rounded};
use crate::runs::{CHANGE_THE_RETURN, names, progress};

const BLANK: &str = "n/a";

impl Curves {
    /// Says what the bands and the scores' brackets are. `None` if every curve is one run.
    pub fn describe_intervals(&self) -> Option<String> {
        let several = || self.curves.iter().filter(|curve| curve.runs > 1);
        let percent = rounded(100.0 * self.options.confidence.0);
        let has_few = several().any(|curve| {
            curve.aligned.spread.iter().chain([&curve.score]).any(|at| (2..FEWEST_RUNS).contains(&at.runs))
        });
        let mut text = match several().map(|curve| curve.runs).max()? {
            ..FEWEST_RUNS => "the range of the runs, which are too few for a confidence interval".to_owned(),
            _ if has_few => {
                format!("a {percent}% bootstrap interval, or the range of fewer than {FEWEST_RUNS} runs")
            }
            _ => format!("a {percent}% bootstrap interval"),
        };
        if several().any(|curve| curve.is_widened) {
            text += &format!(
                ". For success in validation, it is widened by the {percent}% interval over episodes"
            );
        }
        Some(text)
    }

    pub fn scores(&self) -> Table {
        let place = |curve: &Curve| (curve.panel, curve.group, curve.against);
        let sorted =
            self.curves.iter().sorted_by(|a, b| place(a).partial_cmp(&place(b)).unwrap_or(Ordering::Equal));
        let sorted = sorted.collect_vec();
        let rows = sorted.chunk_by(|a, b| place(a) == place(b)).collect_vec();
        let runs = |row: &[&Curve]| row.iter().map(|curve| curve.runs).fold(0, usize::max);
        let mut table = Table::default();
        if self.panels.len() > 1 {
            let title =
                if self.options.panel_by.as_ref().is_none_or(|by| by == "task") { "Task" } else { "Panel" };
            table.add_names(title, rows.iter().map(|row| self.panels[row[0].panel].clone()));
        }
        table.add_names("Group", rows.iter().map(|row| self.groups[row[0].group].clone()));
        if let Some(key) = &self.options.against {
            table.add_numbers(key, rows.iter().map(|row| row[0].against.map(exact_text).unwrap_or_default()));
        }
        table.add_numbers("Runs", rows.iter().map(|row| runs(row).to_string()));
        for (metric, name) in self.metrics.iter().enumerate() {
            let decimals = self.decimals(metric);
            let cells = rows.iter().map(|row| {
                let curve = row.iter().find(|curve| curve.metric == metric);
                curve.map_or(BLANK.to_owned(), |curve| score_text(curve, runs(row), decimals))
            });
            table.add_numbers(&self.label(name), cells);
        }
        table.note = match self.describe_intervals() {
            Some(intervals) => format!(
                "Each score is the {} over runs of the mean of the last tenth of each run's points, with {intervals}.",
                self.options.statistic.name()
            ),
            None => "Each score is the mean of the last tenth of one run's points, and has no interval."
                .to_owned(),
        };
        if let Some(threshold) = self.options.threshold {
            let x = names::label(&self.x);
            let metric = self.label(&self.metrics[0]).to_lowercase();
            let sign = if self.options.lower_is_better { '≤' } else { '≥' };
            let title = format!("{x} to {metric} {sign} {}", threshold.to_string().replace('-', "−"));
            table.add_numbers(&title, rows.iter().map(|row| threshold_text(row[0])));
            table.note += " The last column is the median over runs, with the number of runs that got there.";
        }
        table.note += &self.caveats();
        table
    }

    pub fn count_unfinished(&self) -> usize {
        self.runs.iter().filter(|run| progress::is_unfinished(&run.path)).count()
    }

    /// What a reader must know before comparing the scores, with a space before each sentence.
    fn caveats(&self) -> String {
        let mut caveats = String::new();
        let has_ours = self.runs.iter().any(|run| progress::is_ours(&run.path));
        if has_ours && self.metrics.iter().any(|metric| is_of_training(metric)) {
            caveats += " For zpolicy's runs, a column that does not say validation is of training episodes, which explore.";
        }
        if let unfinished @ 1.. = self.count_unfinished() {
            caveats += &format!(
                " Unfinished runs ({unfinished} of {}) are left out, and (1/2) means that one of a group's two runs \
                 counts. A group with no finished run has its score so far.",
                self.runs.len()
            );
        }
        let has_metric = |name: &str| self.metrics.iter().any(|metric| names::plain(metric) == name);
        let has_return = has_metric(names::RETURN);
        match CHANGE_THE_RETURN.into_iter().find(|key| self.differs_within_a_panel(key)) {
            Some(key) if has_return || has_metric("val_return") => {
                caveats + &format!(" Returns under different values of {key} do not compare.")
            }
            None if has_return && self.differs_within_a_panel("task.weights") => {
                caveats + " Training returns under different task.weights do not compare."
            }
            _ => caveats,
        }
    }

    fn differs_within_a_panel(&self, key: &str) -> bool {
        let values = self.runs.iter().filter_map(|run| Some((&run.panel, run.settings.get(key)?)));
        !values.unique().map(|(panel, _)| panel).all_unique()
    }

    /// Enough for three digits of each score in the column, but no more than five of its largest.
    fn decimals(&self, metric: usize) -> usize {
        let scores =
            self.curves.iter().filter(|curve| curve.metric == metric).map(|curve| curve.score.value.abs());
        let decimals = scores.filter(|score| *score > 0.0).map(|score| 2 - score.log10().floor() as i32);
        let (for_largest, for_smallest) = decimals.minmax().into_option().unwrap_or((2, 2));
        for_smallest.min(for_largest + 2).clamp(0, 15) as usize
    }
}

fn score_text(&Curve { score, stage, .. }: &Curve, group_runs: usize, decimals: usize) -> String {
    let [value, low, high] =
        [score.value, score.low, score.high].map(|number| format!("{number:.decimals$}").replace('-', "−"));
    let text = match score.runs {
        0 if stage == Stage::Untrained => return "not yet".to_owned(),
        0 => return BLANK.to_owned(),
        _ if low == high => value,
        _ => format!("{value} [{low}, {high}]"),
    };
    let text = if score.runs < group_runs { format!("{text} ({}/{group_runs})", score.runs) } else { text };
    if stage == Stage::Finished { text } else { format!("{text} (so far)") }
}

fn threshold_text(curve: &Curve) -> String {
    let Some(TimeToThreshold { x, runs }) = curve.time_to_threshold else { return BLANK.to_owned() };
    format!("{} ({runs}/{})", x.map_or("not reached".to_owned(), rounded), curve.runs)
}

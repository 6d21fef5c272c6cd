//! The table of final scores and times to a threshold.

use super::score::{Stage, TimeToThreshold};
use super::statistics::FEWEST_RUNS;
use super::{Curve, Curves, is_of_training};
use crate::output::Table;
use crate::output::number::rounded;
use crate::runs::{CHANGE_THE_RETURN, Run, names, progress};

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
        if several().any(|curve| curve.episodes.is_some()) {
            text += &format!(
                ". For success in validation, it is widened by the {percent}% interval over episodes"
            );
        }
        Some(text)
    }

    pub fn scores(&self) -> Table {
        let has_panels = self.panels.len() > 1;
        let panel_heading =
            if self.options.panel_by.as_ref().is_none_or(|by| by == "task") { "Task" } else { "Panel" };
        let mut header: Vec<String> = has_panels.then(|| panel_heading.to_owned()).into_iter().collect();
        header.extend(["Group", "Runs"].map(str::to_owned));
        header.extend(self.metrics.iter().map(|metric| self.label(metric)));
        let mut note = match self.describe_intervals() {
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
            header.push(format!("{x} to {metric} {sign} {}", threshold.to_string().replace('-', "−")));
            note += " The last column is the median over runs, with the number of runs that got there.";
        }

        self.caveats().iter().for_each(|caveat| note += &format!(" {caveat}"));

        let decimals: Vec<usize> = (0..self.metrics.len()).map(|metric| self.decimals(metric)).collect();
        let mut rows = Vec::new();
        for (_, panel, group) in super::triples(1, self.panels.len(), self.groups.len()) {
            let curves: Vec<&Curve> =
                self.curves.iter().filter(|curve| (curve.panel, curve.group) == (panel, group)).collect();
            let Some(runs) = curves.iter().map(|curve| curve.runs).max() else { continue };
            let mut row: Vec<String> = has_panels.then(|| self.panels[panel].clone()).into_iter().collect();
            row.extend([self.groups[group].clone(), runs.to_string()]);
            for (metric, &decimals) in decimals.iter().enumerate() {
                let curve = curves.iter().find(|curve| curve.metric == metric);
                row.push(curve.map_or(BLANK.to_owned(), |curve| score_text(curve, runs, decimals)));
            }
            if self.options.threshold.is_some() {
                let time_to_threshold = curves
                    .iter()
                    .find_map(|curve| Some(threshold_text(curve.time_to_threshold?, curve.runs)));
                row.push(time_to_threshold.unwrap_or(BLANK.to_owned()));
            }
            rows.push(row);
        }
        Table { header, rows, name_columns: 1 + usize::from(has_panels), note }
    }

    pub fn count_unfinished(&self) -> usize {
        self.runs.iter().filter(|(run, _)| progress::is_unfinished(&run.path)).count()
    }

    /// What a reader must know before comparing the scores.
    fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        let has_ours = self.runs.iter().any(|(run, _)| progress::is_ours(&run.path));
        if has_ours && self.metrics.iter().any(|metric| is_of_training(metric)) {
            caveats.push(
                "For zpolicy's runs, a column that does not say validation is of training episodes, which explore."
                    .to_owned(),
            );
        }
        let unfinished = self.count_unfinished();
        if unfinished > 0 {
            caveats.push(format!(
                "Unfinished runs ({unfinished} of {}) are left out, and (1/2) means that one of a group's two runs \
                 counts. A group with no finished run has its score so far.",
                self.runs.len()
            ));
        }
        let has_metric = |name: &str| self.metrics.iter().any(|metric| names::plain(metric) == name);
        let has_return = has_metric(names::RETURN);
        match CHANGE_THE_RETURN.into_iter().find(|key| self.differs_within_a_panel(key)) {
            Some(key) if has_return || has_metric("val_return") => {
                caveats.push(format!("Returns under different values of {key} do not compare."));
            }
            None if has_return && self.differs_within_a_panel("task.weights") => {
                caveats.push("Training returns under different task.weights do not compare.".to_owned());
            }
            _ => {}
        }
        caveats
    }

    fn differs_within_a_panel<'a>(&'a self, key: &str) -> bool {
        let value = |run: &'a Run| run.settings.as_ref()?.get(key);
        self.panels.iter().any(|panel| {
            let inside = self.runs.iter().filter(|(_, member)| member.panel == *panel);
            let mut values = inside.filter_map(|(run, _)| value(run));
            values.next().is_some_and(|first| values.any(|other| other != first))
        })
    }

    /// Enough for three digits of each score in the column, but no more than five of its largest.
    fn decimals(&self, metric: usize) -> usize {
        let scores =
            self.curves.iter().filter(|curve| curve.metric == metric).map(|curve| curve.score.value.abs());
        let powers = || scores.clone().filter(|score| *score > 0.0).map(|score| score.log10().floor() as i32);
        let for_largest = powers().max().map_or(2, |power| 2 - power);
        let for_smallest = powers().min().map_or(0, |power| 2 - power);
        for_smallest.clamp(for_largest, for_largest + 2).clamp(0, 15) as usize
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

fn threshold_text(time_to_threshold: TimeToThreshold, runs: usize) -> String {
    format!(
        "{} ({}/{runs})",
        time_to_threshold.x.map_or("not reached".to_owned(), rounded),
        time_to_threshold.runs
    )
}

//! The table of final scores and times to a threshold.

use super::score::TimeToThreshold;
use super::statistics::{Estimate, FEWEST_RUNS};
use super::{Curve, Curves};
use crate::output::Table;
use crate::output::number::rounded;
use crate::runs::names;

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
        header.extend(self.metrics.iter().map(|metric| names::label(metric)));
        let mut note = match self.describe_intervals() {
            Some(intervals) => format!(
                "Each score is the {} over runs of the mean of the last tenth of each run's points, with {intervals}.",
                self.options.statistic.name()
            ),
            None => "Each score is the mean of the last tenth of one run's points, and has no interval."
                .to_owned(),
        };
        if let Some(threshold) = self.options.threshold {
            let (x, metric) = (names::label(&self.x), names::label(&self.metrics[0]).to_lowercase());
            let sign = if self.options.lower_is_better { '≤' } else { '≥' };
            header.push(format!("{x} to {metric} {sign} {}", threshold.to_string().replace('-', "−")));
            note += " The last column is the median over runs, with the number of runs that got there.";
        }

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
                row.push(curve.map_or(BLANK.to_owned(), |curve| score_text(curve.score, runs, decimals)));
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

fn score_text(score: Estimate, group_runs: usize, decimals: usize) -> String {
    let [value, low, high] =
        [score.value, score.low, score.high].map(|number| format!("{number:.decimals$}").replace('-', "−"));
    let text = match score.runs {
        0 => return BLANK.to_owned(),
        _ if low == high => value,
        _ => format!("{value} [{low}, {high}]"),
    };
    if score.runs < group_runs { format!("{text} ({}/{group_runs})", score.runs) } else { text }
}

fn threshold_text(time_to_threshold: TimeToThreshold, runs: usize) -> String {
    format!(
        "{} ({}/{runs})",
        time_to_threshold.x.map_or("not reached".to_owned(), rounded),
        time_to_threshold.runs
    )
}

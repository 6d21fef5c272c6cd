//! The plotted numbers as CSV, and their summary as JSON.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::score::Stage;
use super::statistics::{Estimate, FEWEST_RUNS};
use super::{Curve, Curves};
use crate::output::EXPORT_COLUMNS;
use crate::output::escape::spreadsheet;
use crate::output::number::exact_text;

impl Curves {
    /// Adds the columns `metric` and `panel` where there are several of them.
    pub fn csv(&self) -> Result<Vec<u8>> {
        if let Some(finals) = self.against_setting() {
            return finals.csv();
        }
        let several = [self.metrics.len() > 1, self.panels.len() > 1];
        let extra = |cells: [&str; 2]| {
            several.iter().positions(|&is_shown| is_shown).map(|at| spreadsheet(cells[at])).collect_vec()
        };
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer
            .write_record(EXPORT_COLUMNS.map(str::to_owned).into_iter().chain(extra(["metric", "panel"])))?;
        for curve in &self.curves {
            let group = spreadsheet(&self.groups[curve.group]);
            let place = extra([&self.metrics[curve.metric], &self.panels[curve.panel]]);
            for (x, at) in curve.aligned.points() {
                let mut numbers = [x, at.value, at.low, at.high, at.runs as f64].map(exact_text);
                if at.runs == 1 {
                    numbers[2..4].fill(String::new());
                }
                writer.write_record([&group].into_iter().chain(&numbers).chain(&place))?;
            }
        }
        Ok(writer.into_inner()?)
    }

    pub fn summary(&self) -> Value {
        let curve = |curve: &Curve| {
            let drawn = || curve.aligned.points().filter(|(_, at)| at.runs > 0);
            let last = drawn().next_back();
            let Estimate { value, low, high, runs } = curve.score;
            let [low, high] = [low, high].map(|end| (runs > 1).then_some(end));
            let spread = (runs > 1).then_some(if runs < FEWEST_RUNS { "range" } else { "bootstrap" });
            json!({
                "group": self.groups[curve.group],
                "metric": self.metrics[curve.metric],
                "panel": self.panels[curve.panel],
                "against": curve.against,
                "runs": curve.runs,
                "points": drawn().count(),
                "last_x": last.map(|(x, _)| x),
                "last": last.map(|(_, at)| at.value),
                "final": {
                    "value": value, "low": low, "high": high, "runs": runs, "spread": spread,
                    "finished": curve.stage == Stage::Finished,
                },
                "threshold": curve.time_to_threshold,
            })
        };
        json!({
            "x": self.x,
            "statistic": self.options.statistic.name(),
            "confidence": self.options.confidence.0,
            "runs": self.runs.len(),
            "curves": self.curves.iter().map(curve).collect_vec(),
        })
    }
}

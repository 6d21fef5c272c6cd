//! A comparison as a table, as numbers and as a figure.

use itertools::Itertools;
use plotters::style::Color;
use serde_json::{Value, json};

use super::statistics::mean;
use super::{Comparison, Method};
use crate::curves::{Estimate, FEWEST_RUNS};
use crate::figure::layout::Figure;
use crate::figure::{Axis, Panel, Trace, TraceStyle};
use crate::output::Table;
use crate::output::number::{exact_text, rounded};
use crate::render::style::{BAND_OPACITY, baseline_line, curve_line};
use crate::runs::names::natural_order;

const KEYS: [&str; 4] = ["iqm", "median", "mean", "improvement"];
/// Seven inches, in points.
const PAGE_WIDTH: f32 = 504.0;
const HALF_BAR: f64 = 0.3;

impl Method {
    /// Lists them in the order of [`KEYS`].
    fn estimates(&self) -> Vec<Option<Estimate>> {
        self.aggregates.iter().copied().map(Some).chain([self.improvement]).collect()
    }
}

/// A task with one run would add no spread, so there is then no interval.
fn interval(estimate: &Estimate) -> Option<[f64; 2]> {
    (estimate.runs > 1).then_some([estimate.low, estimate.high])
}

fn shown(value: f64) -> String {
    format!("{value:.*}", if value.abs() < 100.0 { 2 } else { 0 }).replace('-', "−")
}

fn with_interval(estimate: Option<Estimate>) -> String {
    let Some(estimate) = estimate else { return String::new() };
    let ends = interval(&estimate).map(|ends| format!(" [{}]", ends.map(shown).join(", ")));
    shown(estimate.value) + &ends.unwrap_or_default()
}

fn with_range(scores: &[f64]) -> String {
    let (least, most) = scores.iter().copied().minmax().into_option().unwrap_or_default();
    let [mean, least, most] = [mean(scores), least, most].map(shown);
    if least == most { mean } else { format!("{mean} ({least} to {most})") }
}

/// Draws a level line at the value, in a box that spans its interval.
fn bar(method: usize, estimate: &Estimate, style: TraceStyle) -> Trace {
    let sides = [-HALF_BAR, HALF_BAR].map(|offset| method as f64 + offset);
    let band = interval(estimate).into_iter().flat_map(|[low, high]| sides.map(|side| (side, low, high)));
    Trace { band: band.collect(), ..Trace::new(sides.map(|side| (side, estimate.value)).into(), style) }
}

impl Comparison {
    /// Has a column for each method, since a suite has more tasks than a page is wide.
    pub(super) fn table(&self) -> Table {
        let study = &self.study;
        let tasks = study.tasks.iter().map(|task| format!("{}, {}", task.name, task.metric));
        let beats = (self.methods.len() > 1).then(|| format!("P(beats {})", study.methods[0]));
        let across = ["IQM", "Median", "Mean"].map(str::to_owned).into_iter().chain(beats).collect_vec();
        let has_starts = (0..self.methods.len()).any(|method| study.start(method).is_some());
        let before = has_starts.then(|| "Mean before training, on val".to_owned());
        let mut table = Table::default();
        table.add_names("Task", tasks.chain(before).chain(across.clone()).collect_vec().into_iter());
        for (index, (name, method)) in study.methods.iter().zip(&self.methods).enumerate() {
            let means = study.tasks.iter().map(|task| with_range(&task.scores[index]));
            let before = has_starts.then(|| study.start(index).map(shown).unwrap_or_default());
            let estimates = method.estimates().into_iter().take(across.len()).map(with_interval);
            table.add_numbers(name, means.chain(before).chain(estimates).collect_vec().into_iter());
        }
        let counts = study.tasks.iter().flat_map(|task| &task.scores).map(Vec::len);
        let (fewest, most) = counts.minmax().into_option().unwrap_or_default();
        let runs = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
        let percent = rounded(100.0 * self.confidence);
        let sentences = [
            Some(format!("A task's row has the mean and the range of its runs, of which there are {runs}.")),
            (fewest > 1).then(|| format!("Brackets are {percent}% stratified bootstrap intervals.")),
            (2..FEWEST_RUNS)
                .contains(&fewest)
                .then(|| format!("With fewer than {FEWEST_RUNS} runs they are too narrow.")),
            (fewest < most).then(|| "A task with more runs weighs more in the IQM.".to_owned()),
        ];
        table.note = sentences.iter().flatten().chain(&study.notes).join(" ");
        table
    }

    pub(super) fn numbers(&self) -> Table {
        let mut table = Table::default();
        table.add_names("method", self.study.methods.iter().cloned());
        for (index, key) in KEYS.iter().enumerate() {
            let mut add = |ending: &str, number: fn(Estimate) -> Option<f64>| {
                let cell = |own: &Method| {
                    own.estimates()[index].and_then(number).map(exact_text).unwrap_or_default()
                };
                table.add_numbers(&format!("{key}{ending}"), self.methods.iter().map(cell));
            };
            add("", |own| Some(own.value));
            add("_low", |own| Some(interval(&own)?[0]));
            add("_high", |own| Some(interval(&own)?[1]));
        }
        table
    }

    pub(super) fn record(&self) -> Value {
        let study = &self.study;
        let estimate = |own: &Estimate| json!({"value": own.value, "interval": interval(own)});
        let method = |(index, own): (usize, &Method)| {
            let mut record = json!({
                "name": study.methods[index],
                "scores": study.tasks.iter().map(|task| &task.scores[index]).collect_vec(),
                "mean_before": study.start(index),
                "profile": own.profile.iter().map(estimate).collect_vec(),
            });
            KEYS.iter()
                .zip(own.estimates())
                .for_each(|(key, own)| record[key] = json!(own.as_ref().map(estimate)));
            record
        };
        let tasks = study
            .tasks
            .iter()
            .map(|task| json!({"name": task.name, "metric": task.metric, "range": task.range}));
        json!({
            "tasks": tasks.collect_vec(),
            "methods": self.methods.iter().enumerate().map(method).collect_vec(),
            "levels": self.levels,
            "confidence": self.confidence,
            "notes": study.notes,
        })
    }

    pub(super) fn figure(&self, size: Option<(f32, f32)>) -> Figure {
        let Self { study, methods, levels, .. } = self;
        // Colours follow the names' order, as in a figure of curves.
        let style = |method: usize| {
            let own = &study.methods[method];
            let line =
                curve_line(study.methods.iter().filter(|other| natural_order(other, own).is_lt()).count());
            TraceStyle { line, band: Some(line.color.mix(BAND_OPACITY)), markers: false }
        };
        let is_scaled = study.tasks.iter().any(|task| task.range != (0.0, 1.0));
        let unit = if is_scaled { "Normalised score" } else { "Score" };
        let axis = |label: &str, includes: &[f64]| Axis {
            label: label.to_owned(),
            includes: includes.into(),
            ..Axis::default()
        };
        let places = |first: f64| Axis {
            is_bare: true,
            range: Some((first - 0.6, methods.len() as f64 - 0.4)),
            ..axis("Method", &[])
        };
        let profile = |(index, own): (usize, &Method)| {
            let points = || levels.iter().zip(&own.profile);
            let band =
                points().filter_map(|(&level, share)| interval(share).map(|[low, high]| (level, low, high)));
            Trace {
                band: band.collect(),
                ..Trace::new(points().map(|(&level, share)| (level, share.value)).collect(), style(index))
            }
        };
        let numbered = || methods.iter().enumerate();
        let mut panels = vec![
            Panel {
                title: "Interquartile mean".into(),
                x: places(0.0),
                y: axis(unit, &[]),
                traces: numbered().map(|(index, own)| bar(index, &own.aggregates[0], style(index))).collect(),
                ..Panel::default()
            },
            Panel {
                title: "Performance profile".into(),
                x: axis(unit, &[]),
                y: axis("Share of runs above", &[0.0, 1.0]),
                traces: numbered().map(profile).collect(),
                ..Panel::default()
            },
        ];
        panels.extend((methods.len() > 1).then(|| {
            Panel {
                title: format!("Beating {}", study.methods[0]),
                x: places(1.0),
                y: axis("Probability", &[0.0, 1.0]),
                traces: numbered()
                    .filter_map(|(index, own)| Some(bar(index, own.improvement.as_ref()?, style(index))))
                    .collect(),
                levels: vec![(0.5, baseline_line(0))],
                ..Panel::default()
            }
        }));
        let legend =
            study.methods.iter().enumerate().map(|(index, name)| (name.clone(), style(index))).collect();
        let size = size.or(Some((PAGE_WIDTH, 175.0 + 6.0 * methods.len() as f32)));
        Figure { columns: panels.len(), panels, legend, size, ..Figure::default() }
    }
}

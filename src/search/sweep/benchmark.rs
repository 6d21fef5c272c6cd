//! The results of a sweep over a suite: a row for each task or method, in the suite's order, beside the published ones.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use zpolicy_plots::{Baseline, CurveOptions, FigureOptions, Grouping, Table, fixed};

use super::Sweep;
use super::ranking::Row;
use super::tables::Written;
use crate::search::suite::{Benchmark, Published};

/// One row of the table. All but `test` are medians over its seeds.
#[derive(Clone, Serialize)]
struct Line {
    label: String,
    /// `score`, `success` or `return`.
    metric: &'static str,
    /// These two are on `val`.
    prior: Option<f64>,
    before: Option<f64>,
    test: Vec<f64>,
    median: Option<f64>,
    worst: Option<f64>,
    /// The success on `test`, where the metric is a score.
    success: Option<f64>,
    env_steps: Option<f64>,
    seconds: Option<f64>,
}

fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

fn shown(metric: &str, value: Option<f64>) -> String {
    value.map_or(String::new(), |value| match metric {
        "success" => format!("{}%", fixed(100.0 * value, 1).trim_end_matches(".0")),
        _ => fixed(value, if value.abs() < 1.0 { 3 } else { 2 }),
    })
}

fn in_thousands(count: f64) -> String {
    if count < 1e4 { format!("{count:.0}") } else { format!("{:.0}k", count / 1e3) }
}

/// Returns the mean of each column, but for the worst seed of any row. Rows of different metrics have none.
fn mean_of(lines: &[Line]) -> Option<Line> {
    let metric = lines.iter().map(|line| line.metric).all_equal_value().ok().filter(|_| lines.len() > 1)?;
    let mean =
        |of: fn(&Line) -> Option<f64>| Some(lines.iter().map(of).sum::<Option<f64>>()? / lines.len() as f64);
    Some(Line {
        label: format!("mean of {}", lines.len()),
        metric,
        prior: mean(|line| line.prior),
        before: mean(|line| line.before),
        test: Vec::new(),
        median: mean(|line| line.median),
        worst: lines.iter().filter_map(|line| line.worst).reduce(f64::min),
        success: mean(|line| line.success),
        env_steps: mean(|line| line.env_steps),
        seconds: mean(|line| line.seconds),
    })
}

fn for_reading(lines: &[Line]) -> Table {
    let mut table = Table::default();
    table.add_names("row", lines.iter().map(|line| line.label.clone()));
    table.add_names("metric", lines.iter().map(|line| line.metric.to_owned()));
    let mut add = |title, cell: &dyn Fn(&Line) -> String| {
        if lines.iter().any(|line| !cell(line).is_empty()) {
            table.add_numbers(title, lines.iter().map(cell));
        }
    };
    add("prior", &|line| shown(line.metric, line.prior));
    add("before", &|line| shown(line.metric, line.before));
    add("each seed", &|line| line.test.iter().map(|&value| shown(line.metric, Some(value))).join(", "));
    add("median", &|line| shown(line.metric, line.median));
    add("worst", &|line| shown(line.metric, line.worst));
    add("success", &|line| shown("success", line.success));
    add("steps", &|line| line.env_steps.map_or(String::new(), in_thousands));
    add("time", &|line| line.seconds.map_or(String::new(), |seconds| format!("{seconds:.0} s")));
    table
}

fn numbers(lines: &[Line]) -> Table {
    let mut table = Table::default();
    table.add_names("row", lines.iter().map(|line| line.label.clone()));
    table.add_names("metric", lines.iter().map(|line| line.metric.to_owned()));
    table.add_numbers("test", lines.iter().map(|line| line.test.iter().join(" ")));
    for key in ["prior", "before", "median", "worst", "success", "env_steps", "seconds"] {
        let cell = |line: &Line| json!(line)[key].as_f64().map_or(String::new(), |value| value.to_string());
        table.add_numbers(key, lines.iter().map(cell));
    }
    table
}

fn table_of(published: &[Published]) -> Table {
    let row = |own: &Published| {
        let values = [shown("score", own.score), shown("success", own.success)];
        let result = values.into_iter().filter(|value| !value.is_empty()).join(", ");
        vec![own.method.clone(), result, own.setting.clone(), own.source.clone()]
    };
    let header = ["published", "result", "setting", "source"].map(str::to_owned).to_vec();
    Table::new([header].into_iter().chain(published.iter().map(row)))
}

impl Line {
    fn new(benchmark: &Benchmark, row: &Row) -> Line {
        let tests = row.jobs.iter().filter_map(|(_, scores)| scores.test).collect_vec();
        let metric =
            ["score", "success"].into_iter().find(|metric| row.val(metric).is_some()).unwrap_or("return");
        let summed_up =
            |key: &str| median(row.jobs.iter().filter_map(|(_, scores)| scores.summary[key].as_f64()));
        let earlier = |when| summed_up(&format!("{metric}_{when}"));
        let test = tests.iter().map(|test| test.headline()).collect_vec();
        Line {
            label: benchmark.labels[row.jobs[0].0 % benchmark.labels.len()].clone(),
            metric,
            prior: earlier("prior"),
            before: earlier("before"),
            median: median(test.clone()),
            worst: test.iter().copied().reduce(f64::min),
            success: median(tests.iter().filter_map(|test| test.score.and(test.success))),
            env_steps: summed_up("env_steps"),
            seconds: summed_up("seconds"),
            test,
        }
    }
}

impl Sweep {
    pub(super) fn benchmark_results(
        &self,
        benchmark: &Benchmark,
        rows: &[Row],
        notes: &[String],
    ) -> Result<Written> {
        let rows = rows.iter().sorted_by_key(|row| row.jobs[0].0 % benchmark.labels.len()).collect_vec();
        let mut lines = rows.iter().map(|row| Line::new(benchmark, row)).collect_vec();
        let labels = lines.iter().map(|line| line.label.clone()).collect_vec();
        let metrics = lines.iter().map(|line| format!("val_{}", line.metric)).unique().collect_vec();
        let mean = mean_of(&lines).filter(|_| benchmark.mean);
        let record = json!({
            "suite": benchmark.name, "rows": lines, "mean": mean, "published": benchmark.published, "notes": notes,
            "settings": benchmark.words,
        });
        let has_mean = mean.is_some();
        lines.extend(mean);

        let mut table = for_reading(&lines);
        let seeds = match [0, self.plan.jobs() - 1].map(|job| self.plan.seed(job)) {
            [first, last] if first == last => format!("Seed {first}"),
            [first, last] => format!("Seeds {first} to {last}"),
        };
        let sentences = [
            Some(format!("{seeds}, on test, under exact physics where a task has that.")),
            Some(
                "Prior and before are on val. They, the steps and the time are medians over seeds."
                    .to_owned(),
            ),
            has_mean.then(|| "The last row has the worst of all runs.".to_owned()),
            (!benchmark.words.is_empty()).then(|| format!("Every row has {}.", benchmark.words.join(" "))),
        ];
        table.note = sentences.iter().flatten().chain(notes).join(" ");
        let mut markdown = format!("{}\n\n{}", benchmark.about, table.markdown()).trim_start().to_owned();
        if !benchmark.published.is_empty() {
            markdown += &format!("\n{}", table_of(&benchmark.published).markdown());
        }

        // Each task has a panel, and a published mean over tasks belongs in none.
        let mut tasks = rows.iter().map(|row| row.settings.text("task.name"));
        let compares_methods = rows.len() == 1 || !tasks.all_unique();
        let level = |own: &Published| {
            let (metric, value) = own
                .score
                .map(|score| ("val_score", score))
                .or(own.success.map(|rate| ("val_success", rate)))?;
            metrics.iter().any(|own| own == metric).then(|| Baseline {
                name: own.method.clone(),
                value,
                metric: Some(metric.into()),
            })
        };
        let figure = FigureOptions {
            baselines: benchmark.published.iter().filter(|_| !benchmark.mean).filter_map(level).collect(),
            ..FigureOptions::default()
        };
        let curves = CurveOptions {
            paths: rows.iter().map(|row| self.folder.path.join(&row.folder)).collect(),
            metrics,
            group_by: if compares_methods { Grouping::Folder } else { "learner.name".parse()? },
            labels: if compares_methods { labels } else { Vec::new() },
            statistic: "median".parse()?,
            ..CurveOptions::default()
        };
        Ok(Written { markdown, latex: table.latex(), csv: numbers(&lines).csv()?, curves, figure, record })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_of_the_medians_and_the_worst_is_of_any_seed() {
        let line = |metric, test: [f64; 4]| Line {
            label: String::new(),
            metric,
            prior: Some(test[0]),
            before: None,
            test: test.into(),
            median: median(test),
            worst: test.into_iter().reduce(f64::min),
            success: None,
            env_steps: None,
            seconds: None,
        };
        let lines = [line("success", [0.5, 1.0, 0.25, 0.75]), line("success", [0.0, 0.125, 0.125, 1.0])];
        let mean = mean_of(&lines).unwrap();
        assert_eq!((mean.prior, mean.median, mean.worst), (Some(0.25), Some(0.375), Some(0.0)));
        assert!(mean_of(&[lines[0].clone(), line("score", [1.0; 4])]).is_none());
    }
}

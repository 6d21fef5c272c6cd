//! Reads one score for each run, by method and task, on a scale that all tasks share.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;
use zpolicy_files::{first_of, read_json};

use super::CompareOptions;
use super::statistics::{Scores, mean};
use crate::curves::options::CurveOptions;
use crate::curves::{assign, distinct, final_mean, relabel};
use crate::output::NAMED;
use crate::output::number::rounded;
use crate::render::style::DISTINCT_LINES;
use crate::runs::{self, Run, RunLocation, names, progress};

/// A task is judged by the first of these that all its runs have.
const USUAL_METRICS: [&str; 5] = ["val_score", "val_success", "val_return", "success", names::RETURN];

pub struct Task {
    pub name: String,
    pub metric: String,
    /// These scores count as 0 and 1.
    pub range: (f64, f64),
    /// Each method's runs, in the metric's own units.
    pub scores: Vec<Vec<f64>>,
    /// Each method's mean before training, if all its runs have that.
    pub starts: Vec<Option<f64>>,
}

pub struct Study {
    pub methods: Vec<String>,
    pub tasks: Vec<Task>,
    /// Says where the scores come from, and how they are scaled.
    pub notes: Vec<String>,
}

impl Study {
    pub fn read(
        locations: &[RunLocation],
        options: &CompareOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let grouping = CurveOptions {
            metrics: options.metric.iter().cloned().collect(),
            group_by: options.group_by.clone().unwrap_or_default(),
            panel_by: Some(options.task_by.clone()),
            ..CurveOptions::default()
        };
        let request = grouping.request(locations, names::EPISODES, &USUAL_METRICS);
        let (runs, said) = runs::load(locations, &request)?;
        warnings.extend(said);
        let (unfinished, mut runs): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|run| progress::is_unfinished(&run.path));
        ensure!(
            !runs.is_empty(),
            "no run has finished. Wait for one, or see how far they are with `zpolicy plot`"
        );
        if !unfinished.is_empty() {
            warnings.push(format!(
                "left out as unfinished: {}",
                first_of(unfinished.iter().map(Run::title), NAMED)
            ));
        }
        let methods = group(&mut runs, options, &grouping, warnings)?;

        let mut study = Self { methods, tasks: Vec::new(), notes: Vec::new() };
        let mut lowest = Vec::new();
        let is_tested = options.metric.is_none() && runs.iter().all(|run| on_test(&run.path).is_some());
        for name in distinct(runs.iter().map(|run| &run.panel)) {
            let own = runs.iter().filter(|run| run.panel == name).collect_vec();
            if let Some(method) =
                study.methods.iter().find(|&method| own.iter().all(|run| run.group != *method))
            {
                warnings.push(format!("{name} is left out, since {method} has no finished run of it"));
                continue;
            }
            let has = |&metric: &usize| own.iter().all(|run| final_mean(&run.series[metric]).is_finite());
            let index = (0..request.metrics.len()).find(has).with_context(|| {
                format!(
                    "not every run of {name} has {}. Choose another --metric",
                    request.metrics.join(" or ")
                )
            })?;
            let metric = &request.metrics[index];
            let key = metric.trim_start_matches("val_");
            let score = |run: &&Run| match on_test(&run.path).filter(|_| is_tested) {
                Some(test) => {
                    test[key].as_f64().with_context(|| format!("{} has no {key} on test", run.title()))
                }
                None => Ok(final_mean(&run.series[index])),
            };
            let of_method =
                |method: &String| own.iter().filter(|run| run.group == *method).map(score).collect();
            let scores = study.methods.iter().map(of_method).collect::<Result<_>>()?;
            lowest.push(
                own.iter().flat_map(|run| &run.series[index]).map(|point| point.1).fold(f64::MAX, f64::min),
            );
            let start = |method: &String| {
                let before = |run: &&Run| {
                    progress::starts_untrained(&run.path, metric).then(|| run.series[index][0].1)
                };
                let all: Vec<_> =
                    own.iter().filter(|run| run.group == *method).map(before).collect::<Option<_>>()?;
                Some(mean(&all))
            };
            let starts = study.methods.iter().map(start).collect();
            let metric = if is_tested { key } else { metric }.to_owned();
            study.tasks.push(Task { name, metric, range: (0.0, 1.0), scores, starts });
        }
        ensure!(
            !study.tasks.is_empty(),
            "no task has runs of all of {}. Give a folder for each method, or --group-by",
            study.methods.join("; ")
        );
        study.notes.push(match is_tested {
            true => "Scores are on test.".to_owned(),
            false => "A run's score is the mean of the last tenth of its curve.".to_owned(),
        });
        study.scale(options, &lowest)?;
        Ok(study)
    }

    /// `lowest` has each task's lowest point of any curve.
    fn scale(&mut self, options: &CompareOptions, lowest: &[f64]) -> Result<()> {
        let mut named = options.ranges.iter().filter_map(|(name, _)| name.as_ref());
        if let Some(name) = named.find(|&name| self.tasks.iter().all(|task| task.name != *name)) {
            bail!(
                "--range names {name}, and the tasks are {}",
                self.tasks.iter().map(|task| &task.name).join(", ")
            );
        }
        let is_alone = self.tasks.len() == 1;
        let mut scaled = Vec::new();
        let mut is_guessed = false;
        for (task, &lowest) in self.tasks.iter_mut().zip(lowest) {
            let given =
                |wanted: Option<&String>| options.ranges.iter().rfind(|(name, _)| name.as_ref() == wanted);
            let (least, most) =
                task.scores.iter().flatten().copied().minmax().into_option().unwrap_or_default();
            task.range = match given(Some(&task.name)).or(given(None)) {
                Some(&(_, range)) => range,
                None if is_alone || task.metric.contains("success") && least >= 0.0 && most <= 1.0 => {
                    continue;
                }
                None => {
                    is_guessed = true;
                    (least.min(lowest), most)
                }
            };
            scaled.push(format!("{} from {} to {}", task.name, rounded(task.range.0), rounded(task.range.1)));
        }
        if !scaled.is_empty() {
            self.notes.push(format!("Across tasks, 0 to 1 stands for {}.", scaled.join("; ")));
        }
        if is_guessed {
            self.notes.push(
                "Where no range was given, it is from the lowest point of any curve to the best run.".into(),
            );
        }
        Ok(())
    }

    pub fn scaled(&self, method: usize) -> Scores {
        let of_task = |task: &Task| task.scores[method].iter().map(|&score| task.scaled(score)).collect();
        self.tasks.iter().map(of_task).collect()
    }

    /// Returns a method's mean over the tasks before training.
    pub fn start(&self, method: usize) -> Option<f64> {
        let starts = self.tasks.iter().map(|task| Some(task.scaled(task.starts[method]?)));
        Some(mean(&starts.collect::<Option<Vec<_>>>()?))
    }
}

impl Task {
    fn scaled(&self, score: f64) -> f64 {
        let (low, high) = self.range;
        if high > low { (score - low) / (high - low) } else { 0.0 }
    }
}

/// Returns the scores that a sweep has stored, unless the run has trained since.
fn on_test(run: &Path) -> Option<Value> {
    let [mut result, summary] =
        ["result.json", "summary.json"].map(|name| read_json::<Value>(&run.join(name)).unwrap_or_default());
    let is_current =
        ["episodes", "offline_steps"].iter().all(|key| result[key].is_null() || result[key] == summary[key]);
    Some(result["test"].take()).filter(|test| is_current && test.is_object())
}

/// Fills in each run's task and method, and lists the methods. Of several paths, each is a method.
fn group(
    runs: &mut [Run],
    options: &CompareOptions,
    grouping: &CurveOptions,
    warnings: &mut Vec<String>,
) -> Result<Vec<String>> {
    let CompareOptions { paths, labels, .. } = options;
    let is_by_path = paths.len() > 1 && options.group_by.is_none();
    let mut said = Vec::new();
    assign(runs, grouping, &mut said)?;
    warnings.extend(said.into_iter().filter(|_| !is_by_path));
    let methods = if is_by_path {
        let whole: Vec<_> = paths.iter().map(|path| path.canonicalize()).try_collect()?;
        let mut names = whole.iter().map(|path| path.display().to_string()).collect_vec();
        runs::shorten_paths(names.iter_mut().collect());
        if !labels.is_empty() {
            names.clone_from(labels);
        }
        ensure!(
            names.len() == paths.len() && names.iter().all_unique(),
            "give {} different paths, and a different --label for each or none",
            paths.len()
        );
        for run in &mut *runs {
            let own = run.path.canonicalize()?;
            let holder = whole.iter().zip(&names).filter(|(path, _)| own.starts_with(path)).max();
            run.group = holder
                .with_context(|| format!("{} links to another folder. Give --group-by", run.title()))?
                .1
                .clone();
        }
        let seeds = runs.iter().filter_map(|run| Some((&run.group, &run.panel, run.settings.get("seed")?)));
        if let Some((method, task, _)) = seeds.duplicates().next() {
            bail!(
                "{method} has one seed of {task} twice, so it holds several methods or tasks. Give --group-by or --task-by"
            );
        }
        names
    } else {
        relabel(runs, labels)?
    };
    ensure!(
        methods.len() <= DISTINCT_LINES,
        "the runs make {} methods, over {DISTINCT_LINES}. Give --group-by",
        methods.len()
    );
    Ok(methods)
}

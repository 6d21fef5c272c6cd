//! From runs to one curve for each group, metric and panel.

mod align;
mod draw;
mod export;
mod group;
pub mod options;
mod score;
mod smooth;
mod statistics;
mod tabulate;

use std::collections::HashSet;

use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;

use crate::output::number::rounded;
use crate::runs::metrics::prior_level;
use crate::runs::{self, Request, Run, RunLocation, Series, names, progress};
use align::{Aligned, RAGGED_SHARE};
pub use group::{GroupKey, keys_of};
use options::CurveOptions;
use score::{Stage, TimeToThreshold};
pub use smooth::smooth;
use statistics::Estimate;

const MOST_GROUPS: usize = 200;
const MOST_PANELS: usize = 64;

pub struct Curves {
    pub options: CurveOptions,
    pub x: String,
    pub metrics: Vec<String>,
    pub panels: Vec<String>,
    pub groups: Vec<String>,
    /// They are sorted by metric, then panel, then group.
    pub curves: Vec<Curve>,
    /// Their series have moved into the curves.
    pub runs: Vec<(Run, GroupKey)>,
}

/// The three numbers are places in the lists of [`Curves`].
pub struct Curve {
    pub metric: usize,
    pub panel: usize,
    pub group: usize,
    pub runs: usize,
    aligned: Aligned,
    /// Where the first run stops, if that is early.
    thins_at: Option<f64>,
    /// The mean over the runs of their skills' prior alone, if they all have one.
    prior: Option<f64>,
    /// The episodes behind each point, if their noise is in the intervals.
    episodes: Option<f64>,
    score: Estimate,
    /// How far the runs behind the score have come.
    stage: Stage,
    time_to_threshold: Option<TimeToThreshold>,
}

impl Curves {
    /// Reads the metrics that `options` names, and refuses one that no run has.
    pub fn read(
        locations: &[RunLocation],
        options: &CurveOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let mut metrics = options.metrics.clone();
        if metrics.is_empty() {
            metrics.push(names::RETURN.to_owned());
        }
        let is_offline = locations.iter().all(|location| progress::is_offline(&location.path));
        let usual_x = if is_offline { names::EPISODES } else { names::STEPS };
        let mut x = options.x.clone().unwrap_or_else(|| usual_x.to_owned());
        let mut said = Vec::new();
        let mut runs = runs::load(locations, Request { x: &x, metrics: &metrics }, &mut said)?;
        let present = present_names(&runs);

        if runs.iter().flat_map(|run| &run.series).all(Vec::is_empty) {
            // The defaults give way to what the runs do have.
            let asked = (x.clone(), metrics.clone());
            let values: Vec<_> = present.iter().filter(|name| names::is_measurement(name)).collect();
            if let ([], [only]) = (&options.metrics[..], &values[..]) {
                metrics = vec![(*only).clone()];
            }
            let axis = names::AXES.into_iter().find(|axis| names::find(axis, &present).is_some());
            if let Some(axis) =
                axis.filter(|_| options.x.is_none() && locations.iter().all(RunLocation::is_table))
            {
                x = axis.to_owned();
            }
            if (&x, &metrics) != (&asked.0, &asked.1) {
                said.clear();
                runs = runs::load(locations, Request { x: &x, metrics: &metrics }, &mut said)?;
            }
        }
        warnings.append(&mut said);
        for (index, metric) in metrics.iter().enumerate() {
            if !runs.iter().any(|run| has_values(&run.series[index])) {
                return Err(explain_absence(&runs, &present, metric, &x));
            }
        }
        Self::combine(runs, x, metrics, options, warnings)
    }

    pub fn combine(
        mut runs: Vec<Run>,
        x: String,
        metrics: Vec<String>,
        options: &CurveOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        ensure!(options.threshold.is_none_or(f64::is_finite), "the threshold must be a finite number");
        for (index, metric) in metrics.iter().enumerate() {
            warn_of_missing_values(&mut runs, index, metric, &x, warnings);
        }
        runs.retain(|run| run.series.iter().any(|series| !series.is_empty()));
        let mut members = group::assign(&runs, options, warnings)?;
        let panels = distinct(members.iter().map(|member| &member.panel));
        let groups = relabel(&mut members, &options.labels)?;
        ensure!(
            groups.len() <= MOST_GROUPS,
            "the runs make {} groups, over {MOST_GROUPS}; use --group-by",
            groups.len()
        );
        let panel_count = panels.len() * metrics.len();
        ensure!(
            panel_count <= MOST_PANELS,
            "{panel_count} panels are over {MOST_PANELS}; plot fewer runs or metrics"
        );

        let mut curves = Vec::new();
        for (metric, panel, group) in triples(metrics.len(), panels.len(), groups.len()) {
            let is_member =
                |member: &GroupKey| member.panel == panels[panel] && member.group == groups[group];
            let chosen = runs
                .iter_mut()
                .zip(&members)
                .filter(|(run, member)| is_member(member) && !run.series[metric].is_empty());
            let chosen: Vec<_> = chosen.collect();
            let priors = chosen.iter().map(|(run, _)| prior_level(&run.path, &metrics[metric]));
            let prior = priors.sum::<Option<f64>>().map(|sum| sum / chosen.len() as f64);
            let episodes = fewest_episodes(chosen.iter().map(|(run, _)| &**run))
                .filter(|_| names::plain(&metrics[metric]) == "val_success");
            let widen = |estimate: Estimate| {
                episodes.map_or(estimate, |episodes| estimate.with_episodes(episodes, options.confidence.0))
            };
            let stage = |run: &Run| Stage::of(&run.path, &metrics[metric], &run.series[metric]);
            let stages = Vec::from_iter(chosen.iter().map(|(run, _)| stage(run)));
            let (titles, mut series): (Vec<String>, Vec<Series>) = chosen
                .into_iter()
                .map(|(run, _)| (run.title(), std::mem::take(&mut run.series[metric])))
                .unzip();
            if series.is_empty() {
                continue;
            }
            let thins_at =
                warn_of_early_ends(&titles, &series, &x, warnings).filter(|_| !options.common_range);
            let (score, stage) = score::final_score(&series, &stages, options);
            if let Some(smoothing) = options.smoothing {
                let own = |series: &Series| smooth::suited(smoothing, series.len());
                if series.iter().any(|series| own(series) != smoothing) {
                    warnings.push(format!(
                        "{} has few points, so each run is smoothed over a quarter of its own at most",
                        metrics[metric]
                    ));
                }
                series.par_iter_mut().for_each(|series| {
                    let own = own(series);
                    smooth(series, own)
                });
            }
            let threshold = options.threshold.filter(|_| metric == 0);
            let time_to_threshold =
                threshold.map(|level| score::time_to_threshold(&series, level, options.lower_is_better));
            let mut aligned = align::align(series, options);
            aligned.spread.iter_mut().for_each(|estimate| *estimate = widen(*estimate));
            ensure!(
                !aligned.line.is_empty(),
                "the runs of {} share no {x}; leave out --common-range",
                groups[group]
            );
            curves.push(Curve {
                metric,
                panel,
                group,
                runs: titles.len(),
                aligned,
                thins_at,
                prior,
                episodes,
                score: widen(score),
                stage,
                time_to_threshold,
            });
        }
        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        let runs = runs.into_iter().zip(members).collect();
        Ok(Self { options: options.clone(), x, metrics, panels, groups, curves, runs })
    }

    /// Words for a metric. Other tools' `return` may be of training or of evaluation, so it is not called either.
    fn label(&self, metric: &str) -> String {
        let label = names::label(metric);
        if is_of_training(metric) && self.runs.iter().all(|(run, _)| progress::is_ours(&run.path)) {
            format!("Training {}", label.to_lowercase())
        } else {
            label
        }
    }
}

/// Whether our runs take this metric from their training episodes.
fn is_of_training(metric: &str) -> bool {
    [names::RETURN, "success", "score"].contains(&&*names::plain(metric))
}

/// The fewest episodes behind a point of validation, if every run says. The last point may be the summary's.
fn fewest_episodes<'a>(mut runs: impl Iterator<Item = &'a Run>) -> Option<f64> {
    runs.try_fold(f64::MAX, |fewest, run| {
        let count = |key| run.settings.as_ref()?.get(key)?.parse().ok().filter(|count: &f64| *count >= 1.0);
        Some(fewest.min(count("train.validation_episodes")?).min(count("eval.episodes")?))
    })
}

fn triples(a: usize, b: usize, c: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    (0..a * b * c).map(move |index| (index / (b * c), index / c % b, index % c))
}

pub fn has_values(series: &Series) -> bool {
    series.iter().any(|point| !point.1.is_nan())
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut names: Vec<String> = names.collect::<HashSet<_>>().into_iter().cloned().collect();
    names.sort_by(|a, b| names::natural_order(a, b));
    names
}

fn present_names(runs: &[Run]) -> Vec<String> {
    distinct(runs.iter().flat_map(|run| &run.present))
}

/// Returns the groups in the legend's order.
fn relabel(members: &mut [GroupKey], labels: &[String]) -> Result<Vec<String>> {
    let groups = distinct(members.iter().map(|member| &member.group));
    if labels.is_empty() {
        return Ok(groups);
    }
    ensure!(
        labels.len() == groups.len() && distinct(labels.iter()).len() == groups.len(),
        "give a different --label for each of the {} groups, in this order: {}",
        groups.len(),
        groups.join("; ")
    );
    for member in members {
        let place = groups.iter().position(|group| *group == member.group).unwrap_or_default();
        member.group.clone_from(&labels[place]);
    }
    Ok(labels.to_vec())
}

/// Names the first few, and counts the rest.
fn list(names: &[String]) -> String {
    first_of(names, 8)
}

fn first_of(names: &[String], shown: usize) -> String {
    match names.len().saturating_sub(shown) {
        0 => names.join(", "),
        rest => format!("{} and {rest} more", names[..shown].join(", ")),
    }
}

fn explain_absence(runs: &[Run], present: &[String], metric: &str, x: &str) -> anyhow::Error {
    let paths =
        list(&distinct(runs.iter().map(|run| run.path.display().to_string()).collect::<Vec<_>>().iter()));
    let names = first_of(present, 60);
    if present.is_empty() {
        anyhow!("found no points in {paths}: nothing has been logged there yet")
    } else if names::find(metric, present).is_none() {
        anyhow!("found no metric {metric} in {paths}; choose a --metric from: {names}")
    } else {
        anyhow!(
            "found no values of {metric} against {x} in {paths}; wait until some are logged, \
             or choose another --metric or --x (the names there are {names})"
        )
    }
}

/// Also empties a series that is all gaps, so that it counts as no run.
fn warn_of_missing_values(runs: &mut [Run], index: usize, metric: &str, x: &str, warnings: &mut Vec<String>) {
    let mut lacking = Vec::new();
    let mut gapped = Vec::new();
    for run in runs {
        let series = &run.series[index];
        if !has_values(series) {
            lacking.push(run.title());
            run.series[index].clear();
        } else if let Some(first) = series.iter().find(|point| point.1.is_nan()) {
            let count = series.iter().filter(|point| point.1.is_nan()).count();
            gapped.push(format!(
                "{} ({count} of {} points, the first at {x} {})",
                run.title(),
                series.len(),
                first.0
            ));
        }
    }
    if !lacking.is_empty() {
        warnings.push(format!("left out for lack of {metric} against {x}: {}", list(&lacking)));
    }
    if !gapped.is_empty() {
        warnings.push(format!("{metric} is NaN or infinite, which leaves a gap, in {}", list(&gapped)));
    }
}

/// Returns the first end, if any is early.
fn warn_of_early_ends(
    titles: &[String],
    runs: &[Series],
    x: &str,
    warnings: &mut Vec<String>,
) -> Option<f64> {
    let ends = || runs.iter().map(|run| run[run.len() - 1].0);
    let start = runs.iter().map(|run| run[0].0).reduce(f64::min)?;
    let last = ends().reduce(f64::max)?;
    let early = titles.iter().zip(ends()).filter(|(_, end)| last - end > RAGGED_SHARE * (last - start));
    let early: Vec<String> =
        early.map(|(title, end)| format!("{title} ends early at {}", rounded(end))).collect();
    if early.is_empty() {
        return None;
    }
    warnings.push(format!("{} of {} {x}; no run is extended", list(&early), rounded(last)));
    ends().reduce(f64::min)
}

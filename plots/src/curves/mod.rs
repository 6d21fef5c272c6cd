//! From runs to one curve for each group, metric and panel.

mod against;
mod align;
mod draw;
mod export;
mod group;
pub mod options;
mod score;
mod smooth;
mod statistics;
mod tabulate;

use anyhow::{Result, ensure};
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use zpolicy_files::first_of;

use crate::output::number::rounded;
use crate::output::{NAMED, OFFERED};
use crate::runs::{self, Request, Run, RunLocation, Series, names, progress};
use align::{Aligned, RAGGED_SHARE};
pub use group::{assign, differ_in, keys_of};
use options::CurveOptions;
pub use score::final_mean;
use score::{Stage, TimeToThreshold};
pub use smooth::smooth;
pub use statistics::{Estimate, FEWEST_RUNS, quantile};

const MOST_GROUPS: usize = 200;
const MOST_PANELS: usize = 64;

pub struct Curves {
    pub options: CurveOptions,
    x: String,
    /// Whether x is a setting, and the values are final scores.
    are_final: bool,
    pub metrics: Vec<String>,
    panels: Vec<String>,
    groups: Vec<String>,
    /// They are sorted by metric, then panel, then group.
    curves: Vec<Curve>,
    /// Their series have moved into the curves.
    pub runs: Vec<Run>,
}

/// The three numbers are places in the lists of [`Curves`].
pub struct Curve {
    metric: usize,
    panel: usize,
    group: usize,
    /// Its value of the setting that final scores are drawn against.
    against: Option<f64>,
    runs: usize,
    aligned: Aligned,
    /// Where the first run stops, if that is early.
    thins_at: Option<f64>,
    /// The mean over the runs of their skills' prior alone, if they all have one.
    prior: Option<f64>,
    /// The prior's scores in place of that, where they change along the curve.
    priors: Series,
    /// Whether the noise of episodes is in the intervals.
    is_widened: bool,
    score: Estimate,
    /// How far the runs behind the score have come.
    stage: Stage,
    time_to_threshold: Option<TimeToThreshold>,
}

impl Curves {
    /// Refuses a metric that `options` names and no run has. Of the usual ones in `asked`, it keeps those that are
    /// there.
    pub fn read(
        locations: &[RunLocation],
        asked: Request,
        options: &CurveOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let mut request = asked.clone();
        let (mut runs, mut said) = runs::load(locations, &request)?;
        let present = distinct(runs.iter().flat_map(|run| &run.present));

        if lacking(&runs).len() == request.metrics.len() {
            // The defaults give way to what the runs do have.
            if options.metrics.is_empty() {
                let only = present.iter().filter(|name| names::is_measurement(name)).exactly_one();
                request.metrics = vec![only.map_or(names::RETURN, String::as_str).to_owned()];
            }
            if options.x.is_none()
                && locations.iter().all(RunLocation::is_table)
                && let Some(axis) = names::AXES.iter().find(|axis| names::find(axis, &present).is_some())
            {
                request.x = axis.to_string();
            }
            if request != asked {
                (runs, said) = runs::load(locations, &request)?;
            }
        }
        warnings.extend(said);
        let Request { x, mut metrics } = request;
        let lacking = lacking(&runs);
        if let Some(&first) = lacking.first() {
            let can_go_on = options.metrics.is_empty() && lacking.len() < metrics.len();
            ensure!(can_go_on, explain_absence(&runs, &present, &metrics[first], &x));
        }
        for index in lacking.into_iter().rev() {
            metrics.remove(index);
            runs.iter_mut().for_each(|run| drop(run.series.remove(index)));
        }
        Self::combine(runs, x, metrics, options, warnings)
    }

    fn combine(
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
        group::assign(&mut runs, options, warnings)?;
        let panels = distinct(runs.iter().map(|run| &run.panel));
        let groups = relabel(&mut runs, &options.labels)?;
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
        let order = |a: &Option<f64>, b: &Option<f64>| a.unwrap_or(0.0).total_cmp(&b.unwrap_or(0.0));
        let values = runs.iter().map(|run| run.against).sorted_by(order).dedup().collect_vec();
        for (metric, panel, group, &against) in
            iproduct!(0..metrics.len(), 0..panels.len(), 0..groups.len(), &values)
        {
            let name = &metrics[metric];
            let (mut series, members): (Vec<_>, Vec<_>) = runs
                .iter_mut()
                .filter(|run| {
                    run.panel == panels[panel] && run.group == groups[group] && run.against == against
                })
                .map(|run| (std::mem::take(&mut run.series[metric]), &*run))
                .filter(|(series, _)| !series.is_empty())
                .unzip();
            if members.is_empty() {
                continue;
            }
            let thins_at =
                warn_of_early_ends(&members, &series, &x, warnings).filter(|_| !options.common_range);
            let (score, stage) = score::final_score(&members, &series, name, options);
            if let Some(smoothing) = options.smoothing {
                if series.iter().any(|series| smooth::suited(smoothing, series.len()) != smoothing) {
                    warnings.push(format!(
                        "{name} has few points, so each run is smoothed over a quarter of its own at most"
                    ));
                }
                series
                    .par_iter_mut()
                    .for_each(|series| smooth(smooth::suited(smoothing, series.len()), series));
            }
            let threshold = options.threshold.filter(|_| metric == 0);
            let time_to_threshold =
                threshold.map(|level| score::time_to_threshold(&series, level, options.lower_is_better));
            let episodes = fewest_episodes(&members).filter(|_| names::plain(name) == "val_success");
            let widen = |estimate: Estimate| {
                episodes.map_or(estimate, |episodes| estimate.with_episodes(episodes, options.confidence.0))
            };
            let priors: Option<f64> = members.iter().map(|run| progress::prior_level(&run.path, name)).sum();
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
                against,
                runs: members.len(),
                priors: Series::new(),
                aligned,
                thins_at,
                prior: priors.map(|sum| sum / members.len() as f64),
                is_widened: episodes.is_some(),
                score: widen(score),
                stage,
                time_to_threshold,
            });
        }
        *warnings = warnings.drain(..).unique().collect();
        Ok(Self { options: options.clone(), x, are_final: false, metrics, panels, groups, curves, runs })
    }

    /// Words for a metric. Other tools' `return` may be of training or of evaluation, so it is not called either.
    fn label(&self, metric: &str) -> String {
        let label = names::label(metric);
        let is_ours = self.runs.iter().all(|run| progress::is_ours(&run.path));
        match (self.are_final, is_of_training(metric) && is_ours) {
            (false, false) => label,
            (false, true) => format!("Training {}", label.to_lowercase()),
            (true, false) => format!("Final {}", label.to_lowercase()),
            (true, true) => format!("Final training {}", label.to_lowercase()),
        }
    }
}

/// Whether our runs take this metric from their training episodes.
fn is_of_training(metric: &str) -> bool {
    [names::RETURN, "success", "score"].contains(&&*names::plain(metric))
}

/// The fewest episodes behind a point of validation, if every run says. The last point may be the summary's.
fn fewest_episodes(runs: &[&Run]) -> Option<f64> {
    let mut fewest = f64::MAX;
    for (run, key) in iproduct!(runs, ["train.validation_episodes", "eval.episodes"]) {
        fewest = fewest.min(run.settings.get(key)?.parse().ok()?);
    }
    (fewest >= 1.0).then_some(fewest)
}

/// Lists the metrics of which no run has a value.
fn lacking(runs: &[Run]) -> Vec<usize> {
    let is_lacking =
        |&metric: &usize| runs.iter().flat_map(|run| &run.series[metric]).all(|point| point.1.is_nan());
    (0..runs[0].series.len()).filter(is_lacking).collect()
}

pub fn distinct(names: impl Iterator<Item = impl ToString>) -> Vec<String> {
    names.map(|name| name.to_string()).unique().sorted_by(|a, b| names::natural_order(a, b)).collect()
}

/// Returns the groups in the legend's order.
pub fn relabel(runs: &mut [Run], labels: &[String]) -> Result<Vec<String>> {
    let groups = distinct(runs.iter().map(|run| &run.group));
    if labels.is_empty() {
        return Ok(groups);
    }
    ensure!(
        labels.len() == groups.len() && labels.iter().all_unique(),
        "give a different --label for each of the {} groups, in this order: {}",
        groups.len(),
        groups.join("; ")
    );
    for run in runs {
        run.group = labels[groups.iter().position(|group| *group == run.group).unwrap_or_default()].clone();
    }
    Ok(labels.to_vec())
}

fn explain_absence(runs: &[Run], present: &[String], metric: &str, x: &str) -> String {
    let paths = first_of(distinct(runs.iter().map(|run| run.path.display())), NAMED);
    let names = first_of(present, OFFERED);
    if present.is_empty() {
        format!("found no points in {paths}: nothing has been logged there yet")
    } else if names::find(metric, present).is_none() {
        format!("found no metric {metric} in {paths}; choose a --metric from: {names}")
    } else {
        format!(
            "found no values of {metric} against {x} in {paths}; \
             choose another --metric or --x (the names there are {names}), or wait until some are logged"
        )
    }
}

/// Also empties a series that is all gaps, so that it counts as no run.
fn warn_of_missing_values(runs: &mut [Run], index: usize, metric: &str, x: &str, warnings: &mut Vec<String>) {
    let mut lacking = Vec::new();
    let mut gapped = Vec::new();
    for run in runs {
        let count = run.series[index].len();
        let gaps = run.series[index].iter().filter(|point| point.1.is_nan()).collect_vec();
        if gaps.len() == count {
            lacking.push(run.title());
            run.series[index].clear();
        } else if let Some((first, _)) = gaps.first() {
            gapped.push(format!(
                "{} ({} of {count} points, the first at {x} {first})",
                run.title(),
                gaps.len()
            ));
        }
    }
    if !lacking.is_empty() {
        warnings.push(format!("left out for lack of {metric} against {x}: {}", first_of(&lacking, NAMED)));
    }
    if !gapped.is_empty() {
        warnings.push(format!(
            "{metric} is NaN or infinite, which leaves a gap, in {}",
            first_of(&gapped, NAMED)
        ));
    }
}

/// Returns the first end, if any is early.
fn warn_of_early_ends(runs: &[&Run], series: &[Series], x: &str, warnings: &mut Vec<String>) -> Option<f64> {
    let ends = series.iter().map(|own| own[own.len() - 1].0);
    let start = series.iter().map(|own| own[0].0).reduce(f64::min)?;
    let (first, last) = ends.clone().minmax().into_option()?;
    let early = runs.iter().zip(ends).filter(|(_, end)| last - end > RAGGED_SHARE * (last - start));
    let early =
        early.map(|(run, end)| format!("{} ends early at {}", run.title(), rounded(end))).collect_vec();
    if early.is_empty() {
        return None;
    }
    warnings.push(format!("{} of {} {x}; no run is extended", first_of(&early, NAMED), rounded(last)));
    Some(first)
}

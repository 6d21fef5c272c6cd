//! Finds runs, ours and other tools', and reads their curves.

mod convert;
mod discover;
pub mod metrics;
mod metrics_table;
mod monitor;
pub mod names;
pub mod progress;
mod settings;
mod split;
mod table;
mod tensorboard;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use rayon::prelude::*;

pub use discover::{RunLocation, discover};
pub use settings::{CHANGE_THE_RETURN, Settings, shorten_paths};

/// This many points take about 800 MB.
const MOST_POINTS: usize = 50_000_000;
/// Each reader holds a whole run, so many cores would otherwise mean much memory.
const READ_AT_ONCE: usize = 16;

/// `(x, value)`, with x finite and rising. A NaN value is a gap.
pub type Series = Vec<(f64, f64)>;

/// What to read from each run.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub x: &'a str,
    pub metrics: &'a [String],
}

pub struct Run {
    pub path: PathBuf,
    /// The folders from the one that all runs share down to this run; never empty.
    pub name: Vec<String>,
    pub settings: Option<Settings>,
    pub task: Option<String>,
    /// One for each metric asked for; empty if the run lacks it.
    pub series: Vec<Series>,
    /// Every column or tag that the run has.
    pub present: Vec<String>,
}

impl Run {
    pub fn title(&self) -> String {
        self.name[usize::from(self.name.len() > 1)..].join("/")
    }
}

/// One run as one source holds it.
#[derive(Default)]
struct Log {
    /// Tells apart the runs of a table that holds several.
    name: Vec<String>,
    task: Option<String>,
    series: Vec<Series>,
    present: Vec<String>,
}

/// The files of a run that are read together.
enum Source {
    Events(Vec<PathBuf>),
    Monitors(Vec<PathBuf>),
    Table(PathBuf),
}

impl Source {
    fn files(&self) -> &[PathBuf] {
        match self {
            Self::Events(files) | Self::Monitors(files) => files,
            Self::Table(file) => std::slice::from_ref(file),
        }
    }

    fn read(&self, request: Request, warnings: &mut Vec<String>) -> Result<Vec<Log>> {
        match self {
            Self::Events(files) => tensorboard::read(files, request, warnings).map(|log| vec![log]),
            Self::Monitors(files) => monitor::read(files, request, warnings).map(|log| vec![log]),
            Self::Table(file) => table::read(file, request, warnings),
        }
    }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

pub fn load(locations: &[RunLocation], request: Request, warnings: &mut Vec<String>) -> Result<Vec<Run>> {
    let points = AtomicUsize::new(0);
    let read = |location: &RunLocation| -> Result<(Vec<Run>, Vec<String>)> {
        let mut warnings = Vec::new();
        let runs = load_location(location, request, &mut warnings)?;
        let count = runs.iter().flat_map(|run| &run.series).map(Vec::len).sum();
        check_size(points.fetch_add(count, Ordering::Relaxed) + count)?;
        Ok((runs, warnings))
    };
    let mut runs = Vec::new();
    for batch in locations.chunks(READ_AT_ONCE) {
        // Gathering every result first makes the error the same whatever the threads do.
        for loaded in batch.par_iter().map(read).collect::<Vec<_>>() {
            let (found, said) = loaded?;
            runs.extend(found);
            warnings.extend(said);
        }
    }
    settings::shorten_their_paths(runs.iter_mut().filter_map(|run| run.settings.as_mut()).collect());
    Ok(runs)
}

fn check_size(points: usize) -> Result<()> {
    ensure!(points <= MOST_POINTS, "the runs hold over {MOST_POINTS} points; plot fewer runs or metrics");
    Ok(())
}

/// Takes each metric from the first of the location's sources that has it.
fn load_location(location: &RunLocation, request: Request, warnings: &mut Vec<String>) -> Result<Vec<Run>> {
    let mut logs: Vec<Log> = Vec::new();
    for source in &location.sources {
        if logs.first().is_some_and(|log| log.series.iter().all(|series| !series.is_empty())) {
            break;
        }
        for log in source.read(request, warnings)? {
            let Some(known) = logs.iter_mut().find(|known| known.name == log.name) else {
                logs.push(log);
                continue;
            };
            known.present.extend(log.present);
            known.task = known.task.take().or(log.task);
            for (kept, series) in known.series.iter_mut().zip(log.series).filter(|pair| pair.0.is_empty()) {
                *kept = series;
            }
        }
    }
    for (series, metric) in logs.iter_mut().take(1).flat_map(|log| log.series.iter_mut().zip(request.metrics))
    {
        metrics::add_last_validation(&location.path, request.x, metric, series);
    }
    let settings = Settings::read(&location.path, warnings);
    let run = |log: Log| Run {
        path: location.path.clone(),
        name: [&location.name[..], &log.name].concat(),
        task: settings.as_ref().and_then(Settings::task).or(log.task),
        settings: settings.clone(),
        series: log.series,
        present: log.present,
    };
    Ok(logs.into_iter().map(run).collect())
}

/// Sorts points by x and leaves one at each; returns whether any x came more than once.
///
/// Values logged in a row at one x, as when episodes end together, give their mean. An x that comes
/// again later marks a restart, and the later value wins.
fn sort_and_merge(points: &mut Series) -> bool {
    let logged = points.len();
    if !points.is_sorted_by(|a, b| a.0 < b.0) {
        let mean = |same: &[(f64, f64)]| same.iter().map(|point| point.1).sum::<f64>() / same.len() as f64;
        *points = points.chunk_by(|a, b| a.0 == b.0).rev().map(|same| (same[0].0, mean(same))).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points.dedup_by_key(|point| point.0);
    }
    points.iter_mut().filter(|point| point.1.is_infinite()).for_each(|point| point.1 = f64::NAN);
    points.shrink_to_fit();
    points.len() < logged
}

fn repeat_warning(path: &Path, metric: &str) -> String {
    format!(
        "{}: {metric} has several values at one x; those in a row are averaged, and otherwise the later wins",
        path.display()
    )
}

/// The value at `x`, on a straight line between its neighbours; `None` outside the series.
pub fn value_at(series: &[(f64, f64)], x: f64) -> Option<f64> {
    let next = series.partition_point(|point| point.0 < x);
    let &(right, after) = series.get(next)?;
    if right == x {
        return Some(after);
    }
    let (left, before) = series[next.checked_sub(1)?];
    Some(before + (after - before) * ((x - left) / (right - left)))
}

//! Finds runs, ours and other tools', and reads their curves.

mod convert;
mod discover;
pub mod metrics;
mod metrics_table;
mod monitor;
pub mod names;
pub mod progress;
mod run;
pub mod saved;
mod settings;
mod split;
mod table;
mod tensorboard;

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use rayon::prelude::*;

use discover::Source;
pub use discover::{RunLocation, discover};
pub use run::{Request, Run, Series, shared_length, sort_by_x, title, value_at};
pub use settings::{CHANGE_THE_RETURN, Settings, TASK_KEYS, is_incidental, short_name, shorten_paths};

/// Each reader holds a whole run, so many cores would otherwise mean much memory.
const READ_AT_ONCE: usize = 16;

/// Returns the runs, and the warnings that reading them gave.
pub fn load(locations: &[RunLocation], request: &Request) -> Result<(Vec<Run>, Vec<String>)> {
    let points = AtomicUsize::new(0);
    let read = |location| {
        let mut warnings = Vec::new();
        let runs = load_location(location, request, &mut warnings)?;
        let count = runs.iter().flat_map(|run| &run.series).map(Vec::len).sum();
        run::check_size(points.fetch_add(count, Ordering::Relaxed) + count).map(|()| (runs, warnings))
    };
    let mut runs = Vec::new();
    let mut warnings = Vec::new();
    for batch in locations.chunks(READ_AT_ONCE) {
        // Gathering every result first makes the error the same whatever the threads do.
        for loaded in batch.par_iter().map(read).collect::<Vec<_>>() {
            let (found, said) = loaded?;
            runs.extend(found);
            warnings.extend(said);
        }
    }
    settings::shorten_their_paths(runs.iter_mut().map(|run| &mut run.settings));
    Ok((runs, warnings))
}

/// Takes each metric from the first of the location's sources that has it.
fn load_location(location: &RunLocation, request: &Request, warnings: &mut Vec<String>) -> Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    for files in location.files.chunk_by(|a, b| Source::of(a) == Source::of(b)) {
        if runs.first().is_some_and(|run| !run.series.iter().any(Vec::is_empty)) {
            break;
        }
        let found = match Source::of(&files[0]) {
            Source::Events => vec![tensorboard::read(files, request, warnings)?],
            Source::Monitors => vec![monitor::read(files, request, warnings)?],
            _ => table::read(&files[0], request, warnings)?,
        };
        for run in found {
            let Some(known) = runs.iter_mut().find(|known| known.name == run.name) else {
                runs.push(run);
                continue;
            };
            known.present.extend(run.present);
            known.task = known.task.take().or(run.task);
            for (kept, series) in known.series.iter_mut().zip(run.series).filter(|pair| pair.0.is_empty()) {
                *kept = series;
            }
        }
    }
    for (series, metric) in runs[0].series.iter_mut().zip(&request.metrics) {
        progress::add_last_validation(&location.path, &request.x, metric, series);
    }
    let settings = Settings::read(&location.path, warnings);
    let located = |run: Run| Run {
        path: location.path.clone(),
        name: [location.name.clone(), run.name].concat(),
        task: settings.task().or(run.task),
        settings: settings.clone(),
        ..run
    };
    Ok(runs.into_iter().map(located).collect())
}

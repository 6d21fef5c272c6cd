//! Curves from Stable-Baselines3's monitor files, one row for each episode.
//!
//! The files of a folder are the workers of one run. As in its `load_results`, their episodes are
//! put in the order in which they ended, and steps are the running sum of their lengths.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde_json::Value;
use zpolicy_files::cannot_read;

use super::metrics_table::MetricsTable;
use super::names;
use super::run::{Request, Run, sort_and_merge};

struct Episode {
    /// The time at which it ended, on the clock that all workers share.
    time: f64,
    length: f64,
    /// Each metric, then the column that the request may name as x.
    values: Vec<Option<f64>>,
}

/// Whether a table has a monitor's columns and no count of steps, whatever its name is.
pub fn has_its_columns(table: &MetricsTable) -> bool {
    let has = |name| names::find(name, &table.header).is_some();
    has("r") && has("l") && has("t") && !has(names::STEPS)
}

pub fn read(files: &[PathBuf], request: &Request, warnings: &mut Vec<String>) -> Result<Run> {
    let mut run = Run::empty(request);
    let worker =
        |path: &PathBuf| read_worker(path, request, &mut run, warnings).with_context(|| cannot_read(path));
    let workers: Vec<_> = files.iter().map(worker).try_collect()?;
    let first_start = workers.iter().filter_map(|(start, _)| *start).fold(f64::INFINITY, f64::min);
    let mut episodes = Vec::new();
    for (start, ended) in workers {
        let delay = start.map_or(0.0, |start| start - first_start);
        episodes.extend(ended.into_iter().map(|episode| Episode { time: episode.time + delay, ..episode }));
    }
    episodes.sort_by(|a, b| a.time.total_cmp(&b.time));

    let axis = names::axis_of(&request.x);
    let mut steps = 0.0;
    for (episode, number) in episodes.iter().zip(1..) {
        steps += episode.length;
        let x = match axis {
            Some(names::STEPS) => Some(steps),
            Some(names::EPISODES) => Some(number.into()),
            Some(names::SECONDS) => Some(episode.time),
            _ => episode.values[request.metrics.len()].filter(|x| x.is_finite()),
        };
        for (series, value) in run.series.iter_mut().zip(&episode.values) {
            series.extend(x.zip(*value));
        }
    }
    for series in &mut run.series {
        sort_and_merge(series);
    }
    Ok(run)
}

/// Returns when the worker started, and its episodes on its own clock.
fn read_worker(
    path: &Path,
    request: &Request,
    run: &mut Run,
    warnings: &mut Vec<String>,
) -> Result<(Option<f64>, Vec<Episode>)> {
    let table = MetricsTable::open(path)?;
    if table.header.is_empty() {
        return Ok((None, Vec::new()));
    }
    let facts = table.csv.preamble().lines().find_map(|line| {
        serde_json::Deserializer::from_str(line.strip_prefix('#')?).into_iter::<Value>().next()?.ok()
    });
    let facts = facts.unwrap_or_default();
    // A monitor around a vector of environments writes the word None.
    run.task = facts["env_id"].as_str().filter(|name| *name != "None").map(str::to_owned);
    run.present.extend(table.present());

    let (Some(time), Some(length)) = (table.column("t")?, table.column("l")?) else {
        bail!("a monitor file has the columns r, l and t; rename it to read it as a plain table");
    };
    let wanted: Vec<_> =
        request.metrics.iter().chain([&request.x]).map(|name| table.column(name)).try_collect()?;
    let columns = [time, length].iter().chain(wanted.iter().flatten()).copied().collect_vec();
    let read = table.read(&columns, &mut [], warnings)?;

    let mut episodes = Vec::new();
    let mut earlier = 0.0;
    let mut latest = f64::MIN;
    for (row, line) in read.lines.iter().enumerate() {
        let mut cells = read.numbers.iter().map(|column| column[row]);
        let mut required = || cells.next()?.filter(|value| value.is_finite());
        let (Some(time), Some(length)) = (required(), required()) else {
            bail!("line {line} lacks the episode's length l or time t; mend or remove the line");
        };
        // A resumed run appends to its file, with a clock that begins again.
        if time < latest {
            earlier += latest;
        }
        latest = time;
        let values = wanted.iter().map(|column| column.and_then(|_| cells.next()?)).collect();
        episodes.push(Episode { time: earlier + time, length, values });
    }
    Ok((facts["t_start"].as_f64(), episodes))
}

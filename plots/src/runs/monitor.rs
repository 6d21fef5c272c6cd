//! Curves from Stable-Baselines3's monitor files, one row for each episode.
//!
//! The files of a folder are the workers of one run. As in its `load_results`, their episodes are
//! put in the order in which they ended, and steps are the running sum of their lengths.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::metrics_table::MetricsTable;
use super::{Log, Request, cannot_read, names, sort_and_merge};

struct Episode {
    /// The time at which it ended, on the clock that all workers share.
    time: f64,
    length: f64,
    /// Each metric, then the column that the request may name as x.
    values: Vec<Option<f64>>,
}

/// Whether a table has a monitor's columns and no count of steps, whatever its name is.
pub fn has_its_columns(table: &MetricsTable) -> bool {
    ["r", "l", "t"].iter().all(|name| names::find(name, &table.header).is_some())
        && names::find(names::STEPS, &table.header).is_none()
}

pub fn read(files: &[PathBuf], request: Request, warnings: &mut Vec<String>) -> Result<Log> {
    let mut log = Log { series: vec![Vec::new(); request.metrics.len()], ..Log::default() };
    let mut workers = Vec::new();
    for path in files {
        workers.push(read_worker(path, request, &mut log, warnings).with_context(|| cannot_read(path))?);
    }
    let first_start = workers.iter().filter_map(|(start, _)| *start).fold(f64::INFINITY, f64::min);
    let mut episodes = Vec::new();
    for (start, ended) in workers {
        let delay = start.map_or(0.0, |start| start - first_start);
        episodes.extend(ended.into_iter().map(|episode| Episode { time: episode.time + delay, ..episode }));
    }
    episodes.sort_by(|a, b| a.time.total_cmp(&b.time));

    let mut steps = 0.0;
    for (index, episode) in episodes.iter().enumerate() {
        steps += episode.length;
        let x = match names::axis_of(request.x) {
            Some(names::STEPS) => Some(steps),
            Some(names::EPISODES) => Some((index + 1) as f64),
            Some(names::SECONDS) => Some(episode.time),
            _ => episode.values[request.metrics.len()].filter(|x| x.is_finite()),
        };
        for (series, value) in log.series.iter_mut().zip(&episode.values) {
            series.extend(x.zip(*value));
        }
    }
    for series in &mut log.series {
        sort_and_merge(series);
    }
    Ok(log)
}

/// Returns when the worker started, and its episodes on its own clock.
fn read_worker(
    path: &Path,
    request: Request,
    log: &mut Log,
    warnings: &mut Vec<String>,
) -> Result<(Option<f64>, Vec<Episode>)> {
    let table = MetricsTable::open(path)?;
    if table.header.is_empty() {
        return Ok((None, Vec::new()));
    }
    let facts = table.preamble().lines().find_map(|line| {
        serde_json::Deserializer::from_str(line.strip_prefix('#')?).into_iter::<Value>().next()?.ok()
    });
    let facts = facts.unwrap_or_default();
    // A monitor around a vector of environments writes the word None.
    log.task = facts["env_id"].as_str().filter(|name| *name != "None").map(str::to_owned);
    log.present.extend(table.header.iter().filter(|name| !name.is_empty()).cloned());

    let (Some(time), Some(length)) = (table.column("t")?, table.column("l")?) else {
        bail!("a monitor file has the columns r, l and t; rename it to read it as a plain table");
    };
    let names = request.metrics.iter().map(String::as_str).chain([request.x]);
    let wanted = names.map(|name| table.column(name)).collect::<Result<Vec<_>>>()?;
    let columns: Vec<usize> = [time, length].into_iter().chain(wanted.iter().flatten().copied()).collect();
    let read =
        table.read(&columns, &mut |fault| warnings.push(format!("{}: {fault}", path.display())), |_| {})?;

    let episode = |(row, line): (usize, &usize)| {
        let mut cells = read.numbers.iter().map(|column| column[row]);
        let mut required = || cells.next().flatten().filter(|value| value.is_finite());
        let (Some(time), Some(length)) = (required(), required()) else {
            bail!("line {line} lacks the episode's length l or time t; mend or remove the line");
        };
        Ok(Episode {
            time,
            length,
            values: wanted.iter().map(|column| column.and_then(|_| cells.next()?)).collect(),
        })
    };
    let mut episodes = read.lines.iter().enumerate().map(episode).collect::<Result<Vec<_>>>()?;
    // A resumed run appends to its file, with a clock that begins again.
    let mut earlier = 0.0;
    let mut latest = f64::MIN;
    for episode in &mut episodes {
        if episode.time < latest {
            earlier += latest;
        }
        (latest, episode.time) = (episode.time, earlier + episode.time);
    }
    Ok((facts["t_start"].as_f64(), episodes))
}

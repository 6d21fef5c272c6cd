//! Curves from a CSV file: our `metrics.csv`, or any table with a header.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};
use zpolicy_files::cannot_read;

use super::metrics_table::{Columns, MetricsTable};
use super::run::{MOST_RUNS, Request, Run, repeat_warning, sort_and_merge};
use super::split::{self, Categorical};
use super::{monitor, names};

/// A time beyond this many seconds (30 years) is a date, and not the time that a run has taken.
const LONGEST_RUN: f64 = 1e9;

pub fn read(path: &Path, request: &Request, warnings: &mut Vec<String>) -> Result<Vec<Run>> {
    let table = MetricsTable::open(path).with_context(|| cannot_read(path))?;
    if monitor::has_its_columns(&table) {
        return Ok(vec![monitor::read(&[path.to_owned()], request, warnings)?]);
    }
    // A chart that Weights & Biases exported has the x axis, and then `RUN - METRIC` with its `__MIN` and `__MAX`.
    let exported = table.header.iter().filter_map(|name| name.strip_suffix("__MIN")?.rsplit_once(" - "));
    let exported = exported.collect_vec();
    if exported.is_empty() {
        return curves(&table, request, warnings).with_context(|| cannot_read(path));
    }
    let mut runs = Vec::new();
    for columns in exported.chunk_by(|a, b| a.0 == b.0) {
        let name = columns[0].0;
        let metrics = columns.iter().map(|(_, metric)| metric.to_string()).collect_vec();
        let mut own = request.clone();
        for wanted in &mut own.metrics {
            if let Some(at) = names::find(wanted, &metrics) {
                *wanted = format!("{name} - {}", metrics[at]);
            }
        }
        // Each run's column is empty at the others' steps, which is no fault.
        for run in curves(&table, &own, &mut Vec::new()).with_context(|| cannot_read(path))? {
            runs.push(Run {
                name: vec![name.to_owned()],
                present: [&table.header[..1], &metrics].concat(),
                ..run
            });
        }
    }
    Ok(runs)
}

fn curves(table: &MetricsTable, request: &Request, warnings: &mut Vec<String>) -> Result<Vec<Run>> {
    let empty = Run { present: table.present(), ..Run::empty(request) };
    let metrics: Vec<_> = request.metrics.iter().map(|metric| table.column(metric)).try_collect()?;
    let Some(x) = table.column(&request.x)?.filter(|_| metrics.iter().any(Option::is_some)) else {
        return Ok(vec![empty]);
    };
    let x_name = &table.header[x];
    let columns = [x].iter().chain(metrics.iter().flatten()).copied().collect_vec();
    let find = |name: &&str| names::find(name, &table.header).filter(|column| !columns.contains(column));
    let task = names::TASK_COLUMNS.iter().find_map(find);
    let known = task.into_iter().chain(names::GROUP_COLUMNS.iter().filter_map(find));
    let mut keys = known.map(Categorical::new).collect_vec();
    let Columns { lines, numbers } = table.read(&columns, &mut keys, warnings)?;
    let xs = &numbers[0];
    let too_many = format!("its rows name over {MOST_RUNS} runs; keep fewer");
    ensure!(keys.iter().all(|key| key.rows.len() == xs.len()), too_many);
    if split::repeated(&keys, xs) > 0 {
        let others = table.header.iter().positions(|name| names::is_measurement(name));
        let mut others =
            others.filter(|column| !columns.contains(column)).map(Categorical::new).collect_vec();
        table.read(&[x], &mut others, &mut Vec::new())?;
        others.retain(|other| other.rows.len() == xs.len() && other.names.len() > 1);
        split::add_settings(&mut keys, others, xs);
    }
    let owners = split::owners(&keys, xs.len());

    let mut runs = Vec::new();
    for (row, _) in owners.iter().enumerate().unique_by(|&(_, owner)| owner) {
        ensure!(runs.len() < MOST_RUNS, too_many);
        let part = |key: &Categorical| match (&table.header[key.column], key.name(row)) {
            (_, "") => None,
            (title, cell) if names::plain(title) == "seed" => Some(format!("seed_{cell}")),
            (title, cell) if names::is_measurement(title) => Some(format!("{title}={cell}")),
            (_, cell) => Some(cell.to_owned()),
        };
        let task = task.map(|_| keys[0].name(row).to_owned());
        runs.push(Run { task, name: keys.iter().filter_map(part).collect(), ..empty.clone() });
    }
    if runs.is_empty() {
        runs.push(empty);
    }
    // Offline training takes no step and no episode, so on those axes only its last value stands.
    let was_offline = table.header.iter().any(|name| name == names::OFFLINE_STEPS);
    let x_if_empty = (x_name == names::OFFLINE_STEPS).then_some(0.0);
    for (metric, values) in metrics.iter().positions(Option::is_some).zip(&numbers[1..]) {
        let name = &request.metrics[metric];
        let mut unplaced = None;
        for (x, value, &owner, line) in izip!(xs, values, &owners, &lines) {
            match (x.filter(|x| x.is_finite()).or(x_if_empty), value) {
                (Some(x), Some(value)) => {
                    let series = &mut runs[owner].series[metric];
                    series.pop_if(|last| was_offline && last.0 == x);
                    series.push((x, *value));
                }
                (None, Some(_)) => unplaced = unplaced.or(Some(line)),
                _ => {}
            }
        }
        if let Some(line) = unplaced {
            warnings.push(format!(
                "{}: values of {name} with no {x_name} are left out, the first on line {line}",
                table.path.display()
            ));
        }
        if runs.iter_mut().fold(false, |repeats, run| repeats | sort_and_merge(&mut run.series[metric])) {
            warnings.push(repeat_warning(table.path, name));
        }
    }
    if names::axis_of(x_name) == Some(names::SECONDS) {
        runs.iter_mut().for_each(start_clock_at_zero);
    }
    Ok(runs)
}

fn start_clock_at_zero(run: &mut Run) {
    let start = run.series.iter().filter_map(|series| Some(series.first()?.0)).fold(f64::INFINITY, f64::min);
    if start > LONGEST_RUN {
        run.series.iter_mut().flatten().for_each(|point| point.0 -= start);
    }
}

//! Curves from a CSV file: our `metrics.csv`, or any table with a header.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::metrics_table::{Columns, MetricsTable};
use super::split::{self, Categorical};
use super::{Log, Request, cannot_read, monitor, names, repeat_warning, sort_and_merge};

const MOST_RUNS: usize = 2000;
/// A time beyond this many seconds (30 years) is a date, and not the time that a run has taken.
const LONGEST_RUN: f64 = 1e9;

pub fn read(path: &Path, request: Request, warnings: &mut Vec<String>) -> Result<Vec<Log>> {
    let table = MetricsTable::open(path).with_context(|| cannot_read(path))?;
    if monitor::has_its_columns(&table) {
        return Ok(vec![monitor::read(&[path.to_owned()], request, warnings)?]);
    }
    let exported = exported_runs(&table.header);
    if exported.is_empty() {
        return curves(&table, path, request, warnings).with_context(|| cannot_read(path));
    }
    let mut logs = Vec::new();
    for (run, metrics) in exported {
        let column = |wanted: &String| {
            names::find(wanted, &metrics).map_or(wanted.clone(), |at| format!("{run} - {}", metrics[at]))
        };
        let own = Request { x: request.x, metrics: &Vec::from_iter(request.metrics.iter().map(column)) };
        // Each run's column is empty at the others' steps, which is no fault.
        let found = curves(&table, path, own, &mut Vec::new()).with_context(|| cannot_read(path))?;
        let present = [&table.header[..1], &metrics].concat();
        logs.extend(found.into_iter().map(|log| Log {
            name: vec![run.to_owned()],
            present: present.clone(),
            ..log
        }));
    }
    Ok(logs)
}

/// Each run of a chart that Weights & Biases exported, with its metrics. Its columns are the x axis, and
/// then `RUN - METRIC`, each with its `__MIN` and `__MAX`.
fn exported_runs(header: &[String]) -> Vec<(&str, Vec<String>)> {
    let columns = header.iter().filter_map(|name| name.strip_suffix("__MIN")?.rsplit_once(" - "));
    let columns: Vec<_> = columns.collect();
    let runs = columns.chunk_by(|a, b| a.0 == b.0);
    runs.map(|own| (own[0].0, own.iter().map(|(_, metric)| (*metric).to_owned()).collect())).collect()
}

fn labels(
    table: &MetricsTable,
    columns: &[usize],
    keys: &[usize],
    warn: &mut dyn FnMut(String),
) -> Result<(Columns, Vec<Categorical>)> {
    let mut labels = Vec::from_iter(keys.iter().map(|_| Categorical::default()));
    let read = table.read(columns, warn, |row| {
        // A column with more values than there may be runs is no setting, and is not read on.
        for (labels, &column) in
            labels.iter_mut().zip(keys).filter(|(labels, _)| labels.names.len() <= MOST_RUNS)
        {
            labels.add(row.get(column).unwrap_or_default());
        }
    })?;
    Ok((read, labels))
}

fn curves(
    table: &MetricsTable,
    path: &Path,
    request: Request,
    warnings: &mut Vec<String>,
) -> Result<Vec<Log>> {
    let present: Vec<String> = table.header.iter().filter(|name| !name.is_empty()).cloned().collect();
    let empty = || Log {
        series: vec![Vec::new(); request.metrics.len()],
        present: present.clone(),
        ..Log::default()
    };
    let metrics = request.metrics.iter().map(|metric| table.column(metric)).collect::<Result<Vec<_>>>()?;
    let Some(x) = table.column(request.x)?.filter(|_| metrics.iter().any(Option::is_some)) else {
        return Ok(vec![empty()]);
    };

    let columns: Vec<usize> = [x].into_iter().chain(metrics.iter().flatten().copied()).collect();
    let find = |name: &&str| names::find(name, &table.header).filter(|column| !columns.contains(column));
    let task = names::TASK_COLUMNS.iter().find_map(find);
    let keys: Vec<usize> = task.into_iter().chain(names::GROUP_COLUMNS.iter().filter_map(find)).collect();
    let (read, known) =
        labels(table, &columns, &keys, &mut |fault| warnings.push(format!("{}: {fault}", path.display())))?;
    let rows = read.lines.len();
    let too_many = || format!("its rows name over {MOST_RUNS} runs; keep fewer");
    ensure!(known.iter().all(|labels| labels.rows.len() == rows), too_many());
    let mut keys: Vec<_> = keys.into_iter().zip(known).collect();
    let owners_by =
        |keys: &[(usize, Categorical)]| split::owners(&Vec::from_iter(keys.iter().map(|key| &key.1)), rows);
    if split::repeated(&owners_by(&keys), &read.numbers[0]) > 0 {
        let is_other = |column: &usize| {
            !columns.contains(column)
                && keys.iter().all(|key| key.0 != *column)
                && names::is_measurement(&table.header[*column])
        };
        let others: Vec<_> = (0..table.header.len()).filter(is_other).collect();
        let found = others.iter().copied().zip(labels(table, &columns[..1], &others, &mut drop)?.1);
        let others: Vec<_> =
            found.filter(|(_, labels)| labels.rows.len() == rows && labels.names.len() > 1).collect();
        let [known, candidates] = [&keys, &others].map(|all| Vec::from_iter(all.iter().map(|key| &key.1)));
        let chosen = split::settings(&known, &candidates, &read.numbers[0]);
        keys.extend(others.into_iter().enumerate().filter(|(at, _)| chosen.contains(at)).map(|(_, key)| key));
    }
    let owners = owners_by(&keys);
    let count = owners.iter().max().map_or(1, |last| last + 1);
    ensure!(count <= MOST_RUNS, too_many());

    let mut logs: Vec<Log> = (0..count).map(|_| empty()).collect();
    let mut named = 0;
    for (row, &run) in owners.iter().enumerate() {
        if run < named {
            continue;
        }
        let cell = |labels: &Categorical| labels.names[labels.rows[row] as usize].clone();
        let part = |(column, labels): &(usize, Categorical)| match (&table.header[*column], cell(labels)) {
            (_, cell) if cell.is_empty() => None,
            (title, cell) if names::plain(title) == "seed" => Some(format!("seed_{cell}")),
            (title, cell) if names::is_measurement(title) => Some(format!("{title}={cell}")),
            (_, cell) => Some(cell),
        };
        (logs[run].task, logs[run].name, named) =
            (task.map(|_| cell(&keys[0].1)), keys.iter().filter_map(part).collect(), run + 1);
    }
    let found = metrics.iter().enumerate().filter(|(_, column)| column.is_some());
    for ((metric, _), values) in found.zip(&read.numbers[1..]) {
        let name = &request.metrics[metric];
        for ((x, value), &owner) in read.numbers[0].iter().zip(values).zip(&owners) {
            logs[owner].series[metric].extend(x.filter(|x| x.is_finite()).zip(*value));
        }
        let is_unplaced =
            |&row: &usize| values[row].is_some() && !read.numbers[0][row].is_some_and(f64::is_finite);
        if let Some(row) = (0..values.len()).find(is_unplaced) {
            let path = path.display();
            let x = &table.header[x];
            let line = read.lines[row];
            warnings
                .push(format!("{path}: values of {name} with no {x} are left out, the first on line {line}"));
        }
        if logs
            .iter_mut()
            .map(|log| sort_and_merge(&mut log.series[metric]))
            .filter(|&repeats| repeats)
            .count()
            > 0
        {
            warnings.push(repeat_warning(path, name));
        }
    }
    if names::axis_of(&table.header[x]) == Some(names::SECONDS) {
        logs.iter_mut().for_each(start_clock_at_zero);
    }
    Ok(logs)
}

fn start_clock_at_zero(log: &mut Log) {
    let start = log.series.iter().filter_map(|series| Some(series.first()?.0)).fold(f64::INFINITY, f64::min);
    if start > LONGEST_RUN {
        log.series.iter_mut().flatten().for_each(|point| point.0 -= start);
    }
}

//! Curves from a CSV file: our `metrics.csv`, or any table with a header.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::sheet::Sheet;
use super::{Log, Request, cannot_read, monitor, names, repeat_warning, settle};

const MOST_RUNS: usize = 2000;
/// A time beyond this many seconds (30 years) is a date, and not the time that a run has taken.
const LONGEST_RUN: f64 = 1e9;

pub fn read(path: &Path, request: Request, warnings: &mut Vec<String>) -> Result<Vec<Log>> {
    let sheet = Sheet::open(path).with_context(|| cannot_read(path))?;
    if monitor::has_its_columns(&sheet) {
        return Ok(vec![monitor::read(&[path.to_owned()], request, warnings)?]);
    }
    curves(&sheet, path, request, warnings).with_context(|| cannot_read(path))
}

fn curves(sheet: &Sheet, path: &Path, request: Request, warnings: &mut Vec<String>) -> Result<Vec<Log>> {
    let present: Vec<String> = sheet.header.iter().filter(|name| !name.is_empty()).cloned().collect();
    let empty = || Log {
        series: vec![Vec::new(); request.metrics.len()],
        present: present.clone(),
        ..Log::default()
    };
    let metrics = request.metrics.iter().map(|metric| sheet.column(metric)).collect::<Result<Vec<_>>>()?;
    let Some(x) = sheet.column(request.x)?.filter(|_| metrics.iter().any(Option::is_some)) else {
        return Ok(vec![empty()]);
    };

    let columns: Vec<usize> = [x].into_iter().chain(metrics.iter().flatten().copied()).collect();
    let find = |name: &&str| names::find(name, &sheet.header).filter(|column| !columns.contains(column));
    let task = names::TASK_COLUMNS.iter().find_map(find);
    let keys: Vec<usize> = task.into_iter().chain(names::GROUP_COLUMNS.iter().filter_map(find)).collect();
    let mut runs: HashMap<Vec<String>, usize> = HashMap::new();
    let mut owners = Vec::new();
    let mut warn = |fault| warnings.push(format!("{}: {fault}", path.display()));
    let read = sheet.read(&columns, &mut warn, |row| {
        let key = keys.iter().map(|&column| row.get(column).unwrap_or_default().trim().to_owned()).collect();
        let next = runs.len();
        owners.push(*runs.entry(key).or_insert(next));
    })?;
    ensure!(runs.len() <= MOST_RUNS, "its rows name {} runs; keep at most {MOST_RUNS}", runs.len());

    let mut logs: Vec<Log> = (0..runs.len().max(1)).map(|_| empty()).collect();
    for (key, run) in runs {
        logs[run].task = task.map(|_| key[0].clone());
        let part = |(&column, cell): (&usize, String)| match names::plain(&sheet.header[column]).as_str() {
            "seed" => format!("seed_{cell}"),
            _ => cell,
        };
        logs[run].name = keys.iter().zip(key).filter(|(_, cell)| !cell.is_empty()).map(part).collect();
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
            let (path, x, line) = (path.display(), &sheet.header[x], read.lines[row]);
            warnings
                .push(format!("{path}: values of {name} with no {x} are left out, the first on line {line}"));
        }
        if logs.iter_mut().map(|log| settle(&mut log.series[metric])).filter(|&repeats| repeats).count() > 0 {
            warnings.push(repeat_warning(path, name));
        }
    }
    if names::axis_of(&sheet.header[x]) == Some(names::SECONDS) {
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

//! The report's tables of what each run's folder records.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;
use walkdir::WalkDir;
use zpolicy_files::read_json;

use crate::curves::{differ_in, keys_of};
use crate::output::Table;
use crate::output::number::{decimals_apart, fixed};
use crate::runs::{Run, progress};

const LARGEST_RECORD: u64 = 16 << 20;

/// The files in a run's `eval` folder that have one of `extensions`, by name.
pub fn evaluation_files(run: &Run, extensions: &[&str]) -> Vec<PathBuf> {
    let entries = WalkDir::new(run.path.join("eval")).max_depth(3).sort_by_file_name().into_iter().flatten();
    let is_wanted = |path: &PathBuf| {
        path.is_file() && extensions.iter().any(|wanted| path.extension() == Some(wanted.as_ref()))
    };
    entries.map(walkdir::DirEntry::into_path).filter(is_wanted).collect()
}

fn read_record(path: &Path, warnings: &mut Vec<String>) -> Option<Value> {
    let read = || {
        anyhow::ensure!(path.metadata()?.len() <= LARGEST_RECORD, "it is over {} MB", LARGEST_RECORD >> 20);
        read_json(path)
    };
    read().map_err(|error| warnings.push(format!("left out {}: {error}", path.display()))).ok()
}

/// Writes one key of a record, with any interval that the record has for it.
fn cell(record: &Value, key: &str, decimals: usize) -> String {
    let shown = |value: &Value| value.as_f64().map(|value| fixed(value, decimals).replace('-', "−"));
    let interval = &record[format!("{key}_interval")];
    match (&record[key], shown(&interval[0]).zip(shown(&interval[1]))) {
        (Value::String(text), _) => text.clone(),
        (Value::Number(count), None) if !count.is_f64() => count.to_string(),
        (value, Some((low, high))) => format!("{} [{low}, {high}]", shown(value).unwrap_or_default()),
        (value, None) => shown(value).unwrap_or_default(),
    }
}

/// Has a row for each record, and a column for each title and key. A column of results that no record has is
/// left out.
fn table(records: &[Value], columns: &[(&str, &str)], name_columns: usize) -> Table {
    let mut table = Table { name_columns, ..Table::default() };
    for &(title, key) in columns {
        let decimals = decimals_apart(records.iter().filter_map(|record| record[key].as_f64()));
        let cells = records.iter().map(|record| cell(record, key, decimals));
        if table.header.len() < name_columns || cells.clone().any(|cell| !cell.is_empty()) {
            table.add_numbers(title, cells);
        }
    }
    table
}

/// The numbers that the runs have for a setting, such as `50 or 100`.
pub fn counts(runs: &[Run], key: &str) -> Option<String> {
    let found = runs.iter().filter_map(|run| run.settings.get(key)?.parse::<u64>().ok());
    Some(found.sorted().dedup().join(" or ")).filter(|counts| !counts.is_empty())
}

pub fn summaries(runs: &[Run], warnings: &mut Vec<String>) -> Table {
    let mut records = Vec::new();
    for run in runs {
        let path = run.path.join("summary.json");
        let record = path.is_file().then(|| read_record(&path, warnings)).flatten();
        let mut record = record.filter(Value::is_object).unwrap_or_default();
        if let Some(seconds) = record["seconds"].as_f64() {
            record["seconds"] = (seconds.ceil() as u64).into();
        }
        if progress::is_unfinished(&run.path) {
            record["state"] = "unfinished".into();
        }
        record["run"] = run.title().into();
        record["group"] = run.group.clone().into();
        records.push(record);
    }
    let columns = [
        ("Run", "run"),
        ("Group", "group"),
        ("State", "state"),
        ("Episodes", "episodes"),
        ("Steps", "env_steps"),
        ("Seconds", "seconds"),
        ("Success before", "success_before"),
        ("Validation success", "success"),
        ("Validation return", "return"),
        ("Prior's success", "success_prior"),
        ("Prior's score", "score_prior"),
        ("Score before", "score_before"),
        ("Validation score", "score"),
    ];
    let mut table = table(&records, &columns, 2);
    if records.iter().any(|record| record["episodes"].is_number()) {
        let count = counts(runs, "eval.episodes").unwrap_or("the".to_owned());
        table.note = format!("Scores, success and return are greedy, on {count} validation episodes.");
    }
    table
}

pub fn evaluations(runs: &[Run], warnings: &mut Vec<String>) -> Table {
    let mut records = Vec::new();
    for run in runs {
        for path in evaluation_files(run, &["json"]) {
            if let Some(mut record) =
                read_record(&path, warnings).filter(|record| record["episodes"].is_number())
            {
                let name = path.strip_prefix(run.path.join("eval")).unwrap_or(&path).with_extension("");
                record["run"] = run.title().into();
                record["name"] = name.to_string_lossy().into();
                records.push(record);
            }
        }
    }
    let columns = [
        ("Run", "run"),
        ("Evaluation", "name"),
        ("Split", "split"),
        ("Physics", "physics"),
        ("Episodes", "episodes"),
        ("Success", "success"),
        ("Return", "return"),
        ("Skills used", "skills_used"),
        ("Score", "score"),
    ];
    table(&records, &columns, 4)
}

/// The settings that differ between runs, and those that do not.
pub fn settings(runs: &[Run]) -> (Table, Table) {
    let known = runs.iter().filter(|run| run.settings.file.is_some()).collect_vec();
    let mut differing = Table::default();
    let mut shared = Table::labelled([("Setting", "Value".to_owned())]);
    for key in keys_of(runs) {
        let values = known.iter().map(|run| run.settings.get(&key));
        if !differ_in(&known, &key) {
            shared.rows.push(vec![key.clone(), values.flatten().take(1).collect()]);
            continue;
        }
        if differing.rows.is_empty() {
            differing.add_names("Run", known.iter().map(|run| run.title()));
        }
        differing.add_names(&key, values.map(|value| value.unwrap_or_default().to_owned()));
    }
    (differing, shared)
}

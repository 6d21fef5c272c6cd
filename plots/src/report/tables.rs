//! The report's tables of what each run's folder records.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use walkdir::WalkDir;
use zpolicy_files::read_json;

use crate::curves::{GroupKey, keys_of};
use crate::output::Table;
use crate::output::number::{decimals_apart, fixed};
use crate::runs::{Run, Settings, progress};

const LARGEST_RECORD: u64 = 16 << 20;

/// The files in a run's `eval` folder that have one of `extensions`, by name.
pub fn evaluation_files(run: &Run, extensions: &[&str]) -> Vec<PathBuf> {
    let entries = WalkDir::new(run.path.join("eval")).max_depth(3).sort_by_file_name().into_iter().flatten();
    let is_wanted = |path: &PathBuf| {
        path.is_file()
            && extensions.iter().any(|wanted| path.extension().is_some_and(|found| found == *wanted))
    };
    entries.map(walkdir::DirEntry::into_path).filter(is_wanted).collect()
}

fn read_record(path: &Path, warnings: &mut Vec<String>) -> Option<Value> {
    let read = || -> Result<Value> {
        anyhow::ensure!(path.metadata()?.len() <= LARGEST_RECORD, "it is over {} MB", LARGEST_RECORD >> 20);
        read_json(path)
    };
    read().map_err(|error| warnings.push(format!("left out {}: {error}", path.display()))).ok()
}

/// Writes one key of each record, with any interval that the record has for it.
fn column(records: &[Value], key: &str) -> Vec<String> {
    let decimals = decimals_apart(records.iter().filter_map(|record| record[key].as_f64()));
    let shown = |value: &Value| value.as_f64().map(|value| fixed(value, decimals).replace('-', "−"));
    let cell = |record: &Value| {
        let interval = &record[format!("{key}_interval")];
        match (&record[key], shown(&interval[0]).zip(shown(&interval[1]))) {
            (Value::String(text), _) => text.clone(),
            (Value::Number(count), None) if !count.is_f64() => count.to_string(),
            (value, Some((low, high))) => format!("{} [{low}, {high}]", shown(value).unwrap_or_default()),
            (value, None) => shown(value).unwrap_or_default(),
        }
    };
    records.iter().map(cell).collect()
}

/// Adds to each row the cells of its record, under each of `columns`: a title and a key.
fn add_columns<'a>(
    header: &mut Vec<&'a str>,
    rows: &mut [Vec<String>],
    records: &[Value],
    columns: &[(&'a str, &str)],
) {
    for &(title, key) in columns {
        header.push(title);
        rows.iter_mut().zip(column(records, key)).for_each(|(row, cell)| row.push(cell));
    }
}

/// A column of results that no run has is left out.
fn table(header: &[&str], rows: Vec<Vec<String>>, name_columns: usize, note: &str) -> Table {
    let is_shown = |&column: &usize| column < name_columns || rows.iter().any(|row| !row[column].is_empty());
    let shown: Vec<_> = (0..header.len()).filter(is_shown).collect();
    Table {
        header: shown.iter().map(|&column| header[column].to_owned()).collect(),
        rows: rows.iter().map(|row| shown.iter().map(|&column| row[column].clone()).collect()).collect(),
        name_columns,
        note: note.to_owned(),
    }
}

/// The numbers that the runs have for a setting, such as `50 or 100`.
pub fn counts(runs: &[(Run, GroupKey)], key: &str) -> Option<String> {
    let found: BTreeSet<u64> =
        runs.iter().filter_map(|(run, _)| run.settings.as_ref()?.get(key)?.parse().ok()).collect();
    found.iter().map(u64::to_string).reduce(|all, next| format!("{all} or {next}"))
}

pub fn summaries(runs: &[(Run, GroupKey)], warnings: &mut Vec<String>) -> Table {
    let mut rows = Vec::new();
    let mut records = Vec::new();
    for (run, member) in runs {
        let path = run.path.join("summary.json");
        let record = path.is_file().then(|| read_record(&path, warnings)).flatten();
        let mut record = record.filter(Value::is_object).unwrap_or_default();
        if let Some(seconds) = record["seconds"].as_f64() {
            record["seconds"] = (seconds.ceil() as u64).into();
        }
        if progress::is_unfinished(&run.path) {
            record["state"] = "unfinished".into();
        }
        rows.push(vec![run.title(), member.group.clone()]);
        records.push(record);
    }
    let mut header = vec!["Run", "Group"];
    let columns = [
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
    add_columns(&mut header, &mut rows, &records, &columns);
    let count = counts(runs, "eval.episodes").unwrap_or("the".to_owned());
    let note = format!("Scores, success and return are greedy, on {count} validation episodes.");
    let has_results = records.iter().any(|record| record["episodes"].is_number());
    table(&header, rows, 2, if has_results { &note } else { "" })
}

pub fn evaluations(runs: &[(Run, GroupKey)], warnings: &mut Vec<String>) -> Table {
    let mut rows = Vec::new();
    let mut records = Vec::new();
    for (run, _) in runs {
        for path in evaluation_files(run, &["json"]) {
            let Some(record) = read_record(&path, warnings).filter(|record| record["episodes"].is_number())
            else {
                continue;
            };
            let name = path.strip_prefix(run.path.join("eval")).unwrap_or(&path).with_extension("");
            rows.push(vec![run.title(), name.display().to_string()]);
            records.push(record);
        }
    }
    let mut header = vec!["Run", "Evaluation"];
    let columns = [
        ("Split", "split"),
        ("Physics", "physics"),
        ("Episodes", "episodes"),
        ("Success", "success"),
        ("Return", "return"),
        ("Skills used", "skills_used"),
        ("Score", "score"),
    ];
    add_columns(&mut header, &mut rows, &records, &columns);
    table(&header, rows, 4, "")
}

/// The settings that differ between runs, and those that do not.
pub fn settings(runs: &[(Run, GroupKey)]) -> (Table, Table) {
    let known: Vec<(&Run, &Settings)> =
        runs.iter().filter_map(|(run, _)| Some((run, run.settings.as_ref()?))).collect();
    let keys = keys_of(known.iter().map(|(run, _)| *run));
    let is_shared =
        |key: &&String| known.iter().all(|(_, settings)| settings.get(key) == known[0].1.get(key));
    let (shared, differing): (Vec<&String>, Vec<&String>) = keys.iter().partition(is_shared);
    let value = |settings: &Settings, key: &str| settings.get(key).unwrap_or_default().to_owned();

    let header: Vec<&str> = ["Run"].into_iter().chain(differing.iter().map(|key| key.as_str())).collect();
    let row = |(run, settings): &(&Run, &Settings)| {
        [run.title()].into_iter().chain(differing.iter().map(|key| value(settings, key))).collect()
    };
    let rows = if differing.is_empty() { Vec::new() } else { known.iter().map(row).collect() };
    let shared = shared.into_iter().map(|key| vec![key.clone(), value(known[0].1, key)]).collect();
    (table(&header, rows, header.len(), ""), table(&["Setting", "Value"], shared, 2, ""))
}

//! The report's tables of what each run's folder records.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use walkdir::WalkDir;
use zpolicy_files::{read_json, read_text, without_folder};

use crate::curves::{GroupKey, keys_of};
use crate::output::Table;
use crate::output::number::rounded;
use crate::runs::{Run, Settings};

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

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if !number.is_f64() => number.to_string(),
        Value::Array(items) => format!("[{}]", items.iter().map(cell).collect::<Vec<_>>().join(", ")),
        other => other.as_f64().map_or_else(|| other.to_string(), rounded),
    }
}

fn success(record: &Value) -> String {
    let rate = |value: &Value| value.as_f64().map(|rate| format!("{rate:.2}"));
    let interval = &record["success_interval"];
    match [&record["success"], &interval[0], &interval[1]].map(rate) {
        [Some(rate), Some(low), Some(high)] => format!("{rate} [{low}, {high}]"),
        [rate, ..] => rate.unwrap_or_default(),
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
    let mut has_numbers = false;
    for (run, member) in runs {
        let path = run.path.join("summary.json");
        let record = path.is_file().then(|| read_record(&path, warnings)).flatten().unwrap_or_default();
        has_numbers |= record.is_object();
        let mut row = vec![run.title(), member.group.clone()];
        row.extend(["episodes", "env_steps", "seconds"].map(|key| cell(&record[key])));
        row.push(record["success_before"].as_f64().map(|rate| format!("{rate:.2}")).unwrap_or_default());
        row.extend([success(&record), cell(&record["return"])]);
        row.extend(["success_prior", "score_prior", "score_before", "score"].map(|key| cell(&record[key])));
        rows.push(row);
    }
    if !has_numbers {
        rows.iter_mut().for_each(|row| row.truncate(2));
        return table(&["Run", "Group"], rows, 2, "");
    }
    let header = [
        "Run",
        "Group",
        "Episodes",
        "Steps",
        "Seconds",
        "Success before",
        "Success",
        "Return",
        "Prior's success",
        "Prior's score",
        "Score before",
        "Score",
    ];
    let count = counts(runs, "eval.episodes").unwrap_or("the".to_owned());
    let note = format!(
        "Scores, success and return are greedy, on {count} validation episodes. A blank run has not finished."
    );
    table(&header, rows, 2, &note)
}

/// The ranked table of the sweep that the runs belong to, if there is one.
pub fn sweep(runs: &[(Run, GroupKey)], warnings: &mut Vec<String>) -> Table {
    let folder = runs
        .iter()
        .find_map(|(run, _)| run.path.ancestors().nth(3).filter(|above| above.join("sweep.json").is_file()));
    let path = folder.map(|folder| folder.join("results.csv")).filter(|path| path.is_file());
    let read = |path: &Path| -> Result<Vec<Vec<String>>> {
        let shown = |cell: &str| {
            cell.parse().ok().filter(|_| cell.len() > 8).map_or(without_folder(cell).to_owned(), rounded)
        };
        let text = read_text(path, "a CSV file")?;
        let records =
            csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).into_records();
        records.map(|record| Ok(record?.iter().map(shown).collect())).collect()
    };
    let rows = path.and_then(|path| {
        read(&path).map_err(|error| warnings.push(format!("left out {}: {error}", path.display()))).ok()
    });
    let mut rows = rows.unwrap_or_default().into_iter();
    let header = rows.next().unwrap_or_default();
    let name_columns = header.iter().position(|title| title == "seeds").unwrap_or(0);
    let note = "Means over seeds, ranked on validation. The others are on test, with the ends of their 95% intervals.";
    table(&Vec::from_iter(header.iter().map(String::as_str)), rows.collect(), name_columns, note)
}

pub fn evaluations(runs: &[(Run, GroupKey)], warnings: &mut Vec<String>) -> Table {
    let mut rows = Vec::new();
    for (run, _) in runs {
        for path in evaluation_files(run, &["json"]) {
            let Some(record) = read_record(&path, warnings).filter(|record| record["episodes"].is_number())
            else {
                continue;
            };
            let name = path.strip_prefix(run.path.join("eval")).unwrap_or(&path).with_extension("");
            let mut row = vec![run.title(), name.display().to_string()];
            row.extend(["split", "physics", "episodes"].map(|key| cell(&record[key])));
            row.extend([
                success(&record),
                cell(&record["return"]),
                cell(&record["skills_used"]),
                cell(&record["score"]),
            ]);
            rows.push(row);
        }
    }
    table(
        &["Run", "Evaluation", "Split", "Physics", "Episodes", "Success", "Return", "Skills used", "Score"],
        rows,
        4,
        "",
    )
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

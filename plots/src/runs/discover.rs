//! Decides which files under the given paths make up which runs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use walkdir::WalkDir;
use zpolicy_files::{cannot_read, folder_of, read_start};

use super::convert::has_json_lines;
use super::names;
use super::run::{MOST_RUNS, shared_length};
use crate::events::our_event_files;
use crate::output::{EXPORT_COLUMNS, METRICS_FILE};

const MOST_ENTRIES: usize = 1_000_000;
/// Tools put these beside other logs of the same run, and the folder has the run's name.
const RUN_TABLES: [&str; 5] =
    ["progress.csv", "progress.txt", METRICS_FILE, "result.json", "evaluations.npz"];
const NEVER_RUNS: [&str; 5] = [".git", ".venv", ".ipynb_checkpoints", "node_modules", "__MACOSX"];

/// Where one run lies, or one table of several.
pub struct RunLocation {
    /// A folder, or a file that stands alone.
    pub path: PathBuf,
    pub name: Vec<String>,
    /// They are in the order of their sources, and those of one source are read together.
    pub files: Vec<PathBuf>,
}

impl RunLocation {
    fn new(path: &Path, files: Vec<PathBuf>) -> Self {
        Self { path: path.to_owned(), name: Vec::new(), files }
    }

    /// Other logs always count steps.
    pub fn is_table(&self) -> bool {
        Source::of(&self.files[0]) > Source::Monitors
    }
}

/// The kinds of log, as their names tell them. A metric is taken from the first that has it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Events,
    Monitors,
    /// One of [`RUN_TABLES`], by its place there.
    RunTable(usize),
    /// Any other file, which is a run of its own.
    Table,
}

impl Source {
    pub fn of(path: &Path) -> Self {
        let name = lowercase_name(path);
        if name.contains("tfevents") && !is_table(&name) {
            Self::Events
        } else if name == "monitor.csv" || name.ends_with(".monitor.csv") {
            Self::Monitors
        } else {
            RUN_TABLES.iter().position(|table| *table == name).map_or(Self::Table, Self::RunTable)
        }
    }
}

pub fn discover(paths: &[PathBuf], warnings: &mut Vec<String>) -> Result<Vec<RunLocation>> {
    let mut locations = Vec::new();
    let mut named = Vec::new();
    for path in paths {
        let kind = path.metadata().with_context(|| cannot_read(path))?;
        ensure!(kind.is_dir() || kind.is_file(), "{}: it is neither a file nor a folder", cannot_read(path));
        if kind.is_dir() {
            let found = search(path, warnings)?;
            if found.is_empty() && paths.len() > 1 {
                warnings.push(format!("{} holds no run", path.display()));
            }
            locations.extend(found);
        } else if Source::of(path) == Source::Table {
            locations.push(RunLocation::new(path, vec![path.clone()]));
        } else {
            named.push(path.clone());
        }
    }
    locations.extend(sort_files(named));

    let mut seen = HashSet::new();
    locations.retain(|location| {
        location.files.iter().filter(|file| seen.insert(file.canonicalize().ok())).count() > 0
    });
    ensure!(
        !locations.is_empty(),
        "found no run in {}: a run is a folder with metrics.csv, TensorBoard event files or monitor files, \
         or a CSV file",
        paths.iter().map(|path| path.display()).join(", ")
    );
    ensure!(locations.len() <= MOST_RUNS, "found {} runs; name at most {MOST_RUNS}", locations.len());
    name_locations(&mut locations)?;
    Ok(locations)
}

fn search(root: &Path, warnings: &mut Vec<String>) -> Result<Vec<RunLocation>> {
    let mut locations = Vec::new();
    let mut logs = Vec::new();
    let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut visited = 0;
    while let Some(entry) = walk.next() {
        visited += 1;
        ensure!(visited <= MOST_ENTRIES, "{} holds over {MOST_ENTRIES} files; name the runs", root.display());
        let Ok(entry) = entry.map_err(|error| warnings.push(format!("passed over a path: {error}"))) else {
            continue;
        };
        let path = entry.path();
        if entry.file_type().is_dir() {
            if is_our_run(path) {
                // Its event file repeats the table, and its evaluations are not training curves.
                locations.push(RunLocation::new(path, vec![path.join(METRICS_FILE)]));
                walk.skip_current_dir();
            } else if entry.depth() > 0 && NEVER_RUNS.iter().any(|name| entry.file_name() == *name) {
                walk.skip_current_dir();
            }
        } else if entry.file_type().is_file() && is_log(path) {
            logs.push(entry.into_path());
        }
    }
    locations.extend(sort_files(logs));

    // A table beside or above whole runs is a summary of them more often than one more run.
    let mut tables = locations.extract_if(.., |location| location.path.is_file()).collect_vec();
    tables.retain(|table| {
        let is_summary = locations.iter().any(|run| run.path.starts_with(folder_of(&table.path)));
        if is_summary && !table.path.with_file_name("sweep.json").exists() {
            warnings.push(format!("passed over {}; name it to plot it too", table.path.display()));
        }
        !is_summary
    });
    Ok(locations.into_iter().chain(tables).sorted_by(|a, b| by_name(&a.path, &b.path)).collect())
}

/// The logs of one folder are one run, and each other table is a run of its own.
fn sort_files(mut files: Vec<PathBuf>) -> Vec<RunLocation> {
    // An event file's name begins with the time at which it was opened.
    files.sort_by(|a, b| {
        (folder_of(a), Source::of(a)).cmp(&(folder_of(b), Source::of(b))).then(by_name(a, b))
    });
    files.dedup();
    let is_shared = |file: &Path| Source::of(file) != Source::Table;
    let runs = files.chunk_by(|a, b| folder_of(a) == folder_of(b) && is_shared(b));
    runs.map(|own| {
        RunLocation::new(if is_shared(&own[0]) { folder_of(&own[0]) } else { &own[0] }, own.to_vec())
    })
    .collect()
}

fn by_name(a: &Path, b: &Path) -> std::cmp::Ordering {
    let [a, b] = [a, b].map(|path| path.to_string_lossy().replace('.', "/"));
    names::natural_order(&a, &b)
}

fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_table(name: &str) -> bool {
    [".csv", ".tsv", ".jsonl", ".ndjson"].iter().any(|ending| name.ends_with(ending))
}

/// Leaves out the shadow files of macOS and the numbers that an earlier plot wrote.
fn is_log(path: &Path) -> bool {
    let is_export =
        || read_start(path).is_ok_and(|start| start.starts_with(EXPORT_COLUMNS.join(",").as_bytes()));
    match &*lowercase_name(path) {
        name if name.starts_with("._") => false,
        name if is_table(name) => !is_export(),
        // Many programs write one that is no log.
        "result.json" => has_json_lines(path),
        _ => Source::of(path) != Source::Table,
    }
}

fn is_our_run(folder: &Path) -> bool {
    let has = |name| folder.join(name).is_file();
    has(METRICS_FILE) && (has("run.json") || has("config.toml") || !our_event_files(folder).is_empty())
}

/// Names each location by its path from the deepest folder that all share.
fn name_locations(locations: &mut [RunLocation]) -> Result<()> {
    let mut full = Vec::new();
    for location in locations.iter() {
        let climbs = location.path.iter().any(|part| part == "..");
        // Resolving every path would name a linked run after its target.
        let path = if climbs { location.path.canonicalize() } else { std::path::absolute(&location.path) };
        let path = path.with_context(|| cannot_read(&location.path))?;
        let path = if path.is_file() { path.with_extension("") } else { path };
        // Sample Factory keeps the events of its first policy in RUN/.summary/0.
        let path =
            if path.ends_with(".summary/0") { path.ancestors().nth(2).unwrap_or(&path) } else { &path };
        full.push(path.iter().map(|part| part.display().to_string()).collect_vec());
    }
    let shared = shared_length(full.iter());
    for (location, parts) in locations.iter_mut().zip(&full) {
        location.name = parts[shared.saturating_sub(1)..].to_vec();
    }
    Ok(())
}

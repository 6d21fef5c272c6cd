//! Decides which files under the given paths make up which runs.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::convert::has_json_lines;
use super::{Source, cannot_read, names};
use crate::events::WRITER_MARK;
use crate::output::{EXPORT_COLUMNS, METRICS_FILE};

const MOST_RUNS: usize = 2000;
const MOST_ENTRIES: usize = 1_000_000;
/// Tools put these beside other logs of the same run, and the folder has the run's name.
const RUN_TABLES: [&str; 5] =
    ["progress.csv", "progress.txt", METRICS_FILE, "result.json", "evaluations.npz"];
const NEVER_RUNS: [&str; 5] = [".git", ".venv", ".ipynb_checkpoints", "node_modules", "__MACOSX"];

/// Where one run lies, or one table of several.
pub struct RunLocation {
    /// A folder, or a file that stands alone.
    pub path: PathBuf,
    pub(super) name: Vec<String>,
    pub(super) sources: Vec<Source>,
}

impl RunLocation {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.iter().flat_map(Source::files)
    }

    /// Other logs always count steps.
    pub fn is_table(&self) -> bool {
        self.sources.iter().all(|source| matches!(source, Source::Table(_)))
    }

    fn new(path: &Path, sources: Vec<Source>) -> Self {
        Self { path: path.to_owned(), name: Vec::new(), sources }
    }
}

pub fn discover(paths: &[PathBuf], warnings: &mut Vec<String>) -> Result<Vec<RunLocation>> {
    ensure!(!paths.is_empty(), "name a run folder, an event file or a CSV file");
    let mut locations = Vec::new();
    let mut named: BTreeMap<&Path, Vec<PathBuf>> = BTreeMap::new();
    for path in paths {
        let kind = path.metadata().with_context(|| cannot_read(path))?;
        ensure!(kind.is_dir() || kind.is_file(), "{}: it is neither a file nor a folder", cannot_read(path));
        if kind.is_dir() {
            let found = search(path, warnings)?;
            if found.is_empty() && paths.len() > 1 {
                warnings.push(format!("{} holds no run", path.display()));
            }
            locations.extend(found);
        } else if is_events(path) || is_monitor(path) || is_run_table(path) {
            named.entry(folder_of(path)).or_default().push(path.clone());
        } else {
            locations.push(RunLocation::new(path, vec![Source::Table(path.clone())]));
        }
    }
    locations.extend(named.into_iter().flat_map(|(folder, files)| sort_files(folder, files)));

    let mut seen = HashSet::new();
    locations
        .retain(|location| location.files().filter(|file| seen.insert(file.canonicalize().ok())).count() > 0);
    ensure!(
        !locations.is_empty(),
        "found no run in {}: a run is a folder with metrics.csv, TensorBoard event files or monitor files, \
         or a CSV file",
        paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    );
    ensure!(locations.len() <= MOST_RUNS, "found {} runs; name at most {MOST_RUNS}", locations.len());
    name_locations(&mut locations)?;
    Ok(locations)
}

fn search(root: &Path, warnings: &mut Vec<String>) -> Result<Vec<RunLocation>> {
    let mut locations = Vec::new();
    let mut folders: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut visited = 0;
    while let Some(entry) = walk.next() {
        visited += 1;
        ensure!(visited <= MOST_ENTRIES, "{} holds over {MOST_ENTRIES} files; name the runs", root.display());
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                warnings.push(format!("passed over a path: {error}"));
                continue;
            }
        };
        let path = entry.path();
        if entry.file_type().is_dir() {
            if is_our_run(path) {
                // Its event file repeats the table, and its evaluations are not training curves.
                locations.push(RunLocation::new(path, vec![Source::Table(path.join(METRICS_FILE))]));
                walk.skip_current_dir();
            } else if entry.depth() > 0 && NEVER_RUNS.iter().any(|name| entry.file_name() == *name) {
                walk.skip_current_dir();
            }
        } else if entry.file_type().is_file() && is_log(path) {
            folders.entry(folder_of(path).to_owned()).or_default().push(path.to_owned());
        }
    }
    locations.extend(folders.into_iter().flat_map(|(folder, files)| sort_files(&folder, files)));

    // A table beside or above whole runs is a summary of them more often than one more run.
    let (mut tables, mut runs): (Vec<_>, Vec<_>) =
        locations.into_iter().partition(|location| location.path.is_file());
    tables.retain(|table| {
        let is_summary = runs.iter().any(|run| run.path.starts_with(folder_of(&table.path)));
        if is_summary && !table.path.with_file_name("sweep.json").exists() {
            warnings.push(format!("passed over {}; name it to plot it too", table.path.display()));
        }
        !is_summary
    });
    runs.append(&mut tables);
    runs.sort_by(|a, b| by_name(&a.path, &b.path));
    Ok(runs)
}

/// The logs of one folder are one run, and each other table is a run of its own.
fn sort_files(folder: &Path, mut files: Vec<PathBuf>) -> Vec<RunLocation> {
    // An event file's name begins with the time at which it was opened.
    files.sort_by(|a, b| by_name(a, b));
    files.dedup();
    let mut take = |kind: fn(&Path) -> bool| files.extract_if(.., |file| kind(file)).collect::<Vec<_>>();
    let mut sources = vec![Source::Events(take(is_events)), Source::Monitors(take(is_monitor))];
    let mut tables = take(is_run_table);
    tables.sort_by_key(|table| RUN_TABLES.iter().position(|name| *name == lowercase_name(table)));
    sources.extend(tables.into_iter().map(Source::Table));
    sources.retain(|source| !source.files().is_empty());
    let run = (!sources.is_empty()).then(|| RunLocation::new(folder, sources));
    run.into_iter()
        .chain(files.iter().map(|file| RunLocation::new(file, vec![Source::Table(file.clone())])))
        .collect()
}

fn by_name(a: &Path, b: &Path) -> std::cmp::Ordering {
    let [a, b] = [a, b].map(|path| path.to_string_lossy().replace('.', "/"));
    names::natural_order(&a, &b)
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_events(path: &Path) -> bool {
    lowercase_name(path).contains("tfevents") && !is_table(path)
}

fn is_monitor(path: &Path) -> bool {
    let name = lowercase_name(path);
    name == "monitor.csv" || name.ends_with(".monitor.csv")
}

fn is_run_table(path: &Path) -> bool {
    RUN_TABLES.contains(&lowercase_name(path).as_str())
}

fn is_table(path: &Path) -> bool {
    [".csv", ".tsv", ".jsonl", ".ndjson"].iter().any(|ending| lowercase_name(path).ends_with(ending))
}

/// Leaves out the shadow files of macOS and the numbers that an earlier plot wrote.
fn is_log(path: &Path) -> bool {
    let is_export = || {
        let header = EXPORT_COLUMNS.join(",");
        let mut start = vec![0; header.len()];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == header.as_bytes()
    };
    // Many programs write a result.json that is no log.
    let is_run_log = is_run_table(path) && (lowercase_name(path) != "result.json" || has_json_lines(path));
    !lowercase_name(path).starts_with("._")
        && (is_events(path) || is_run_log && !is_table(path) || is_table(path) && !is_export())
}

fn is_our_run(folder: &Path) -> bool {
    let is_ours = |name: &OsStr| name == "run.json" || name == "config.toml";
    let has_our_events = |name: &OsStr| name.to_string_lossy().contains(WRITER_MARK);
    let entries = || folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    folder.join(METRICS_FILE).is_file() && entries().any(|name| is_ours(&name) || has_our_events(&name))
}

/// Names each location by its path from the deepest folder that all share.
fn name_locations(locations: &mut [RunLocation]) -> Result<()> {
    let mut full = Vec::new();
    for location in locations.iter() {
        let climbs = location.path.components().any(|part| part == std::path::Component::ParentDir);
        // Resolving every path would name a linked run after its target.
        let path = if climbs { location.path.canonicalize() } else { std::path::absolute(&location.path) };
        let path = path.with_context(|| cannot_read(&location.path))?;
        let path = if path.is_file() { path.with_extension("") } else { path };
        let mut parts: Vec<String> = path.iter().map(|part| part.to_string_lossy().into_owned()).collect();
        // Sample Factory keeps the events of its first policy in RUN/.summary/0.
        if parts.ends_with(&[".summary".to_owned(), "0".to_owned()]) {
            parts.truncate(parts.len() - 2);
        }
        full.push(parts);
    }
    let is_shared = |depth: &usize| full.iter().all(|parts| parts.get(*depth) == full[0].get(*depth));
    let shared = (0..full[0].len()).take_while(is_shared).count();
    for (location, parts) in locations.iter_mut().zip(&full) {
        location.name = parts[shared.saturating_sub(1)..].to_vec();
    }
    Ok(())
}

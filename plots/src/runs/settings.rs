//! The settings that a run was started with, as dotted keys and their values.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::names;

/// These are our name, Sample Factory's old and new ones, Ray's and rlkit's.
const FILES: [&str; 5] = ["config.toml", "config.json", "cfg.json", "params.json", "variant.json"];
const TASK_KEYS: [&str; 4] = ["task.name", "env", "env_id", "env_name"];
/// Returns under different values of these settings of ours are in different units.
pub const CHANGE_THE_RETURN: [&str; 9] = [
    "task.name",
    "task.reward",
    "task.horizon",
    "task.arguments",
    "task.goals",
    "task.set",
    "task.held_out",
    "task.evaluate_on",
    "task.end_on_success",
];

#[derive(Clone)]
pub struct Settings {
    /// Runs are compared only with those whose settings come from a file of the same name.
    pub file: &'static str,
    pub values: Vec<(String, String)>,
}

impl Settings {
    /// Looks in the run's folder, and above it if the run keeps its logs in a hidden one.
    pub fn read(run: &Path, warnings: &mut Vec<String>) -> Option<Self> {
        let is_hidden = |folder: &&Path| folder.file_name().is_some_and(|name| name == ".summary");
        let folder = run.ancestors().take(2).find(is_hidden).and_then(Path::parent).unwrap_or(run);
        let file = FILES.into_iter().find(|file| folder.join(file).is_file())?;
        let path = folder.join(file);
        match parse(&path) {
            Ok(tree) => {
                let mut values = Vec::new();
                flatten("", &tree, &mut values);
                name_copies_by_content(folder, &mut values);
                Some(Self { file, values })
            }
            Err(error) => {
                let cause = format!("{error:#}");
                let cause = cause.lines().next().unwrap_or_default();
                warnings
                    .push(format!("cannot read {} ({cause}); the run is grouped by folder", path.display()));
                None
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn task(&self) -> Option<String> {
        TASK_KEYS.iter().find_map(|key| self.get(key)).map(str::to_owned)
    }

    pub fn names_task(key: &str) -> bool {
        TASK_KEYS.contains(&key)
    }

    /// Whether a key may differ between repeats of one experiment.
    pub fn is_incidental(key: &str) -> bool {
        const BOOKKEEPING: &str = "seed out threads device checkpoint_seconds milestone_seconds \
            keep_latest pictures videos experiment exp_name run_name run_id train_dir log_dir logdir output_dir \
            command_line git_hash timestamp";
        let key = names::plain(key);
        let last = key.rsplit('.').next().unwrap_or_default();
        BOOKKEEPING.split(' ').any(|name| name == last)
            || last.ends_with("_seed")
            || ["wandb", "cli_args.", "logger"].iter().any(|start| key.starts_with(start))
    }
}

/// Labels and reports are shared, so they do not say where files are kept.
pub fn shorten_their_paths(mut all: Vec<&mut Settings>) {
    let mut by_key: HashMap<&String, Vec<&mut String>> = HashMap::new();
    for (key, value) in
        all.iter_mut().flat_map(|settings| &mut settings.values).filter(|(_, value)| value.contains('/'))
    {
        by_key.entry(key).or_default().push(value);
    }
    by_key.into_values().for_each(shorten_paths);
}

/// Cuts each absolute path down to as few of its last parts as still tell the values apart. A value may be
/// a list, as `[a, b]`.
pub fn shorten_paths(mut values: Vec<&mut String>) {
    let shortened = |value: &str, parts: usize| {
        let item = |item: &str| {
            let (bracket, path) = item.split_at(usize::from(item.starts_with('[')));
            let kept = path.rmatch_indices('/').nth(parts - 1).filter(|_| path.starts_with('/'));
            format!("{bracket}{}", &path[kept.map_or(0, |(at, _)| at + 1)..])
        };
        Vec::from_iter(value.split(", ").map(item)).join(", ")
    };
    let distinct =
        |parts| HashSet::<String>::from_iter(values.iter().map(|value| shortened(value, parts))).len();
    let whole = distinct(usize::MAX);
    let parts = (1..64).find(|&parts| distinct(parts) == whole).unwrap_or(usize::MAX);
    values.iter_mut().for_each(|value| **value = shortened(value, parts));
}

/// Every run gives its copy of a skill file or of first weights the same name, so the start of the
/// file's hash stands in for it.
fn name_copies_by_content(folder: &Path, values: &mut [(String, String)]) {
    let is_copy = |(key, value): &&mut (String, String)| {
        ["skills.file", "train.init_from"].contains(&key.as_str()) && value != "none"
    };
    for (_, value) in values.iter_mut().filter(is_copy) {
        if let Some(hash) =
            parse(&folder.join("run.json")).unwrap_or_default()["inputs"][0]["sha256"].as_str()
        {
            *value = hash.chars().take(8).collect();
        }
    }
}

fn parse(path: &Path) -> Result<Value> {
    let text = zpolicy_files::read_text(path, "a TOML or JSON file")?;
    if path.extension().is_some_and(|ending| ending == "toml") {
        Ok(toml::from_str(&text)?)
    } else {
        Ok(serde_json::from_str(&text)?)
    }
}

fn flatten(key: &str, tree: &Value, values: &mut Vec<(String, String)>) {
    let Value::Object(table) = tree else { return values.push((key.to_owned(), spell(tree))) };
    for (name, branch) in table {
        flatten(&if key.is_empty() { name.clone() } else { format!("{key}.{name}") }, branch, values);
    }
}

/// Spells `1` and `1.0` alike, so that they make one group.
fn spell(value: &Value) -> String {
    match value {
        // Python shows an object with its address, which is another in each run.
        Value::String(text) => text.split(" at 0x").next().unwrap_or(text).to_owned(),
        Value::Number(number) if number.is_f64() => {
            number.as_f64().map(crate::output::number::exact_text).unwrap_or_default()
        }
        Value::Array(items) => format!("[{}]", items.iter().map(spell).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

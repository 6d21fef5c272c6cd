//! The settings that a run was started with, as dotted keys and their values.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::names;
use crate::output::number::exact_text;

/// These are our name, Sample Factory's old and new ones, Ray's and rlkit's.
const FILES: [&str; 5] = ["config.toml", "config.json", "cfg.json", "params.json", "variant.json"];
pub const TASK_KEYS: [&str; 4] = ["task.name", "env", "env_id", "env_name"];
const RECIPE: &str = "recipe";
/// Returns under different values of these settings of ours are in different units.
pub const CHANGE_THE_RETURN: [&str; 10] = [
    "task.name",
    "task.reward",
    "task.horizon",
    "task.arguments",
    "task.reset_options",
    "task.goals",
    "task.set",
    "task.held_out",
    "task.evaluate_on",
    "task.end_on_success",
];

#[derive(Clone, Default)]
pub struct Settings {
    /// Runs are compared only with those whose settings come from a file of the same name. `None` if it has none.
    pub file: Option<&'static str>,
    pub values: Vec<(String, String)>,
    /// The keys that our run's sweep or command line gave.
    pub asked: Vec<String>,
    /// The learner and the decoder of a run of ours, on which its other keys depend.
    parts: [Option<String>; 2],
    /// A run that names its recipe stores only the keys that apply to it. Earlier ones stored all.
    pub has_recipe: bool,
}

impl Settings {
    /// Looks in the run's folder, and above it if the run keeps its logs in a hidden one.
    pub fn read(run: &Path, warnings: &mut Vec<String>) -> Self {
        let hidden = run.ancestors().take(2).find(|folder| folder.ends_with(".summary"));
        let folder = hidden.and_then(Path::parent).unwrap_or(run);
        let Some(file) = FILES.into_iter().find(|file| folder.join(file).is_file()) else {
            return Self::default();
        };
        let path = folder.join(file);
        let tree = match parse(&path) {
            Ok(tree) => tree,
            Err(error) => {
                let cause = format!("{error:#}");
                let cause = cause.lines().next().unwrap_or_default();
                warnings
                    .push(format!("cannot read {} ({cause}); the run is grouped by folder", path.display()));
                return Self::default();
            }
        };
        let mut values = Vec::new();
        flatten("", &tree, &mut values);
        for (key, value) in &mut values {
            if let Some(name) = name_of_copy(run, key, value) {
                *value = name;
            }
        }
        let parts = [&tree["learner"]["name"], &tree["skills"]["decoder"]]
            .map(|name| name.as_str().map(str::to_owned));
        Self { file: Some(file), values, asked: asked_keys(run), parts, has_recipe: tree[RECIPE].is_string() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        Some(&self.values.iter().find(|(name, _)| name == key)?.1)
    }

    pub fn task(&self) -> Option<String> {
        TASK_KEYS.iter().find_map(|key| self.get(key)).map(str::to_owned)
    }

    /// Whether it is no difference that these settings lack `key` and `other` has it.
    pub fn may_lack(&self, key: &str, other: &Self) -> bool {
        let are_ours = self.parts[0].is_some() && other.parts[0].is_some();
        are_ours && (self.has_recipe || key == RECIPE || self.parts != other.parts)
    }
}

fn asked_keys(run: &Path) -> Vec<String> {
    let command = parse(&run.join("run.json")).unwrap_or_default()["command"].take();
    let words = command.as_array().into_iter().flatten().filter_map(Value::as_str);
    let typed = words.filter_map(|word| Some(word.split_once('=')?.0.to_owned())).collect_vec();
    // A sweep's run is `runs/POINT/SEED`, and the point's folder is named by its number.
    let swept = || {
        let point = run.canonicalize().ok()?.parent()?.to_owned();
        let number: usize = point.file_name()?.to_str()?.split('_').next()?.parse().ok()?;
        let plan = parse(&point.parent()?.with_file_name("sweep.json")).ok()?;
        Some(plan["points"][number].as_object()?.keys().cloned().collect_vec())
    };
    swept().unwrap_or(typed)
}

/// Whether a key may differ between repeats of one experiment.
pub fn is_incidental(key: &str) -> bool {
    const BOOKKEEPING: &str = "seed out threads device checkpoint_seconds milestone_seconds \
        keep_latest pictures tracker videos experiment exp_name run_name run_id train_dir log_dir logdir output_dir \
        command_line git_hash timestamp";
    let key = names::plain(key);
    let last = key.rsplit('.').next().unwrap_or_default();
    BOOKKEEPING.split(' ').contains(&last)
        || last.ends_with("_seed")
        || ["wandb", "cli_args.", "logger"].iter().any(|start| key.starts_with(start))
}

/// Turns `learner.learning_rate` into `learning_rate`, and `learner.name` into `learner`.
pub fn short_name(key: &str) -> &str {
    key.strip_suffix(".name").unwrap_or(key).rsplit('.').next().unwrap_or(key)
}

/// Labels and reports are shared, so they do not say where files are kept.
pub fn shorten_their_paths<'a>(all: impl Iterator<Item = &'a mut Settings>) {
    let paths = all.flat_map(|settings| &mut settings.values).filter(|(_, value)| value.contains('/'));
    paths.map(|(key, value)| (key, value)).into_group_map().into_values().for_each(shorten_paths);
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
        value.split(", ").map(item).join(", ")
    };
    let distinct = |parts| values.iter().map(|value| shortened(value, parts)).unique().count();
    let whole = distinct(usize::MAX);
    let parts = (1..64).find(|&parts| distinct(parts) == whole).unwrap_or(usize::MAX);
    values.iter_mut().for_each(|value| **value = shortened(value, parts));
}

/// A path into the run's own folder is the same setting in every run. Each also gives its copy of a skill file or
/// of first weights the same name, so the start of the file's hash stands in for that.
fn name_of_copy(run: &Path, key: &str, value: &str) -> Option<String> {
    if ["skills.file", "train.init_from"].contains(&key)
        && value != "none"
        && let Some(hash) = parse(&run.join("run.json")).unwrap_or_default()["inputs"][0]["sha256"].as_str()
    {
        return Some(format!("{hash:.8}"));
    }
    let (folder, name) = value.rsplit_once('/')?;
    Path::new(folder).ends_with(run.file_name()?).then(|| name.to_owned())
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
        Value::Number(number) if number.is_f64() => number.as_f64().map(exact_text).unwrap_or_default(),
        Value::Array(items) => format!("[{}]", items.iter().map(spell).join(", ")),
        other => other.to_string(),
    }
}

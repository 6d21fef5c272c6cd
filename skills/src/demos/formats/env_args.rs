//! What a robomimic file says of the robosuite environment that it was recorded in.

use std::path::Path;

use hdf5_reader::Hdf5File;
use itertools::Itertools;
use serde_json::{Value, json};

use super::robosuite::{ROBOSUITE_TYPE, is_ours};

/// Returns its `env_args` as JSON, with the names of its `observations` and the steps of its `longest_episode`.
/// A folder gives those of its first file that has any. A fault gives `None`, and is named when the data is read.
pub fn env_args(path: &Path) -> Option<String> {
    if path.is_dir() {
        let files = path.read_dir().ok()?.flatten().map(|entry| entry.path()).filter(|file| file.is_file());
        return files.sorted().find_map(|file| env_args(&file));
    }
    let file = path.is_file().then(|| Hdf5File::open(path))?.ok()?;
    let data = file.group("data").ok()?;
    let stored: Value = serde_json::from_str(&data.attribute("env_args").ok()?.read_string().ok()?).ok()?;
    if is_ours(&stored) {
        // Our own recordings hold their task's settings.
        return stored["env_kwargs"]["env_args"].as_str().map(str::to_owned);
    }
    if stored["type"] != ROBOSUITE_TYPE || !stored["env_kwargs"].is_object() {
        return None;
    }
    let episodes = data.groups().ok()?;
    let members = episodes.first()?.group("obs").and_then(|obs| obs.member_names());
    let (_, mut observations) = members.unwrap_or_default();
    observations.sort();
    let lengths =
        episodes.iter().filter_map(|episode| episode.dataset("actions").ok()?.shape().first().copied());
    let found = json!({
        "env_version": stored["env_version"].as_str().unwrap_or_default(),
        "env_kwargs": stored["env_kwargs"],
        "observations": observations,
        "longest_episode": lengths.max().unwrap_or(0),
    });
    Some(found.to_string())
}

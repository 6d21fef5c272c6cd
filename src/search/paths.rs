//! How a plan names the user's files without telling where they are kept, since plans are shared.
//!
//! A path is stored as `@ID/WAY`. The user's state folder turns the ID back into the whole path, wherever the
//! plan is moved. For anyone else, WAY leads there from the plan's folder, or is only the file's name.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::Value;
use zpolicy_files::StateStore;
use zpolicy_kernels::sha256;
use zpolicy_plots::shorten_paths;

use crate::config::{Layer, find_key};

const KNOWN: StateStore = StateStore("planned-paths");
const ID_LENGTH: usize = 12;

/// Whether a setting's values may be paths.
fn names_files(key: &str) -> bool {
    ["task.name", "task.set", "task.held_out"].contains(&key)
        || find_key(key).is_ok_and(|known| known.name == key && known.is_path())
}

/// The texts of a value, which may be a list.
fn texts_mut(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(texts_mut).collect(),
        _ => Vec::new(),
    }
}

/// Replaces each text that may be a path: in any layer of settings, and among the keys of the kept tasks.
fn change(plan: &mut Value, new: &dyn Fn(&str) -> Option<String>) {
    match plan {
        Value::Array(items) => items.iter_mut().for_each(|item| change(item, new)),
        Value::Object(members) => {
            for (key, value) in members {
                if let ("tasks", Value::Object(tasks)) = (key.as_str(), &mut *value) {
                    let renamed = |(path, kept): (String, Value)| (new(&path).unwrap_or(path), kept);
                    *tasks = std::mem::take(tasks).into_iter().map(renamed).collect();
                }
                if key.contains('.') && names_files(key) {
                    for text in texts_mut(value) {
                        *text = new(text).unwrap_or(text.clone());
                    }
                } else {
                    change(value, new);
                }
            }
        }
        _ => {}
    }
}

/// Returns the ID under which an absolute path is now known.
fn record(path: &str) -> Option<String> {
    let id = path.starts_with('/').then(|| sha256(path.as_bytes())[..ID_LENGTH].to_owned())?;
    KNOWN.set(id.as_bytes(), path);
    Some(id)
}

/// Lets a stored plan find again the paths in these settings, which the user has just given.
pub fn remember(settings: &impl serde::Serialize) -> Result<()> {
    change(&mut serde_json::to_value(settings)?, &record);
    Ok(())
}

/// Whether the way from `folder` to `path` would spell out the whole path, or the name of the user's home.
fn is_far(path: &Path, folder: &Path) -> bool {
    let enters = |top: &Path| path.starts_with(top) && !folder.starts_with(top);
    enters(&PathBuf::from_iter(path.components().take(2)))
        || std::env::home_dir().and_then(|home| home.canonicalize().ok()).is_some_and(|home| enters(&home))
}

/// Puts the stored form in place of each absolute path. `folder` has no links in it.
pub fn hide(plan: &mut Value, folder: &Path) {
    change(plan, &|text| {
        let id = record(text)?;
        let path = Path::new(text);
        // With no state folder, only the way can lead back.
        let way = if is_far(path, folder) && KNOWN.get(id.as_bytes()).is_some() {
            PathBuf::new()
        } else {
            pathdiff::diff_paths(path.parent()?, folder)?
        };
        Some(format!("@{id}/{}", way.join(path.file_name()?).display()))
    });
}

/// Splits a stored path into its ID and its way.
fn split_stored(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('@')?.split_once('/').filter(|(id, _)| id.len() == ID_LENGTH)
}

/// Undoes [`hide`]. A path that cannot be found stays as it is stored, which still tells it from the others.
pub fn restore(plan: &mut Value, folder: &Path) {
    change(plan, &|text| {
        let (id, way) = split_stored(text)?;
        let known = KNOWN.get(id.as_bytes());
        let by_way = || {
            let path = folder.join(way);
            let path = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
            path.to_str().filter(|_| path.exists()).map(str::to_owned)
        };
        known.clone().filter(|path| Path::new(path).exists()).or_else(by_way).or(known)
    });
}

/// Cuts the paths in these settings down to what tells them apart, since tables are shared.
pub fn without_folders(mut points: Vec<Layer>) -> Vec<Layer> {
    let values = points.iter_mut().flat_map(|point| &mut point.0).filter(|(key, _)| names_files(key));
    for values in values.into_group_map().into_values() {
        let mut paths = values.into_iter().flat_map(texts_mut).collect_vec();
        for path in &mut paths {
            if let Some((id, way)) = split_stored(path) {
                **path = format!("/{id}/{way}");
            }
        }
        shorten_paths(paths);
    }
    points
}

/// Refuses settings that name a file which [`restore`] did not find.
pub fn check_found(settings: &Layer) -> Result<()> {
    for (key, value) in settings.entries().filter(|(key, _)| key.is_path()) {
        if let Some((_, way)) = texts_mut(&mut value.clone()).iter().find_map(|text| split_stored(text)) {
            bail!(
                "cannot find {way}, which {} names. Repeat the command that began this folder, or put it at \
                 that path from the folder",
                key.name
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_way_through_the_root_is_too_telling() {
        assert!(is_far(Path::new("/data/lab/demos.hdf5"), Path::new("/scratch/sweep")));
        assert!(!is_far(Path::new("/scratch/lab/demos.hdf5"), Path::new("/scratch/lab/sweeps/a")));
    }
}

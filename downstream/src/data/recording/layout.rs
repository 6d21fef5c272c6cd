//! What the writer and the reader of a recording agree on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use zpolicy_files::without_folder;
use zpolicy_kernels::Format;
use zpolicy_sim::{Snapshot, Spec, Task, TaskConfig};

pub const FORMAT: Format = Format { name: "recording", version: 4 };
/// Only recordings of tasks with goals or noise have this entry.
pub const PROGRESS: &str = "initial_progress";
/// Each row of a task file's episode has its [`Task::fixtures`] in this entry, if there are any.
pub const FIXTURES: &str = "fixtures";
/// The state after the last action, which formats before 4 lack.
pub const LAST_STATE: &str = "last_state";
/// A task without snapshots has this attribute in place of a model and states.
pub const SEED: &str = "seed";
/// The archive of a task file. Format 1 has that file's path instead. Those of its set add a dash and their names.
const TASK: &str = "task_archive";

/// Lists the name and the columns of each of the task's observation groups.
pub fn parts_of(spec: &Spec) -> Vec<(&str, Range<usize>)> {
    let mut end = 0;
    let parts = spec.observations.iter().map(|part| {
        let start = end;
        end += part.columns.len();
        (&*part.name, start..end)
    });
    parts.collect()
}

pub fn archive_entry(config: &TaskConfig, name: &str) -> String {
    if name == config.name { TASK.to_owned() } else { format!("{TASK}-{}", without_folder(name)) }
}

/// Builds a task whose files are these archives, by their names.
pub fn from_archives(config: &TaskConfig, archives: &BTreeMap<String, Vec<u8>>) -> Result<Arc<Task>> {
    let folder = tempfile::tempdir()?;
    let mut config = config.clone();
    for name in config.tasks_mut() {
        if let Some(archive) = archives.get(name) {
            let path = folder.path().join(Path::new(name).file_name().context("the task has no name")?);
            std::fs::write(&path, archive)?;
            *name = path.to_string_lossy().into_owned();
        }
    }
    Task::new(&config)
}

/// Lays the states end to end, as robosuite stores them.
pub fn flat_states(task: &Task, snapshots: &[Snapshot]) -> Vec<f64> {
    snapshots.iter().flat_map(|snapshot| &snapshot.state[..task.flat_state_size()]).copied().collect()
}

//! Resolves `task.name` to a built-in task, a registered simulator, a Gymnasium id, a data set or a file.

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};

use super::builtin::{TASKS, TaskEntry};
use crate::environment::Spec;
use crate::external::{BackendFactory, check_spec};
use crate::gym::trust_id;
use crate::threads::lock;

static ADDED: Mutex<Vec<&AddedTask>> = Mutex::new(Vec::new());

pub struct AddedTask {
    pub(super) spec: Spec,
    pub(super) factory: BackendFactory,
}

pub enum Origin<'a> {
    BuiltIn(&'static TaskEntry),
    /// A program registered it with [`add_task`].
    Added(&'static AddedTask),
    Gym(&'a str),
    /// A data set alone, by its name.
    Data(&'a str),
    /// The path names a task file, or the archive of one that a run keeps.
    File(&'a Path),
}

impl<'a> Origin<'a> {
    /// Ignores letter case in a name, and takes underscores for hyphens.
    pub fn of(name: &'a str) -> Result<Self> {
        let plain = |name: &str| name.trim().to_lowercase().replace('_', "-");
        let word = plain(name);
        let after = |prefix: &str| {
            let (kind, rest) = name.trim().split_once(':')?;
            (kind.eq_ignore_ascii_case(prefix) && !rest.is_empty()).then_some(rest.trim())
        };
        if let Some(entry) = TASKS.iter().find(|task| task.name == word) {
            Ok(Self::BuiltIn(entry))
        } else if let Some(added) = lock(&ADDED).iter().find(|added| plain(&added.spec.name) == word) {
            Ok(Self::Added(added))
        } else if let Some(id) = after("gym") {
            Ok(Self::Gym(id))
        } else if let Some(data) = after("data") {
            Ok(Self::Data(data))
        } else if word.ends_with(".toml") || word.ends_with(".zip") {
            Ok(Self::File(Path::new(name)))
        } else {
            bail!(
                "there is no task `{name}`. Give gym:ID, a task file, a data set on this machine, or one of {}",
                task_names().join(", ")
            )
        }
    }

    /// Returns the spelling that `task.name` stores.
    pub fn name(&self) -> String {
        match self {
            Self::BuiltIn(entry) => entry.name.to_owned(),
            Self::Added(added) => added.spec.name.clone(),
            Self::Gym(id) => format!("gym:{id}"),
            Self::Data(data) => format!("data:{data}"),
            Self::File(path) => path.display().to_string(),
        }
    }

    /// Returns a name that is safe to use within a file name.
    pub fn short_name(&self) -> String {
        match self {
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            _ => self.name().replace(|letter: char| !(letter.is_alphanumeric() || letter == '_'), "-"),
        }
    }
}

pub fn task_names() -> Vec<&'static str> {
    TASKS.iter().map(|task| task.name).chain(lock(&ADDED).iter().map(|&added| &*added.spec.name)).collect()
}

/// Registers a simulator under its spec's name, as `gymnasium.register` does.
pub fn add_task(mut spec: Spec, factory: BackendFactory) -> Result<()> {
    spec.can.longer_horizon = true;
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    ensure!(
        !spec.name.is_empty() && spec.name.chars().all(is_plain) && Origin::of(&spec.name).is_err(),
        "the task name `{}` is taken, or holds more than letters, digits, - and _. Choose another",
        spec.name
    );
    check_spec(&spec)?;
    lock(&ADDED).push(Box::leak(Box::new(AddedTask { spec, factory })));
    Ok(())
}

/// Records that the user gave this `task.name` in the working folder, which lets it run Python code.
pub fn name_task(name: &str) {
    if let Ok(Origin::Gym(id)) = Origin::of(name) {
        trust_id(id);
    }
}

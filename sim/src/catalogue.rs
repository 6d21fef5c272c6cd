//! What a value of `task.name` stands for.

use std::path::Path;

use anyhow::{Result, bail};

use crate::outside::{AddedTask, added_tasks};
use crate::tasks::{TASKS, TaskEntry};

pub enum Origin<'a> {
    BuiltIn(&'static TaskEntry),
    /// By a program that uses the library.
    Added(&'static AddedTask),
    Gym(&'a str),
    /// A task file, or the archive of one that a run keeps.
    File(&'a Path),
}

impl<'a> Origin<'a> {
    /// In a name, letter case and underscores for hyphens are forgiven.
    pub fn of(name: &'a str) -> Result<Self> {
        let plain = |name: &str| name.trim().to_lowercase().replace('_', "-");
        let (word, gym) = (plain(name), name.trim().split_once(':'));
        if let Some(entry) = TASKS.iter().find(|task| task.name == word) {
            Ok(Self::BuiltIn(entry))
        } else if let Some(added) = added_tasks().into_iter().find(|added| plain(&added.spec.name) == word) {
            Ok(Self::Added(added))
        } else if let Some((_, id)) =
            gym.filter(|(kind, id)| kind.eq_ignore_ascii_case("gym") && !id.is_empty())
        {
            Ok(Self::Gym(id.trim()))
        } else if word.ends_with(".toml") || word.ends_with(".zip") {
            Ok(Self::File(Path::new(name)))
        } else {
            bail!(
                "there is no task `{name}`. Give gym:ID, a task file, or one of {}",
                task_names().join(", ")
            )
        }
    }

    /// As `task.name` stores it.
    pub fn name(&self) -> String {
        match self {
            Self::BuiltIn(entry) => entry.name.to_owned(),
            Self::Added(added) => added.spec.name.clone(),
            Self::Gym(id) => format!("gym:{id}"),
            Self::File(path) => path.display().to_string(),
        }
    }

    /// A part of a file's name.
    pub fn short_name(&self) -> String {
        match self {
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            _ => self.name().replace(|letter: char| !(letter.is_alphanumeric() || letter == '_'), "-"),
        }
    }
}

pub fn task_names() -> Vec<&'static str> {
    let added = added_tasks().into_iter().map(|added| &*added.spec.name);
    TASKS.iter().map(|task| task.name).chain(added).collect()
}

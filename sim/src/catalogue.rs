//! What a value of `task.name` stands for.

use std::path::Path;

use anyhow::{Result, bail};

use crate::outside::{AddedTask, added_tasks};
use crate::tasks::{TASKS, TaskEntry};

/// For tasks that nobody has tuned: short skills that go on from the present pose, and a learner
/// that needs few steps.
const USERS_DEFAULTS: &str = r#"
    skills = { decoder = "dmp", length = 5, steps = 1500, prior_steps = 500 }
    learner = { name = "ppo", discount = 0.8, kl_weight = 0.01 }
"#;
/// Another simulator's environments may each take a hundred megabytes, and its steps are dear.
const OUTSIDE_DEFAULTS: &str = r#"
    skills = { length = 4, steps = 1500, prior_steps = 500, kl_weight = 0.05 }
    policy = { recurrent = false, layers = 2, clock = 0 }
    learner = { name = "ppo", batch = 16, epochs = 8, discount = 0.9, kl_weight = 0.01, decay_episodes = 1600 }
    train = { episodes = 1600, validate_every = 160, validation_episodes = 16 }
"#;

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

    /// Settings that suit it, as TOML. They lie over the defaults and under the user's.
    pub fn defaults(&self) -> &'static str {
        match self {
            Self::BuiltIn(entry) => entry.defaults,
            Self::File(_) => USERS_DEFAULTS,
            Self::Added(_) | Self::Gym(_) => OUTSIDE_DEFAULTS,
        }
    }

    /// Those that suit it under one learner. They lie over the learner's own.
    pub fn tuned_for(&self, learner: &str) -> &'static str {
        let Self::BuiltIn(entry) = self else { return "" };
        entry.tuned.iter().find(|(name, _)| *name == learner).map_or("", |(_, settings)| settings)
    }
}

pub fn task_names() -> Vec<&'static str> {
    let added = added_tasks().into_iter().map(|added| &*added.spec.name);
    TASKS.iter().map(|task| task.name).chain(added).collect()
}

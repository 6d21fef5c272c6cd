//! The folder of a sweep or a population: its plan, its copies of task files, and its one manager.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use zpolicy_files::{cannot_read, read_json};
use zpolicy_kernels::{Format, write_atomically};
use zpolicy_sim::{Origin, Task, TaskConfig};

use crate::config::Layer;
use crate::process::{Interrupted, Lock};
use crate::run::names_in;
use crate::search::paths;

/// For each task file: its archive in the folder, and its `[settings]`.
pub type KeptTasks = BTreeMap<String, (String, Layer)>;

/// A search's folder, whose plan is in `FORMAT.json`.
pub struct PlanFolder {
    /// An absolute path.
    pub path: PathBuf,
    /// The command that continues the search, as a message quotes it.
    command: String,
    format: Format,
}

impl PlanFolder {
    pub fn new(path: &Path, format: Format) -> Result<Self> {
        let command = format!("`zpolicy {} --out {}`", format.name, path.display());
        Ok(Self { path: std::path::absolute(path).context("--out")?, command, format })
    }

    /// Has its messages name another command that takes the same folder.
    pub fn continued_by(self, name: &str, path: &Path) -> Self {
        Self { command: format!("`zpolicy {name} --out {}`", path.display()), ..self }
    }

    /// Refuses arguments that do not repeat the stored plan.
    pub fn check_is_repeated(&self, is_repeated: bool) -> Result<()> {
        let Self { path, command, format: Format { name, .. } } = self;
        ensure!(
            is_repeated,
            "{} holds a {name} of other settings. Continue it with {command}, or choose another --out",
            path.display()
        );
        Ok(())
    }

    /// Adds to an interruption how to go on.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let advice = format!("{error}. Continue with {}", self.command);
        if error.is::<Interrupted>() { error.context(advice) } else { error }
    }

    fn file(&self) -> PathBuf {
        self.path.join(format!("{}.json", self.format.name))
    }

    /// Reads the plan, or returns `None` if the folder is new or empty.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        if !self.file().exists() {
            ensure!(
                names_in(&self.path)?
                    .iter()
                    .all(|name| name.starts_with('.') || ["logs", "tasks"].contains(&&**name)),
                "{} is not empty, and holds no {}. Choose another --out",
                self.path.display(),
                self.format.name
            );
            return Ok(None);
        }
        let read = || {
            let mut plan: Value = read_json(&self.file())?;
            self.format.check_version(plan["format_version"].as_u64().unwrap_or(0).try_into()?)?;
            paths::restore(&mut plan, &self.path);
            anyhow::Ok(Some(serde_json::from_value(plan)?))
        };
        read().with_context(|| cannot_read(&self.file()))
    }

    pub fn write(&self, plan: &impl Serialize) -> Result<()> {
        let mut plan = serde_json::to_value(plan)?;
        paths::hide(&mut plan, &self.path.canonicalize()?);
        plan["format_version"] = self.format.version.into();
        write_atomically(&self.file(), format!("{plan:#}\n"))
    }

    /// Copies in each task file that these settings name, so that later edits reach no run.
    pub fn keep_tasks<'a>(&self, layers: impl IntoIterator<Item = &'a Layer>) -> Result<KeptTasks> {
        let mut kept = KeptTasks::new();
        for name in layers.into_iter().flat_map(Layer::task_files) {
            if kept.contains_key(name) {
                continue;
            }
            let folder = format!("tasks/{}", kept.len());
            let copy = format!("{folder}/{}.zip", Origin::of(name)?.short_name());
            let task = Task::new(&TaskConfig { name: name.to_owned(), ..TaskConfig::default() })?;
            fs::create_dir_all(self.path.join(folder))?;
            write_atomically(&self.path.join(&copy), task.archive()?.unwrap_or_default())?;
            kept.insert(name.to_owned(), (copy, Layer::of_task_file(Path::new(name))?));
        }
        Ok(kept)
    }

    /// Puts the kept copy in place of each task file. That of `task.name` brings its settings.
    pub fn with_kept_tasks(&self, kept: &KeptTasks, chosen: Layer) -> Result<Layer> {
        let own = chosen.0.get("task.name").and_then(|name| kept.get(name.as_str()?));
        own.map_or_else(Layer::default, |(_, own)| own.clone()).under(&chosen).with_task_files(|path| {
            Ok(kept.get(&*path.to_string_lossy()).map_or(path.to_owned(), |(copy, _)| self.path.join(copy)))
        })
    }

    /// Makes the folder, and keeps a second manager out for as long as the result lives.
    pub fn claim(&self) -> Result<Lock> {
        let path = self.path.display();
        fs::create_dir_all(self.path.join("logs"))
            .and_then(|()| Lock::take(self.path.join(".lock")))
            .with_context(|| format!("cannot write in {path}. Choose another --out"))?
            .with_context(|| format!("another zpolicy, or a run that it began, is working in {path}. Stop it, or wait for it to end"))
    }
}

//! One source of settings: a file, a command line or a checkpoint.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde_json::Value;
use toml::de::{DeTable, DeValue};
use zpolicy_downstream::python::Code;
use zpolicy_files::{read_text, without_folder};
use zpolicy_sim::{Origin, name_arguments, name_task, settings_text, trust_id};
use zpolicy_skills::demos::is_builtin;

use super::keys::{KEYS, Key, find_key};
use super::upgrade::{RETIRED, complete, upgrade};
use super::{Config, Tracker};

const TASK_KEYS: [&str; 3] = ["task.name", "task.set", "task.held_out"];
/// Each key lifts these, which would count in its place or beside it.
const IN_OTHER_UNITS: [(&str, &[&str]); 4] = [
    ("train.episodes", &["train.env_steps", "train.demo_multiple"]),
    ("train.env_steps", &["train.episodes", "train.demo_multiple"]),
    ("train.validate_every", &["train.validate_every_steps"]),
    ("learner.decay_episodes", &["learner.decay_steps"]),
];
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Checked values, by key.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Layer(pub BTreeMap<&'static str, Value>);

impl Layer {
    /// Makes a layer that sets every key.
    pub fn of(config: &Config) -> Result<Self> {
        // Going through text keeps an `f32` in its short form.
        Self::from_json(&serde_json::from_str(&serde_json::to_string(config)?)?)
    }

    /// Reads a JSON object with one member for each section. A key that it lacks is left out.
    pub fn from_json(sections: &Value) -> Result<Self> {
        let names = KEYS.iter().map(|key| &*key.name).chain(RETIRED);
        let found = |name: &str| Some((name.to_owned(), sections.pointer(&pointer(name))?.clone()));
        let mut settings = names.filter_map(found).collect();
        complete(&mut settings);
        Self::checked(settings)
    }

    fn checked(mut settings: BTreeMap<String, Value>) -> Result<Self> {
        upgrade(&mut settings);
        let mut layer = Self::default();
        settings.into_iter().try_for_each(|(name, value)| layer.set(&name, value))?;
        Ok(layer)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    pub fn to_json(&self) -> Value {
        let mut sections = Value::Null;
        for (name, value) in &self.0 {
            *name.split('.').fold(&mut sections, |node, part| &mut node[part]) = value.clone();
        }
        sections
    }

    /// Returns the words that [`Self::from_words`] reads back.
    pub fn to_words(&self) -> Vec<String> {
        self.entries().map(|(key, value)| format!("{}={}", key.name, key.show(value))).collect()
    }

    /// Parses words such as `task.physics=exact`. A later one wins.
    pub fn from_words(words: &[String]) -> Result<Self> {
        let mut settings = BTreeMap::new();
        for word in words {
            let (name, text) = word.split_once('=').with_context(|| {
                format!("`{word}` is not key=value. Put no space around the = or after a comma, a setting that has spaces in quotes, and a preset or a file first")
            })?;
            // A shell leaves lists and quotes for us to read. All else is taken as typed.
            let parsed = text.starts_with(['[', '"', '\'']).then(|| DeValue::parse(text).ok()).flatten();
            let bare_list =
                || Some(text.strip_prefix('[')?.strip_suffix(']')?.split(',').map(str::trim).collect());
            let value = parsed
                .map(|value| to_json(value.get_ref()))
                .or_else(bare_list)
                .unwrap_or_else(|| text.into());
            let is_null = text == "null" && find_key(name)?.unset.is_some();
            let (name, value) = accept(name, if is_null { Value::Null } else { value })?;
            settings.insert(name, value);
        }
        Self::checked(settings)?.named_by_user().with_paths_from(Path::new(""))
    }

    /// Lets a run use the Python code and the tracker that it names. Never call it on stored settings.
    pub fn named_by_user(self) -> Self {
        self.tasks().for_each(name_task);
        for key in ["task.arguments", "task.reset_options"] {
            self.0.get(key).cloned().into_iter().flat_map(serde_json::from_value).for_each(name_arguments);
        }
        let code = ["learner.name", "learner.reward"].into_iter().filter_map(|key| self.text(key));
        code.filter(|text| Code::parse(text).is_some()).for_each(trust_id);
        self.text("train.tracker").map(Tracker::consent).iter().for_each(|id| trust_id(id));
        self
    }

    /// Strips the folders from all paths, for a checkpoint that may be shared.
    pub fn without_folders(mut self) -> Self {
        for key in KEYS.iter().filter(|key| key.is_path()) {
            for value in self.paths_mut(key) {
                *value = value.as_str().map(without_folder).into();
            }
        }
        self
    }

    /// Takes from `whole` each path that is the same as its own but for the folder.
    pub fn with_folders_of(self, whole: &Self) -> Self {
        let own = self.clone().without_folders();
        let theirs = whole.clone().without_folders();
        self.under(&whole.only(|key| key.is_path() && own.0.get(&*key.name) == theirs.0.get(&*key.name)))
    }

    fn paths_mut(&mut self, key: &Key) -> &mut [Value] {
        match self.0.get_mut(&*key.name) {
            Some(Value::Array(paths)) => paths,
            path => path.map_or(&mut [], std::slice::from_mut),
        }
    }

    /// Reads a file of settings, leaving its paths as they are written.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let size = path.metadata().map_err(|error| anyhow!("{error}. Check the path"))?.len();
            ensure!(size <= MAX_FILE_BYTES, "it is over the limit of 1 MiB. Give a TOML file of settings");
            Self::from_toml(&read_text(path, "a TOML file of settings")?)
        };
        read().with_context(|| format!("cannot read the settings in {}", path.display()))
    }

    /// The `[settings]` of a task file.
    pub fn of_task_file(path: &Path) -> Result<Self> {
        let read = || {
            Self::from_table(&settings_text(path)?, &["settings"])?
                .with_paths_from(path.parent().unwrap_or(path))
        };
        read().with_context(|| format!("cannot use the task in {}", path.display()))
    }

    pub fn from_toml(text: &str) -> Result<Self> {
        Self::from_table(text, &[])
    }

    /// Reads the table at `path`, which may be absent.
    pub(super) fn from_table(text: &str, path: &[&str]) -> Result<Self> {
        let line = |offset: usize| 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let table = DeTable::parse(text).map_err(|error| {
            let number = line(error.span().map_or(0, |span| span.start));
            let shown = format!("{:.100}", text.lines().nth(number - 1).unwrap_or_default().trim());
            anyhow!(
                "line {number}, {shown:?}: {}. Write TOML, such as `physics = \"exact\"` under `[task]`",
                error.message()
            )
        })?;
        let top = path.iter().try_fold(table.get_ref(), |table, name| table.get(*name)?.get_ref().as_table());
        let mut tables = Vec::from_iter(top.map(|top| (String::new(), top)));
        let mut settings = BTreeMap::new();
        while let Some((prefix, table)) = tables.pop() {
            for (part, value) in table {
                let name = format!("{prefix}{}", part.get_ref());
                if let DeValue::Table(inner) = value.get_ref() {
                    tables.push((name + ".", inner));
                    continue;
                }
                let place = || format!("line {}", line(part.span().start));
                let (key, value) = accept(&name, to_json(value.get_ref())).with_context(place)?;
                ensure!(
                    settings.insert(key, value).is_none(),
                    "{}: {name} is set twice. Remove one of them",
                    place()
                );
            }
        }
        Self::checked(settings)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let key = find_key(name)?;
        self.0.insert(&key.name, key.accept(value.into())?);
        Ok(())
    }

    /// Sets a key from a command-line flag, if the flag was given.
    pub fn set_if_given(&mut self, name: &str, value: Option<impl Into<Value>>) -> Result<()> {
        value.map_or(Ok(()), |value| self.set(name, value))
    }

    /// Returns the entries in the order of the settings reference.
    pub fn entries(&self) -> impl Iterator<Item = (&'static Key, &Value)> {
        KEYS.iter().filter_map(|key| Some((key, self.0.get(&*key.name)?)))
    }

    pub fn only(&self, keep: impl Fn(&Key) -> bool) -> Self {
        Self(
            self.entries()
                .filter(|(key, _)| keep(key))
                .map(|(key, value)| (&*key.name, value.clone()))
                .collect(),
        )
    }

    /// This layer with `upper` laid over it.
    pub fn under(mut self, upper: &Self) -> Self {
        self.0.extend(upper.0.clone());
        self
    }

    /// The same, but a length replaces one in any other unit.
    pub fn with_one_length(mut self, upper: &Self) -> Self {
        for (given, others) in IN_OTHER_UNITS {
            if upper.0.get(given).is_some_and(|length| !length.is_null()) {
                for &other in others {
                    self.0.entry(other).and_modify(|length| *length = Value::Null);
                }
            }
        }
        self.under(upper)
    }

    /// Makes every path absolute, taking a relative one from `folder`.
    pub fn with_paths_from(mut self, folder: &Path) -> Result<Self> {
        for key in KEYS.iter().filter(|key| key.is_path()) {
            for value in self.paths_mut(key) {
                if let Some(path) = value.as_str().map(Path::new).filter(|path| !is_builtin(path)) {
                    *value = path_value(&absolute(path, folder, true)?, &key.name)?;
                }
            }
        }
        self.with_task_from(folder)
    }

    /// Resolves each task file against `folder`.
    pub fn with_task_from(self, folder: &Path) -> Result<Self> {
        self.with_task_files(|path| absolute(path, folder, false))
    }

    /// Lists the task's name, and the members of its set.
    fn tasks(&self) -> impl Iterator<Item = &str> {
        let values = TASK_KEYS.into_iter().filter_map(|key| self.0.get(key));
        let each =
            values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        each.filter_map(Value::as_str)
    }

    pub fn task_files(&self) -> impl Iterator<Item = &str> {
        self.tasks().filter(|name| names_file(name))
    }

    /// Replaces each of [`Self::task_files`].
    pub fn with_task_files(mut self, mut new: impl FnMut(&Path) -> Result<PathBuf>) -> Result<Self> {
        for key in TASK_KEYS {
            for value in self.paths_mut(find_key(key)?) {
                if let Some(name) = value.as_str().filter(|name| names_file(name)) {
                    *value = path_value(&new(Path::new(name))?, key)?;
                }
            }
        }
        Ok(self)
    }

    /// Does that to stored settings. They stay unchecked, since a program may yet register their task.
    pub fn change_task_files(sections: &mut Value, new: impl FnMut(&Path) -> Result<PathBuf>) -> Result<()> {
        let tasks =
            TASK_KEYS.into_iter().filter_map(|key| Some((key, sections.pointer(&pointer(key))?.clone())));
        for (key, changed) in Self(tasks.collect()).with_task_files(new)?.0 {
            sections.pointer_mut(&pointer(key)).into_iter().for_each(|value| *value = changed.clone());
        }
        Ok(())
    }
}

/// Returns a key's own spelling, and its checked value. A retired key is checked once it is upgraded.
fn accept(name: &str, value: Value) -> Result<(String, Value)> {
    if RETIRED.contains(&name) {
        return Ok((name.to_owned(), value));
    }
    let key = find_key(name)?;
    Ok((key.name.clone(), key.accept(value)?))
}

fn pointer(key: &str) -> String {
    format!("/{}", key.replace('.', "/"))
}

fn names_file(task: &str) -> bool {
    matches!(Origin::of(task), Ok(Origin::File(_)))
}

fn path_value(path: &Path, key: &str) -> Result<Value> {
    let text =
        path.to_str().with_context(|| format!("the path of {key} is not Unicode text. Rename its folder"))?;
    Ok(text.into())
}

impl<'de> serde::Deserialize<'de> for Layer {
    fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Self::checked(BTreeMap::deserialize(source)?).map_err(serde::de::Error::custom)
    }
}

/// A shell does not always expand `~` after an `=`, and a file never does. A task file does not
/// `follow_link`, since its model is found from where it stands.
fn absolute(path: &Path, folder: &Path, follow_link: bool) -> Result<PathBuf> {
    let at_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let joined = std::path::absolute(at_home.unwrap_or_else(|| folder.join(path)))?;
    let whole = match joined.file_name().filter(|_| !follow_link) {
        Some(name) => joined.with_file_name("").canonicalize().map(|folder| folder.join(name)),
        None => joined.canonicalize(),
    };
    Ok(whole.unwrap_or(joined))
}

/// Numbers become text, which [`Key::accept`] reads.
fn to_json(value: &DeValue) -> Value {
    match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string())
            .into(),
        DeValue::Float(number) => number.as_str().into(),
        DeValue::Boolean(switch) => (*switch).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(|item| to_json(item.get_ref())).collect(),
        DeValue::Table(_) => Value::Object(Default::default()),
    }
}

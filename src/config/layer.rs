//! One source of settings: a file, a command line or a checkpoint.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use toml::de::{DeTable, DeValue};
use zpolicy_files::{read_text, without_folder};
use zpolicy_sim::{Origin, name_arguments, name_task, settings_text};
use zpolicy_skills::demos::is_builtin;

use super::Config;
use super::keys::{KEYS, Key, find_key};

const TASK_KEYS: [&str; 3] = ["task.name", "task.set", "task.held_out"];
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Checked values, by key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layer(pub BTreeMap<&'static str, Value>);

impl Layer {
    /// Makes a layer that sets every key.
    pub fn of(config: &Config) -> Result<Self> {
        // Going through text keeps an `f32` in its short form.
        Self::from_json(&serde_json::from_str(&serde_json::to_string(config)?)?)
    }

    /// Reads a JSON object with one member for each section. A key that it lacks is left out.
    pub fn from_json(sections: &Value) -> Result<Self> {
        let mut layer = Self::default();
        for key in KEYS.iter() {
            if let Some(value) = sections.pointer(&format!("/{}", key.name.replace('.', "/"))) {
                layer.set(&key.name, value.clone())?;
            }
        }
        Ok(layer)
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
        let mut layer = Self::default();
        for word in words {
            let (name, text) = word.split_once('=').with_context(|| {
                format!("`{word}` is not key=value. Put no space around the = or after a comma, a setting that has spaces in quotes, and a preset or a file first")
            })?;
            if text == "null" && find_key(name)?.unset.is_some() {
                layer.set(name, Value::Null)?;
                continue;
            }
            // A shell leaves lists and quotes for us to read. All else is taken as typed.
            let parsed = text.starts_with(['[', '"', '\'']).then(|| DeValue::parse(text).ok()).flatten();
            let bare_list =
                || Some(text.strip_prefix('[')?.strip_suffix(']')?.split(',').map(str::trim).collect());
            layer.set(
                name,
                parsed
                    .map(|value| to_json(value.get_ref()))
                    .or_else(bare_list)
                    .unwrap_or_else(|| text.into()),
            )?;
        }
        layer.named_by_user().with_paths_from(Path::new(""))
    }

    /// Lets the task run the Python code that it names. Never call it on stored settings.
    pub fn named_by_user(self) -> Self {
        self.tasks().for_each(name_task);
        let arguments =
            self.0.get("task.arguments").and_then(|list| serde_json::from_value(list.clone()).ok());
        arguments.into_iter().for_each(name_arguments);
        self
    }

    /// Strips the folders from all paths, for a checkpoint that may be shared.
    pub fn without_folders(mut self) -> Self {
        for key in KEYS.iter().filter(|key| key.is_path()) {
            for value in self.paths_mut(key) {
                *value = value.as_str().map_or(Value::Null, |path| without_folder(path).into());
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
            let shown: String =
                text.lines().nth(number - 1).unwrap_or_default().trim().chars().take(100).collect();
            anyhow!(
                "line {number}, {shown:?}: {}. Write TOML, such as `physics = \"exact\"` under `[task]`",
                error.message()
            )
        })?;
        let top = path.iter().try_fold(table.get_ref(), |table, name| table.get(*name)?.get_ref().as_table());
        let mut layer = Self::default();
        let mut tables = Vec::from_iter(top.map(|top| (String::new(), top)));
        while let Some((prefix, table)) = tables.pop() {
            for (part, value) in table {
                let name = format!("{prefix}{}", part.get_ref());
                if let DeValue::Table(inner) = value.get_ref() {
                    tables.push((name + ".", inner));
                    continue;
                }
                // Stored runs hold these, which are now keys of `skills`.
                if ["policy.shift", "policy.colour_jitter", "policy.grey"].contains(&&*name) {
                    continue;
                }
                let place = || format!("line {}", line(part.span().start));
                let is_new = layer.set(&name, to_json(value.get_ref())).with_context(place)?;
                ensure!(is_new, "{}: {name} is set twice. Remove one of them", place());
            }
        }
        Ok(layer)
    }

    /// Returns whether the key was unset before.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<bool> {
        let key = find_key(name)?;
        Ok(self.0.insert(&key.name, key.accept(value.into())?).is_none())
    }

    /// Sets a key from a command-line flag, if the flag was given.
    pub fn set_if_given(&mut self, name: &str, value: Option<impl Into<Value>>) -> Result<()> {
        value.map_or(Ok(()), |value| self.set(name, value).map(drop))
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
        let place = |key: &str| format!("/{}", key.replace('.', "/"));
        let tasks =
            TASK_KEYS.into_iter().filter_map(|key| Some((key, sections.pointer(&place(key))?.clone())));
        for (key, changed) in Self(tasks.collect()).with_task_files(new)?.0 {
            sections.pointer_mut(&place(key)).into_iter().for_each(|value| *value = changed.clone());
        }
        Ok(())
    }
}

fn names_file(task: &str) -> bool {
    matches!(Origin::of(task), Ok(Origin::File(_)))
}

fn path_value(path: &Path, key: &str) -> Result<Value> {
    let text =
        path.to_str().with_context(|| format!("the path of {key} is not Unicode text. Rename its folder"))?;
    Ok(text.into())
}

impl serde::Serialize for Layer {
    fn serialize<S: serde::Serializer>(&self, target: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(target)
    }
}

impl<'de> serde::Deserialize<'de> for Layer {
    fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let mut layer = Self::default();
        for (name, value) in BTreeMap::<String, Value>::deserialize(source)? {
            layer.set(&name, value).map_err(serde::de::Error::custom)?;
        }
        Ok(layer)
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

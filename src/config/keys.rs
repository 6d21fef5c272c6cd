//! The settings as a flat list of keys, read off their JSON schema.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use serde_json::Value;
use zpolicy_downstream::python::Code;
use zpolicy_downstream::{find_learner, learners};
use zpolicy_sim::{Origin, task_names};
use zpolicy_skills::own_settings::keys_of;

use super::Config;
use super::presets::PRESETS;

pub static KEYS: LazyLock<Vec<Key>> = LazyLock::new(|| {
    let mut keys = Vec::new();
    keys_of::<Config>().iter().for_each(|(name, schema)| collect(name, schema, &mut keys));
    keys
});

pub struct Key {
    /// The dotted name, such as `task.physics`.
    pub name: String,
    pub help: String,
    pub kind: Kind,
    /// The word for having no value, where that is allowed: `auto` or `none`.
    pub unset: Option<String>,
    /// Whether it cannot change once a run has begun.
    pub is_fixed: bool,
    /// The decoders or learners that declare it. A key that all share has none.
    pub owners: Vec<String>,
    /// The key that must be on for this one to have any effect.
    pub with: Option<String>,
}

pub enum Kind {
    Switch,
    Whole {
        low: f64,
        high: f64,
    },
    Real {
        low: f64,
        high: f64,
    },
    Word(Vec<String>),
    /// These two take names that a program may add to.
    Task,
    Learner,
    /// A class or a function in Python.
    Code,
    Text,
    Path,
    Paths,
    Texts,
    /// Texts that are each `name=value`.
    Keywords,
}

fn collect(name: &str, schema: &Value, keys: &mut Vec<Key>) {
    if schema["type"] == "object" {
        let first = keys.len();
        for (part, schema) in schema["properties"].as_object().into_iter().flatten() {
            collect(&format!("{name}.{part}"), schema, keys);
        }
        keys[first..].iter_mut().for_each(|key| key.is_fixed |= schema["fixed"] == true);
        return;
    }
    let is = |kind: &str| {
        schema["type"] == kind || schema["type"].as_array().is_some_and(|all| all.contains(&kind.into()))
    };
    let bound = |end: &str| schema[end].as_f64().unwrap_or_else(|| panic!("{name} needs a range"));
    let kind = match schema["enum"].as_array() {
        Some(words) => Kind::Word(words.iter().filter_map(Value::as_str).map(str::to_owned).collect()),
        None if schema["names"] == "task" => Kind::Task,
        None if schema["names"] == "learner" => Kind::Learner,
        None if schema["names"] == "code" => Kind::Code,
        None if is("boolean") => Kind::Switch,
        None if is("integer") => Kind::Whole { low: bound("minimum"), high: bound("maximum") },
        None if is("number") => Kind::Real { low: bound("minimum"), high: bound("maximum") },
        None if is("array") && schema["path"] == true => Kind::Paths,
        None if is("array") && schema["keywords"] == true => Kind::Keywords,
        None if is("array") => Kind::Texts,
        None if schema["path"] == true => Kind::Path,
        None => Kind::Text,
    };
    let owners: Vec<String> = serde_json::from_value(schema["owners"].clone()).unwrap_or_default();
    let used_by = if owners.is_empty() { String::new() } else { format!(" For `{}`.", owners.join("`, `")) };
    keys.push(Key {
        name: name.to_owned(),
        help: schema["description"].as_str().unwrap_or_default().replace('\n', " ") + &used_by,
        owners,
        with: schema["with"].as_str().map(str::to_owned),
        kind,
        unset: is("null").then(|| schema["unset"].as_str().unwrap_or("auto").to_owned()),
        is_fixed: schema["fixed"] == true,
    });
}

/// Splits at commas outside brackets and quotes.
pub fn split_values(text: &str) -> Vec<String> {
    let mut values = Vec::new();
    let mut value = String::new();
    let mut depth = 0;
    let mut quote = None;
    for letter in text.chars() {
        match (letter, quote) {
            (',', None) if depth == 0 => {
                values.push(std::mem::take(&mut value));
                continue;
            }
            ('[' | '(' | '{', None) => depth += 1,
            (']' | ')' | '}', None) => depth -= 1,
            ('"' | '\'', None) if value.trim().is_empty() || depth > 0 => quote = Some(letter),
            (_, Some(open)) if letter == open => quote = None,
            _ => {}
        }
        value.push(letter);
    }
    values.push(value);
    values
}

/// Letter case, and hyphens for underscores, are forgiven.
pub fn find_key(name: &str) -> Result<&'static Key> {
    let wanted = name.trim().to_lowercase().replace('-', "_");
    KEYS.iter().find(|key| key.name == wanted).ok_or_else(|| {
        if ["threads", "device", "out"].contains(&&*wanted) {
            return anyhow!("`{name}` is not a setting. Use the flag --{wanted}");
        }
        let short = format!("{wanted:.100}");
        let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
        // The right name in the wrong section is as near as a slip of two letters.
        let distance = |key: &&Key| {
            let within_section = 2 + 2 * strsim::osa_distance(&last(&short), &last(&key.name));
            let whole = strsim::osa_distance(&short, &key.name);
            (whole.min(within_section), whole)
        };
        let nearest = KEYS.iter().min_by_key(distance).map_or("", |key| &key.name);
        anyhow!("there is no key `{short}`. Did you mean `{nearest}`? `zpolicy config` lists them all")
    })
}

impl Key {
    pub fn is_path(&self) -> bool {
        matches!(self.kind, Kind::Path | Kind::Paths)
    }

    /// What a value may be, in words.
    pub fn allowed(&self) -> String {
        let values = match &self.kind {
            Kind::Switch => "true or false".to_owned(),
            Kind::Whole { low, high } => format!("a whole number from {low} to {high}"),
            Kind::Real { low, high } => format!("a number from {low} to {high}"),
            Kind::Word(words) => format!("one of {}", words.join(", ")),
            Kind::Task => format!("one of {}, gym:ID, or a task file", task_names().join(", ")),
            Kind::Learner => {
                format!("one of {}, or FILE.py:CLASS", learners().map(|entry| entry.name).join(", "))
            }
            Kind::Code => "FILE.py:NAME or MODULE:NAME".to_owned(),
            Kind::Text => "text".to_owned(),
            Kind::Path => "a path".to_owned(),
            Kind::Paths => "a path or a list of paths".to_owned(),
            Kind::Texts => "a list, such as [a, b] or a,b".to_owned(),
            Kind::Keywords => "a list, such as [a=1, b=2] or a=1,b=2".to_owned(),
        };
        self.unset.as_ref().map_or(values.clone(), |unset| format!("{values}, or {unset}"))
    }

    /// Checks a value, and gives it the key's type. Any value may come as text.
    pub fn accept(&self, value: Value) -> Result<Value> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let word = text.trim().to_lowercase();
        if self.unset.as_ref().is_some_and(|unset| value.is_null() || word == *unset) {
            return Ok(Value::Null);
        }
        let number = |low: f64, high: f64| {
            word.replace('_', "").parse().ok().filter(|number| (low..=high).contains(number))
        };
        let is_path = |value: &Value| value.as_str().is_some_and(|path| !path.is_empty());
        let accepted = match &self.kind {
            Kind::Switch => match &*word {
                "true" | "yes" | "on" | "1" => Some(true.into()),
                "false" | "no" | "off" | "0" => Some(false.into()),
                _ => None,
            },
            &Kind::Whole { low, high } => {
                number(low, high).filter(|number| number.fract() == 0.0).map(|number| (number as u64).into())
            }
            &Kind::Real { low, high } => number(low, high).map(Value::from),
            Kind::Word(words) => {
                Some(word.replace('_', "-")).filter(|word| words.contains(word)).map(Value::from)
            }
            Kind::Task => Origin::of(&text).ok().map(|origin| origin.name().into()),
            Kind::Learner | Kind::Code if Code::parse(text.trim()).is_some() => Some(text.trim().into()),
            Kind::Code => None,
            Kind::Learner => find_learner(&word.replace('_', "-")).ok().map(|entry| entry.name.into()),
            Kind::Text => (!word.is_empty()).then(|| text.trim().into()),
            Kind::Path => is_path(&value).then_some(value),
            Kind::Paths | Kind::Texts | Kind::Keywords if word.is_empty() || word == "none" => {
                Some(Value::Array(Vec::new()))
            }
            Kind::Paths => match &value {
                Value::Array(paths) => paths.iter().all(is_path).then_some(value),
                _ => is_path(&value).then(|| vec![value].into()),
            },
            Kind::Texts | Kind::Keywords => match &value {
                Value::Array(items) => items.iter().all(Value::is_string).then_some(value),
                _ => Some(split_values(&text).iter().map(|item| item.trim()).collect()),
            },
        };
        let is_keyword = |item: &Value| item.as_str().is_some_and(|word| word.contains('='));
        let is_whole = |value: &Value| {
            !matches!(self.kind, Kind::Keywords) || value.as_array().into_iter().flatten().all(is_keyword)
        };
        accepted.filter(is_whole).ok_or_else(|| {
            let is_number = matches!(self.kind, Kind::Whole { .. } | Kind::Real { .. });
            let hint = if is_number && text.contains(',') {
                ". Write numbers as 0.5 or 10000, with no comma"
            } else if matches!(self.kind, Kind::Task) && PRESETS.iter().any(|(preset, _)| *preset == word) {
                ". That is a preset, which goes first or after --config. `zpolicy config PRESET` names its task"
            } else {
                ""
            };
            anyhow!("{} must be {}, not `{text:.100}`{hint}", self.name, self.allowed())
        })
    }

    /// The value as TOML, on one line.
    pub fn show(&self, value: &Value) -> String {
        match (value, &self.unset) {
            (Value::Null, Some(unset)) => format!("\"{unset}\""),
            // JSON's numbers, strings and lists are TOML's too, but for this one character.
            _ => value.to_string().replace('\u{7f}', "\\u007f"),
        }
    }
}

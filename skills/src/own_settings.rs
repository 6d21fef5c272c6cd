//! Settings that a decoder or a learner declares in its own file.
//!
//! Each declares a struct with `#[serde(default)]`, a doc comment and a range for each field. Its fields
//! become keys of its section, such as `learner.clip`. To share a key that an earlier entry of the list
//! declares, repeat the bare field.
//!
//! `extend("fixed" = true)` marks a key that cannot change once a run has begun, such as a size.
//! An `Option` is `auto` when unset, unless `extend("unset" = "none")` gives another word.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Returns the JSON schema of each key that an entry declares.
pub type Keys = fn() -> Map<String, Value>;

pub fn keys_of<T: JsonSchema>() -> Map<String, Value> {
    let generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    generator.into_root_schema_for::<T>().as_value()["properties"].as_object().cloned().unwrap_or_default()
}

/// Adds the keys of each named entry to a section's schema, each with the list of its `owners`.
pub fn declare(section: &mut Schema, entries: impl Iterator<Item = (&'static str, Keys)>) {
    let Some(Value::Object(known)) = section.get_mut("properties") else { return };
    for (name, keys) in entries {
        for (key, schema) in keys() {
            let help = |schema: &Value| schema.get("description").cloned();
            let is_same =
                known.get(&key).is_none_or(|first| help(&schema).is_none() || help(&schema) == help(first));
            assert!(
                is_same,
                "{name} declares `{key}`, which means something else already. Choose another name"
            );
            match &mut known.entry(key).or_insert(schema)["owners"] {
                Value::Array(owners) => owners.push(name.into()),
                unset => *unset = [name].into(),
            }
        }
    }
}

/// The values of the settings that a registered entry declares for itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnSettings(pub BTreeMap<String, Value>);

impl OwnSettings {
    pub fn defaults(entries: impl DoubleEndedIterator<Item = Keys>) -> Self {
        Self(
            entries
                .rev()
                .flat_map(|keys| keys())
                .map(|(key, schema)| (key, schema["default"].clone()))
                .collect(),
        )
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_value(serde_json::to_value(self)?)?)
    }

    /// Keeps the values of one entry's keys.
    pub fn only(&self, keys: Keys) -> Self {
        Self(
            keys()
                .into_iter()
                .filter_map(|(key, _)| Some((key.clone(), self.0.get(&key)?.clone())))
                .collect(),
        )
    }
}

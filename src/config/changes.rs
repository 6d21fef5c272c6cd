//! Changes to settings that were already worked out, such as a run's.

use anyhow::Result;
use serde_json::Value;

use super::{Config, Key, Layer};

/// A run stores its horizon and its number of skills as they were worked out. They go on fitting
/// each other when `changes` moves only one of them, or the length of a skill.
pub fn lay_over(mut lower: Layer, changes: &Layer) -> Layer {
    let number = |key: &str| lower.0.get(key)?.as_u64();
    let is_changed = |key: &str| changes.0.get(key).is_some_and(|value| Some(value) != lower.0.get(key));
    let is_flat = |layer: &Layer| layer.0.get("skills.decoder").is_some_and(|decoder| decoder == "none");
    let goes_flat = is_changed("skills.decoder") && is_flat(changes);
    let is_resized =
        goes_flat || ["skills.length", "skills.min_length", "skills.execute"].into_iter().any(is_changed);
    let mut stale = Vec::new();
    if let [Some(horizon), Some(count), Some(length)] =
        ["task.horizon", "policy.max_skills", "skills.length"].map(number)
        && horizon
            .div_ceil(number("skills.min_length").or(number("skills.execute")).unwrap_or(length).min(length))
            == count
    {
        if is_resized || is_changed("task.horizon") && !is_changed("policy.max_skills") {
            stale.push("policy.max_skills");
        }
        // A number of skills of variable length says nothing of the time that they need.
        if is_changed("policy.max_skills")
            && !is_changed("task.horizon")
            && number("skills.min_length").is_none()
        {
            stale.push("task.horizon");
        }
    }
    if goes_flat {
        stale.extend(["policy.max_skills", "policy.clock"]);
    }
    lower.0.iter_mut().filter(|(key, _)| stale.contains(key)).for_each(|(_, value)| *value = Value::Null);
    lower.with_one_length(changes)
}

/// Lays `changes` over a run's settings. For a fixed key, `auto` is what the run worked out.
pub fn over_saved(saved: Layer, changes: &Layer) -> Layer {
    const SOURCES: [&str; 4] =
        ["skills.demos", "skills.scripted", "skills.scripted_tasks", "skills.multiply"];
    let has_file = saved.0.get("skills.file").is_some_and(|file| !file.is_null());
    let is_auto = |key: &Key| key.is_fixed && !key.is_path() && changes.0[&*key.name].is_null();
    lay_over(saved, &changes.only(|key| !(is_auto(key) || has_file && SOURCES.contains(&&*key.name))))
}

/// A setting that differs from a run's saved one.
pub struct Change {
    pub key: &'static str,
    pub is_fixed: bool,
    pub from: String,
    pub to: String,
}

impl std::fmt::Display for Change {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} from {} to {}", self.key, self.from, self.to)
    }
}

impl Config {
    pub fn changed(&self, changes: &Layer) -> Result<Self> {
        Self::new(&over_saved(Layer::of(self)?, changes)).map(Self::settled_offline)
    }

    pub fn changes_from(&self, saved: &Self) -> Result<Vec<Change>> {
        let old = Layer::of(saved)?;
        let change = |(key, to): (&'static Key, _)| {
            let from = &old.0[&*key.name];
            (from != to).then(|| Change {
                key: &key.name,
                is_fixed: key.is_fixed && (key.name != "task.goals" || saved.task.set.is_empty()),
                from: key.show(from),
                to: key.show(to),
            })
        };
        Ok(Layer::of(self)?.entries().filter_map(change).collect())
    }
}

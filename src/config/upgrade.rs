//! Settings that earlier formats stored under keys that are gone.

use std::collections::BTreeMap;

use serde_json::Value;

pub const RETIRED: [&str; 4] =
    ["learner.offline_episodes", "policy.shift", "policy.colour_jitter", "policy.grey"];

/// Replaces any retired keys among a file's settings.
pub fn upgrade(settings: &mut BTreeMap<String, Value>) {
    // These augmented what the policy's own encoder saw, and those of `skills` what a frozen one did.
    for old in &RETIRED[1..] {
        let Some(value) = settings.remove(*old) else { continue };
        let is_in_effect = match settings.get("skills.encoder").and_then(Value::as_str) {
            Some("none") => true,
            Some(_) => false,
            None => value.as_f64().or_else(|| value.as_str()?.parse().ok()) != Some(0.0),
        };
        if is_in_effect {
            settings.insert(old.replace("policy", "skills"), value);
        }
    }
    let Some(offline) = settings.remove(RETIRED[0]) else { return };
    let whole = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    let number = |key: &str| whole(settings.get(key)?);
    let length = number("train.episodes");
    // An offline update counted as a batch of episodes. What the settings leave out is as IQL had it.
    let steps = |episodes: u64| {
        let updates =
            episodes.min(length.unwrap_or(u64::MAX)).div_ceil(number("learner.batch").unwrap_or(8).max(1));
        updates.saturating_mul(number("learner.gradient_steps").unwrap_or(100)).min(1_000_000_000_000)
    };
    let steps = whole(&offline).map_or(offline.clone(), |episodes| steps(episodes).into());
    if length > Some(0) && length <= whole(&offline) {
        settings.insert("train.episodes".into(), Value::Null);
    }
    settings.insert("learner.offline_steps".into(), steps);
    // The other learners ignored it, and now refuse it.
    if settings.get("learner.name").is_some_and(|name| !matches!(name.as_str(), Some("sac" | "dqn" | "iql")))
    {
        settings.entry("learner.hindsight".into()).and_modify(|share| *share = 0.into());
    }
}

/// Gives a checkpoint's settings the values that held before their keys existed, where those are not the defaults.
pub fn complete(settings: &mut BTreeMap<String, Value>) {
    for (key, value) in [("recipe", "none"), ("learner.layer_norm", "false"), ("learner.offline_steps", "0")]
    {
        settings.entry(key.into()).or_insert(value.into());
    }
}

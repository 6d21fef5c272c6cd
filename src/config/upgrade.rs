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
    // An offline update counted as a batch of episodes. What the settings leave out is as IQL had it.
    let batch = number("learner.batch").unwrap_or(8).max(1);
    let per_update = number("learner.gradient_steps").unwrap_or(100);
    let steps = |episodes: u64| episodes.div_ceil(batch).saturating_mul(per_update).min(1_000_000_000_000);
    let length = number("train.episodes").filter(|&length| length > 0);
    let decay = number("learner.decay_episodes")
        .filter(|_| settings.get("learner.name").is_some_and(|name| name == "iql" || name == "bc"));
    let counted = whole(&offline).map(|episodes| episodes.min(length.unwrap_or(u64::MAX)));
    settings
        .insert("learner.offline_steps".into(), counted.map_or(offline, |episodes| steps(episodes).into()));
    if let Some(counted @ 1..) = counted {
        let online = |length: u64| (length > counted).then(|| length - counted);
        settings.extend(length.map(|length| ("train.episodes".into(), online(length).into())));
        settings.extend(decay.map(|decay| ("learner.decay_steps".into(), steps(decay).into())));
    }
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

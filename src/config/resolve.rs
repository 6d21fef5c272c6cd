//! Lays the user's words over one recipe and the defaults, and works out what follows from them by a rule.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use zpolicy_downstream::Need;
use zpolicy_sim::{METAWORLD, Origin, ROBOSUITE, Simulator, tasks_of_set};
use zpolicy_skills::demos::env_args;

use super::recipes::{self, RECIPES};
use super::{Config, Layer};

/// The share of the demonstrations in an offline learner's batches once it has episodes of its own.
const OFFLINE_DEMO_SHARE: f64 = 0.5;

/// Each of Meta-World's tasks gets this many demonstrations from its expert.
const SCRIPTED_FOR_EACH: usize = 10;

/// Each lies over the one before, and the first over the defaults.
pub struct Sources {
    pub recipe: Layer,
    pub rules: Layer,
    pub words: Layer,
}

impl Sources {
    pub fn of(words: &Layer) -> Result<Self> {
        let words = &with_set_spelled_out(words)?;
        let defaults = Config::default();
        let task = words.text("task.name").unwrap_or(&defaults.task.name);
        let own = match Origin::of(task)? {
            Origin::File(path) => Layer::of_task_file(path)?,
            _ => Layer::default(),
        };
        let mut words = own.with_one_length(words);
        let has_demos =
            words.0.get("skills.demos").and_then(Value::as_array).is_some_and(|paths| !paths.is_empty());
        let has_worlds = words.0.get("task.worlds").is_some_and(|count| !count.is_null());
        let mut rules = Layer::default();
        let recipe = words
            .text("recipe")
            .map_or_else(|| recipes::choose(task, has_demos, has_worlds, words.text("skills.file")), Ok)?;
        rules.set("recipe", recipe)?;
        let recipe = Layer::from_table(RECIPES, &[recipe])?;
        words.0.retain(|&key, value| key != "recipe" || !value.is_null());
        // A recipe's number of scripted episodes is for users who bring none of their own.
        if has_demos && recipe.0.contains_key("skills.scripted") {
            rules.set("skills.scripted", Value::Null)?;
        }
        let mut sources = Self { recipe, rules, words };
        sources.rules = derive(&sources.config()?, &sources.below_words()?)?.under(&sources.rules);
        Ok(sources)
    }

    /// Returns what each key would be, were it not among the words.
    pub fn below_words(&self) -> Result<Layer> {
        Ok(Layer::of(&Config::default())?.with_one_length(&self.recipe).with_one_length(&self.rules))
    }

    pub fn config(&self) -> Result<Config> {
        Ok(serde_json::from_value(self.below_words()?.with_one_length(&self.words).to_json())?)
    }
}

/// A published set, such as `gym:metaworld/MT10`, stands for its first task with the others in `task.set`.
fn with_set_spelled_out(words: &Layer) -> Result<Layer> {
    let mut words = words.clone();
    if let Some([first, others @ ..]) = words.text("task.name").and_then(tasks_of_set).as_deref() {
        let given = words.0.get("task.set").and_then(Value::as_array).cloned().unwrap_or_default();
        words.set("task.set", Vec::from_iter(others.iter().map(|name| Value::from(&**name)).chain(given)))?;
        words.set("task.name", &**first)?;
    }
    Ok(words)
}

impl Config {
    /// Reads the settings that a checkpoint holds.
    pub fn stored(sections: &Value) -> Result<Self> {
        Self::new(&Layer::from_json(sections)?)
    }

    pub fn new(words: &Layer) -> Result<Self> {
        let config = Sources::of(words)?.config()?;
        // Only here do the arguments that the user gave meet their task.
        zpolicy_sim::approve_arguments(&config.task);
        Ok(config)
    }
}

/// Returns the values that follow from others, for the keys that the user leaves out. `usual` has the recipe's and
/// the defaults. `docs/configuration.md` states each rule.
fn derive(config: &Config, usual: &Layer) -> Result<Layer> {
    let Config { task, skills, learner, .. } = config;
    let entry = learner.entry();
    let mut rules = task.worlds.map_or_else(Layer::default, |worlds| fill_worlds(usual, worlds as u64));
    if entry.needs.contains(&Need::Codes) && !skills.finds_events() {
        rules.set("skills.decoder", "vq")?;
    }
    if skills.finds_events() {
        rules.set("policy.from_prior", true)?;
    }
    if skills.is_flat() {
        let steps = skills.stride() as f64;
        rules.set_if_given(
            "learner.discount",
            learner.discount.map(|discount| discount.powf(steps.recip())),
        )?;
        rules.set("learner.kl_weight", learner.kl_weight / steps)?;
    }
    if config.clone().settled_offline().learner.is_mainly_offline() {
        rules.0.extend([("train.episodes", Value::Null), ("train.env_steps", Value::Null)]);
        rules.set("learner.demo_share", OFFLINE_DEMO_SHARE)?;
    }
    // Warp's first answer waits for its compiler.
    if task.simulator == Simulator::Warp {
        rules.set("task.timeout", 1800.0)?;
    }
    if task.name.starts_with(METAWORLD) && skills.demos.is_empty() {
        let others = task.set.iter().filter(|name| **name != task.name && !task.held_out.contains(name));
        rules.set("skills.scripted", SCRIPTED_FOR_EACH * (1 + others.count()))?;
    }
    if task.name.starts_with(ROBOSUITE) {
        rules
            .set_if_given("task.env_args", skills.demos.iter().find_map(|path| env_args(Path::new(path))))?;
    }
    Ok(rules.under(&Layer::from_toml(entry.words)?))
}

/// Fits sizes to a batch of one episode for each world. A run keeps its number of updates, and each
/// update takes more gradient steps, up to the keys' limits.
fn fill_worlds(usual: &Layer, worlds: u64) -> Layer {
    let batch = usual.0["learner.batch"].as_u64().unwrap_or(1);
    let mut sizes = Layer::default();
    let mut change = |key: &'static str, new: &dyn Fn(u64) -> u64| {
        sizes.0.extend(usual.0[key].as_u64().map(|old| (key, new(old).max(1).into())));
    };
    for key in [
        "learner.batch",
        "learner.decay_episodes",
        "learner.decay_steps",
        "train.episodes",
        "train.env_steps",
        "train.validate_every",
        "train.validate_every_steps",
    ] {
        change(key, &|old| old * worlds / batch);
    }
    let growth = (worlds / batch).max(1);
    change("learner.minibatches", &|old| old * growth);
    change("learner.gradient_steps", &|old| (old * growth).min(100_000));
    change("learner.replay", &|old| (old * growth).min(2_000_000));
    change("learner.epochs", &|old| old / growth.isqrt());
    // Idle worlds would be stepped anyway.
    change("train.validation_episodes", &|old| old.max(worlds.min(100)));
    sizes
}

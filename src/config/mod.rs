//! Settings in layers: the defaults, the task's and the learner's defaults, a preset or file, then `key=value`.

mod fit;
mod keys;
mod layer;
mod render;
mod settings;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use zpolicy_downstream::{Setup, Trainer, find_learner};
use zpolicy_sim::{Origin, ROBOSUITE, Task, is_task_file, names_hands, task_names};
use zpolicy_skills::demos::env_args;
use zpolicy_skills::{Skills, find_decoder};

pub use fit::check_trains_on_its_set;
pub use keys::{Key, Kind, find_key, split_values};
pub use layer::Layer;
pub use render::{reference, to_toml};
pub use settings::{Config, SplitName};

/// Each task's name is a preset too.
const PRESETS: &[(&str, &str)] = &[
    ("default", ""),
    ("two-demos", include_str!("../../presets/two-demos.toml")),
    ("human-lift", include_str!("../../presets/human-lift.toml")),
    ("pusht", include_str!("../../presets/pusht.toml")),
    ("pusht-pixels", include_str!("../../presets/pusht-pixels.toml")),
    ("point-maze", include_str!("../../presets/point-maze.toml")),
    ("transfer", include_str!("../../presets/transfer.toml")),
    ("reference", include_str!("../../presets/reference.toml")),
];
const TASKS: &str = include_str!("../../presets/tasks.toml");
const OTHER_SIMULATOR: &str = "other simulator";
/// These tables lie over the other simulator's, for flow skills. Those are its default with demonstrations.
const STEERED: &str = "other simulator with flow skills";
/// These lie over a task file's, for skills of hand poses. The second lie over those, with demonstrations.
const HANDS: [&str; 2] = ["task file with hands", "task file with hands and demonstrations"];
/// These lie over any task's, with `learner.hindsight` or `policy.map`. The second lie over those, with a map.
const GOALS: [&str; 2] = ["with hindsight", "with a map"];
/// The most one-hot inputs that `policy.clock=auto` gives.
const MAX_AUTO_CLOCK: usize = 64;

/// Splits a command's words into a leading name or path, if there is one, and its settings.
pub fn split_words(words: &[String]) -> Result<(Option<&str>, Layer)> {
    match words {
        [first, rest @ ..] if !first.contains('=') || Path::new(first).exists() => {
            if let Ok(key) = keys::find_key(first)
                && !rest.is_empty()
                && !Path::new(first).exists()
            {
                bail!("`{first}` is a key. Write {}=VALUE, with no spaces", key.name);
            }
            Ok((Some(first), Layer::from_words(rest)?))
        }
        _ => Ok((None, Layer::from_words(words)?)),
    }
}

/// A preset or a task by name, or a file whose relative paths start from its own folder.
pub fn preset_or_file(name: Option<&str>) -> Result<Layer> {
    let Some(name) = name else { return Ok(Layer::default()) };
    if let Some((_, text)) = PRESETS.iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name)) {
        return Ok(Layer::from_toml(text)?.named_by_user());
    }
    let path = Path::new(name);
    let mut task = Layer::default();
    if Origin::of(name).is_ok_and(|origin| !matches!(origin, Origin::File(_)) || is_task_file(path)) {
        task.set("task.name", name)?;
        return task.named_by_user().with_task_from(Path::new(""));
    }
    if path.is_dir() {
        bail!("{name} is a folder. Continue a run with --resume {name}, or repeat it from its config.toml");
    }
    if !path.exists() {
        let names: Vec<_> = PRESETS.iter().map(|preset| preset.0).chain(task_names()).collect();
        bail!("{name} is neither a file nor a preset. The presets are {}", names.join(", "));
    }
    ensure!(
        !path
            .extension()
            .is_some_and(|kind| ["xml", "mjcf", "urdf"].iter().any(|model| kind.eq_ignore_ascii_case(model))),
        "{name} is a model, and not a task. Draft a task for it with `zpolicy task new {name} --out task.toml`"
    );
    let layer = Layer::read(path)?.with_paths_from(path.parent().unwrap_or(path))?;
    let is_stored = ["run.json", "checkpoints"].iter().any(|name| path.with_file_name(name).exists());
    Ok(if is_stored { layer } else { layer.named_by_user() })
}

/// Builds the settings from a command's words: any preset or file, and then settings.
pub fn configure(words: &[String]) -> Result<Config> {
    let (source, overrides) = split_words(words)?;
    Config::new(&lay_over(preset_or_file(source)?, &overrides))
}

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
    lower.0.extend(stale.into_iter().map(|key| (key, Value::Null)));
    with_one_length(lower, changes)
}

/// Lays `upper` over `lower`. A length of training in steps replaces one in episodes, and the other way round.
fn with_one_length(mut lower: Layer, upper: &Layer) -> Layer {
    for (given, other) in [("train.episodes", "train.env_steps"), ("train.env_steps", "train.episodes")] {
        if upper.0.get(given).is_some_and(|length| !length.is_null()) {
            lower.0.entry(other).and_modify(|length| *length = Value::Null);
        }
    }
    lower.under(upper)
}

/// Fits defaults to a batch of one episode for each world. A run keeps its number of updates, and each
/// update takes more gradient steps, up to the keys' limits.
fn fill_worlds(defaults: &mut Layer, worlds: u64) {
    let usual = defaults.0["learner.batch"].as_u64().unwrap_or(1);
    let mut change = |key: &str, new: &dyn Fn(u64) -> u64| {
        if let Some((old, value)) = defaults.0.get_mut(key).and_then(|value| Some((value.as_u64()?, value))) {
            *value = new(old).max(1).into();
        }
    };
    for key in [
        "learner.batch",
        "learner.decay_episodes",
        "train.episodes",
        "train.env_steps",
        "train.validate_every",
    ] {
        change(key, &|old| old * worlds / usual);
    }
    let growth = (worlds / usual).max(1);
    change("learner.minibatches", &|old| old * growth);
    change("learner.gradient_steps", &|old| (old * growth).min(100_000));
    change("learner.replay", &|old| (old * growth).min(2_000_000));
    change("learner.epochs", &|old| old / growth.isqrt());
    // Idle worlds would be stepped anyway.
    change("train.validation_episodes", &|old| old.max(worlds.min(100)));
}

/// Lays `changes` over a run's settings. For a fixed key, `auto` is what the run worked out.
pub fn over_saved(saved: Layer, changes: &Layer) -> Layer {
    const SOURCES: [&str; 4] =
        ["skills.demos", "skills.scripted", "skills.scripted_tasks", "skills.multiply"];
    let has_file = saved.0.get("skills.file").is_some_and(|file| !file.is_null());
    let is_auto = |key: &keys::Key| key.is_fixed && !key.is_path() && changes.0[&*key.name].is_null();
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
    /// Lays `chosen` over the defaults, which lie in one order: the program's, the task's, the decoder's and
    /// the learner's. Each of the last two is followed by the task's for it, and the learner's for flat
    /// control come last.
    pub fn new(chosen: &Layer) -> Result<Self> {
        let word = |layer: &Layer, key: &str| layer.0.get(key).and_then(Value::as_str).map(str::to_owned);
        let base = Self::default();
        let name = word(chosen, "task.name").unwrap_or(base.task.name.clone());
        let (task, own, has_hands) = match Origin::of(&name)? {
            Origin::BuiltIn(entry) => (entry.name, Layer::default(), false),
            Origin::File(path) => ("task file", Layer::of_task_file(path)?, names_hands(path)),
            Origin::Added(_) | Origin::Gym(_) => (OTHER_SIMULATOR, Layer::default(), false),
        };
        let chosen = &with_one_length(own, chosen);
        let has_demos =
            chosen.0.get("skills.demos").and_then(Value::as_array).is_some_and(|paths| !paths.is_empty());
        // A skill file brings the defaults of its decoder. If it cannot be read, the run says why later.
        let stored =
            || Some(Skills::decoder_in(Path::new(&word(chosen, "skills.file")?)).unwrap_or_default());
        let given = word(chosen, "skills.decoder").or_else(stored);
        let has_map = chosen.0.get("policy.map").is_some_and(|map| map == true);
        let relabels = has_map || chosen.0.get("learner.hindsight").and_then(Value::as_f64) > Some(0.0);
        let is_steered =
            task == OTHER_SIMULATOR && given.as_ref().map_or(has_demos, |decoder| decoder == "flow");
        let tables = [
            (task, true),
            (STEERED, is_steered),
            (HANDS[0], has_hands),
            (HANDS[1], has_hands && has_demos),
            (GOALS[0], relabels),
            (GOALS[1], has_map),
        ];
        let of_task = |part: &str| {
            let mut applying = tables.iter().filter(|(_, applies)| *applies);
            applying.try_fold(Layer::default(), |lower, (table, _)| {
                anyhow::Ok(lower.under(&Layer::from_table(TASKS, &[table, part])?))
            })
        };
        let mut defaults = Layer::of(&base)?.under(&of_task("all")?);
        let learner = find_learner(
            &word(chosen, "learner.name").or(word(&defaults, "learner.name")).unwrap_or_default(),
        )?;
        let of_learner = Layer::from_toml(learner.defaults)?.under(&of_task(learner.name)?);
        let usual = || [&of_learner, &defaults].into_iter().find_map(|layer| word(layer, "skills.decoder"));
        let named = given.filter(|name| find_decoder(name).is_ok()).or_else(usual);
        let decoder = find_decoder(&named.unwrap_or_default())?;
        defaults = defaults
            .under(&Layer::from_toml(decoder.defaults)?)
            .under(&of_task(decoder.name)?)
            .under(&of_learner);
        if decoder.name == "none" {
            defaults = defaults.under(&Layer::from_toml(learner.flat_defaults)?);
            defaults.set("policy.from_prior", false)?;
        }
        if let Some(worlds) = chosen.0.get("task.worlds").and_then(Value::as_u64) {
            fill_worlds(&mut defaults, worlds);
        }
        // Warp's first answer waits for its compiler.
        if chosen.0.get("task.simulator").is_some_and(|simulator| simulator == "warp") {
            defaults.set("task.timeout", 1800.0)?;
        }
        // A task's number of scripted episodes is for users who bring none of their own.
        if has_demos {
            defaults.0.remove("skills.scripted");
        }
        if name.starts_with(ROBOSUITE) && !chosen.0.contains_key("task.env_args") {
            let paths = chosen.0.get("skills.demos").and_then(Value::as_array).into_iter().flatten();
            let stored = paths.filter_map(Value::as_str).find_map(|path| env_args(Path::new(path)));
            defaults.set_if_given("task.env_args", stored)?;
        }
        let config: Self = serde_json::from_value(with_one_length(defaults, chosen).to_json())?;
        // Only here do the arguments that the user gave meet their task.
        zpolicy_sim::approve_arguments(&config.task);
        Ok(config)
    }

    /// Decides whether a new run learns from its demonstrations alone.
    pub fn settle_offline(&mut self) {
        self.learner
            .settle_offline(self.skills.demos.iter().any(|path| !zpolicy_skills::demos::is_builtin(path)));
    }

    /// Returns the horizon that was set, or else the one that a set number of skills fills.
    pub fn chosen_horizon(&self) -> Option<usize> {
        self.task.horizon.or(self.policy.max_skills.map(|count| count * self.skills.stride()))
    }

    /// Returns it as a run stores it. The run keeps its own copy of a task file, wherever it is moved.
    pub fn portable(&self) -> Self {
        let mut config = self.clone();
        for name in config.task.tasks_mut() {
            if let Ok(Origin::File(path)) = Origin::of(name) {
                *name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            }
        }
        config
    }

    /// Returns it as a checkpoint stores it.
    pub fn shareable(&self) -> Result<Value> {
        Ok(Layer::of(&self.portable())?.without_folders().to_json())
    }

    pub fn changed(&self, changes: &Layer) -> Result<Self> {
        Self::new(&over_saved(Layer::of(self)?, changes))
    }

    pub fn changes_from(&self, saved: &Self) -> Result<Vec<Change>> {
        let old = Layer::of(saved)?;
        let new = Layer::of(self)?;
        let differing = old.entries().zip(new.entries()).filter(|((_, from), (_, to))| from != to);
        let change = |((key, from), (_, to)): ((&'static keys::Key, _), (_, _))| Change {
            key: &key.name,
            is_fixed: key.is_fixed && (key.name != "task.goals" || saved.task.set.is_empty()),
            from: key.show(from),
            to: key.show(to),
        };
        Ok(differing.map(change).collect())
    }

    /// Works out each `auto` for these skills, and builds an untrained trainer on them.
    pub fn trainer(&mut self, mut skills: Skills) -> Result<Trainer> {
        skills.describe_in(&mut self.skills);
        ensure!(
            self.skills.execute.is_none() || self.skills.min_length.is_none(),
            "skills of variable length choose their own end. Set skills.execute=auto"
        );
        skills.description.architecture.execute = self.skills.execute;
        let length = self.skills.stride();
        let unhurried = Task::new(&self.task)?;
        if self.task.goals.is_empty() && self.task.set.is_empty() {
            self.task.goals = unhurried.goal_names(Default::default());
        }
        unhurried.spec().instructions.iter().for_each(|own| self.task.vocabulary.clone_from(&own.vocabulary));
        // Such a task's horizon is its expert's, and people take longer. Any other's is part of its rules.
        let suited = match unhurried.spec().horizon {
            usual if unhurried.can().expert => {
                usual.max(skills.description.typical_steps).next_multiple_of(length)
            }
            usual => usual,
        };
        let horizon = *self.task.horizon.insert(self.chosen_horizon().unwrap_or(suited));
        let max_skills =
            *self.policy.max_skills.get_or_insert(horizon.div_ceil(self.skills.min_length.unwrap_or(length)));
        self.policy.clock.get_or_insert(max_skills.min(MAX_AUTO_CLOCK));
        Layer::of(self)
            .context("the horizon that policy.max_skills and skills.length give is too long. Lower either")?;
        let Self { seed, skills: skills_config, policy, learner, .. } = &*self;
        Trainer::new(
            &Setup { task: &Task::new(&self.task)?, skills: skills_config, policy, learner, seed: *seed },
            skills,
        )
    }
}

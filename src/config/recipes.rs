//! The recipes, and which one a run takes.

use std::path::Path;

use anyhow::Result;
use toml::de::DeTable;
use zpolicy_kernels::Device;
use zpolicy_sim::{METAWORLD, OgBench, Origin, Task, names_hands};
use zpolicy_skills::Skills;

use super::{Config, Layer};

pub const RECIPES: &str = include_str!("../../presets/recipes.toml");
/// This recipe leaves the defaults as they are.
pub const NONE: &str = "none";
/// A new run takes this one once its environment has said that it is real.
const REAL: &str = "real";
/// One with pictures takes [`ON_POLICY`] in place of this, once its environment has shown them.
const ONLINE: &str = "online";
const ON_POLICY: &str = "gym";

pub fn names() -> Vec<String> {
    let tables = DeTable::parse(RECIPES).map(|tables| tables.into_inner()).unwrap_or_default();
    tables.keys().map(ToString::to_string).collect()
}

/// Only an open environment tells that it is real, or has pictures.
pub fn with_recipe_of_environment(mut chosen: Layer) -> Result<Layer> {
    let config = Config::new(&chosen)?;
    let is_foreign = matches!(Origin::of(&config.task.name)?, Origin::Gym(_) | Origin::Added(_));
    if chosen.text("recipe").is_some() || !is_foreign {
        return Ok(chosen);
    }
    let task = Task::new(&config.task)?;
    if task.can().real {
        chosen.set("recipe", REAL)?;
    } else if config.recipe.as_deref() == Some(ONLINE) && !task.images().is_empty() {
        chosen.set("recipe", ON_POLICY)?;
    }
    Ok(chosen)
}

/// A recipe follows from the task and its worlds, whether there are demonstrations, and whether a skill file has a planner.
pub fn choose(
    task: &str,
    has_demonstrations: bool,
    has_worlds: bool,
    skill_file: Option<&str>,
) -> Result<&'static str> {
    // If the file cannot be read, the run says why later.
    let skills = skill_file.and_then(|path| Skills::read(Path::new(path), &Device::Cpu).ok());
    if skills.is_some_and(|skills| skills.events.is_some()) {
        return Ok("events");
    }
    match OgBench::named(task) {
        Some(own) if own.has_oracles() => return Ok("events"),
        Some(own) if !own.is_single_task() => return Ok("offline-goals"),
        _ => {}
    }
    Ok(match (Origin::of(task)?, has_demonstrations) {
        (Origin::BuiltIn(entry), _) if names().iter().any(|name| name == entry.name) => entry.name,
        (Origin::BuiltIn(_), _) => NONE,
        (Origin::Data(_), _) => "data",
        (Origin::File(path), true) if names_hands(path) => "hands-demos",
        (Origin::File(path), false) if names_hands(path) => "hands",
        (Origin::File(_), _) => "task-file",
        (Origin::Added(_) | Origin::Gym(_), false) if !task.starts_with(METAWORLD) => {
            if has_worlds {
                ON_POLICY
            } else {
                ONLINE
            }
        }
        (Origin::Added(_) | Origin::Gym(_), _) => "demos",
    })
}

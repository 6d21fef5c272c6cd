//! The recipes, and which one a run takes.

use std::path::Path;

use anyhow::Result;
use toml::de::DeTable;
use zpolicy_kernels::Device;
use zpolicy_sim::{METAWORLD, OgBench, Origin, names_hands};
use zpolicy_skills::Skills;

pub const RECIPES: &str = include_str!("../../presets/recipes.toml");
/// This recipe leaves the defaults as they are.
pub const NONE: &str = "none";
/// A new run takes this one once its environment has said that it is real.
pub const REAL: &str = "real";

pub fn names() -> Vec<String> {
    let tables = DeTable::parse(RECIPES).map(|tables| tables.into_inner()).unwrap_or_default();
    tables.keys().map(ToString::to_string).collect()
}

/// A recipe follows from the task, whether there are demonstrations, and whether a skill file has a planner.
pub fn choose(task: &str, has_demonstrations: bool, skill_file: Option<&str>) -> Result<&'static str> {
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
        (Origin::Added(_) | Origin::Gym(_), false) if !task.starts_with(METAWORLD) => "gym",
        (Origin::Added(_) | Origin::Gym(_), _) => "demos",
    })
}

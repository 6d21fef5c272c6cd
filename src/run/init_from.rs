//! What a new run takes from the run of `train.init_from`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use zpolicy_sim::{Task, TaskConfig};

use super::checkpoints::find_checkpoint;
use super::folder::CONFIG;
use crate::config::Layer;
use crate::process::Log;

/// Returns the settings that serve as the new run's defaults.
pub fn inherited_settings(path: &Path) -> Result<Layer> {
    let (file, source) = find_checkpoint(path, None, &mut Log::default()).context("train.init_from")?;
    let whole = Layer::read(&file.with_file_name("..").join(CONFIG)).unwrap_or_default();
    let is_inherited = |name: &str| {
        ["task.", "demos.", "skills.", "policy."].iter().any(|section| name.starts_with(section))
    };
    Ok(Layer::from_json(&source.header.config)?
        .with_folders_of(&whole)
        .only(|key| is_inherited(&key.name) && key.name != "skills.file"))
}

/// A policy reads its observations by position. One may be renamed, but none may move.
pub fn check_observations_stay(source: &TaskConfig, task: &Task, log: &mut Log) -> Result<()> {
    let earlier = match Task::new(source) {
        Ok(earlier) => earlier,
        Err(error) => {
            log.warn(&format!(
                "the observations cannot be checked against those of {}: {error:#}",
                source.name
            ));
            return Ok(());
        }
    };
    // Flags of goals only count the progress along an order, which may change.
    let names = earlier.spec().observation_names().zip(1..);
    let places = BTreeMap::from_iter(names.filter(|(name, _)| !name.starts_with("goals_met.")));
    for (name, place) in task.spec().observation_names().zip(1..) {
        if let Some(old) = places.get(name).filter(|&&old| old != place) {
            bail!("{name} was observation {old}, and is now {place}");
        }
    }
    Ok(())
}

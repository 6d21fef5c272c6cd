//! Pretrains skills as the settings ask.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use zpolicy_downstream::{Gathered, describe_data, gather_demonstrations, limits_from_demonstrations};
use zpolicy_files::{counted, create_folder, without_folders};
use zpolicy_kernels::{Device, sha256};
use zpolicy_sim::Task;
use zpolicy_skills::vision::EstimatorDescription;
use zpolicy_skills::{SKILLS_FORMAT, Skills, Source};

use super::inputs::Inputs;
use super::progress::Progress;
use super::rehearsal::rehearse;
use crate::config::{Config, Layer};
use crate::process::{Lock, Log, StopRequest};

impl Config {
    /// Takes from the demonstrations what the task does not say of itself.
    pub fn fitted_to_data(mut self, log: &mut Log) -> Result<Self> {
        if self.is_data_alone() {
            log.say(&describe_data(&mut self.task, &self.demos, &self.skills)?);
        }
        if self.skills.margin.is_some() {
            let task = Task::new(&self.task)?;
            if task.can().real {
                self.leave_limits_to_margin(&task);
            }
        }
        let limits = limits_from_demonstrations(&self.task, &self.demos, &self.skills.demos)?;
        if !limits.is_empty() {
            log.say(&format!(
                "the task declares no limits, so the demonstrations give task.action_limits={}",
                limits.join(",")
            ));
        }
        self.task.action_limits.extend(limits);
        if self.skills.length.is_none() && self.pretrains() {
            let task = Task::new(&self.task)?;
            if !task.can().is_simulated() {
                let length = length_on_robot(task.spec().rate_hz);
                self.skills.length = Some(length);
                self.skills.execute.get_or_insert(2 * length / 3);
            }
        }
        Ok(self)
    }
}

/// A person's motion is foreseeable for about a second. Two thirds of that run, which carries a policy with no memory
/// through a pause, and the rest covers a slow answer.
fn length_on_robot(rate_hz: f64) -> usize {
    (rate_hz.round() as usize).clamp(6, 1000)
}

/// With `must_fit`, demonstrations of another robot than the task's are refused.
pub fn gather(config: &Config, must_fit: bool, log: &mut Log, stop: &StopRequest) -> Result<Gathered> {
    let Inputs { seed, task, demos, skills, hides_goals } = Inputs::of(config);
    let mut gathered = gather_demonstrations(&task, &demos, &skills, seed, must_fit, &|| Ok(stop.check()?))?;
    gathered.notes.iter().for_each(|note| log.say(note));
    gathered.warnings.drain(..).for_each(|warning| log.warn(&warning));
    if hides_goals {
        gathered.hide_goals(&*Task::new(&task)?);
    }
    Ok(gathered)
}

/// Continues from the file `progress`, and keeps it up to date. The caller removes it once the skills are stored.
pub fn pretrain_skills(
    config: &Config,
    gathered: &mut Gathered,
    progress: PathBuf,
    device: &Device,
    log: &mut Log,
    stop: &StopRequest,
) -> Result<Skills> {
    let inputs = Inputs::of(config);
    // A run may be moved, and each stage checks its own data.
    let settings = without_folders(&serde_json::to_string(&inputs)?);
    let mut progress = Progress::open(progress, settings.into(), log, stop);
    let (skills, warnings) = inputs.pretrain(gathered, device, &mut progress)?;
    log.end_bar();
    skills.description.estimator.iter().for_each(|seen| log.say(&describe_estimator(seen)));
    skills.description.world_in_words().iter().for_each(|line| log.say(line));
    warnings.iter().for_each(|warning| log.warn(warning));
    Ok(skills)
}

fn describe_estimator(EstimatorDescription { errors, .. }: &EstimatorDescription) -> String {
    if errors.is_empty() {
        return "the encoder has no held-out episodes to be measured on".to_owned();
    }
    let each = errors.iter().map(|(name, error)| format!("{name} {error:.4}")).join(", ");
    format!("the encoder's held-out errors: {each}")
}

/// The skill file in `folder` for these settings, which the first to ask pretrains while any others
/// wait. `None` if they need no pretraining.
pub fn shared_skills(
    config: &Config,
    folder: &Path,
    device: &Device,
    stop: &StopRequest,
) -> Result<Option<PathBuf>> {
    let config = &config.clone().fitted_to_data(&mut Log::default())?;
    config.check_for_task(&Layer::default())?;
    if !config.pretrains() {
        return Ok(None);
    }
    let path =
        folder.join(format!("{}.safetensors", &sha256(&serde_json::to_vec(&Inputs::of(config))?)[..12]));
    create_folder(folder)?;
    let _turn = loop {
        match Lock::take(path.with_extension("lock"))
            .with_context(|| format!("cannot write in {}", folder.display()))?
        {
            Some(turn) => break turn,
            None => stop.check()?,
        }
    };
    if !path.exists() {
        let mut log = Log::default();
        let mut gathered = gather(config, true, &mut log, stop)?;
        rehearse(config, &mut gathered, device, stop)?;
        log.say("pretraining skills");
        let skills = pretrain_skills(config, &mut gathered, Progress::beside(&path), device, &mut log, stop)?;
        skills.to_file()?.write(&path, SKILLS_FORMAT)?;
        let _ = std::fs::remove_file(Progress::beside(&path));
    }
    Ok(Some(path))
}

pub fn describe_source(source: &Source) -> String {
    let (unit, kind) = if source.held_out_error_rad.is_some() { (" rad", "joints") } else { ("", "columns") };
    let error = match (source.moving_error, source.held_out_error_rad) {
        (Some(error), _) => {
            let peer = source.pca_error.map_or(String::new(), |error| format!(" (PCA {error:.4})"));
            format!("held-out error {error:.4}{unit} on {} moving {kind}{peer}", source.moving_columns)
        }
        (None, Some(error)) => format!("held-out error {error:.3} rad"),
        (None, None) if source.held_out_segments > 0 => "nothing in them moves".to_owned(),
        (None, None) => "nothing held out".to_owned(),
    };
    format!("skills from {}: {}, {error}", source.name, counted(source.episodes, "episode"))
}

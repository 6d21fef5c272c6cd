//! Pretrains skills as the settings ask, and reports progress.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use zpolicy_downstream::{
    Gathered, gather_demonstrations, has_footage, learn_to_see, limits_from_demonstrations,
};
use zpolicy_kernels::{Device, sha256};
use zpolicy_sim::Task;
use zpolicy_skills::demos::is_builtin;
use zpolicy_skills::vision::{EncoderForm, EstimatorDescription};
use zpolicy_skills::{Pretraining, SKILLS_FORMAT, Skills, Source, pretrain};

use crate::config::{Config, Layer};
use crate::process::console::Log;
use crate::process::signals::StopRequest;

impl Config {
    /// Takes from the demonstrations what the task does not say of itself.
    pub fn fitted_to_data(mut self, log: &mut Log) -> Result<Self> {
        let limits = limits_from_demonstrations(&self.task, &self.demos, &self.skills.demos)?;
        if !limits.is_empty() {
            log.say(&format!(
                "the task declares no limits, so the demonstrations give task.action_limits={}",
                limits.join(",")
            ));
        }
        self.task.action_limits.extend(limits);
        Ok(self)
    }
}

/// With `must_fit`, demonstrations of another robot than the task's are refused.
pub fn gather(config: &Config, must_fit: bool, log: &mut Log, stop: &StopRequest) -> Result<Gathered> {
    let mut gathered =
        gather_demonstrations(&config.task, &config.demos, &config.skills, config.seed, must_fit, &|| {
            Ok(stop.check()?)
        })?;
    gathered.notes.iter().for_each(|note| log.say(note));
    gathered.warnings.drain(..).for_each(|warning| log.warn(&warning));
    if config.learner.uses_hindsight() {
        gathered.hide_goals(&*Task::new(&config.task)?);
    }
    Ok(gathered)
}

pub fn pretrain_skills(
    config: &Config,
    gathered: &mut Gathered,
    device: &Device,
    log: &mut Log,
    stop: &StopRequest,
) -> Result<Skills> {
    let seen = encoder_form(config, gathered)?.map(|form| {
        let (task, mut done) = (Task::new(&config.task)?, 0);
        log.start_bar("learning to see", 0, config.skills.encoder_steps as u64);
        let learned = learn_to_see(
            &task,
            &mut gathered.sources,
            (form, &config.skills),
            (config.seed, device),
            &mut || {
                done += 1;
                log.advance_bar(done, String::new(), "");
                Ok(stop.check()?)
            },
        )?;
        log.end_bar();
        log.say(&describe_estimator(&learned.description));
        anyhow::Ok(learned)
    });
    let estimator = seen.transpose()?;
    let job = Pretraining {
        sources: &gathered.sources,
        rate_hz: gathered.rate_hz,
        typical_steps: gathered.typical_steps,
        config: &config.skills,
        seed: config.seed,
        device,
    };
    log.start_bar(
        "pretraining",
        0,
        (config.skills.steps_for(job.sources) + config.skills.prior_steps) as u64,
    );
    let mut done = 0;
    let (mut skills, warnings) = pretrain(&job, &mut || {
        done += 1;
        log.advance_bar(done, String::new(), "");
        Ok(stop.check()?)
    })?;
    log.end_bar();
    warnings.iter().for_each(|warning| log.warn(warning));
    for (source, &steps) in skills.description.sources.iter_mut().zip(&gathered.simulated_steps) {
        source.simulated_steps = steps;
    }
    skills.description.adapters.clone_from(&gathered.adapters);
    Ok(estimator.into_iter().fold(skills, Skills::seeing_with))
}

/// Works out `skills.encoder`.
fn encoder_form(config: &Config, gathered: &Gathered) -> Result<Option<EncoderForm>> {
    if let Some(chosen) = config.skills.encoder {
        return Ok(chosen.form());
    }
    if config.skills.demos.iter().all(|path| is_builtin(path)) {
        return Ok(None);
    }
    let task = Task::new(&config.task)?;
    let can_see =
        !task.images().is_empty() && gathered.sources.iter().all(|source| has_footage(&task, source));
    // Drawn frames come with labels. Keypoints need none to find the objects.
    Ok(can_see.then_some(if task.has_cameras() { EncoderForm::Small } else { EncoderForm::Keypoints }))
}

fn describe_estimator(EstimatorDescription { errors, .. }: &EstimatorDescription) -> String {
    let each = Vec::from_iter(errors.iter().map(|(name, error)| format!("{name} {error:.4}")));
    match &each[..] {
        [] => "the encoder has too few episodes to hold any out".to_owned(),
        _ => format!("the encoder's held-out errors: {}", each.join(", ")),
    }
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
    if config.skills.file.is_some() || config.train.init_from.is_some() || config.skills.is_flat() {
        return Ok(None);
    }
    let causes = Layer::of(config)?.only(|key| {
        key.is_fixed
            && ["seed", "task.", "demos.", "skills.", "learner.hindsight"]
                .iter()
                .any(|start| key.name.starts_with(start))
    });
    let path = folder.join(format!("{}.safetensors", &sha256(causes.to_json().to_string().as_bytes())[..12]));
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let turn = File::create(path.with_extension("lock"))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    // Where there are no locks, several may pretrain, and each writes the same bytes.
    while matches!(turn.try_lock(), Err(TryLockError::WouldBlock)) {
        stop.check()?;
        std::thread::sleep(Duration::from_millis(50));
    }
    if !path.exists() {
        let mut log = Log::default();
        log.say("pretraining skills");
        pretrain_skills(config, &mut gather(config, true, &mut log, stop)?, device, &mut log, stop)?
            .to_file()?
            .write(&path, SKILLS_FORMAT)?;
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
    format!("skills from {}: {} episodes, {error}", source.name, source.episodes)
}

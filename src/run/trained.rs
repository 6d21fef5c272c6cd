//! A checkpoint's policy, under the settings that the user asks for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_downstream::{Draws, Score, Trainer};
use zpolicy_kernels::Device;
use zpolicy_sim::Split;

use super::find_checkpoint;
use super::software::changes_in;
use crate::config::{Config, Layer};
use crate::process::console::{Log, note};

/// What the user asked for, ready to be laid over a checkpoint's settings.
#[derive(Default)]
pub struct Request {
    pub path: Option<PathBuf>,
    pub file: Layer,
    pub overrides: Layer,
}

pub struct Trained {
    pub trainer: Trainer,
    pub config: Config,
    pub saved: Config,
    /// Says how the task's code differs from what it was trained on, if it does.
    pub code_changes: Option<String>,
}

/// The request's overrides win, then the checkpoint's, then the request's file, then the
/// checkpoint's other settings.
pub fn trained(checkpoint: &Checkpoint, request: &Request, device: &Device) -> Result<Trained> {
    let saved = Config::new(&Layer::from_json(&checkpoint.header.config)?)?;
    let file = request.file.only(|key| !checkpoint.header.overridden.contains(&key.name) && !key.is_path());
    let mut config = saved.changed(&file.under(&request.overrides))?;
    if let Some(change) =
        config.changes_from(&saved)?.iter().find(|change| change.is_fixed && change.key != "seed")
    {
        bail!("cannot change {change}, since the checkpoint was trained with it. Leave it out");
    }
    ensure!(
        config.task.instruction.is_none() || !saved.task.vocabulary.is_empty(),
        "the policy was trained without instructions. Leave task.instruction out"
    );
    let mut trainer = config.trainer(checkpoint.skills(device)?)?;
    config.check_task_can_follow(trainer.task(), &request.overrides)?;
    let code_changes = changes_in(trainer.task(), &checkpoint.header.software);
    for warning in
        config.idle_settings(trainer.task(), &request.overrides).into_iter().chain(code_changes.clone())
    {
        note(&format!("warning: {warning}"));
    }
    trainer
        .load(&checkpoint.tensors, checkpoint.header.standing.counters)
        .context("cannot load the checkpoint")?;
    Ok(Trained { trainer, config, saved, code_changes })
}

/// Loads a run's last checkpoint under exact physics.
pub fn last_on_exact(run: &Path, device: &Device) -> Result<Trained> {
    let request = Request { file: Layer::from_toml("task.physics = 'exact'")?, ..Request::default() };
    let (_, mut checkpoint) = find_checkpoint(run, None, &mut Log::default())?;
    checkpoint.header.overridden.clear();
    trained(&checkpoint, &request, device)
}

/// Scores that checkpoint on the `test` placements.
pub fn score_on_test(run: &Path, device: &Device) -> Result<Score> {
    let Trained { trainer, config, .. } = last_on_exact(run, device)?;
    trainer.evaluate(trainer.task(), Draws::Greedy, Split::Test, config.eval.episodes, || Ok(()))
}

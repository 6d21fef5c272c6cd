//! Starts a new run, or picks an old one up.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use zpolicy_downstream::checkpoint::{Checkpoint, Header, Standing};
use zpolicy_downstream::{Trainer, scripted_count};
use zpolicy_kernels::{Device, sha256, write_atomically};
use zpolicy_skills::{SKILLS_FORMAT, Skills};

use super::checkpoints::find_checkpoint;
use super::folder::{CHECKPOINTS, CONFIG, INITIAL, LOG, RunFolder, SKILLS, WriterLock, command_line};
use super::training::Run;
use crate::config::{Config, Layer, lay_over};
use crate::console::{Log, percent};
use crate::pretraining::{describe_source, pretrain_skills};
use crate::signals::{Interrupted, StopRequest};

/// The one process that may write a run.
pub struct Writer {
    pub folder: RunFolder,
    pub log: Log,
    pub stop: StopRequest,
    pub started: Instant,
    lock: WriterLock,
}

impl Writer {
    fn new(folder: RunFolder, lock: WriterLock, stop: StopRequest) -> Result<Self> {
        folder.remove_partial_files(&lock)?;
        let mut log = Log::appending_to(&folder.file(LOG))?;
        log.record(&format!("$ {}", command_line().join(" ")));
        Ok(Self { folder, log, stop, started: Instant::now(), lock })
    }

    /// Logs an error, and adds to an interruption how to go on.
    pub fn explain(&mut self, error: anyhow::Error) -> anyhow::Error {
        self.log.end_bar();
        self.log.record(&format!("error: {error:#}"));
        match error.downcast_ref::<Interrupted>() {
            Some(cause) => {
                let advice =
                    format!("{cause}. Continue with `zpolicy train --resume {}`", self.folder.0.display());
                error.context(advice)
            }
            None => error,
        }
    }
}

/// `chosen` is a preset or a file, and `overrides` the command line.
pub fn start(chosen: Layer, overrides: &Layer, out: Option<&Path>, device: &Device) -> Result<Run> {
    let (stop, mut chosen) = (StopRequest::listen()?, lay_over(chosen, overrides));
    if let Some(path) = Config::new(&chosen)?.train.init_from {
        let (_, source) = find_checkpoint(&path, None, &mut Log::default()).context("train.init_from")?;
        let is_inherited =
            |name: &str| ["task.", "skills.", "policy."].iter().any(|section| name.starts_with(section));
        let inherited = Layer::from_json(&source.header.config)?
            .only(|key| is_inherited(&key.name) && key.name != "skills.file");
        chosen = Layer::of(&Config::new(&inherited)?.changed(&chosen)?)?;
    }
    let config = Config::new(&chosen)?;
    let (folder, lock) = RunFolder::create(out, &config.task.name)?;
    folder.write_config(&config).inspect_err(|_| folder.discard(&lock))?;
    let mut writer = Writer::new(folder, lock, stop)?;
    match begin(&mut writer, config, overrides, device) {
        Ok((config, trainer, header)) => Run::new(writer, config, trainer, header, Vec::new()),
        Err(error) => {
            if !error.is::<Interrupted>() {
                writer.folder.discard(&writer.lock);
            }
            Err(writer.explain(error))
        }
    }
}

pub fn resume(path: &Path, overrides: &Layer, device: &Device) -> Result<Run> {
    let (stop, folder) = (StopRequest::listen()?, RunFolder::open(path)?);
    let lock = folder.lock()?;
    let mut writer = Writer::new(folder, lock, stop)?;
    let mut pick_up = || {
        let (folder, saved) = (writer.folder.clone(), writer.folder.standings(&mut writer.log)?);
        let Some(last) = saved.last() else {
            let place = folder.file(CHECKPOINTS);
            ensure!(
                folder.checkpoint_counts()?.is_empty(),
                "every checkpoint in {} is damaged. Restore one, or move them away to start the run again",
                place.display()
            );
            writer.log.say("the run has no checkpoint yet, so it starts from the beginning");
            let config = Config::new(
                &Layer::read(&folder.file(CONFIG))?.with_paths_from(&folder.0)?.under(overrides),
            )?;
            return Ok((begin(&mut writer, config, overrides, device)?, saved));
        };
        let checkpoint = Checkpoint::read(&folder.checkpoint_path(last.counters.episodes))?;
        let continued = continue_from(&mut writer, checkpoint, overrides, device)?;
        folder.set_aside_all_but(&saved)?;
        Ok((continued, saved))
    };
    match pick_up() {
        Ok(((config, trainer, header), saved)) => Run::new(writer, config, trainer, header, saved),
        Err(error) => Err(writer.explain(error)),
    }
}

/// The checkpoint's settings, under any edit to `config.toml`, under the command line.
fn continue_from(
    writer: &mut Writer,
    checkpoint: Checkpoint,
    overrides: &Layer,
    device: &Device,
) -> Result<(Config, Trainer, Header)> {
    let stored = Layer::from_json(&checkpoint.header.config)?;
    let (saved, path) = (Config::new(&stored)?, writer.folder.file(CONFIG));
    let mut edits = if path.exists() { Layer::read(&path)? } else { Layer::default() };
    edits.0.retain(|key, value| stored.0.get(key) != Some(value));
    let mut config = saved.changed(&edits.under(overrides))?;
    if let Some(change) = config.changes_from(&saved)?.iter().find(|change| change.is_fixed) {
        bail!("cannot change {change} in a run that has begun. Leave it as it was, or start a new run");
    }
    let (mut trainer, mut header) = (config.trainer(checkpoint.skills(device)?)?, checkpoint.header);
    trainer.load(&checkpoint.tensors, header.standing.counters).context("cannot load the checkpoint")?;

    writer.log.say(&format!(
        "resuming {} at {} episodes",
        writer.folder.0.display(),
        header.standing.counters.episodes
    ));
    config.changes_from(&saved)?.iter().for_each(|change| writer.log.say(&format!("changed {change}")));
    header.config = Layer::of(&config)?.to_json();
    header.overridden.extend(overrides.0.keys().map(|&key| key.to_owned()));
    header.overridden.sort();
    header.overridden.dedup();
    writer.folder.write_config(&config)?;
    Ok((config, trainer, header))
}

/// Gets the skills and the untrained policy, and writes all that comes before training.
fn begin(
    writer: &mut Writer,
    mut config: Config,
    overrides: &Layer,
    device: &Device,
) -> Result<(Config, Trainer, Header)> {
    let (asked, Writer { folder, log, stop, .. }) = (config.clone(), writer);
    let mut inputs = Vec::new();
    let mut trainer = if let Some(path) = config.train.init_from.clone() {
        let (path, initial) = find_checkpoint(&path, None, log)?;
        inputs.push(copy_in(&path, folder.file(INITIAL))?);
        let mut trainer = config.trainer(initial.skills(device)?)?;
        trainer
            .load_policy(&initial.tensors)
            .with_context(|| format!("the policy in {} does not fit", path.display()))?;
        (config.skills.file, config.train.init_from) = (None, Some(INITIAL.into()));
        trainer
    } else if let Some(path) = config.skills.file.clone() {
        let trainer =
            config.trainer(Skills::read(&path, device)?).with_context(|| path.display().to_string())?;
        inputs.push(copy_in(&path, folder.file(SKILLS))?);
        (config.skills.file, config.skills.demos, config.skills.scripted) =
            (Some(SKILLS.into()), Vec::new(), Some(0));
        trainer
    } else {
        config.skills.scripted = Some(scripted_count(&config.skills));
        config.trainer(pretrain_skills(&config, true, device, log, stop)?)?
    };
    for source in &trainer.skills.description.sources {
        log.say(&describe_source(source));
        inputs.push(json!({"name": source.name, "sha256": source.sha256, "credit": source.credit}));
    }
    for change in config.changes_from(&asked)? {
        if overrides.0.contains_key(change.key)
            && change.from != "\"auto\""
            && !change.to.ends_with(".safetensors\"")
        {
            log.warn(&format!(
                "{}={} has no effect, since the skills are already trained",
                change.key, change.from
            ));
        }
    }
    trainer.skills.to_file()?.write(&folder.file(SKILLS), SKILLS_FORMAT)?;
    folder.write_manifest(inputs)?;
    folder.write_config(&config)?;

    let before = trainer.validate(config.eval.episodes)?;
    log.say(&format!(
        "before training: success {}, return {:.2}",
        percent(before.success),
        before.mean_return
    ));
    let header = Header {
        standing: Standing { validation: Some(before), ..Standing::default() },
        before,
        config: Layer::of(&config)?.to_json(),
        overridden: overrides.0.keys().map(|&key| key.to_owned()).collect(),
    };
    Ok((config, trainer, header))
}

/// Copies an input into the run, which then stands alone. Returns its entry in the manifest.
fn copy_in(input: &Path, copy: PathBuf) -> Result<Value> {
    let bytes = std::fs::read(input).with_context(|| format!("cannot read {}", input.display()))?;
    write_atomically(&copy, &bytes)?;
    Ok(json!({"name": input, "sha256": sha256(&bytes)}))
}

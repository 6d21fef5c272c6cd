//! Picks a run up from its last whole checkpoint.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use zpolicy_downstream::Counters;
use zpolicy_downstream::checkpoint::{Checkpoint, TrainingStatus};
use zpolicy_kernels::Device;
use zpolicy_plots::restore_metrics;

use super::checkpoints::open_checkpoint;
use super::folder::{CHECKPOINTS, CONFIG, DEMONSTRATIONS, METRICS, RunFolder, names_in};
use super::software::{changes_in, software};
use super::start::begin;
use super::training::{Ready, Run};
use super::writer::Writer;
use crate::config::{Change, Config, Layer, check_trains_on_its_set};
use crate::process::StopRequest;

pub fn resume(path: &Path, overrides: &Layer, device: &Device) -> Result<Run> {
    let stop = StopRequest::listen()?;
    let folder = RunFolder::open(path)?;
    ensure!(
        folder.was_started(),
        "{0} holds settings but no run. Start one with `zpolicy train {0}/{CONFIG}`",
        path.display()
    );
    let lock = folder.lock()?;
    let mut writer = Writer::new(folder, lock, stop)?;
    match pick_up(&mut writer, overrides, device) {
        Ok(ready) => Run::new(writer, ready),
        Err(error) => Err(writer.explain(error)),
    }
}

fn pick_up(writer: &mut Writer, overrides: &Layer, device: &Device) -> Result<Ready> {
    restore_metrics(&writer.folder.0, "episodes")?;
    let folder = writer.folder.clone();
    let saved = folder.standings(&mut writer.log)?;
    let Some(last) = saved.last() else {
        let config = folder.file(CONFIG);
        // The row for step 0 comes before the first checkpoint.
        ensure!(
            folder.checkpoint_marks()?.is_empty()
                && folder.metric_rows(Counters { episodes: u64::MAX, updates: 1, ..Counters::default() })
                    == folder.metric_rows(Counters::default()),
            "every checkpoint in {} is damaged or missing. Restore one, or repeat the run with `zpolicy train {}`",
            folder.file(CHECKPOINTS).display(),
            config.display()
        );
        writer.log.say("the run has no checkpoint yet, so it starts again with what it has pretrained");
        let config = Config::new(&Layer::read(&config)?.with_paths_from(&folder.0)?.under(overrides))?;
        return begin(writer, config, overrides, None, device);
    };
    let checkpoint = open_checkpoint(&folder.checkpoint_path(last.counters.mark()))?;
    let ready = continue_from(writer, checkpoint, saved, overrides, device)?;
    folder.set_aside_all_but(&ready.saved)?;
    save_events_if_rows_are_lost(writer, &ready.header.standing)?;
    Ok(ready)
}

/// The checkpoint's settings, under any edit to `config.toml`, under the command line.
fn continue_from(
    writer: &mut Writer,
    checkpoint: Checkpoint,
    saved: Vec<TrainingStatus>,
    overrides: &Layer,
    device: &Device,
) -> Result<Ready> {
    let stored = Layer::from_json(&checkpoint.header.config)?;
    let counters = checkpoint.header.standing.counters;
    let path = writer.folder.file(CONFIG);
    let mut asked =
        if path.exists() { Layer::read(&path)?.with_task_from(&writer.folder.0)? } else { Layer::default() };
    let stored =
        stored.with_folders_of(&asked).with_folders_of(&overrides.only(|key| key.name == "skills.demos"));
    let mut old = Config::new(&stored)?;
    // Before format 4 offline updates counted as episodes, and the run's own counter still holds them.
    let counted = checkpoint.header.config["learner"]["offline_episodes"].as_u64().unwrap_or(0);
    old.train.episodes = old.train.episodes.map(|online| if online > 0 { online + counted } else { 0 });
    let written = asked.clone().without_folders();
    let bare = stored.without_folders();
    asked.0.retain(|key, _| bare.0.get(key) != written.0.get(key));
    let mut asked = asked.under(overrides);
    // A requeued job names again the input that the run has copied in.
    let input = writer.folder.manifest()["inputs"][0]["name"].as_str().unwrap_or_default().to_owned();
    let is_input = |path: &str| Path::new(&input).starts_with(path);
    asked.0.retain(|key, value| {
        !(["skills.file", "train.init_from"].contains(key) && value.as_str().is_some_and(is_input))
    });

    let mut config = old.changed(&asked)?;
    let is_past = |change: &Change| change.key == "learner.offline_steps" && counters.env_steps > 0;
    if let Some(change) = config.changes_from(&old)?.iter().find(|change| change.is_fixed || is_past(change))
    {
        bail!("cannot change {change} in a run that has begun. Leave it as it was, or start a new run");
    }
    for (key, length, before, done) in [
        ("episodes", &mut config.train.episodes, old.train.episodes, counters.episodes),
        ("env_steps", &mut config.train.env_steps, old.train.env_steps, counters.env_steps),
    ] {
        if let Some(asked) = length.filter(|&asked| asked < done && Some(asked) != before) {
            writer
                .log
                .warn(&format!("the run is already past train.{key}={asked}, which counts from its start"));
            *length = Some(done);
        }
    }
    let mut trainer = config.trainer(checkpoint.skills(device)?)?;
    let mut header = checkpoint.header;
    check_trains_on_its_set(trainer.task())?;
    config.check_without_simulator(trainer.task())?;
    trainer.load(&checkpoint.tensors, counters).context("cannot load the checkpoint")?;
    trainer.keep_demonstrations_in(&writer.folder.file(DEMONSTRATIONS))?;

    writer.log.say(&format!("resuming {} at {}", writer.folder.0.display(), counters.mark()));
    config.idle_settings(trainer.task(), overrides)?.iter().for_each(|warning| writer.log.warn(warning));
    let changes = config.changes_from(&old)?;
    changes.iter().for_each(|change| writer.log.say(&format!("changed {change}")));
    let present = software(trainer.task(), &config.learner);
    let code_changes = changes_in(present.clone(), &header.software);
    if code_changes.is_some() || changes.iter().any(alters_validation) {
        header.standing.yardstick += 1;
        header.standing.validation = None;
    }
    header.software = present;
    if let Some(warning) = code_changes {
        writer.log.warn(&warning);
        writer.folder.note_software(&header.software)?;
    }
    header.config = config.shareable()?;
    header.overridden.extend(overrides.0.keys().map(|&key| key.to_owned()));
    writer.folder.write_config(&config, Some(trainer.task()))?;
    Ok(Ready { config, trainer, header, saved })
}

fn alters_validation(change: &Change) -> bool {
    ["task.", "skills.", "policy.", "train.validation_episodes"].iter().any(|start| {
        change.key.starts_with(start)
            && !["task.weights", "task.timeout", "task.camera"].contains(&change.key)
    })
}

/// The event file is about to be rebuilt from `metrics.csv`, and may hold the only copy of some rows.
fn save_events_if_rows_are_lost(writer: &mut Writer, standing: &TrainingStatus) -> Result<()> {
    let folder = &writer.folder;
    let updates = standing.counters.updates;
    let rows = folder.metric_rows(standing.counters);
    let events: Vec<_> =
        names_in(&folder.0)?.into_iter().filter(|name| name.starts_with("events.out.tfevents.")).collect();
    if (rows as u64) < updates && !events.is_empty() {
        for name in events {
            // TensorBoard reads any file with "tfevents" in its name.
            let copy = folder.file(&name.replace("events.out.tfevents.", "earlier-events."));
            fs::copy(folder.file(&name), &copy)
                .with_context(|| format!("cannot write {}", copy.display()))?;
        }
        writer.log.warn(&format!(
            "{METRICS} has {rows} of its {updates} rows. The old event file is kept as earlier-events.*"
        ));
    }
    Ok(())
}

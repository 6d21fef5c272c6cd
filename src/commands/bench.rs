//! `zpolicy bench`: the real training loop, in turns with bare physics on the very same episodes.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use zpolicy_downstream::{Draws, Playback, Score, Tally, TimeSpent};
use zpolicy_kernels::Device;
use zpolicy_plots::Table;
use zpolicy_sim::{BarePhysics, Origin, for_each_parallel, thread_count};

use crate::commands::machine::Machine;
use crate::config::{Config, Layer, chosen};
use crate::process::{Log, note, percent, report};
use crate::run::{Run, RunFolder, find_checkpoint, resume, start};

/// Seconds of training in one turn. Short turns let a drifting machine slow both sides alike.
const TURN_SECONDS: f64 = 0.5;

#[derive(clap::Args)]
pub struct Arguments {
    /// A preset or a TOML file, then any settings
    #[arg(value_name = "PRESET | FILE.toml | KEY=VALUE")]
    words: Vec<String>,
    /// Time this run's or checkpoint's policy, in place of first training one that succeeds
    #[arg(long, value_name = "RUN")]
    from: Option<PathBuf>,
    /// How long to time the training loop for
    #[arg(long, value_name = "N", default_value = "5", value_parser = clap::value_parser!(u16).range(1..=3600))]
    seconds: u16,
    #[command(flatten)]
    machine: Machine,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Measured {
    updates: f64,
    tally: Tally,
    loop_seconds: f64,
    bare_seconds: f64,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let chosen = chosen(&arguments.words)?;
    let device = arguments.machine.start()?;
    let name = Config::new(&chosen)?.task.name;
    ensure!(
        matches!(Origin::of(&name)?, Origin::BuiltIn(_)),
        "bench times built-in tasks, and {name} is none. Use `zpolicy task check`"
    );
    let scratch = tempfile::tempdir().context("cannot make a temporary folder. Set TMPDIR")?;
    let mut run = prepare(scratch.path(), arguments.from.as_deref(), &chosen, &device)?;

    let train = &mut run.config.train;

    // Validation is too rare to fall fairly into a few seconds, so it is timed once and shared out.
    let started = Instant::now();
    run.trainer.validate(Draws::Greedy, [train.validation_episodes], || Ok(()))?;
    let validation_per_episode = started.elapsed().as_secs_f64() / train.validate_every as f64;
    train.validate_every = u64::MAX;
    let rollouts = &mut run.trainer.actor.rollouts;
    rollouts.traced = true;
    rollouts.time = TimeSpent::default();
    let mut measured = Measured::default();
    while measured.loop_seconds < arguments.seconds.into() {
        take_turns(&mut run, &mut measured)?;
    }

    let TimeSpent { resetting, choosing, stepping, learning } = run.trainer.actor.rollouts.time;
    let [resetting, choosing, stepping, learning, saving] =
        [resetting, choosing, stepping, learning, run.saving].map(|time| time.as_secs_f64());
    let Measured { updates, tally, loop_seconds, bare_seconds } = measured;
    let Score { episodes, success, env_steps, .. } = tally.score();
    let success = success.unwrap_or(0.0);
    let steps = env_steps as f64;
    let validating = validation_per_episode * episodes as f64;
    let total = loop_seconds + validating;
    let stages = [
        ("stepping", stepping),
        ("validating", validating),
        ("learning", learning),
        ("choosing", choosing),
        ("resetting", resetting),
        ("saving", saving),
        ("logging", loop_seconds - stepping - learning - choosing - resetting - saving),
    ];
    let threads = thread_count();
    let share = bare_seconds / total;
    let speeds = Table::labelled([
        ("training loop", format!("{:.0} steps/s, {} of bare physics", steps / total, percent(share))),
        ("bare physics", format!("{:.0} steps/s", steps / bare_seconds)),
        (
            "measured on",
            format!("{episodes} episodes, of which {} succeed, with {threads} threads", percent(success)),
        ),
    ]);
    let rows =
        stages.map(|(stage, seconds)| vec![format!("  {stage}"), format!("{:.1}%", 100.0 * seconds / total)]);
    let shares = Table { name_columns: 1, ..Table::new(rows) };
    let text = format!("{}\nwhere the time goes\n{}", speeds.text(), shares.text());
    let object = json!({
        "env_steps_per_second": steps / total,
        "physics_steps_per_second": steps / bare_seconds,
        "threads": threads,
        "share_of_physics": share,
        "physics": run.config.task.physics,
        "episodes": episodes,
        "success": success,
        "update_seconds": learning / updates,
        "time_shares": Value::from_iter(stages.map(|(stage, seconds)| (stage, seconds / total))),
    });
    report(arguments.json, object, &text)
}

/// A run in `scratch` whose policy does the task, since a grasp costs more than waving does.
fn prepare(scratch: &Path, from: Option<&Path>, chosen: &Layer, device: &Device) -> Result<Run> {
    let folder = RunFolder(scratch.join("run"));
    if let Some(path) = from {
        let (file, checkpoint) = find_checkpoint(path, None, &mut Log::default())?;
        std::fs::create_dir_all(folder.file("checkpoints"))?;
        std::fs::copy(file, folder.checkpoint_path(checkpoint.header.standing.counters.mark()))?;
        return resume(&folder.0, chosen, device);
    }
    note("first training a policy to time, on fast physics; --from RUN skips this");
    let warm_up = Layer::from_toml(
        "task.physics = 'fast'\n[train]\nstop_at_success = 0.9\nvalidate_every = 800\npictures = false\nscore_on_exact = false",
    )?;
    let usual_batch =
        chosen.only(|key| key.name != "learner.batch" || chosen.0.contains_key("learner.baseline"));
    start(usual_batch.under(&warm_up), &Layer::default(), Some(&folder.0), None, device)?.train()?;
    let asked = Layer::of(&Config::new(chosen)?)?;
    resume(
        &folder.0,
        &asked.only(|key| warm_up.0.contains_key(&*key.name) || key.name == "learner.batch"),
        device,
    )
}

fn take_turns(run: &mut Run, measured: &mut Measured) -> Result<()> {
    let started = Instant::now();
    let mut episodes = Vec::new();
    while started.elapsed().as_secs_f64() < TURN_SECONDS {
        episodes.extend(run.update()?);
        measured.updates += 1.0;
    }
    measured.loop_seconds += started.elapsed().as_secs_f64();
    episodes.iter().for_each(|episode| measured.tally.add(episode));

    let task = run.trainer.task();
    let mut replays: Vec<_> = episodes.iter().map(|_| (None, 0.0)).collect();
    for_each_parallel(&mut replays, |index, (replay, _)| {
        let trace = episodes[index].trace.as_ref().context("the episode was not traced")?;
        let playback = Playback::new(task, &trace.start, &trace.actions)?;
        let last = &episodes[index].last.vector[..task.spec().observation_size()];
        ensure!(playback.observations.ends_with(last), "the episode did not replay");
        *replay = Some(BarePhysics::new(task, &playback.snapshots)?);
        Ok(())
    })?;
    for_each_parallel(&mut replays, |_, (replay, seconds)| {
        let started = Instant::now();
        replay.iter_mut().try_for_each(BarePhysics::run)?;
        *seconds = started.elapsed().as_secs_f64();
        Ok(())
    })?;
    // The limit has no idle thread, so the episodes' times are shared out evenly.
    measured.bare_seconds +=
        replays.iter().map(|(_, seconds)| seconds).sum::<f64>() / thread_count().min(replays.len()) as f64;
    Ok(())
}

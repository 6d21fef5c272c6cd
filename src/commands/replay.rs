//! `zpolicy replay`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use zpolicy_downstream::recording::Recording;
use zpolicy_downstream::{Rollouts, match_observations, poses_in_task};
use zpolicy_plots::{StripStep, check_video, write_video};
use zpolicy_sim::{Placement, Task};
use zpolicy_skills::demos;

use crate::commands::actor::{Actor, ActorArguments};
use crate::commands::machine::Machine;
use crate::config::{Config, Layer};
use crate::process::{Replacing, redrawable, report, warn};
use crate::run::{DEFAULT_SIZE, Film, Request, holds_policy};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    actor: ActorArguments,
    #[arg(long, value_name = "FILE.gif|mp4")]
    out: PathBuf,
    #[command(flatten)]
    replacing: Replacing,
    /// Which placement or demonstration, counted from 0
    #[arg(long, value_name = "N", default_value = "0")]
    episode: usize,
    /// Of the scene above the strip, in pixels [default: 480x360]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = parse_size)]
    size: Option<(usize, usize)>,
    #[command(flatten)]
    machine: Machine,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn parse_size(text: &str) -> Result<(usize, usize), &'static str> {
    let side = |text: &str| text.trim().parse().ok().filter(|side| (64..=4096).contains(side));
    let sides = text.split_once(['x', 'X', '×']).and_then(|(width, height)| side(width).zip(side(height)));
    sides.ok_or("give two sides of 64 to 4096 pixels, such as 640x480")
}

pub fn run(arguments: Arguments) -> Result<()> {
    let request = arguments.actor.request()?;
    let size = arguments.size.unwrap_or(DEFAULT_SIZE);
    check_video(&arguments.out, size)?;
    arguments.replacing.check(&arguments.out, [&request.path])?;
    let device = arguments.machine.start()?;
    let path = &request.path;
    let (task, film, is_exact) = if arguments.actor.agent.is_some() || holds_policy(path) {
        act(&arguments.actor.load(&request, &device)?, arguments.episode, size)?
    } else {
        ensure!(
            arguments.actor.checkpoint.is_none(),
            "--checkpoint needs a run folder, and {} is none",
            path.display()
        );
        demonstration(path, &request, arguments.episode, size)?
    };
    let title = film.title.clone();
    let success = film.strips.last().is_some_and(|strip| strip.success);
    let progress = film.states.last().map(|state| state.progress).unwrap_or_default();
    let frames = film.render(&task)?;
    write_video(&arguments.out, &frames, task.spec().rate_hz)?;
    redrawable(&arguments.out);

    let out = arguments.out.to_string_lossy();
    let goals = task.goal_names(progress);
    let success = task.has_success()?.then_some(success);
    let score =
        task.has_goals().then(|| format!(", with {} met of {}", progress.goals_met, goals.join(", ")));
    let verdict = success
        .map_or("", |success| if success { ", success at the end" } else { ", no success at the end" });
    let text = format!("wrote {out}: {title}, {} frames{verdict}{}", frames.len(), score.unwrap_or_default());
    report(
        arguments.json,
        json!({"out": out, "frames": frames.len(), "success": success, "simulated": is_exact}),
        &text,
    )
}

/// The task, the film, and whether its states were simulated and not just read.
type Shown = (Arc<Task>, Film, bool);

fn act(actor: &Actor, episode: usize, size: (usize, usize)) -> Result<Shown> {
    actor.task.check_can_render()?;
    let episodes = Rollouts::traced(&actor.task).run(
        &mut *actor.agent()?,
        &[Placement { split: actor.config.eval.split(), episode: episode as u64 }],
    )?;
    Ok((actor.task.clone(), Film::of_episode(&actor.task, &episodes[0], size)?, true))
}

fn demonstration(path: &Path, request: &Request, index: usize, size: (usize, usize)) -> Result<Shown> {
    let recording = Recording::open(path)?;
    let config = Config::new(&request.file.clone().under(&request.overrides))?;
    let changes_more = |layer: &Layer| layer.0.keys().any(|&key| key != "task.camera");
    let task = match &recording {
        Some(_) if changes_more(&request.overrides) || changes_more(&request.file) => {
            bail!("{} replays under the settings that it was recorded with. Leave yours out", path.display())
        }
        Some(recording) => recording.task(config.task.camera.clone())?,
        None => Task::new(&config.task)?,
    };
    task.check_can_render()?;
    ensure!(
        recording.is_some() || task.can().snapshot,
        "{} cannot be set to the states in {}. It replays only what `zpolicy demos record` or `eval --record` wrote",
        task.spec().name,
        path.display()
    );
    let mut source = demos::load(path, &config.demos, task.spec().rate_hz)?;
    if !source.has_poses() {
        match_observations(task.spec(), &mut source, &config.demos)?;
    }
    let count = source.episodes.len();
    let episode = source.episodes.get(index).with_context(|| {
        format!("{} has {count} episodes. Give --episode 0 to {}", path.display(), count - 1)
    })?;
    let name = &episode.name;
    if let Some(recording) = recording.as_ref().filter(|_| !task.can().snapshot) {
        let trace = recording.trace(task.spec(), name)?;
        return Ok((task.clone(), Film::of_trace(name.clone(), &task, &trace, size)?, true));
    }
    let states = match recording {
        Some(recording) => match recording.replay(&task, name) {
            Ok(playback) => return Ok((task, Film::of_playback(name.clone(), playback, size), true)),
            Err(error) => {
                // Any later line advises on settings, which a recording does not take.

                let cause = format!("{error:#}");
                let cause = cause.lines().next().unwrap_or_default();
                warn(format!("{name} of {}: {cause}. Its stored states are shown", path.display()));
                recording.states(&task, name)?
            }
        },
        None => poses_in_task(&task, &source, episode)?.with_context(|| {
            format!(
                "{} lacks joints that {} has, so it cannot be shown there. Set task.name",
                path.display(),
                task.spec().name
            )
        })?,
    };
    let shots =
        states.into_iter().map(|(snapshot, success)| (snapshot, StripStep { success, ..Default::default() }));
    Ok((task, Film::of_states(name.clone(), shots.collect(), size), false))
}

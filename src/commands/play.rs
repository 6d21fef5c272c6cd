//! `zpolicy play`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zpolicy_downstream::RemoteControl;
use zpolicy_kernels::Device;
use zpolicy_sim::{Simulator, Task, TaskConfig, start_threads};
use zpolicy_skills::Skills;

use super::replay::parse_size;
use crate::config::{Config, configure, split_words};
use crate::play::{self, MAX_STEPS, Players, Screen, Server, Session};
use crate::process::{Log, Replacing, StopRequest, note, report};
use crate::run::{Request, Trained, Which, find_checkpoint, holds_policy, trained};

#[derive(clap::Args)]
pub struct Arguments {
    /// A task file, a task's name, a run folder or a checkpoint, then any settings
    #[arg(value_name = "TASK | RUN | KEY=VALUE", required = true)]
    words: Vec<String>,
    /// Write the episodes that you keep to this recording, each as soon as it is kept
    #[arg(long, value_name = "FILE.hdf5")]
    record: Option<PathBuf>,
    #[command(flatten)]
    replacing: Replacing,
    /// Which of a run's checkpoints: last, best, or its episodes or offline steps [default: last]
    #[arg(long, value_name = "last|best|N")]
    checkpoint: Option<Which>,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Of the scene, in pixels
    #[arg(long, value_name = "WIDTHxHEIGHT", default_value = "640x480", value_parser = parse_size)]
    size: (usize, usize),
    /// Print one JSON object at the end
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    start_threads(None)?;
    let (config, players) = choose_players(&arguments)?;
    let usual = Task::new(&TaskConfig { simulator: Simulator::Mujoco, ..config.task.clone() })?;
    ensure!(
        usual.can().snapshot && usual.can().render,
        "{} runs outside zpolicy's MuJoCo, so it cannot be played. Give a built-in task or a task file",
        usual.spec().name
    );
    let horizon = Some(MAX_STEPS.max(usual.spec().horizon));
    let task = Task::new(&TaskConfig { horizon, ..usual.config().clone() })?;
    let claim = |path: &PathBuf| arguments.replacing.claim_data(path, &["hdf5", "h5"], &task.model_files());
    let _claim = arguments.record.as_ref().map(claim).transpose()?;
    let mut screen = Screen::new(&task, arguments.size)?;
    let mut session = Session::new(&task, &config, players, arguments.record.clone())?;
    let stop = StopRequest::listen()?;
    let server = Server::start(arguments.port.unwrap_or(0))?;
    let Server { address, port, .. } = &server;
    note(&format!(
        "open {address}\nFrom another machine, first run: ssh -L {port}:127.0.0.1:{port} THIS_HOST\n\
         End with the page's Finish button, or Ctrl-C"
    ));
    let outcome = play::run(&mut session, &mut screen, &server, &stop)?;
    ensure!(outcome.failure.is_none(), "{outcome}");

    let shown = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
    let object = json!({
        "episodes": outcome.episodes,
        "steps": outcome.steps,
        "out": shown(&outcome.out),
        "unkept": shown(&outcome.unkept),
    });
    report(arguments.json, object, &outcome.to_string())
}

/// A run brings its policy and its skills. A task brings the skills in `skills.file`, if that is set.
fn choose_players(arguments: &Arguments) -> Result<(Config, Players)> {
    let (first, overrides) = split_words(&arguments.words)?;
    let Some(path) = first.map(Path::new).filter(|path| holds_policy(path)) else {
        ensure!(arguments.checkpoint.is_none(), "--checkpoint needs a run folder. Give one, or leave it out");
        let config =
            configure(&arguments.words).context("there is no such run, and it cannot be played as a task")?;
        let skills = config.skills.file.as_ref().map(|path| Skills::read(path, &Device::Cpu)).transpose()?;
        return Ok((config, Players { policy: None, skills }));
    };
    let (_, checkpoint) = find_checkpoint(path, arguments.checkpoint, &mut Log::default())?;
    let mut skills = checkpoint.skills(&Device::Cpu)?;
    let Trained { hierarchy, config, .. } =
        trained(&checkpoint, &Request { overrides, ..Request::default() }, &Device::Cpu)?;
    let policy = RemoteControl::new(hierarchy.into(), Default::default())?;
    skills.description.architecture.execute = config.skills.execute;
    Ok((config, Players { policy: Some(policy), skills: Some(skills) }))
}

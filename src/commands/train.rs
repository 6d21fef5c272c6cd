//! `zpolicy train`

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;

use crate::commands::machine::Machine;
use crate::config::{Layer, preset_or_file, split_words};
use crate::process::{extended, report};
use crate::run::{ranks, resume, slurm, start};

#[derive(clap::Args)]
pub struct Arguments {
    /// A preset (a task's name, gym:ID, pusht, pusht-pixels, point-maze, two-demos, human-lift, transfer or reference), a task file, a data set or a file of settings, then any settings
    #[arg(value_name = "PRESET | FILE.toml | DATA | KEY=VALUE")]
    words: Vec<String>,
    /// The run folder, which must be new or empty [default: runs/TASK-N]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Continue this run from its last checkpoint
    #[arg(long, value_name = "RUN", conflicts_with = "out")]
    resume: Option<PathBuf>,
    /// The same as seed=N
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    machine: Machine,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let (source, mut overrides) = split_words(&arguments.words)?;
    overrides.set_if_given("seed", arguments.seed)?;
    let device = arguments.machine.start()?;
    let begin = || match (&arguments.resume, source) {
        (Some(_), Some(source)) => {
            bail!("--resume uses the run's own settings, not {source}. Give changes as key=value")
        }
        (Some(path), None) => resume(path, &overrides, &device),
        (None, _) => match slurm::own_run(arguments.out.as_deref()) {
            Some(path) => resume(&path, &Layer::default(), &device),
            None => start(preset_or_file(source)?, &overrides, arguments.out.as_deref(), None, &device),
        },
    };
    let Some(summary) = ranks::train(begin, &device)? else { return Ok(()) };
    report(
        arguments.json,
        extended(&summary, json!({"run": summary.folder.display().to_string()})),
        &summary.text(),
    )
}

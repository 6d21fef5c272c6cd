//! `zpolicy train`

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;

use crate::commands::machine::Machine;
use crate::config::{Layer, preset_or_file, split_words};
use crate::process::{extended, outcome, percent, report};
use crate::run::{Summary, ranks, resume, slurm, start};

#[derive(clap::Args)]
pub struct Arguments {
    /// A preset (a task's name, gym:ID, pusht, pusht-pixels, point-maze, two-demos, human-lift, transfer or reference), a task file or a file of settings, then any settings
    #[arg(value_name = "PRESET | FILE.toml | KEY=VALUE")]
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
    let Summary { episodes, env_steps, offline_steps, seconds, return_before, mean_return, folder, .. } =
        &summary;
    let folder = folder.display().to_string();
    let number = |value: f64| format!("{value:.2}");
    let alone =
        |prior: Option<String>| prior.map_or(String::new(), |prior| format!("{prior} by the prior alone, "));
    let score = summary.score_before.zip(summary.score).map_or(String::new(), |(before, after)| {
        format!("score    {}{before:.2} before, {after:.2} after\n", alone(summary.score_prior.map(number)))
    });
    let success = match (summary.success_before, summary.success, summary.success_interval) {
        (before, Some(after), Some([low, high])) => format!(
            "success  {}{} before, {} after (95% interval {} to {})\n",
            alone(summary.success_prior.map(percent)),
            percent(before.unwrap_or(0.0)),
            percent(after),
            percent(low),
            percent(high)
        ),
        _ => String::new(),
    };
    let exact = summary.exact.map_or(String::new(), |exact| format!("on exact {}\n", outcome(&exact)));
    let offline =
        if *offline_steps > 0 { format!("{offline_steps} offline gradient steps, ") } else { String::new() };
    let text = format!(
        "{score}{success}return   {}{return_before:.2} before, {mean_return:.2} after, all greedy on val\n\
         {exact}trained  {offline}{episodes} episodes, {env_steps} steps, {seconds:.1} s\n\
         besides  {} steps for demonstrations, {} for validation\n\
         run      {folder}",
        alone(summary.return_prior.map(number)),
        summary.preparation_steps,
        summary.validation_steps,
    );
    report(arguments.json, extended(&summary, json!({"run": folder})), &text)
}

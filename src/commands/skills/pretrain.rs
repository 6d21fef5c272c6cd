//! `zpolicy skills pretrain`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::json;
use zpolicy_skills::{SKILLS_FORMAT, Source};

use crate::commands::machine::Machine;
use crate::commands::paths_and_settings;
use crate::config::{Config, Layer, preset_or_file};
use crate::process::{Log, Replacing, StopRequest, extended, report};
use crate::run::progress::Progress;
use crate::run::{describe_source, gather, pretrain_skills};

#[derive(clap::Args)]
pub struct Arguments {
    /// Demonstrations, and any settings. With no path, the task's own demonstrations are used
    #[arg(value_name = "PATH | KEY=VALUE")]
    words: Vec<String>,
    #[arg(long, value_name = "FILE.safetensors")]
    out: PathBuf,
    #[command(flatten)]
    replacing: Replacing,
    /// A preset or a TOML file of settings
    #[arg(long, value_name = "PRESET|FILE.toml")]
    config: Option<String>,
    /// The same as seed=N
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    machine: Machine,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let started = Instant::now();
    let (paths, words) = paths_and_settings(arguments.words);
    let mut chosen = preset_or_file(arguments.config.as_deref())?;
    let typed = Layer::from_words(&words)?;
    if let Some(path) = paths.first() {
        ensure!(
            !typed.0.contains_key("skills.demos"),
            "{path} and skills.demos both name demonstrations. Give one of them. A task goes in task.name"
        );
        chosen.set("skills.demos", paths)?;
        chosen.set("skills.scripted", 0)?;
    }
    chosen.set_if_given("seed", arguments.seed)?;
    let config = Config::new(&chosen.under(&typed))?;
    ensure!(
        config.skills.file.is_none(),
        "skills.file stands in for pretraining, so it has no use here. Set skills.file=none"
    );
    let _claim = arguments.replacing.claim_data(&arguments.out, &["safetensors"], &config.skills.demos)?;

    let device = arguments.machine.start()?;
    let mut log = Log::default();
    let config = config.fitted_to_data(&mut log)?;
    let mut gathered = gather(&config, false, &mut log, &StopRequest::default())?;
    let progress = Progress::beside(&arguments.out);
    let stop = StopRequest::listen()?;
    let skills = pretrain_skills(&config, &mut gathered, progress.clone(), &device, &mut log, &stop)
        .map_err(|error| match stop.check() {
            Err(cause) => error.context(format!("{cause}. Repeat the command to continue")),
            Ok(()) => error,
        })?;
    skills.to_file()?.write(&arguments.out, SKILLS_FORMAT)?;
    let _ = std::fs::remove_file(progress);
    let sources = &skills.description.sources;
    let out = arguments.out.to_string_lossy();
    let text = sources.iter().map(describe_source).chain([format!("wrote {out}")]).join("\n");
    let object = extended(
        &skills.description,
        json!({"held_out_error_rad": pooled_error(sources), "seconds": started.elapsed().as_secs_f64(), "out": out}),
    );
    report(arguments.json, object, &text)
}

/// The root mean square over every held-out segment, or null if there is none.
fn pooled_error(sources: &[Source]) -> Option<f64> {
    let mut squares = 0.0;
    let mut count = 0.0;
    for source in sources {
        if let Some(error) = source.held_out_error_rad {
            squares += source.held_out_segments as f64 * error * error;
            count += source.held_out_segments as f64;
        }
    }
    (count > 0.0).then(|| (squares / count).sqrt())
}

//! `zpolicy demos multiply`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use zpolicy_downstream::recording::Recorder;
use zpolicy_downstream::{as_one, multiply};
use zpolicy_sim::{Task, start_threads};
use zpolicy_skills::demos;

use super::paths_and_settings;
use crate::config::{Config, Layer};
use crate::process::{Log, Replacing, extended, percent, report, warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// Demonstrations, and any settings. With no path, the task's own demonstrations are used
    #[arg(value_name = "PATH | KEY=VALUE")]
    words: Vec<String>,
    /// How many episodes to make, each at its own placement
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    #[arg(long, value_name = "FILE.hdf5")]
    out: PathBuf,
    #[command(flatten)]
    replacing: Replacing,
    /// The same as seed=N
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Threads for the physics. Results do not depend on it [default: every core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let started = Instant::now();
    let (paths, words) = paths_and_settings(arguments.words);
    let mut chosen = Layer::default();
    chosen.set_if_given("skills.demos", Some(paths).filter(|paths| !paths.is_empty()))?;
    chosen.set_if_given("seed", arguments.seed)?;
    let config = Config::new(&chosen.under(&Layer::from_words(&words)?))?;
    let _claim = arguments.replacing.claim_data(&arguments.out, &["hdf5", "h5"], &config.skills.demos)?;
    start_threads(arguments.threads.map(usize::from))?;
    let task = Task::new(&config.task)?;
    let count = arguments.count as usize;
    task.check_has_model()?;
    let mut recorder = Recorder::new(&task, count, "--count")?;

    let load = |path: &PathBuf| {
        let source = demos::load(path, &config.demos, task.spec().rate_hz)?;
        source.warnings.iter().for_each(|warning| warn(format!("{}: {warning}", source.source)));
        Ok(source)
    };
    let source = as_one(config.skills.demos.iter().map(load).collect::<Result<_>>()?, &task)?;

    recorder.credit = source.credit.as_ref().map(|credit| format!("multiplied from {credit}"));
    let mut log = Log::default();
    log.start_bar("multiplying", 0, count as u64);
    let mut made = multiply(&task, &source, count, &config.skills, config.seed, &|| Ok(()), |episode| {
        recorder.add(&episode)?;
        log.advance_bar(recorder.episodes() as u64, String::new(), "");
        Ok(())
    })?;
    log.end_bar();
    // The recorder steps each episode again, for its states and observations.
    made.env_steps += recorder.steps();
    made.warning().iter().for_each(warn);
    let out = arguments.out.to_string_lossy();
    let credit = recorder.credit.clone();
    recorder.write(&arguments.out)?;

    let text = format!(
        "wrote {out}: {} episodes from {} tries and {} steps, covering {} of the placements",
        made.episodes,
        made.tries,
        made.env_steps,
        percent(made.coverage())
    );
    let object = extended(
        made,
        json!({"coverage": made.coverage(), "seconds": started.elapsed().as_secs_f64(), "credit": credit, "out": out}),
    );
    report(arguments.json, object, &text)
}

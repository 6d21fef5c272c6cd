//! `zpolicy demos record`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use zpolicy_downstream::recording::Recorder;
use zpolicy_downstream::{Rollouts, run_episodes};
use zpolicy_sim::Split;

use super::actor::ActorArguments;
use super::machine::Machine;
use crate::process::{Log, Replacing, report};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    actor: ActorArguments,
    /// How many episodes to run. Their placements are in neither val nor test
    #[arg(long, value_name = "N", default_value = "100", value_parser = clap::value_parser!(u32).range(1..))]
    episodes: u32,
    /// Save the episodes that fail too
    #[arg(long)]
    keep_failures: bool,
    #[arg(long, value_name = "FILE.hdf5")]
    out: PathBuf,
    #[command(flatten)]
    replacing: Replacing,
    #[command(flatten)]
    machine: Machine,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let request = arguments.actor.request()?;

    ensure!(
        !request.overrides.0.contains_key("eval.split"),
        "demonstrations have placements of their own. To record val or test, use `zpolicy eval --record`"
    );
    let _claim = arguments.replacing.claim_data(&arguments.out, &["hdf5", "h5"], &[])?;
    let actor = arguments.actor.load(&request, &arguments.machine.start()?)?;
    let task = &actor.task;
    let tries = arguments.episodes as usize;
    let mut recorder = Recorder::new(task, tries, "--episodes")?;

    recorder.credit = Some(format!("zpolicy's {} agent in {}", actor.name(), task.spec().name));

    let split = Split::Recording { seed: actor.config.seed };

    let mut successes = 0;
    let mut log = Log::default();
    log.start_bar("recording", 0, tries as u64);
    run_episodes(&mut Rollouts::traced(task), &mut *actor.agent()?, split, tries, |episode| {
        log.advance_bar(episode.placement.episode + 1, String::new(), "");
        successes += usize::from(episode.success);
        if episode.success || episode.is_unjudged || arguments.keep_failures {
            recorder.add(&episode)?;
        }
        Ok(())
    })?;
    log.end_bar();
    let saved = recorder.episodes();
    ensure!(saved > 0, "all {tries} episodes failed. To save them anyway, add --keep-failures");
    recorder.write(&arguments.out)?;

    let out = arguments.out.to_string_lossy();
    let agent = actor.name();
    let successes = task.has_success()?.then_some(successes);
    let verdict = successes.map_or(String::new(), |count| format!(", which succeeded in {count} of {tries}"));
    let text = format!("wrote {out}: {saved} episodes of the {agent} agent{verdict}");
    let object =
        json!({"episodes": saved, "tries": tries, "successes": successes, "agent": agent, "out": out});
    report(arguments.json, object, &text)
}

//! `zpolicy eval`: chooses what to evaluate, and reports it.

mod judge;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zpolicy_downstream::Mark;
use zpolicy_kernels::Device;

use crate::commands::actor::{Actor, ActorArguments};
use crate::commands::machine::Machine;
use crate::process::{Log, Replacing, extended, note, report};
use crate::run::{Request, RunFolder, Watcher};
use judge::{Judge, Verdict};

const POLL: Duration = Duration::from_millis(100);
/// How long `--watch` waits for a run that is started at the same moment.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    actor: ActorArguments,
    /// How many episodes [default: 100]
    #[arg(long, value_name = "N")]
    episodes: Option<u64>,
    /// Evaluate every Nth checkpoint of the run, from its first, and its last
    #[arg(long, value_name = "N", conflicts_with_all = ["checkpoint", "agent", "record"], value_parser = clap::value_parser!(u32).range(1..))]
    every: Option<u32>,
    /// Evaluate each checkpoint of a live run as it appears, until the run ends
    #[arg(long, conflicts_with_all = ["checkpoint", "agent", "record"])]
    watch: bool,
    /// Save the episodes in robomimic's layout
    #[arg(long, value_name = "FILE.hdf5")]
    record: Option<PathBuf>,
    #[command(flatten)]
    replacing: Replacing,
    /// Film the N best and the N worst episodes, to GIF files and to TensorBoard
    #[arg(long, value_name = "N")]
    videos: Option<u64>,
    /// The folder for rows, scores and videos [default: RUN/eval, or runs/eval for an agent]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    #[command(flatten)]
    machine: Machine,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut request = arguments.actor.request()?;
    request.overrides.set_if_given("eval.episodes", arguments.episodes)?;
    request.overrides.set_if_given("eval.videos", arguments.videos)?;
    let claim = |path: &PathBuf| arguments.replacing.claim_data(path, &["hdf5", "h5"], &[]);
    let _claim = arguments.record.as_ref().map(claim).transpose()?;
    let device = arguments.machine.start()?;
    let judge = Judge { out: arguments.out.clone(), record: arguments.record.clone(), events: None };

    if arguments.watch || arguments.every.is_some() {
        let folder = open_run(&request.path, arguments.watch)?;
        let verdicts = follow(&folder, &arguments, &request, &device, judge)?;
        let last =
            verdicts.last().with_context(|| format!("{} has no whole checkpoint", request.path.display()))?;
        let object = extended(last, json!({"checkpoints": verdicts}));
        return if arguments.json { report(true, object, "") } else { Ok(()) };
    }
    let actor = arguments.actor.load(&request, &device)?;
    ensure!(
        !actor.task.can().real || request.overrides.0.contains_key("eval.episodes"),
        "{} is real, so say how many episodes it may run, with --episodes",
        actor.task.spec().name
    );
    let verdict = judge.judge(&actor)?;
    report(arguments.json, json!(verdict), &verdict.text())
}

fn open_run(path: &Path, may_wait: bool) -> Result<RunFolder> {
    ensure!(!path.is_file(), "--watch and --every need a run folder, and {} is a file", path.display());
    let started = Instant::now();
    loop {
        match RunFolder::open(path) {
            Err(_) if may_wait && started.elapsed() < PATIENCE => std::thread::sleep(POLL),
            opened => return opened,
        }
    }
}

/// Goes through a run's checkpoints in order, printing a line for each.
fn follow(
    folder: &RunFolder,
    arguments: &Arguments,
    request: &Request,
    device: &Device,
    mut judge: Judge,
) -> Result<Vec<Verdict>> {
    let mut watcher = match Watcher::new(folder) {
        Err(_) if !folder.is_being_written() => None,
        watcher => Some(watcher?),
    };
    let every = arguments.every.unwrap_or(1);

    let mut verdicts = Vec::new();
    let mut seen = 0;
    let mut next = Mark::default();
    let mut passed_over = None;
    let mut evaluate = |(count, checkpoint)| {
        let actor = Actor::policy(folder.checkpoint_path(count), &checkpoint, request, device)?;
        ensure!(!actor.task.can().real, "the robot is real, so evaluate one checkpoint at a time");
        let verdict = judge.judge(&actor)?;
        judge.chart(&verdict)?;
        if arguments.json {
            note(&verdict.line())
        } else {
            report(false, Default::default(), &verdict.line())?
        }
        verdicts.push(verdict);
        anyhow::Ok(())
    };
    loop {
        // Asked before the listing, so that the listing holds the last checkpoint of a run that has ended.
        let is_live = arguments.watch && folder.is_being_written();
        for count in folder.checkpoint_marks()?.into_iter().filter(move |&count| count >= next) {
            if let Some(checkpoint) = folder.read_checkpoint(count, &mut Log::default())? {
                passed_over = Some((count, checkpoint));
                passed_over.take_if(|_| seen % every == 0).map_or(Ok(()), &mut evaluate)?;
                seen += 1;
            }
            next = Mark { offline_steps: count.offline_steps + 1, ..count };
            watcher.iter_mut().try_for_each(|watcher| watcher.await_from(next))?;
        }
        if !is_live {
            break;
        }
        std::thread::sleep(POLL);
    }
    passed_over.map_or(Ok(()), evaluate)?;
    Ok(verdicts)
}

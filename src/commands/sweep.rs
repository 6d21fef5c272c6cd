//! `zpolicy sweep`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde_json::json;
use zpolicy_kernels::open_device;
use zpolicy_sim::start_threads;

use crate::config::{Config, chosen, lay_over};
use crate::process::{Lock, Replacing, StopRequest, note, redrawable, report, warn};
use crate::search::jobs::{Job, Packing};
use crate::search::paths;
use crate::search::plan_folder::PlanFolder;
use crate::search::sweep::{FORMAT, Plan, RESULTS, Sweep, axes};

#[derive(clap::Args)]
pub struct Arguments {
    /// A preset or a TOML file, then any settings that all runs share
    #[arg(value_name = "PRESET | FILE.toml | KEY=VALUE")]
    words: Vec<String>,
    /// Try each of these values; may be repeated, for every combination
    #[arg(long, value_name = "KEY=A,B")]
    grid: Vec<String>,
    /// Draw from LOW:HIGH, LOW:HIGH:log or A,B; may be repeated
    #[arg(long, value_name = "KEY=RANGE")]
    random: Vec<String>,
    /// How many draws of --random
    #[arg(long, value_name = "N", default_value = "16", requires = "random", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    samples: u32,
    /// Seeds for each point, counted up from `seed` [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    seeds: Option<u16>,
    /// The sweep's folder. Alone, it continues what is unfinished there
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    #[command(flatten)]
    running: Running,
    /// Run this one job, as the sweep's own processes do
    #[arg(long, hide = true)]
    job: Option<usize>,
    #[arg(long, hide = true, requires = "job", default_value = "cpu")]
    device: String,
}

/// How a plan's runs are made.
#[derive(clap::Args)]
pub struct Running {
    /// Submit a job array, in place of running here
    #[arg(long)]
    slurm: bool,
    /// An option for sbatch, such as time=2:00:00; may be repeated
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Print the runs that are due, or with --slurm the script, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    packing: Packing,
    #[command(flatten)]
    replacing: Replacing,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let folder = PlanFolder::new(&arguments.out, FORMAT)?;
    let sweep = Sweep { plan: plan(&arguments, &folder)?, folder };
    match arguments.job {
        Some(job) => run_one(&sweep, job, &arguments),
        None => run_all(sweep, &arguments.out, &arguments.running),
    }
}

/// Makes the runs that are due, and then writes the results.
pub fn run_all(mut sweep: Sweep, out: &Path, arguments: &Running) -> Result<()> {
    let due = sweep.unfinished();
    let total = sweep.plan.jobs();
    let scripts = (arguments.slurm && !due.is_empty())
        .then(|| sweep.scripts(&due, &arguments.packing, &arguments.sbatch))
        .transpose()?;
    sweep.plan.warnings().iter().for_each(warn);
    if arguments.dry_run {
        let names = due.iter().map(|&job| sweep.name(job)).collect_vec();
        let script = scripts.map(|scripts| scripts.join("\n"));
        let text =
            script.clone().unwrap_or(format!("{} of {total} runs are due\n{}", due.len(), names.join("\n")));
        return report(arguments.json, json!({"due": names, "script": script}), &text);
    }
    if let Some(id) = sweep.live_array().filter(|_| !due.is_empty()) {
        bail!(
            "SLURM job {id} still has {} of the {total} runs to finish. Wait for it, or use scancel",
            due.len()
        );
    }
    let claim = sweep.folder.claim()?;
    arguments.replacing.check_results(out, &RESULTS)?;
    if sweep.plan.tasks.is_none() {
        sweep.plan.tasks = Some(sweep.folder.keep_tasks(sweep.plan.points.iter().chain([&sweep.plan.base]))?);
    }
    sweep.folder.write(&sweep.plan)?;
    due.iter().for_each(|&job| sweep.set_failure(job, None));
    if let Some(scripts) = scripts {
        // The last job writes the results, and has no --force of its own.
        RESULTS.iter().for_each(|name| redrawable(&out.join(name)));
        let id = sweep.submit(&scripts)?;
        let text = format!(
            "submitted {} runs as job {id}. The last to end writes results.md and curves.png",
            due.len()
        );
        return report(arguments.json, json!({"job": id, "submitted": due.len()}), &text);
    }
    run_here(&sweep, &due, &arguments.packing, &claim).map_err(|error| sweep.folder.explain(error))?;

    let written = sweep.write_results(arguments.replacing)?;
    if !written.markdown.is_empty() || arguments.json {
        let text = format!(
            "{}\nwrote results.md, results.tex, results.csv and curves.png in {}",
            written.markdown,
            out.display()
        );
        report(arguments.json, written.record, &text)?;
    }
    let failures = sweep.failures();
    ensure!(
        failures.is_empty(),
        "{} of {total} runs failed. Run it again to retry them{}",
        failures.len(),
        failures.iter().map(|failure| format!("\n- {}: {}", failure.run, failure.error)).join("")
    );
    Ok(())
}

/// The folder's plan, which the arguments may repeat or give more seeds.
fn plan(arguments: &Arguments, folder: &PlanFolder) -> Result<Plan> {
    let seeds = arguments.seeds.map(usize::from);
    let is_bare = [&arguments.words, &arguments.grid, &arguments.random].iter().all(|words| words.is_empty());
    let mut plan = if is_bare && let Some(stored) = folder.read()? {
        stored
    } else {
        ensure!(arguments.job.is_none(), "{} holds no sweep", folder.path.display());
        let base = chosen(&arguments.words)?;
        let first_seed = Config::new(&base)?.seed;
        let points =
            axes::points(&arguments.grid, &arguments.random, arguments.samples as usize, first_seed)?;
        // The paths that were just given may be those that the stored plan could not find.
        paths::remember(&(&base, &points))?;
        let stored = folder.read::<Plan>()?;
        folder.check_is_repeated(
            stored.as_ref().is_none_or(|stored| stored.base == base && stored.points == points),
        )?;
        let own_task = points
            .iter()
            .enumerate()
            .filter(|(_, point)| stored.is_none() && point.0.contains_key("task.name"));
        let first_seeds = own_task
            .map(|(index, point)| Ok((index, Config::new(&lay_over(base.clone(), point))?.seed)))
            .collect::<Result<_>>()?;
        stored.unwrap_or(Plan {
            base,
            points,
            seeds: seeds.unwrap_or(3),
            tasks: None,
            first_seed,
            first_seeds,
            benchmark: None,
        })
    };
    plan.seeds = plan.seeds.max(seeds.unwrap_or(0));
    if arguments.job.is_none() {
        plan.check()?;
    }
    Ok(plan)
}

fn run_here(sweep: &Sweep, due: &[usize], packing: &Packing, claim: &Lock) -> Result<()> {
    let job = |&job: &usize| Job {
        words: vec![
            "sweep".into(),
            "--out".into(),
            sweep.folder.path.clone().into(),
            format!("--job={job}").into(),
        ],
        log: sweep.log(job, "txt"),
    };
    let mut done = sweep.plan.jobs() - due.len();
    packing.run(&due.iter().map(job).collect_vec(), claim, &StopRequest::listen()?, |index, error| {
        done += 1;
        sweep.set_failure(due[index], error.as_ref().map(|failure| &*failure.message));
        let verdict = if error.is_some() { "failed" } else { "finished" };
        note(&format!("{done}/{}: {} {verdict}", sweep.plan.jobs(), sweep.name(due[index])));
    })
}

/// Under SLURM nobody waits for the array, so its last job sums it up.
fn run_one(sweep: &Sweep, job: usize, arguments: &Arguments) -> Result<()> {
    start_threads(Some(arguments.running.packing.threads.into()))?;
    let result = sweep.run_job(job, &open_device(&arguments.device)?);
    let is_last = || sweep.unfinished().into_iter().all(|job| sweep.failure(job).is_some());
    if std::env::var_os("SLURM_JOB_ID").is_some() && is_last() {
        sweep.write_results(arguments.running.replacing)?;
    }
    result
}

//! `zpolicy benchmark`

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use serde_json::json;
use zpolicy_plots::Table;
use zpolicy_sim::Task;

use super::sweep::{Running, run_all};
use crate::config::{Config, Layer, chosen};
use crate::process::report;
use crate::search::paths;
use crate::search::plan_folder::PlanFolder;
use crate::search::suite::Suite;
use crate::search::sweep::{FORMAT, Plan, Sweep};

/// Settings were tuned with the seeds below this.
const FIRST_SEED: u64 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// A suite's name or TOML file. With none, it lists the suites and what each needs
    #[arg(value_name = "SUITE")]
    suite: Option<String>,
    /// Settings that choose the method and give the data, after any TOML file of them
    #[arg(value_name = "FILE.toml | KEY=VALUE")]
    words: Vec<String>,
    /// Run only the rows of these labels; may be repeated
    #[arg(long, value_name = "LIST", requires = "suite")]
    only: Vec<String>,
    /// Seeds for each row, counted up from `seed`, or else from 3 [default: the suite's, or 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    seeds: Option<u16>,
    /// The folder of its runs and results. Alone, it continues what is unfinished there
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    #[command(flatten)]
    running: Running,
}

pub fn run(arguments: Arguments) -> Result<()> {
    if let Some(word) = arguments.suite.as_ref().filter(|word| word.contains('=') && !word.ends_with(".toml"))
    {
        bail!("name the suite before {word}. A folder keeps its settings, so other ones need another --out");
    }
    let Some(out) = &arguments.out else { return list(&arguments) };
    let folder = PlanFolder::new(out, FORMAT)?.continued_by("benchmark", out);
    let mut plan = match &arguments.suite {
        Some(name) => plan(&Suite::open(name)?, &arguments, &folder)?,
        None => {
            folder.read()?.with_context(|| format!("{} holds no benchmark. Name a suite", out.display()))?
        }
    };
    plan.seeds = plan.seeds.max(arguments.seeds.map_or(0, usize::from));
    plan.check()?;
    run_all(Sweep { plan, folder }, out, &arguments.running)
}

fn list(arguments: &Arguments) -> Result<()> {
    if let Some(name) = &arguments.suite {
        let needs = Suite::open(name)?.needs().iter().map(|need| format!("\n  {need}")).join("");
        let needs = if needs.is_empty() { needs } else { format!(". It needs:{needs}") };
        bail!("give --out FOLDER for the runs of {name}{needs}");
    }
    let suites = Suite::all()?;
    let lines = suites.iter().flat_map(|suite| {
        [(&*suite.name, suite.about.clone())]
            .into_iter()
            .chain(suite.needs().into_iter().map(|need| ("", format!("  {need}"))))
    });
    let record = |suite: &Suite| json!({"name": suite.name, "about": suite.about, "needs": suite.needs()});
    let record = json!({"suites": suites.iter().map(record).collect_vec()});
    report(arguments.running.json, record, Table::labelled(lines).text().trim_end())
}

/// Returns the folder's plan if the arguments repeat it, and a new one if it has none.
fn plan(suite: &Suite, arguments: &Arguments, folder: &PlanFolder) -> Result<Plan> {
    let own = chosen(&arguments.words)?;
    ensure!(
        arguments.words.first().is_none_or(|first| first.contains('=') || first.ends_with(".toml")),
        "the suite gives the tasks. Choose among its rows with --only, and the method with settings such as recipe=NAME"
    );
    let (benchmark, points) = suite.points(&own, &arguments.only)?;
    let base = own.only(|key| key.name == "seed");
    paths::remember(&points)?;
    if let Some(stored) = folder.read::<Plan>()? {
        folder.check_is_repeated(
            stored.points == points
                && stored.benchmark.as_ref().is_some_and(|own| own.labels == benchmark.labels),
        )?;
        // A citation may have been corrected.
        return Ok(Plan { benchmark: Some(benchmark), ..stored });
    }
    check_is_installed(suite, &points[0])?;
    Ok(Plan {
        base,
        points,
        seeds: arguments.seeds.or(suite.seeds).map_or(3, usize::from),
        first_seed: FIRST_SEED,
        first_seeds: Default::default(),
        tasks: None,
        benchmark: Some(benchmark),
    })
}

/// Finds out at once, and not in every run, that the task cannot be made or the data is not there.
fn check_is_installed(suite: &Suite, first: &Layer) -> Result<()> {
    let check = || {
        let config = Config::new(first)?;
        for path in config.skills.demos.iter().filter(|path| !zpolicy_skills::demos::is_builtin(path)) {
            ensure!(path.exists(), "skills.demos names {}, which does not exist", path.display());
        }
        Task::new(&config.task).map(drop)
    };
    check().map_err(|error| match &suite.needs()[..] {
        [] => error,
        needs => anyhow!("{error:#}\n{} needs:\n  {}", suite.name, needs.join("\n  ")),
    })
}

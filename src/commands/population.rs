//! `zpolicy population`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::{Map, json};
use zpolicy_kernels::Device;
use zpolicy_plots::Table;

use crate::config::{Config, Layer, chosen};
use crate::process::{Replacing, StopRequest, outcome, outcome_with_interval, redrawable, report};
use crate::run::score_on_test;
use crate::search::jobs::Packing;
use crate::search::paths;
use crate::search::plan_folder::{KeptTasks, PlanFolder};
use crate::search::population::evolution::{Gene, founders};
use crate::search::population::{FORMAT, History, Population, Rules, Stage};

const RESULTS: [&str; 3] = ["lineage.csv", "lineage.png", "lineage.pdf"];
const USUAL_GENES: [&str; 2] = ["learner.learning_rate", "learner.exploration"];
const USUAL_GENERATIONS: u64 = 10;
const MAX_GENERATIONS: u64 = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// A preset or a TOML file, then any settings that all members share
    #[arg(value_name = "PRESET | FILE.toml | KEY=VALUE")]
    words: Vec<String>,
    /// A number of the learner's or reward.TERM, with any range to start in, as LOW:HIGH or LOW:HIGH:log;
    /// may be repeated [default: learner.learning_rate and learner.exploration]
    #[arg(long, value_name = "KEY[=RANGE]")]
    mutate: Vec<String>,
    /// [default: 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..=1000))]
    members: Option<u16>,
    /// Episodes in a generation [default: a tenth of train.episodes]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    every: Option<u32>,
    /// The share of the members that copy a better one after each generation. 0 trains them apart [default: 0.25]
    #[arg(long, value_name = "SHARE")]
    replace: Option<f64>,
    /// The population's folder. Alone, or with train.episodes=N, it continues what is there
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    #[command(flatten)]
    packing: Packing,
    #[command(flatten)]
    replacing: Replacing,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let folder = PlanFolder::new(&arguments.out, FORMAT)?;
    let chosen = chosen(&arguments.words)?;
    paths::remember(&chosen)?;
    let stored: Option<History> = folder.read()?;
    let is_new = stored.is_none();
    let mut history = history(&arguments, &folder, &chosen, stored)?;
    ensure!(
        history.episodes.div_ceil(history.rules.every) <= MAX_GENERATIONS,
        "a population has up to {MAX_GENERATIONS} generations. Raise --every"
    );
    let claim = folder.claim()?;

    arguments.replacing.check_results(&arguments.out, &RESULTS)?;
    if is_new {
        history.tasks = folder.keep_tasks([&history.rules.base])?;
    }
    let mut population = Population { folder, claim, history };
    population
        .evolve(&arguments.packing, &StopRequest::listen()?)
        .map_err(|error| population.folder.explain(error))?;
    arguments.replacing.check_results(&arguments.out, &RESULTS)?;
    let written = population.write_lineage();
    RESULTS.iter().for_each(|name| redrawable(&arguments.out.join(name)));
    written?;

    let best = population.best();
    let run = arguments.out.join(format!("members/{best}"));
    let val = population.summary(best)?;
    let test = score_on_test(&run, &Device::Cpu)?;
    let genes = population.history.rules.genes.iter().zip(&population.latest()[best].values);
    let values: Map<_, _> = genes.map(|(gene, &value)| (gene.name.clone(), value.into())).collect();
    let table = Table::labelled([
        ("best", format!("member {best}, with {} on val", outcome(&val))),
        ("on test", outcome_with_interval(&test)),
        ("settings", values.iter().map(|(name, value)| format!("{name}={value}")).join(" ")),
        ("run", run.display().to_string()),
        ("wrote", format!("lineage.csv, lineage.png and lineage.pdf in {}", arguments.out.display())),
    ]);
    let object = json!({
        "best": best, "run": run, "settings": values, population.history.rules.unit(): population.episodes_done(),
        "val_score": val.score, "score": test.score, "val_success": val.success, "val_return": val.mean_return,
        "success": test.success, "success_interval": test.success_interval, "return": test.mean_return,
    });
    report(arguments.json, object, &table.text())
}

/// The folder's own, which the arguments may repeat or lengthen, or else a new one.
fn history(
    arguments: &Arguments,
    folder: &PlanFolder,
    chosen: &Layer,
    stored: Option<History>,
) -> Result<History> {
    let config = Config::new(chosen)?.settled_offline();
    let is_offline = stored.as_ref().map_or(config.stays_offline(), |stored| stored.rules.is_offline);
    let length_key = Rules::length_key(is_offline);
    let base = chosen.only(|key| key.name != length_key);
    let has_flags = arguments.members.is_some() || arguments.every.is_some() || arguments.replace.is_some();
    let is_bare = base == Layer::default() && arguments.mutate.is_empty() && !has_flags;
    let is_longer = chosen.0.contains_key(length_key);
    let length =
        if is_offline { config.learner.own.0["offline_steps"].as_u64() } else { config.train.episodes };
    let episodes = stored.as_ref().filter(|_| !is_longer).map(|stored| stored.episodes).or(length);
    let episodes = episodes
        .filter(|_| chosen.0.get("train.env_steps").is_none_or(|steps| steps.is_null()))
        .context(
        "a population counts its generations in episodes. Set train.episodes, and leave out train.env_steps",
    )?;
    let Some(stored) = stored else {
        let rules = rules(arguments, base, &config, episodes.div_ceil(USUAL_GENERATIONS))?;
        let generations = vec![founders(&rules.genes, rules.members, config.seed)];
        return Ok(History { rules, tasks: KeptTasks::new(), episodes, generations, stage: Stage::Training });
    };
    folder
        .check_is_repeated(is_bare || rules(arguments, base, &config, stored.rules.every)? == stored.rules)?;
    Ok(History { episodes, ..stored })
}

fn rules(arguments: &Arguments, base: Layer, config: &Config, usual_every: u64) -> Result<Rules> {
    let usual = USUAL_GENES.into_iter().filter(|_| arguments.mutate.is_empty());
    let words = usual.chain(arguments.mutate.iter().map(String::as_str));
    let genes: Vec<_> = words
        .map(|word| Gene::parse(word, config).with_context(|| format!("--mutate {word}")))
        .try_collect()?;
    let replace = arguments.replace.unwrap_or(0.25);
    ensure!((0.0..=0.5).contains(&replace), "--replace must be from 0 to 0.5");
    if let Some(name) = genes.iter().map(|gene| &gene.name).duplicates().next() {
        bail!("--mutate names {name} twice. Remove one");
    }
    let is_offline = config.stays_offline();
    let update =
        if is_offline { config.learner.steps_of_offline_update() } else { config.learner.batch as u64 };
    let every = arguments.every.map_or(usual_every, u64::from).max(1).next_multiple_of(update);
    Ok(Rules { base, is_offline, genes, members: arguments.members.unwrap_or(8).into(), every, replace })
}

//! `zpolicy task`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use zpolicy_kernels::write_atomically;
use zpolicy_plots::check_output;
use zpolicy_sim::{Checkup, Spec, TASKS, Task, TaskConfig};

use super::output::{Replacing, redrawable};
use crate::config::{Config, Layer, configure};
use crate::process::console::{percent, report};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the built-in tasks
    List {
        /// Print one JSON object, with every column and reward term by name
        #[arg(long)]
        json: bool,
    },
    /// Run a task briefly, and report instability, a constant reward or an actuator out of range
    Check {
        /// A task file, gym:ID or a task's name, then any settings
        #[arg(value_name = "TASK | KEY=VALUE", required = true)]
        words: Vec<String>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Write a task's model as MJCF
    Export {
        name: String,
        /// Settings, such as task.physics=exact
        #[arg(value_name = "KEY=VALUE")]
        words: Vec<String>,
        #[arg(long, value_name = "FILE.xml")]
        out: PathBuf,
        #[command(flatten)]
        replacing: Replacing,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::List { json } => {
            let (mut tasks, mut text) = (Vec::new(), String::new());
            for entry in TASKS {
                if entry.needs_fetching() {
                    text += &format!(
                        "{:<20}{}\n{:<20}its model is fetched on first use\n",
                        entry.name, entry.summary, ""
                    );
                    tasks.push(json!({"name": entry.name, "summary": entry.summary}));
                    continue;
                }
                let task = Task::new(&TaskConfig { name: entry.name.to_owned(), ..TaskConfig::default() })?;
                text += &format!("{:<20}{}\n{:<20}{}\n", entry.name, entry.summary, "", sizes(&task));
                let mut object = describe(&task);
                object["summary"] = entry.summary.into();
                tasks.push(object);
            }
            report(json, &json!({ "tasks": tasks }), &text)
        }
        Command::Check { words, json } => check(&words, json),
        Command::Export { name, words, out, replacing, json } => {
            let mut settings = Layer::from_words(&words)?;
            settings.set("task.name", name)?;
            check_output(&out, &["xml", "mjcf"])?;
            let task = Task::new(&Config::new(&settings)?.task)?;
            replacing.check(&out, &task.model_files())?;
            write_atomically(&out, task.xml()?.as_bytes())?;
            redrawable(&out);
            let mut object = describe(&task);
            object["out"] = out.display().to_string().into();
            report(json, &object, &format!("wrote {}", out.display()))
        }
    }
}

fn check(words: &[String], json: bool) -> Result<()> {
    let task = Task::new(&configure(words)?.task)?;
    let Checkup { steps, reward, terms, success, problems, notes } = Checkup::of(&task)?;
    let (spec, span) = (task.spec(), |[low, high]: [f64; 2]| format!("{low:.3} to {high:.3}"));
    let groups = spec.observations.iter().map(|group| format!("{} ({})", group.name, group.columns.len()));
    let succeed = success.map(|share| format!(", and {} of the episodes succeed", percent(share)));
    let mut lines = vec![
        format!("task      {}: {}", spec.name, sizes(&task)),
        format!("actions   {}", Vec::from_iter(spec.actions.iter().map(|action| &*action.name)).join(", ")),
        format!("observed  {}", Vec::from_iter(groups).join(", ")),
        format!("ran       {steps} random steps{}", succeed.unwrap_or_default()),
    ];
    lines.extend(reward.map(|range| format!("reward    {} a step", span(range))));
    lines.extend(
        terms
            .iter()
            .filter_map(|(name, range)| Some(format!("  {name}: {} before its weight", span((*range)?)))),
    );
    lines.extend(notes.iter().map(|note| format!("note      {note}")));
    lines.extend(problems.is_empty().then(|| "found no problem".to_owned()));
    let mut object = describe(&task);
    (object["problems"], object["notes"], object["reward_range"]) =
        (json!(problems), json!(notes), json!(reward));
    object["success"] = success.into();
    report(json, &object, &lines.join("\n"))?;
    ensure!(problems.is_empty(), "{} has problems:\n- {}", task.config().name, problems.join("\n- "));
    Ok(())
}

fn sizes(task: &Task) -> String {
    let (spec @ Spec { horizon, rate_hz, .. }, actions) = (task.spec(), task.spec().actions.len());
    format!("{} observations, {actions} actions, {horizon} steps at {rate_hz} Hz", spec.observation_size())
}

fn describe(task: &Task) -> Value {
    let spec = task.spec();
    let terms: Map<_, _> =
        task.reward_terms().into_iter().map(|(name, weight)| (name.to_owned(), weight.into())).collect();
    json!({
        "name": spec.name,
        "physics": task.config().physics,
        "rate_hz": spec.rate_hz,
        "horizon": spec.horizon,
        "observations": spec.observation_names().collect::<Vec<_>>(),
        "actions": spec.actions.iter().map(|action| &action.name).collect::<Vec<_>>(),
        "reward": task.config().reward,
        "reward_terms": terms,
    })
}

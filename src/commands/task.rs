//! `zpolicy task`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Map, Value, json};
use zpolicy_kernels::write_atomically;
use zpolicy_plots::check_output;
use zpolicy_sim::{TASKS, Task, TaskConfig};

use crate::config::{Config, Layer};
use crate::console::report;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the built-in tasks
    List {
        /// Print one JSON object, with every column and reward term by name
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
                let task = Task::new(&TaskConfig { name: entry.name.to_owned(), ..TaskConfig::default() })?;
                let spec = task.spec();
                let sizes = format!(
                    "{} observations, {} actions, {} steps at {} Hz",
                    spec.observation_size(),
                    spec.actions.len(),
                    spec.horizon,
                    spec.rate_hz
                );
                text += &format!("{:<14}{}\n{:<14}{sizes}\n", entry.name, entry.summary, "");
                let mut object = describe(&task);
                object["summary"] = entry.summary.into();
                tasks.push(object);
            }
            report(json, &json!({ "tasks": tasks }), &text)
        }
        Command::Export { name, words, out, json } => {
            let mut settings = Layer::from_words(&words)?;
            settings.set("task.name", name)?;
            check_output(&out, &["xml", "mjcf"])?;
            let task = Task::new(&Config::new(&settings)?.task)?;
            write_atomically(&out, task.xml().as_bytes())?;
            let mut object = describe(&task);
            object["out"] = out.display().to_string().into();
            report(json, &object, &format!("wrote {}", out.display()))
        }
    }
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
        "observations": spec.observations.iter().flat_map(|group| &group.columns).collect::<Vec<_>>(),
        "actions": spec.actions.iter().map(|action| &action.name).collect::<Vec<_>>(),
        "reward": task.config().reward,
        "reward_terms": terms,
    })
}

//! `zpolicy task`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};
use zpolicy_kernels::write_atomically;
use zpolicy_plots::{Table, check_output};
use zpolicy_sim::{Checkup, Spec, TASKS, Task, TaskConfig, draft_task};

use crate::config::{Config, Layer, lay_over, preset_or_file, split_words};
use crate::process::{Replacing, extended, percent, redrawable, report};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the built-in tasks
    List {
        /// Print one JSON object, with every column and reward term by name
        #[arg(long)]
        json: bool,
    },
    /// Write a commented task file from a model's own names
    New {
        /// An MJCF or URDF file
        model: PathBuf,
        #[arg(long, value_name = "FILE.toml")]
        out: PathBuf,
        #[command(flatten)]
        replacing: Replacing,
        /// Print one JSON object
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
            let mut tasks = Vec::new();
            let mut lines = Vec::new();
            for entry in TASKS {
                let (mut object, detail) = if entry.needs_fetching() {
                    (json!({"name": entry.name}), "its model is fetched on first use".to_owned())
                } else {
                    let task =
                        Task::new(&TaskConfig { name: entry.name.to_owned(), ..TaskConfig::default() })?;
                    (describe(&task), sizes(&task))
                };
                object["summary"] = entry.summary.into();
                tasks.push(object);
                lines.extend([(entry.name, entry.summary.to_owned()), ("", detail)]);
            }
            report(json, json!({ "tasks": tasks }), &Table::labelled(lines).text())
        }
        Command::New { model, out, replacing, json } => {
            check_output(&out, &["toml"])?;
            replacing.check(&out, [&model])?;
            let text = draft_task(&model, &path_from(&out, &model)?)
                .with_context(|| format!("cannot draft a task for {}", model.display()))?;
            write_atomically(&out, text)?;
            let out = out.to_string_lossy();
            report(
                json,
                json!({"out": out}),
                &format!("wrote {out}. Read it, and then test it with `zpolicy task check`"),
            )
        }
        Command::Check { words, json } => check(&words, json),
        Command::Export { name, words, out, replacing, json } => {
            let mut settings = Layer::from_words(&words)?;
            settings.set("task.name", name)?;
            check_output(&out, &["xml", "mjcf"])?;
            let task = Task::new(&Config::new(&settings)?.task)?;
            replacing.check(&out, &task.model_files())?;
            write_atomically(&out, task.xml()?)?;
            redrawable(&out);
            let out = out.to_string_lossy();
            report(json, extended(describe(&task), json!({"out": out})), &format!("wrote {out}"))
        }
    }
}

/// Returns the path by which a task file at `file` finds its model, so that the two can be moved together.
fn path_from(file: &Path, model: &Path) -> Result<String> {
    let [from, to] = [file, model].map(|path| {
        let folder = std::path::absolute(path)?.with_file_name("");
        anyhow::Ok(folder.canonicalize().unwrap_or(folder))
    });
    let folder = pathdiff::diff_paths(to?, from?).unwrap_or_default();
    Ok(folder.join(model.file_name().unwrap_or_default()).to_string_lossy().into_owned())
}

fn check(words: &[String], json: bool) -> Result<()> {
    let (source, typed) = split_words(words)?;
    let chosen = lay_over(preset_or_file(source)?, &typed);
    ensure!(
        chosen.0.contains_key("task.name") || !source.is_some_and(|name| Path::new(name).is_file()),
        "{} names no task and no model. Draft one with `zpolicy task new MODEL --out FILE.toml`",
        source.unwrap_or_default()
    );
    let config = Config::new(&chosen)?;
    let task = Task::new(&config.task)?;
    config.check_task_can_follow(&task, &typed)?;
    let Checkup { steps, reward, terms, success, frame_seconds, problems, notes } = Checkup::of(&task)?;
    let spec = task.spec();
    let span = |[low, high]: [f64; 2]| format!("{low:.3} to {high:.3}");
    let groups =
        spec.observations.iter().map(|group| format!("{} ({})", group.name, group.columns.len())).join(", ");
    let succeed = success.map(|share| format!(", and {} of the episodes succeed", percent(share)));
    let mut lines = vec![
        ("task", format!("{}: {}", spec.name, sizes(&task))),
        ("actions", spec.actions.iter().map(|action| &action.name).join(", ")),
        ("observed", groups),
        ("ran", format!("{steps} random steps{}", succeed.unwrap_or_default())),
    ];
    lines.extend(spec.instructions.as_ref().map(|known| ("words", known.vocabulary.join(", "))));
    if !spec.images.is_empty() {
        let mut images = spec
            .images
            .iter()
            .map(|image| format!("{} ({} by {})", image.name, image.shape[1], image.shape[0]));
        let timing = frame_seconds.map(|seconds| format!(", drawn in {:.2} ms", 1e3 * seconds));
        lines.push(("cameras", images.join(", ") + &timing.unwrap_or_default()));
    }
    lines.extend(reward.map(|range| ("reward", format!("{} a step", span(range)))));
    let mut table = Table::labelled(lines);
    for (name, range) in terms {
        table.rows.extend(range.map(|range| vec![format!("  {name}: {} before its weight", span(range))]));
    }
    table.rows.extend(notes.iter().map(|note| vec!["note".to_owned(), note.clone()]));
    table.rows.extend(problems.is_empty().then(|| vec!["found no problem".to_owned()]));
    let object = extended(
        describe(&task),
        json!({"problems": problems, "notes": notes, "reward_range": reward, "success": success, "frame_seconds": frame_seconds}),
    );
    report(json, object, &table.text())?;
    ensure!(problems.is_empty(), "{} has problems:\n- {}", task.config().name, problems.join("\n- "));
    Ok(())
}

fn sizes(task: &Task) -> String {
    let spec @ Spec { horizon, rate_hz, .. } = task.spec();
    let actions = spec.actions.len();
    format!("{} observations, {actions} actions, {horizon} steps at {rate_hz} Hz", spec.observation_size())
}

fn describe(task: &Task) -> Value {
    let spec = task.spec();

    json!({
        "name": spec.name,
        "physics": task.config().physics,
        "rate_hz": spec.rate_hz,
        "horizon": spec.horizon,
        "observations": spec.observation_names().collect_vec(),
        "actions": spec.actions.iter().map(|action| &action.name).collect_vec(),
        "reward": task.config().reward,
        "reward_terms": Value::from_iter(task.reward_terms()),
    })
}

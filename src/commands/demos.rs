//! `zpolicy demos`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, chain};
use serde_json::{Value, json};
use zpolicy_plots::Table;
use zpolicy_sim::start_threads;
use zpolicy_skills::demos::{self, Basis, Batch, DemosConfig, Field, Summary, Unit};

use super::paths_and_settings;
use crate::config::{Config, Layer, preset_or_file};
use crate::process::{Replacing, extended, report, warn};

/// Episodes whose row counts the text lists.
const LISTED: usize = 12;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the format, episodes, columns, ranges and rate, and anything suspect
    Inspect(Reading),
    /// Write demonstrations as one portable archive, with their sources and credits
    Convert(Conversion),
    /// Move a few demonstrations to many placements, and keep those that succeed
    Multiply(super::multiply::Arguments),
    /// Save a scripted agent's or a policy's episodes as demonstrations
    Record(super::record::Arguments),
}

#[derive(clap::Args)]
pub struct Reading {
    /// A file, a folder or builtin:human-lifts, and any demos.* settings
    #[arg(value_name = "PATH | KEY=VALUE", required = true)]
    words: Vec<String>,
    /// A preset or a TOML file, for its demos.* settings
    #[arg(long, value_name = "PRESET|FILE.toml")]
    config: Option<String>,
    /// Files to read at once [default: one for every core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Conversion {
    #[command(flatten)]
    reading: Reading,
    #[arg(long, value_name = "FILE.npz")]
    out: PathBuf,
    /// Resample to this many rows a second [default: keep the rows as stored]
    #[arg(long, value_name = "HZ")]
    resample: Option<f64>,
    /// Who made the data, and under which licence. May be repeated
    #[arg(long, value_name = "TEXT")]
    credit: Vec<String>,
    #[command(flatten)]
    replacing: Replacing,
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Inspect(reading) => inspect(&reading),
        Command::Convert(conversion) => convert(&conversion),
        Command::Multiply(arguments) => super::multiply::run(arguments),
        Command::Record(arguments) => super::record::run(arguments),
    }
}

impl Reading {
    fn start(&self) -> Result<(Vec<PathBuf>, DemosConfig)> {
        let (paths, words) = paths_and_settings(self.words.clone());
        ensure!(!paths.is_empty(), "no demonstrations are named. Give a file or a folder");
        let settings = Layer::from_words(&words)?;
        if let Some(key) = settings.0.keys().find(|key| !key.starts_with("demos.")) {
            bail!("{key} has no say in how demonstrations are read. Give only demos.* settings");
        }
        let config = Config::new(&preset_or_file(self.config.as_deref())?.under(&settings))?;
        start_threads(self.threads.map(usize::from))?;
        Ok((paths.into_iter().map_into().collect(), config.demos))
    }
}

fn inspect(reading: &Reading) -> Result<()> {
    let (paths, config) = reading.start()?;
    let found = demos::inspect(&paths, &config)?;
    report(
        reading.json,
        to_json(&found, None),
        &format!("{}\n{}", overview(&found).text(), column_table(&found).text()),
    )
}

fn convert(Conversion { reading, out, resample, credit, replacing }: &Conversion) -> Result<()> {
    let (paths, config) = reading.start()?;
    ensure!(
        resample.is_none_or(|rate| (1e-3..=1e6).contains(&rate)),
        "--resample must be from 0.001 to 1000000 Hz"
    );
    let _claim = replacing.claim_data(out, &["npz"], &paths)?;
    let written = demos::convert(&paths, &config, *resample, credit, out)?;
    written.warnings.iter().for_each(warn);
    let object = extended(to_json(&written, *resample), json!({"out": out.to_string_lossy()}));
    let episodes = written.batch.rows.len();
    let rows = written.batch.rows.iter().sum::<usize>();
    let text = format!(
        "wrote {}: {episodes} episodes, {rows} rows, {} columns",
        out.display(),
        written.batch.schema.len()
    );
    report(reading.json, object, &text)
}

/// `resampled` is the rate that it was written at, if that is not its own.
fn to_json(found: &Summary, resampled: Option<f64>) -> Value {
    let Batch { schema, rows, steps, returns, ends, instructions, held_out, .. } = &found.batch;
    let each = |fact: fn(&Field) -> Value| Value::from_iter(schema.iter().map(fact));
    json!({
        "format": found.format,
        "episodes": rows.len(),
        "rows": rows,
        "columns": each(|field| json!(field.name)),
        "roles": each(|field| json!(field.role)),
        "known_from": each(|field| json!(field.facts.basis)),
        "units": each(|field| json!(field.facts.unit.map(|unit| unit.to_string()))),
        "ranges": each(|field| json!(field.standard_range())),
        "recorded_ranges": each(|field| json!(field.range)),
        "learned": found.learned.iter().map(|column| &column.name).collect_vec(),
        "pictures": found.pictures,
        "instructions": instructions,
        "rate_hz": resampled.or(steps.rate_hz()),
        "returns": returns,
        "terminal_episodes": ends.terminals,
        "successes": ends.successes,
        "failures": ends.failures,
        "time_limits": ends.time_limits,
        "held_out": held_out,
        "sources": found.sources,
        "credit": found.credit(),
        "warnings": found.warnings,
    })
}

fn overview(found: &Summary) -> Table {
    let Batch { schema, rows, steps, returns, ends, instructions, .. } = &found.batch;
    let mut counts = rows.iter().take(LISTED).join(", ");
    if let Some((least, most)) = rows.iter().minmax().into_option()
        && rows.len() > LISTED
    {
        counts += &format!(", … ({least} to {most} each, {} in all)", rows.iter().sum::<usize>());
    }
    let mut lines = vec![
        ("format", found.format.to_owned()),
        ("episodes", rows.len().to_string()),
        ("rows", counts),
        ("rate", steps.rate_hz().map_or("unknown".to_owned(), |rate| format!("{rate:.2} Hz"))),
        ("learned", format!("{} of {} columns", found.learned.len(), schema.len())),
    ];
    if !found.pictures.is_empty() {
        lines.push(("pictures", found.pictures.iter().join(", ").escape_debug().to_string()));
    }
    lines.extend(
        instructions.iter().take(LISTED).map(|text| ("instruction", text.escape_debug().to_string())),
    );
    if let count @ 1.. = returns.len() {
        let mean = returns.iter().sum::<f32>() / count as f32;
        lines.push(("rewards", format!("in {count} episodes, with a mean return of {mean:.2}")));
    }
    let ends = [
        (ends.terminals, "are flagged as ended"),
        (ends.time_limits, "reach a time limit"),
        (ends.successes, "succeed"),
        (ends.failures, "end without success"),
    ];
    let ends = ends.iter().filter(|end| end.0 > 0).map(|(count, how)| format!("{count} {how}")).join("; ");
    if !ends.is_empty() {
        lines.push(("ends", ends));
    }
    let sources = found.sources.iter().filter(|source| source.format != found.format);
    lines.extend(sources.map(|source| ("source", format!("{} ({})", source.path, source.format))));
    lines.extend(found.credit().map(|credit| ("credit", credit)));
    lines.extend(found.warnings.iter().map(|warning| ("warning", warning.clone())));
    Table::labelled(lines)
}

fn column_table(found: &Summary) -> Table {
    let mut rows = vec![["column", "role", "lowest", "highest"].map(str::to_owned).to_vec()];
    for field @ Field { name, role, facts, .. } in &found.batch.schema {
        let [low, high] = field.standard_range();
        let mut role = format!("{role:?}").to_lowercase();
        if facts.basis == Basis::Guess {
            role += " (guessed)";
        }
        let learned = found
            .learned
            .iter()
            .any(|column| column.name == *name)
            .then_some(if high - low < 0.01 { "learned, but still" } else { "learned" });
        let unit =
            facts.unit.filter(|&unit| unit != Unit::Standard).map(|unit| format!("recorded in {unit}"));
        let note = chain(learned, unit.as_deref()).join("; ");
        rows.push(vec![
            name.escape_debug().to_string(),
            role,
            format!("{low:.3}"),
            format!("{high:.3}"),
            note,
        ]);
    }
    Table { name_columns: 2, ..Table::new(rows) }
}

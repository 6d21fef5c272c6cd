//! `zpolicy map`

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;
use zpolicy_kernels::Device;
use zpolicy_plots::check_chart_path;

use crate::process::{Log, Replacing, redrawable, report};
use crate::run::map::draw_map;
use crate::run::{Request, Trained, Which, find_checkpoint, trained};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run folder or a checkpoint, trained with policy.map=true
    run: PathBuf,
    /// Draw it in this file
    #[arg(long, value_name = "FILE.png|svg|pdf", required_unless_present = "json")]
    out: Option<PathBuf>,
    #[command(flatten)]
    replacing: Replacing,
    /// Which of a run's checkpoints: last, best, or its episodes or offline steps [default: last]
    #[arg(long, value_name = "last|best|N")]
    checkpoint: Option<Which>,
    /// Print the landmarks and the edges as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { run, out, replacing, checkpoint, json }: Arguments) -> Result<()> {
    if let Some(out) = &out {
        check_chart_path(out)?;
        replacing.check(out, [&run])?;
    }
    let (_, checkpoint) = find_checkpoint(&run, checkpoint, &mut Log::default())?;
    let Trained { task, hierarchy, .. } = trained(&checkpoint, &Request::default(), &Device::Cpu)?;
    let map = hierarchy
        .map()
        .with_context(|| format!("{} has no map. Train with policy.map=true", run.display()))?;
    if let Some(out) = &out {
        draw_map(map, &task, out)?;
        redrawable(out);
    }
    let out = out.map(|path| path.display().to_string());
    let walked = Vec::from_iter(map.walked());
    let shortcuts = Vec::from_iter(map.shortcuts());
    let dropped = Vec::from_iter(map.dropped());
    let text = format!(
        "wrote {}: {} landmarks, {} edges walked, {} shortcuts, {} dropped",
        out.as_deref().unwrap_or_default(),
        map.landmarks.len(),
        walked.len(),
        shortcuts.len(),
        dropped.len()
    );
    let object = json!({
        "out": out, "landmarks": map.landmarks, "visits": map.visits,
        "walked": walked, "shortcuts": shortcuts, "dropped": dropped,
    });
    report(json, object, &text)
}

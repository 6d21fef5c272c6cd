//! `zpolicy export`

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;
use zpolicy_downstream::export;
use zpolicy_files::write_atomically;
use zpolicy_plots::check_output;

use crate::Policy;
use crate::process::{Replacing, redrawable, report};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run folder or a checkpoint
    #[arg(value_name = "RUN")]
    path: PathBuf,
    /// Any settings, such as task.instruction
    #[arg(value_name = "KEY=VALUE")]
    settings: Vec<String>,
    #[arg(long, value_name = "FILE.onnx", default_value = "policy.onnx")]
    out: PathBuf,
    #[command(flatten)]
    replacing: Replacing,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { path, settings, out, replacing, json }: Arguments) -> Result<()> {
    check_output(&out, &["onnx"])?;
    replacing.check(&out, [&path])?;
    let policy = Policy::load(&path, &Vec::from_iter(settings.iter().map(String::as_str)))?;
    let file = export(policy.hierarchy()).with_context(|| format!("cannot export {}", path.display()))?;
    write_atomically(&out, &file)?;
    redrawable(&out);
    let text = format!(
        "wrote {}: one control step at {} Hz, in {:.1} MB",
        out.display(),
        policy.rate_hz(),
        file.len() as f64 / 1e6
    );
    report(
        json,
        json!({"out": out.display().to_string(), "bytes": file.len(), "rate_hz": policy.rate_hz()}),
        &text,
    )
}

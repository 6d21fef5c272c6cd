//! `zpolicy config`

use anyhow::Result;

use crate::config::{Config, Layer, chosen, commented_toml, reference};
use crate::process::report;

#[derive(clap::Args)]
pub struct Arguments {
    /// A preset or a TOML file, then any settings
    #[arg(value_name = "PRESET | FILE.toml | KEY=VALUE")]
    words: Vec<String>,
    /// Print Markdown tables, as in the manual
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let words = chosen(&arguments.words)?;
    let config = Config::new(&words)?;
    let text = if arguments.markdown { reference(&config)? } else { commented_toml(&words)? };
    report(arguments.json, Layer::of(&config)?.to_json(), &text)
}

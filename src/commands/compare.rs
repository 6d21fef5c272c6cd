//! `zpolicy compare`: methods across tasks, as a figure, numbers or a table.

use anyhow::Result;
use zpolicy_plots::CompareOptions;

use super::plot::Outputs;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: CompareOptions,
    #[command(flatten)]
    outputs: Outputs,
}

pub fn run(Arguments { options, outputs }: Arguments) -> Result<()> {
    outputs.write(&options.paths, |out, warnings| zpolicy_plots::compare(&options, out, warnings))
}

//! `zpolicy skills`

mod events;
mod figure;
mod import;
mod pretrain;
mod prior_evaluation;
mod show;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Train an encoder and a decoder on segments of demonstrations
    Pretrain(pretrain::Arguments),
    /// Draw what skills reconstruct and what each latent does, and try them on a robot
    Show(show::Arguments),
    /// Make skills from a PyTorch decoder
    Import(import::Arguments),
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Pretrain(arguments) => pretrain::run(arguments),
        Command::Show(arguments) => show::run(arguments),
        Command::Import(arguments) => import::run(arguments),
    }
}

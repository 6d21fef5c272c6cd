//! One file for each command, and the arguments that several share.

mod actor;
mod bench;
mod config;
mod demos;
mod eval;
mod machine;
mod map;
mod multiply;
mod play;
mod plot;
mod population;
pub mod program;
mod record;
mod replay;
mod report;
mod skills;
mod sweep;
mod task;
mod train;

use std::path::Path;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Pretrain skills and train a z-policy, or resume a run
    Train(train::Arguments),
    /// Train a grid or a random search of settings over seeds, here or on SLURM
    Sweep(sweep::Arguments),
    /// Train members side by side, where the worst copy the best and mutate
    Population(population::Arguments),
    /// Score a policy or a baseline agent on fixed episodes
    Eval(eval::Arguments),
    /// Film a policy, a baseline agent or a demonstration
    Replay(replay::Arguments),
    /// Drive a robot from the keys in a browser, record demonstrations, or watch a policy
    Play(play::Arguments),
    /// Draw the map of landmarks that a run has built
    Map(map::Arguments),
    /// Draw curves over seeds, from our runs or another tool's
    Plot(Box<plot::Arguments>),
    /// Write one HTML page of curves, scores, settings and videos
    Report(report::Arguments),
    /// Time the training loop beside bare physics
    Bench(bench::Arguments),
    /// Print every setting, with a comment on each
    Config(config::Arguments),
    /// Look into demonstrations
    #[command(subcommand)]
    Demos(demos::Command),
    /// Make skill files, and look into them
    #[command(subcommand)]
    Skills(skills::Command),
    /// List tasks, draft or check one, or export its model
    #[command(subcommand)]
    Task(task::Command),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Train(arguments) => train::run(arguments),
            Self::Sweep(arguments) => sweep::run(arguments),
            Self::Population(arguments) => population::run(arguments),
            Self::Eval(arguments) => eval::run(arguments),
            Self::Replay(arguments) => replay::run(arguments),
            Self::Play(arguments) => play::run(arguments),
            Self::Map(arguments) => map::run(arguments),
            Self::Plot(arguments) => plot::run(*arguments),
            Self::Report(arguments) => report::run(arguments),
            Self::Bench(arguments) => bench::run(arguments),
            Self::Config(arguments) => config::run(arguments),
            Self::Demos(command) => demos::run(command),
            Self::Skills(command) => skills::run(command),
            Self::Task(command) => task::run(command),
        }
    }
}

/// A word with an `=` is a setting, unless a file has that name.
fn paths_and_settings(words: Vec<String>) -> (Vec<String>, Vec<String>) {
    words.into_iter().partition(|word| !word.contains('=') || Path::new(word).exists())
}

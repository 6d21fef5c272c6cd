//! Runs the program on its arguments and returns an exit status.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use zpolicy_sim::{Diverged, STORED_SETTINGS};

use super::{
    bench, benchmark, compare, config, demos, eval, export, map, play, plot, population, replay, report,
    serve, skills, sweep, task, train,
};
use crate::process::{DIVERGED, Interrupted, note, remember_start};

/// Hierarchical skill policies for robot learning. `zpolicy train` learns a two-arm lift.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Pretrain skills and train a z-policy, or resume a run
    Train(train::Arguments),
    /// Train a grid or a random search of settings over seeds, here or on SLURM
    Sweep(sweep::Arguments),
    /// Run a method over a suite of tasks and seeds, and set it beside the published results
    Benchmark(benchmark::Arguments),
    /// Train members side by side, where the worst copy the best and mutate
    Population(population::Arguments),
    /// Score a policy or a baseline agent on fixed episodes
    Eval(eval::Arguments),
    /// Film a policy, a baseline agent or a demonstration
    Replay(replay::Arguments),
    /// Drive a robot from the keys in a browser, record demonstrations, or watch a policy
    Play(play::Arguments),
    /// Write a policy as one ONNX file, from the raw observation to the robot's action
    Export(export::Arguments),
    /// Answer a robot's observations with actions, over openpi's WebSocket protocol
    Serve(serve::Arguments),
    /// Draw the map of landmarks that a run has built
    Map(map::Arguments),
    /// Draw curves over seeds, from our runs or another tool's
    Plot(Box<plot::Arguments>),
    /// Compare methods across tasks, by interquartile means and performance profiles
    Compare(compare::Arguments),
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
    fn run(self) -> Result<()> {
        match self {
            Self::Train(arguments) => train::run(arguments),
            Self::Sweep(arguments) => sweep::run(arguments),
            Self::Benchmark(arguments) => benchmark::run(arguments),
            Self::Population(arguments) => population::run(arguments),
            Self::Eval(arguments) => eval::run(arguments),
            Self::Replay(arguments) => replay::run(arguments),
            Self::Play(arguments) => play::run(arguments),
            Self::Export(arguments) => export::run(arguments),
            Self::Serve(arguments) => serve::run(arguments),
            Self::Map(arguments) => map::run(arguments),
            Self::Plot(arguments) => plot::run(*arguments),
            Self::Compare(arguments) => compare::run(arguments),
            Self::Report(arguments) => report::run(arguments),
            Self::Bench(arguments) => bench::run(arguments),
            Self::Config(arguments) => config::run(arguments),
            Self::Demos(command) => demos::run(command),
            Self::Skills(command) => skills::run(command),
            Self::Task(command) => task::run(command),
        }
    }
}

/// Runs the `zpolicy` command on this process's arguments, with any tasks and learners that were added.
///
/// Call it once, before starting any thread: it sets environment variables and takes over Ctrl-C.
pub fn main() -> ExitCode {
    let program = std::env::current_exe().map_or("zpolicy".into(), OsString::from);
    run(vec![program], std::env::args_os().skip(1).collect()).into()
}

/// `launcher` is a command that starts this same program, and `words` are its arguments.
pub fn run(launcher: Vec<OsString>, words: Vec<OsString>) -> u8 {
    remember_start(launcher, words.clone());
    zpolicy_kernels::keep_tensor_work_on_calling_thread();
    let command = Command::parse_from(["zpolicy".into()].into_iter().chain(words));
    let outcome = command.run();
    zpolicy_sim::close_robots();
    let Err(error) = outcome else { return 0 };
    match error.downcast_ref::<Interrupted>() {
        Some(interrupted) => {
            note(&error.to_string());
            if interrupted.is_warning() {
                crate::run::slurm::requeue();
            }
            interrupted.exit_status()
        }
        None => {
            note(&format!("error: {error:#}"));
            let is_managed = std::env::var_os(STORED_SETTINGS).is_some();
            if is_managed && error.is::<Diverged>() { DIVERGED } else { 1 }
        }
    }
}

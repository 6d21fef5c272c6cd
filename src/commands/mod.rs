//! One file for each command.

mod bench;
mod config;
mod demos;
mod eval;
mod multiply;
mod plot;
mod record;
mod replay;
mod report;
mod skills;
mod task;
mod train;

use std::path::Path;

use anyhow::{Result, ensure};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Pretrain skills and train a z-policy, or resume a run
    Train(train::Arguments),
    /// Score a policy or a baseline agent on fixed episodes
    Eval(eval::Arguments),
    /// Film a policy, a baseline agent or a demonstration
    Replay(replay::Arguments),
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
    /// List tasks, or export one's model
    #[command(subcommand)]
    Task(task::Command),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Train(arguments) => train::run(arguments),
            Self::Eval(arguments) => eval::run(arguments),
            Self::Replay(arguments) => replay::run(arguments),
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

/// Refuses an output before the work that would fill it. The extension keeps a slip of the hand
/// from replacing a file of another kind.
fn check_output(path: &Path, extensions: &[&str]) -> Result<()> {
    let shown = path.display();
    let fits = path
        .extension()
        .is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)));
    ensure!(fits, "cannot write {shown}: its name must end in .{}", extensions.join(" or ."));
    ensure!(!path.is_dir(), "cannot write {shown}: it is a folder. Give a file's name");
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    ensure!(
        folder.is_none_or(Path::is_dir),
        "cannot write {shown}: its folder does not exist. Create it first"
    );
    Ok(())
}

/// For outputs that may be the only copy of some work.
fn check_new_output(path: &Path, extensions: &[&str], may_replace: bool) -> Result<()> {
    check_output(path, extensions)?;
    ensure!(
        may_replace || !path.exists(),
        "{} already exists. Choose another name, or add --force",
        path.display()
    );
    Ok(())
}

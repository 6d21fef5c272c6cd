//! Runs the program on its arguments and returns an exit status.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use zpolicy_sim::{Diverged, STORED_SETTINGS};

use super::Command;
use crate::process::console::note;
use crate::process::signals::Interrupted;
use crate::process::{DIVERGED, remember_start};

/// Hierarchical skill policies for robot learning. `zpolicy train` learns a two-arm lift.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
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
    let arguments = Arguments::parse_from(["zpolicy".into()].into_iter().chain(words));
    let Err(error) = arguments.command.run() else { return 0 };
    match error.downcast_ref::<Interrupted>() {
        Some(interrupted) => {
            note(&format!("{error}"));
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

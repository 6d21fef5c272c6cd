//! From arguments to an exit status.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::Parser;

use crate::commands::Command;
use crate::console::note;
use crate::signals::Interrupted;

static LAUNCHER: OnceLock<Vec<OsString>> = OnceLock::new();
static WORDS: OnceLock<Vec<OsString>> = OnceLock::new();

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
    LAUNCHER.get_or_init(|| launcher);
    zpolicy_kernels::keep_tensor_work_on_calling_thread();
    let words = WORDS.get_or_init(|| words).iter().cloned();
    let arguments = Arguments::parse_from(["zpolicy".into()].into_iter().chain(words));
    let Err(error) = arguments.command.run() else { return 0 };
    match error.downcast_ref::<Interrupted>() {
        Some(interrupted) => {
            note(&format!("{error}"));
            if interrupted.is_warning() {
                crate::slurm::requeue();
            }
            interrupted.exit_status()
        }
        None => {
            note(&format!("error: {error:#}"));
            1
        }
    }
}

pub fn launcher() -> Vec<OsString> {
    LAUNCHER.get().cloned().unwrap_or(vec!["zpolicy".into()])
}

pub fn command_line() -> Vec<String> {
    let words = WORDS.get().into_iter().flatten().map(|word| word.to_string_lossy().into_owned());
    ["zpolicy".to_owned()].into_iter().chain(words).collect()
}

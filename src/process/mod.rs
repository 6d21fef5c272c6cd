//! This process's dealings with the outside: its console, the files that it is told to write, its signals
//! and how it was started.

mod console;
mod lock;
mod output;
mod signals;

use std::ffi::OsString;
use std::sync::OnceLock;

pub use console::{
    Log, extended, note, outcome, outcome_with_interval, percent, report, success_with_interval, warn,
};
pub use lock::Lock;
pub use output::{Replacing, redrawable};
pub use signals::{Interrupted, StopRequest};

/// The exit status of a sweep's or a population's run that diverged.
pub const DIVERGED: u8 = 3;

/// A command that starts this same program, and the arguments that it was given.
static STARTED: OnceLock<[Vec<OsString>; 2]> = OnceLock::new();

pub fn remember_start(launcher: Vec<OsString>, words: Vec<OsString>) {
    STARTED.get_or_init(|| [launcher, words]);
}

pub fn launcher() -> Vec<OsString> {
    STARTED.get().map_or(vec!["zpolicy".into()], |[launcher, _]| launcher.clone())
}

pub fn command_line() -> Vec<String> {
    let words = STARTED.get().into_iter().flat_map(|[_, words]| words);
    ["zpolicy".into()].into_iter().chain(words.map(|word| word.to_string_lossy().into_owned())).collect()
}

/// Returns 128 random bits as text, for a server to ask of its clients.
pub fn secret() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot draw a secret: {error}"))?;
    Ok(zpolicy_files::hex(&bytes))
}

/// The number in the first of these environment variables that holds one.
fn number_in(names: [&str; 3]) -> Option<usize> {
    names.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

/// How many processes `mpirun` or `srun` started.
pub fn launched() -> usize {
    number_in(["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]).unwrap_or(1)
}

/// This process's number among those on its machine.
pub fn local_rank() -> usize {
    number_in(["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"])
        .filter(|_| launched() > 1)
        .unwrap_or(0)
}

//! Pre-emption under SLURM: a warned job asks to be queued again, and then finds its run.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use zpolicy_kernels::write_atomically;

use crate::process::{command_line, note};
use crate::run::{JOB, RunFolder, names_in};

fn job() -> Option<String> {
    let id = |name: &str| std::env::var(name).ok()?.parse::<u64>().ok();
    // One task of an array has the array's own id, which alone would name them all.
    let job = id("SLURM_JOB_ID")?;
    let in_array = id("SLURM_ARRAY_JOB_ID").zip(id("SLURM_ARRAY_TASK_ID"));
    Some(in_array.map_or(job.to_string(), |(array, task)| format!("{array}_{task}")))
}

/// One job may train several runs, in turn or side by side.
fn identity() -> Option<String> {
    Some(format!("{} {} {:?}\n", job()?, std::env::var("SLURM_PROCID").unwrap_or_default(), command_line()))
}

pub fn requeue() {
    let Some(job) = job() else { return };
    note(&format!("asking SLURM to queue job {job} again"));
    match Command::new("scontrol").args(["requeue", &job]).status() {
        Ok(status) if status.success() => {}
        Ok(_) => note("warning: SLURM refused. Submit with sbatch --requeue, and resume this run by hand"),
        Err(error) => note(&format!("warning: cannot run scontrol: {error}. Resume this run by hand")),
    }
}

/// Notes which job began a run.
pub fn mark(folder: &RunFolder) -> Result<()> {
    identity().map_or(Ok(()), |identity| write_atomically(&folder.file(JOB), identity))
}

/// The run that this very command began before its job was queued again.
pub fn own_run(out: Option<&Path>) -> Option<PathBuf> {
    std::env::var("SLURM_RESTART_COUNT").ok().filter(|count| count != "0")?;
    let identity = identity()?;
    let usual = Path::new("runs");
    let folders = match out {
        Some(out) => vec![out.to_owned()],
        None => names_in(usual).ok()?.iter().map(|name| usual.join(name)).collect(),
    };
    folders.into_iter().find(|folder| {
        zpolicy_files::read_text(&folder.join(JOB), "a run").is_ok_and(|text| text == identity)
    })
}

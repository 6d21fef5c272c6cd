//! Runs as processes, packed onto the cores.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::{DIVERGED, Lock, StopRequest, launcher};

const POLL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Packing {
    /// Threads for each run
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: u16,
    /// Runs at once [default: as many as fill the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub jobs: Option<u16>,
    /// GPUs to hand out in turn, such as 0,1
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub gpus: Vec<u16>,
}

pub struct Job {
    /// The arguments for this program, without `--threads` and `--device`.
    pub words: Vec<OsString>,
    pub log: PathBuf,
}

pub struct Failure {
    pub message: String,
    /// Whether it came of the run's own settings, and so would come again on any machine.
    pub has_diverged: bool,
}

impl Packing {
    /// Calls `ended` with each job's place in the list, and its error if it failed. A signal is passed
    /// on as TERM, and is returned once every run has saved.
    pub fn run(
        &self,
        jobs: &[Job],
        claim: &Lock,
        stop: &StopRequest,
        mut ended: impl FnMut(usize, Option<Failure>),
    ) -> Result<()> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let count = self.jobs.map_or((cores / usize::from(self.threads)).max(1), usize::from);
        let mut slots = Slots((0..count).map(|_| None).collect());
        let mut waiting = jobs.iter().enumerate();
        loop {
            for (slot, running) in slots.0.iter_mut().enumerate() {
                let status = running.as_mut().map_or(Ok(None), |(_, child)| child.try_wait())?;
                // A run that ended on the same signal has not failed.
                stop.check()?;
                if let Some(status) = status
                    && let Some((index, _)) = running.take()
                {
                    let failure = || Failure {
                        message: last_error(&jobs[index].log).unwrap_or(status.to_string()),
                        has_diverged: status.code() == Some(DIVERGED.into()),
                    };
                    ended(index, (!status.success()).then(failure));
                }
                if running.is_none()
                    && let Some((index, job)) = waiting.next()
                {
                    *running = Some((index, self.spawn(job, slot, claim)?));
                }
            }
            if slots.0.iter().all(Option::is_none) {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }

    fn spawn(&self, Job { words, log }: &Job, slot: usize, claim: &Lock) -> Result<Child> {
        let device = self.gpus.iter().cycle().nth(slot).map_or("cpu".to_owned(), |gpu| format!("cuda:{gpu}"));
        let launcher = launcher();
        let file = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        Command::new(&launcher[0])
            .args(launcher[1..].iter().chain(words))
            .args([format!("--threads={}", self.threads), format!("--device={device}")])
            // This process answers for the SLURM job, and each run is alone whatever launched this one.
            .env_remove("SLURM_JOB_ID")
            .env_remove("SLURM_STEP_NUM_TASKS")
            .env(zpolicy_sim::STORED_SETTINGS, "1")
            // Runs outlive a killed manager, and hold its claim until they end.
            .stdin(claim.file.try_clone()?)
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("cannot start {}", launcher[0].display()))
    }
}

/// However the caller ends, its runs save and stop first.
struct Slots(Vec<Option<(usize, Child)>>);

impl Drop for Slots {
    fn drop(&mut self) {
        for (_, child) in self.0.iter_mut().flatten() {
            if let Ok(None) = child.try_wait() {
                let _ =
                    Command::new("sh").args(["-c", r#"kill -s TERM "$0""#, &child.id().to_string()]).status();
            }
        }
        self.0.iter_mut().flatten().for_each(|(_, child)| _ = child.wait());
    }
}

fn last_error(log: &Path) -> Option<String> {
    let text = format!("\n{}", String::from_utf8_lossy(&fs::read(log).ok()?));
    Some(text.rsplit_once("\nerror: ")?.1.trim().to_owned())
}

//! Shows how pretraining goes, and keeps its progress in a file from which it continues.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use zpolicy_kernels::{Format, State, TensorFile};
use zpolicy_skills::{Stage, Supervisor};

use crate::process::{Log, StopRequest};

const FORMAT: Format = Format { name: "pretraining", version: 1 };
/// A kill loses at most this much work, or 20 times what a save takes if that is more.
const INTERVAL: Duration = Duration::from_secs(5);
const WORK_FOR_EACH_SAVE: u32 = 20;

pub struct Progress<'a> {
    path: PathBuf,
    /// Its header is the settings that were read. Its tensors hold each stage that has begun.
    file: TensorFile,
    next_save: Instant,
    log: &'a mut Log,
    stop: &'a StopRequest,
}

impl<'a> Progress<'a> {
    pub fn open(path: PathBuf, settings: Value, log: &'a mut Log, stop: &'a StopRequest) -> Self {
        let mut file = TensorFile { header: settings, tensors: State::default() };
        match path.exists().then(|| TensorFile::read(&path, FORMAT)) {
            Some(Ok(kept)) if kept.header == file.header => file = kept,
            Some(Ok(_)) => log.say("the earlier pretraining had other settings, so it starts again"),
            Some(Err(error)) => log.warn(&format!("{error:#}. Pretraining starts again")),
            None => {}
        }
        Self { path, file, next_save: Instant::now() + INTERVAL, log, stop }
    }

    /// Returns where the progress toward a skill file is kept.
    pub fn beside(skills: &Path) -> PathBuf {
        skills.with_extension("pretraining")
    }
}

fn key(stage: &Stage) -> String {
    format!("{} {}", stage.name, stage.data)
}

impl Supervisor for Progress<'_> {
    fn begin(&mut self, stage: &Stage) -> Option<State> {
        let kept = Some(self.file.tensors.part(&key(stage))).filter(|kept| !kept.0.is_empty());
        if kept.is_some() {
            self.log.say(&format!("{} continues from {}", stage.name, self.path.display()));
        }
        self.log.end_bar();
        self.log.start_bar(stage.name, 0, stage.steps as u64);
        kept
    }

    fn after_step(&mut self, stage: &Stage, done: usize, state: &dyn Fn() -> Result<State>) -> Result<()> {
        self.log.advance_bar(done as u64, String::new(), "");
        let stopped = self.stop.check();
        let now = Instant::now();
        if stopped.is_err() || done == stage.steps || now >= self.next_save {
            self.file.tensors.nest(&key(stage), state()?);
            self.file.write(&self.path, FORMAT)?;
            self.next_save = Instant::now() + INTERVAL.max(now.elapsed() * WORK_FOR_EACH_SAVE);
        }
        Ok(stopped?)
    }

    fn warn(&mut self, warning: &str) {
        self.log.warn(warning);
    }
}

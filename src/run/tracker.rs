//! Sends a run to `train.tracker` from a thread and a process of its own, so that the run never waits for it or fails by it.

use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempPath;
use zpolicy_sim::{Program, Worker, is_named_here};

use super::rows::Row;
use crate::config::{self, Config};
use crate::process::{Log, warn};

/// The client gets this long for each message, and for all that are left as the run ends.
const PATIENCE: Duration = Duration::from_secs(120);
/// An interrupted run waits only this long for its last rows.
const GRACE: Duration = Duration::from_secs(3);
/// Films take at most this share of the time.
const FILM_SHARE: f64 = 0.02;

struct Message {
    verb: &'static str,
    argument: Value,
    /// The file goes once it has been sent.
    _film: Option<TempPath>,
}

pub struct Tracker {
    messages: Option<Sender<Message>>,
    /// It closes when the thread ends.
    ended: Receiver<()>,
    next_film: Instant,
}

impl Tracker {
    /// Stored settings alone start none, since they may be someone else's. The run has this many `rows` of metrics already.
    pub fn start(config: &Config, run: &Path, rows: usize, log: &mut Log) -> Result<Option<Self>> {
        if config.train.tracker.is_none() {
            return Ok(None);
        }
        if !is_named_here(&config::Tracker::consent("wandb")) {
            log.warn("only the stored settings name a tracker, so nothing is sent. To send it, add train.tracker=wandb");
            return Ok(None);
        }
        let run = std::path::absolute(run)?;
        let name = match run.file_name().is_some_and(|name| name.to_string_lossy().starts_with("seed-")) {
            true => Vec::from_iter(run.iter().rev().take(2)).into_iter().rev().collect(),
            false => Path::new(run.file_name().unwrap_or_default()).to_owned(),
        };
        let axis = if config.stays_offline() { "offline_steps" } else { "env_steps" };
        let program = Program {
            modules: &[["zpolicy_tracker", include_str!("tracker.py")]],
            class: "Tracker",
            package: "wandb",
            recipe: json!({"run": run, "name": name, "axis": axis, "rows": rows, "threads": 1}),
            timeout: PATIENCE.as_secs_f64(),
        };
        let (messages, waiting) = channel();
        let (alive, ended) = channel::<()>();
        std::thread::spawn(move || {
            if let Err(error) = pass_on(&program, waiting) {
                warn(error.context("the tracker has stopped, and the run goes on"));
            }
            drop(alive);
        });
        let tracker = Self { messages: Some(messages), ended, next_film: Instant::now() };
        tracker.send("settings", config.shareable()?, None);
        Ok(Some(tracker))
    }

    fn send(&self, verb: &'static str, argument: Value, film: Option<TempPath>) -> bool {
        self.messages.as_ref().is_some_and(|own| own.send(Message { verb, argument, _film: film }).is_ok())
    }

    pub fn row(&self, row: &Row) {
        self.send("row", row.iter().cloned().collect(), None);
    }

    pub fn is_film_due(&self) -> bool {
        self.messages.is_some() && Instant::now() >= self.next_film
    }

    /// `write` makes a GIF at the path that it is given.
    pub fn film(&mut self, write: impl FnOnce(&Path) -> Result<()>) {
        let started = Instant::now();
        let made = || {
            let path = tempfile::Builder::new().suffix(".gif").tempfile()?.into_temp_path();
            write(&path).map(|()| path)
        };
        match made().map(|path| self.send("film", json!(*path), Some(path))) {
            Ok(true) => {}
            Ok(false) => self.messages = None,
            Err(error) => warn(error.context("the tracker gets no film")),
        }
        self.next_film = Instant::now() + started.elapsed().div_f64(FILM_SHARE);
    }

    pub fn finish(mut self, summary: Value) {
        self.send("finish", summary, None);
        self.wait(PATIENCE);
    }

    fn wait(&mut self, longest: Duration) {
        if self.messages.take().is_some() {
            self.ended.recv_timeout(longest).ok();
        }
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.wait(GRACE);
    }
}

fn pass_on(program: &Program, messages: Receiver<Message>) -> Result<()> {
    let mut worker = Worker::start(program)?;
    for message in messages {
        worker.queue(0, message.verb, message.argument.clone());
        worker.answer(0)?;
    }
    Ok(())
}

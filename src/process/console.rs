//! Results go to standard output, and progress and notes to standard error.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::{Map, Value, json};
use zpolicy_downstream::Score;

/// The time between status lines, which replace the progress bar in a file or a pipe.
const STATUS_PERIOD: Duration = Duration::from_secs(10);

/// Prints the object if `--json` was given, and the text otherwise.
pub fn report(as_json: bool, object: Value, text: &str) -> Result<()> {
    let shown = if as_json { object.to_string() } else { text.trim_end().to_owned() };
    match writeln!(std::io::stdout(), "{shown}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

/// Returns a report's object with the members of `more` added at its end.
pub fn extended(object: impl Serialize, more: Value) -> Value {
    let members = |value| if let Value::Object(members) = value { members } else { Map::new() };
    [json!(object), more].into_iter().flat_map(members).collect()
}

/// A closed terminal must not end a run, so failure is ignored.
pub fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn warn(warning: impl std::fmt::Display) {
    note(&format!("warning: {warning:#}"));
}

pub fn percent(share: f64) -> String {
    format!("{}%", (1000.0 * share).round() / 10.0)
}

/// Formats a score on one line, with the task's own score first and without what the task leaves undefined.
pub fn outcome(of: &Score) -> String {
    outcome_with_interval(&Score { success_interval: None, ..*of })
}

pub fn outcome_with_interval(of: &Score) -> String {
    let score = of.score.map(|score| format!("score {score:.2}, "));
    let success = success_with_interval(of).map(|success| format!("success {success}, "));
    format!("{}{}return {:.2}", score.unwrap_or_default(), success.unwrap_or_default(), of.mean_return)
}

pub fn success_with_interval(of: &Score) -> Option<String> {
    let success = percent(of.success?);
    Some(match of.success_interval.map(|ends| ends.map(percent)) {
        Some([low, high]) => format!("{success} (95% interval {low} to {high})"),
        None => success,
    })
}

/// Notes and a progress bar, mirrored to a log file if there is one.
pub struct Log {
    file: Option<File>,
    bar: ProgressBar,
    last_status: Instant,
}

impl Default for Log {
    fn default() -> Self {
        Self { file: None, bar: ProgressBar::hidden(), last_status: Instant::now() }
    }
}

impl Log {
    pub fn appending_to(path: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Self {
            file: Some(file.with_context(|| format!("cannot write {}", path.display()))?),
            ..Self::default()
        })
    }

    pub fn say(&mut self, line: &str) {
        self.bar.suspend(|| note(line));
        self.record(line);
    }

    pub fn warn(&mut self, line: &str) {
        self.say(&format!("warning: {line}"));
    }

    /// Writes to the log file alone. Failure is ignored, as the next checkpoint reports a full disk.
    pub fn record(&mut self, line: &str) {
        if let Some(file) = &mut self.file {
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
    }

    pub fn start_bar(&mut self, title: &'static str, done: u64, total: u64) {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} {msg} {eta} left");
        self.bar = ProgressBar::new(total).with_prefix(title).with_position(done);
        self.bar.set_style(style.expect("the template is valid").progress_chars("━╸─"));
        self.bar.reset_eta();
        self.last_status = Instant::now();
    }

    /// `brief` fits beside the bar, and `detail` follows it in the log.
    pub fn advance_bar(&mut self, done: u64, brief: String, detail: &str) {
        self.bar.set_position(done);
        if self.last_status.elapsed() >= STATUS_PERIOD
            && let Some(total) = self.bar.length()
        {
            self.last_status = Instant::now();
            let title = self.bar.prefix();
            let left = self.bar.eta().as_secs();
            let line = format!("{title} {done}/{total}: {brief}{detail} {left} s left").replace("  ", " ");
            if self.bar.is_hidden() { self.say(&line) } else { self.record(&line) }
        }
        self.bar.set_message(brief);
    }

    pub fn end_bar(&mut self) {
        // A bar clears itself when it is dropped.
        self.bar = ProgressBar::hidden();
    }
}

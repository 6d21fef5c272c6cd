//! How far a run of ours has come.

use std::path::Path;

use super::metrics::MetricsReader;
use super::names::plain;
use crate::output::METRICS_FILE;

/// Whether `run` is a folder that zpolicy made.
pub fn is_ours(run: &Path) -> bool {
    run.join("run.json").is_file()
}

/// A run writes its summary when it ends, and removes it when it is resumed. Other tools' runs do not tell.
pub fn is_unfinished(run: &Path) -> bool {
    is_ours(run) && !run.join("summary.json").is_file()
}

/// Whether the run's first value of `metric` comes from before any training.
pub fn starts_untrained(run: &Path, metric: &str) -> bool {
    let read = || {
        let mut saved = MetricsReader::open(&run.join(METRICS_FILE)).ok()?;
        let episodes = saved.column("episodes")?;
        let column = saved.column(&plain(metric))?;
        let row = saved.next_row().ok()??;
        Some(row[episodes] == Some(0.0) && row[column].is_some())
    };
    read().unwrap_or(false)
}

/// Whether the run has trained without taking a step, which puts all its points at step 0.
pub fn is_offline(run: &Path) -> bool {
    let read = || {
        let mut saved = MetricsReader::open(&run.join(METRICS_FILE)).ok()?;
        let steps = saved.column("env_steps")?;
        let mut rows = 0;
        while let Some(row) = saved.next_row().ok()? {
            if row[steps] != Some(0.0) {
                return None;
            }
            rows += 1;
        }
        Some(rows > 1)
    };
    is_ours(run) && read().unwrap_or(false)
}

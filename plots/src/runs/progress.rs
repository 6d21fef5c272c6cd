//! How far a run of ours has come, and the scores that it keeps outside its curves.

use std::path::Path;

use serde_json::Value;
use zpolicy_files::{plain, read_json};

use super::names::{EPISODES, OFFLINE_STEPS, STEPS};
use super::run::Series;
use super::saved::{STEP_COLUMN, cells};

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
    matches!(cells(run, [EPISODES, &plain(metric)]).next(), Some([Some(0.0), Some(_)]))
}

/// The axis that shows a run's progress. One that has trained without taking a step has all its points at step 0,
/// and earlier releases counted such training in episodes.
pub fn axis(run: &Path) -> &'static str {
    let count = |rows, [steps]: [_; 1]| (steps == Some(0.0)).then_some(rows + 1);
    let is_offline = is_ours(run) && cells(run, [STEP_COLUMN]).try_fold(0, count) > Some(1);
    if !is_offline {
        return STEPS;
    }
    if cells(run, [OFFLINE_STEPS]).next().is_some() { OFFLINE_STEPS } else { EPISODES }
}

/// What the skills' prior alone gave for a metric of training or validation, if `run` is ours and has it.
pub fn prior_level(run: &Path, metric: &str) -> Option<f64> {
    cells(run, [&format!("prior_{}", plain(metric).trim_start_matches("val_"))]).next()?[0]
}

/// Adds the validation that ended a finished run of ours, if `metric` is of validation. It is in the
/// summary and has no row, since rows must not depend on where a run was stopped. `None` if there is none to add.
pub fn add_last_validation(run: &Path, x: &str, metric: &str, series: &mut Series) -> Option<()> {
    let metric = plain(metric);
    let key = metric.strip_prefix("val_")?;
    let summary: Value = read_json(&run.join("summary.json")).ok()?;
    let at = summary[if plain(x) == STEPS { STEP_COLUMN.to_owned() } else { plain(x) }].as_f64()?;
    // Earlier releases have only the score on all the episodes of evaluation.
    let value = summary.get("last_validation").unwrap_or(&summary)[key].as_f64()?;
    let unvalidated = [Some(summary[STEP_COLUMN].as_f64()?), None];
    (series.last()?.0 < at && cells(run, [STEP_COLUMN, &metric]).last()? == unvalidated)
        .then(|| series.push((at, value)))
}

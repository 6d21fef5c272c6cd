//! What a sweep's run has scored as it stands now. The user may have resumed it since the sweep tested it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use zpolicy_downstream::Score;
use zpolicy_files::{read_json, write_atomically};

use crate::run::RunFolder;

const RESULT: &str = "result.json";
const SUMMARY: &str = "summary.json";

/// The part of a run's summary that ranks it. The summary has the shorter names.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    /// The episodes of training behind it.
    episodes: Option<u64>,
    /// Its gradient steps on the demonstrations alone.
    offline_steps: Option<u64>,
    #[serde(alias = "score")]
    pub val_score: Option<f64>,
    #[serde(alias = "success")]
    pub val_success: Option<f64>,
    #[serde(alias = "return")]
    pub val_return: f64,
}

/// What `result.json` holds: a score on `test`, and the validation of the same weights.
#[derive(Serialize, Deserialize)]
pub struct Scores {
    #[serde(flatten)]
    pub val: Validation,
    /// `None` until the weights of `val` have been tested.
    pub test: Option<Score>,
    /// The run's whole summary, if that is still there.
    #[serde(skip)]
    pub summary: Value,
}

impl Scores {
    /// `None` if the run has not finished.
    pub fn read(run: &RunFolder) -> Option<Self> {
        let stored = read_json::<Self>(&run.file(RESULT)).ok();
        let summary = read_json::<Value>(&run.file(SUMMARY)).unwrap_or_default();
        let Ok(val) = Validation::deserialize(&summary) else {
            // A resumed run has no summary until it ends again. One that was cleared away keeps its result.
            return stored.filter(|_| !run.holds_a_run());
        };
        // A count that the result lacks cannot disagree.
        let is_current = |stored: &Self| {
            val == Validation {
                episodes: stored.val.episodes.or(val.episodes),
                offline_steps: stored.val.offline_steps.or(val.offline_steps),
                ..stored.val
            }
        };
        Some(Self { val, test: stored.filter(is_current).and_then(|stored| stored.test), summary })
    }

    /// Stores the score on `test` of a run that has just finished.
    pub fn write(run: &RunFolder, test: Score) -> Result<()> {
        let scores = Self { val: read_json(&run.file(SUMMARY))?, test: Some(test), summary: Value::Null };
        write_atomically(&run.file(RESULT), format!("{:#}\n", json!(scores)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_offline_steps_call_for_another_test_though_the_scores_stay() {
        let folder = tempfile::tempdir().unwrap();
        let run = RunFolder(folder.path().to_owned());
        let finish_at = |steps: u64| {
            let summary = json!({"episodes": 0, "offline_steps": steps, "success": 0.0, "return": 0.0});
            std::fs::write(run.file(SUMMARY), summary.to_string()).unwrap();
        };
        finish_at(100);
        Scores::write(&run, Score::default()).unwrap();
        assert!(Scores::read(&run).unwrap().test.is_some());
        finish_at(200);
        assert!(Scores::read(&run).unwrap().test.is_none());
    }
}

//! What a sweep's run has scored as it stands now. The user may have resumed it since the sweep tested it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use zpolicy_downstream::Score;
use zpolicy_files::{read_json, write_atomically};

use crate::run::{RunFolder, Summary};

const RESULT: &str = "result.json";

/// The part of a run's summary that ranks it.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub struct Validation {
    /// The episodes of training behind it.
    episodes: Option<u64>,
    pub score: Option<f64>,
    pub success: Option<f64>,
    #[serde(rename = "return")]
    pub mean_return: f64,
}

/// What `result.json` holds: a score on `test`, and the validation of the same weights.
#[derive(Serialize, Deserialize)]
struct Outcome {
    #[serde(default)]
    episodes: Option<u64>,
    #[serde(default)]
    val_score: Option<f64>,
    val_success: Option<f64>,
    val_return: f64,
    test: Score,
}

pub struct Scores {
    pub val: Validation,
    /// `None` until the weights of `val` have been tested.
    pub test: Option<Score>,
}

impl Scores {
    /// `None` if the run has not finished.
    pub fn read(run: &RunFolder) -> Option<Self> {
        let now = read_json::<Validation>(&run.file("summary.json")).ok();
        let Ok(outcome) = read_json::<Outcome>(&run.file(RESULT)) else {
            return now.map(|val| Self { val, test: None });
        };
        let tested = Validation {
            episodes: outcome.episodes.or(now.and_then(|now| now.episodes)),
            score: outcome.val_score,
            success: outcome.val_success,
            mean_return: outcome.val_return,
        };
        // A resumed run has no summary until it ends again. One that was cleared away keeps its result.
        let val = now.or((!run.holds_a_run()).then_some(tested))?;
        Some(Self { val, test: (val == tested).then_some(outcome.test) })
    }

    pub fn write(run: &RunFolder, summary: &Summary, test: Score) -> Result<()> {
        let outcome = Outcome {
            episodes: Some(summary.episodes),
            val_score: summary.score,
            val_success: summary.success,
            val_return: summary.mean_return,
            test,
        };
        write_atomically(&run.file(RESULT), format!("{:#}\n", serde_json::to_value(outcome)?).as_bytes())
    }
}

//! What a checkpoint says of its run.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::episode::Counters;
use crate::evaluation::Score;

/// A run's progress at the time of a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrainingStatus {
    #[serde(flatten)]
    pub counters: Counters,
    /// The seconds of work, with pretraining and without pauses.
    pub seconds: f64,
    /// The validation of these very weights, if there was one.
    pub validation: Option<Score>,
    /// Rises when a resume changes what validation measures. Only scores by one yardstick compare.
    #[serde(default)]
    pub yardstick: u32,
    /// Control steps spent on validation so far.
    #[serde(default)]
    pub validation_steps: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    #[serde(flatten)]
    pub standing: TrainingStatus,
    /// The validation before any training.
    pub before: Score,
    /// The validation of the skills' prior alone. Flat control has none.
    pub prior: Option<Score>,
    /// The same on the episodes of each validation in training, for the first row of metrics alone.
    #[serde(skip)]
    pub prior_validation: Option<Score>,
    /// Every resolved setting.
    pub config: Value,
    /// The keys that were set on the command line.
    pub overridden: BTreeSet<String>,
    /// [`Task::software`](zpolicy_sim::Task::software) as the weights were last trained.
    #[serde(default)]
    pub software: BTreeMap<String, String>,
}

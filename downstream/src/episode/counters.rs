//! How far a run has come.

use serde::{Deserialize, Serialize};

/// Every random stream and schedule is a function of the seed and these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub updates: u64,
    pub episodes: u64,
    /// Environment steps, including those that a planner simulated.
    pub env_steps: u64,
    /// Gradient steps on the demonstrations alone, which come before any episode.
    #[serde(default)]
    pub offline_steps: u64,
}

/// Names a checkpoint, in the order of training: by its episodes, or before the first of those by its offline steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub episodes: u64,
    pub offline_steps: u64,
}

impl Counters {
    pub fn mark(self) -> Mark {
        let offline_steps = if self.episodes == 0 { self.offline_steps } else { 0 };
        Mark { episodes: self.episodes, offline_steps }
    }
}

impl std::fmt::Display for Mark {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.offline_steps {
            0 => write!(formatter, "{} episodes", self.episodes),
            steps => write!(formatter, "{steps} offline gradient steps"),
        }
    }
}

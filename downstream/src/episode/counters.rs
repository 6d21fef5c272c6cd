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

/// A width pads the count.
impl std::fmt::Display for Mark {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let unit = if self.offline_steps == 0 { "episodes" } else { "offline gradient steps" };
        (self.episodes + self.offline_steps).fmt(formatter)?;
        write!(formatter, " {unit}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_counts_offline_steps_until_the_first_episode() {
        let line = |episodes| {
            format!("{:>5}", Counters { episodes, offline_steps: 40, ..Counters::default() }.mark())
        };
        assert_eq!(line(0), "   40 offline gradient steps");
        assert_eq!(line(8), "    8 episodes");
    }
}

//! What a rollout returns.

use zpolicy_sim::{Placement, Snapshot};

/// What an agent decided at the start of a skill.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// Empty for an agent without skills.
    pub z: Vec<f32>,
    /// Of z, under the weights that chose it.
    pub log_probability: f32,
    /// End the episode once this skill has run.
    pub stop: bool,
    /// `None` unless the stop head is in use.
    pub stop_probability: Option<f32>,
}

/// One skill as it ran.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// At its start, not normalised.
    pub observation: Vec<f32>,
    pub choice: Choice,
    pub steps: usize,
    /// The sum over its steps, less the task's cost of a skill.
    pub reward: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stopped,
    SkillLimit,
    Terminal,
    TimeLimit,
}

impl Ending {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stopped => "stopped",
            Self::SkillLimit => "skill limit",
            Self::Terminal => "terminal",
            Self::TimeLimit => "time limit",
        }
    }
}

/// Enough to play an episode again exactly.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub start: Snapshot,
    /// [steps × actions], clipped to ±1.
    pub actions: Vec<f32>,
    /// [steps × actions]: the measured pose before each action.
    pub poses: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    pub placement: Placement,
    pub segments: Vec<Segment>,
    pub ending: Ending,
    /// Whether the goal held at the last step.
    pub success: bool,
    /// For a learner that bootstraps past a limit.
    pub last_observation: Vec<f32>,
    pub trace: Option<Trace>,
}

impl Episode {
    pub fn total_reward(&self) -> f64 {
        self.segments.iter().map(|segment| f64::from(segment.reward)).sum()
    }

    pub fn steps(&self) -> usize {
        self.segments.iter().map(|segment| segment.steps).sum()
    }
}

/// Episodes that were collected with one version of the weights.
pub struct Batch {
    /// The number of updates that those weights had had.
    pub version: u64,
    pub episodes: Vec<Episode>,
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// One segment for each reward.
    pub fn with_rewards(rewards: &[f32]) -> Episode {
        let segment =
            |&reward| Segment { observation: Vec::new(), choice: Choice::default(), steps: 1, reward };
        Episode {
            placement: Placement { split: zpolicy_sim::Split::Val, episode: 0 },
            segments: rewards.iter().map(segment).collect(),
            ending: Ending::Stopped,
            success: false,
            last_observation: Vec::new(),
            trace: None,
        }
    }
}

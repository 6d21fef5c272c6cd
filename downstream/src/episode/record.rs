//! What a rollout returns.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::Stream;
use zpolicy_sim::{Environment, Placement, Snapshot, Step};

/// What an agent knows when it chooses. Each field holds the task's parts of one type, end to end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// The raw values, not normalised.
    pub vector: Vec<f32>,
    pub images: Vec<u8>,
    pub tokens: Vec<u32>,
    /// The parameters of the skill prior here, or nothing if the agent does not use it.
    pub prior: Vec<f32>,
    /// The true state, if a critic or an auxiliary task reads it. No choice depends on it.
    pub state: Vec<f32>,
    /// For an editor: what the decoder read here, and the outlines of the segments that it proposed.
    pub context: Vec<f32>,
    pub proposals: Vec<f32>,
    /// For skills between events: what the planner would do from here, in words.
    pub plan: Vec<String>,
    /// If it has no plan, these objects are not at their goals.
    pub out_of_reach: Vec<String>,
}

/// What an agent decided at the start of a skill.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// The latent: empty for an agent without skills, and one-hot for a code.
    pub z: Vec<f32>,
    /// [steps × columns]: the poses to perform, if an editor made them. z is then its edit.
    pub segment: Vec<f32>,
    /// The poses after those, which run while the next segment is late.
    pub tail: Vec<f32>,
    /// Why the pose was held in place of this skill, if it was.
    pub held: Option<String>,
    /// Whether a person acted in its place, in any of its steps.
    pub was_overridden: bool,
    /// The log-probability of z under the weights that chose it.
    pub log_probability: f32,
    /// Whether to end the episode once this skill has run.
    pub stop: bool,
    /// `None` unless the stop head is in use.
    pub stop_probability: Option<f32>,
    /// The z that a teacher would have chosen, if there is one.
    pub label: Vec<f32>,
    /// The control steps that a planner simulated on the side, to choose.
    pub imagined_steps: u64,
    /// The edge of a map, from one landmark to another, that was given up here.
    pub failed_edge: Option<[usize; 2]>,
}

impl Choice {
    /// Returns that of z and the stop together.
    pub fn whole_log_probability(&self) -> f32 {
        self.log_probability + self.stop_log_probability()
    }

    /// Returns that of the stop that was chosen, or 0 if the stop head is not in use.
    pub fn stop_log_probability(&self) -> f32 {
        let chance = self.stop_probability.map_or(1.0, |stop| if self.stop { stop } else { 1.0 - stop });
        chance.max(f32::EPSILON).ln()
    }
}

/// One skill as it ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    /// The agent saw this when it chose the skill.
    pub observation: Observation,
    pub choice: Choice,
    pub steps: usize,
    /// Learners read this sum of its steps' rewards, with any discount inside it, less the task's cost of a skill.
    pub reward: f32,
    /// This part of `reward` is for curiosity, or from the user's own reward.
    pub bonus: f32,
    /// Scores count this sum, which has no discount.
    pub undiscounted_reward: f32,
    /// What a residual policy did, as one segment for each step.
    pub corrections: Vec<Transition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Stopped,
    #[default]
    SkillLimit,
    Terminal,
    TimeLimit,
}

impl Ending {
    /// Whether the episode was only cut short, so that a value must stand in for the rest of it.
    pub fn is_truncated(self) -> bool {
        matches!(self, Self::SkillLimit | Self::TimeLimit)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Stopped => "stopped",
            Self::SkillLimit => "skill limit",
            Self::Terminal => "terminal",
            Self::TimeLimit => "time limit",
        }
    }
}

/// Where a replay begins.
#[derive(Clone, Debug, PartialEq)]
pub enum Start {
    State(Snapshot),
    /// An environment without snapshots is reset with this.
    Seed(u32),
}

/// A trace holds enough to replay an episode exactly.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub start: Start,
    /// [steps × actions], clipped to ±1.
    pub actions: Vec<f32>,
    /// [steps × actions]: the measured pose before each action.
    pub poses: Vec<f32>,
    /// [steps × observation size], also before each action.
    pub observations: Vec<f32>,
    /// [steps]
    pub rewards: Vec<f32>,
    /// [steps × frame bytes], if they cannot be drawn again from a state.
    pub frames: Vec<u8>,
    pub instruction: Option<String>,
}

impl Trace {
    pub fn new(start: Start, instruction: Option<String>) -> Self {
        Self {
            start,
            instruction,
            actions: Vec::new(),
            poses: Vec::new(),
            observations: Vec::new(),
            rewards: Vec::new(),
            frames: Vec::new(),
        }
    }

    /// Takes a step of the environment, and records it unless that fails. It leaves the pose before the step in `pose`.
    pub fn step(
        &mut self,
        environment: &mut dyn Environment,
        action: &[f32],
        pose: &mut [f32],
    ) -> Result<Step> {
        let mut observation = Vec::new();
        environment.measure_pose(pose);
        environment.observe(&mut observation);
        let frame = if matches!(self.start, Start::Seed(_)) { environment.images()? } else { Vec::new() };
        let step = environment.step(action)?;
        self.actions.extend(action.iter().map(|value| value.clamp(-1.0, 1.0)));
        self.poses.extend(&*pose);
        self.observations.extend(observation);
        self.rewards.push(step.reward);
        self.frames.extend(frame);
        Ok(step)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub placement: Placement,
    pub segments: Vec<Transition>,
    pub ending: Ending,
    /// Whether the goal held at the last step.
    pub success: bool,
    /// Whether the task has no notion of success.
    pub is_unjudged: bool,
    /// The benchmark's own score, if the task has one.
    pub score: Option<f32>,
    /// The numbers that another simulator reported at the last step.
    #[serde(skip)]
    pub info: Vec<(String, f64)>,
    /// The observation after the last skill, from which learners bootstrap past a limit.
    pub last: Observation,
    #[serde(skip)]
    pub trace: Option<Trace>,
}

impl Episode {
    /// Returns the observation after `skills` skills.
    pub fn observation(&self, skills: usize) -> &Observation {
        self.segments.get(skills).map_or(&self.last, |segment| &segment.observation)
    }

    /// Lists the observations at which skills were chosen.
    pub fn observations(&self) -> impl Iterator<Item = &Observation> + Clone {
        self.segments.iter().map(|segment| &segment.observation)
    }

    /// Returns why the pose was first held in place of a skill, if it was.
    pub fn held(&self) -> Option<&str> {
        self.segments.iter().find_map(|segment| segment.choice.held.as_deref())
    }

    pub fn total_reward(&self) -> f64 {
        self.segments.iter().map(|segment| f64::from(segment.undiscounted_reward)).sum()
    }

    pub fn steps(&self) -> usize {
        self.segments.iter().map(|segment| segment.steps).sum()
    }
}

/// Episodes that were collected with one version of the weights.
#[derive(Default)]
pub struct Batch {
    /// The number of updates that those weights had had.
    pub version: u64,
    pub episodes: Vec<Episode>,
}

/// Returns an episode's own random stream for one purpose.
pub fn stream(seed: u64, purpose: &str, placement: Placement) -> Stream {
    Stream::new(seed, &format!("{purpose} in {}", placement.split.name()), placement.episode)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Makes an episode with one segment for each reward.
    pub fn with_rewards(rewards: &[f32]) -> Episode {
        let segments = rewards.iter().map(|&reward| Transition {
            steps: 1,
            reward,
            undiscounted_reward: reward,
            ..Transition::default()
        });
        Episode { segments: segments.collect(), ending: Ending::Terminal, ..Episode::default() }
    }
}

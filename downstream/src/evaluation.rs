//! Runs fixed lists of episodes, and sums them up.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use zpolicy_sim::{Placement, Split};

use crate::agents::Agent;
use crate::episode::Episode;
use crate::rollout::Rollouts;
use crate::team::Team;

/// The normal distribution's 97.5th percentile.
const Z_95: f64 = 1.959_963_984_540_054;

/// Hands the first `count` episodes of `split` to `each`, in order.
pub fn run_episodes(
    rollouts: &mut Rollouts,
    agent: &mut dyn Agent,
    split: Split,
    count: usize,
    mut each: impl FnMut(Episode) -> Result<()>,
) -> Result<()> {
    let chunk = rollouts.side_by_side();
    for first in (0..count).step_by(chunk) {
        let numbers = first..count.min(first + chunk);
        let placements: Vec<_> =
            numbers.map(|episode| Placement { split, episode: episode as u64 }).collect();
        rollouts.run(agent, &placements)?.into_iter().try_for_each(&mut each)?;
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub episodes: usize,
    pub success: f64,
    /// Wilson's 95% interval.
    pub success_interval: [f64; 2],
    #[serde(rename = "return")]
    pub mean_return: f64,
    pub skills_used: f64,
    /// Of all the episodes together.
    #[serde(default)]
    pub env_steps: u64,
}

impl Score {
    /// By success, and then by return.
    pub fn beats(&self, other: &Self) -> bool {
        (self.success, self.mean_return) > (other.success, other.mean_return)
    }
}

#[derive(Default)]
pub struct Tally {
    episodes: usize,
    successes: usize,
    skills: usize,
    steps: usize,
    reward: f64,
}

impl Tally {
    pub fn add(&mut self, episode: &Episode) {
        self.episodes += 1;
        self.successes += usize::from(episode.success);
        self.skills += episode.segments.len();
        self.steps += episode.steps();
        self.reward += episode.total_reward();
    }

    /// Over every rank's episodes.
    pub fn shared_by(self, team: &Team) -> Self {
        let [episodes, successes, skills, steps] =
            [self.episodes, self.successes, self.skills, self.steps].map(|count| count as f64);
        let mut sums = [episodes, successes, skills, steps, self.reward];
        team.sum(&mut sums);
        let [episodes, successes, skills, steps, _] = sums.map(|sum| sum as usize);
        Self { episodes, successes, skills, steps, reward: sums[4] }
    }

    pub fn score(&self) -> Score {
        let count = self.episodes as f64;
        Score {
            episodes: self.episodes,
            success: self.successes as f64 / count,
            success_interval: wilson_interval(self.successes, self.episodes),
            mean_return: self.reward / count,
            skills_used: self.skills as f64 / count,
            env_steps: self.steps as u64,
        }
    }
}

pub fn wilson_interval(successes: usize, trials: usize) -> [f64; 2] {
    let lower = |successes: usize| {
        let (wins, trials) = (successes as f64, trials as f64);
        let reach = Z_95 * (wins * (trials - wins) / trials + Z_95 * Z_95 / 4.0).sqrt();
        if successes == 0 { 0.0 } else { (wins + Z_95 * Z_95 / 2.0 - reach) / (trials + Z_95 * Z_95) }
    };
    [lower(successes), 1.0 - lower(trials - successes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_scipys() {
        // scipy.stats.binomtest(k, n).proportion_ci(method="wilson")
        let cases =
            [(0, 100, [0.0, 0.036_993_5]), (93, 100, [0.862_504_9, 0.965_680_7]), (1, 1, [0.206_549_3, 1.0])];
        for (successes, trials, expected) in cases {
            let found = wilson_interval(successes, trials);
            assert!(
                found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6),
                "{found:?}"
            );
        }
    }
}

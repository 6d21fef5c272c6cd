//! Runs fixed lists of episodes, and sums them up.

use std::collections::BTreeMap;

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

/// The same, summed up. It stops if `go_on` fails.
pub fn evaluate(
    rollouts: &mut Rollouts,
    agent: &mut dyn Agent,
    split: Split,
    count: usize,
    go_on: impl Fn() -> Result<()>,
) -> Result<Score> {
    let mut tally = Tally::default();
    run_episodes(rollouts, agent, split, count, |episode| {
        tally.add(&episode);
        go_on()
    })?;
    Ok(tally.score())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub episodes: usize,
    /// The mean by the benchmark's own rule, if the task has one, and its standard error.
    #[serde(default)]
    pub score: Option<f64>,
    #[serde(default)]
    pub score_error: Option<f64>,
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
    /// By score, then by success, and then by return.
    pub fn beats(&self, other: &Self) -> bool {
        (self.score, self.success, self.mean_return) > (other.score, other.success, other.mean_return)
    }
}

#[derive(Default)]
pub struct Tally {
    episodes: usize,
    successes: usize,
    skills: usize,
    steps: usize,
    reward: f64,
    /// How many episodes have a score, and the sums of the scores and of their squares.
    scores: [f64; 3],
    /// Each number's count and sum, over this rank's episodes.
    info: BTreeMap<String, (f64, f64)>,
}

impl Tally {
    pub fn add(&mut self, episode: &Episode) {
        self.episodes += 1;
        self.successes += usize::from(episode.success);
        self.skills += episode.segments.len();
        self.steps += episode.steps();
        self.reward += episode.total_reward();
        if let Some(score) = episode.score.map(f64::from) {
            self.scores.iter_mut().zip([1.0, score, score * score]).for_each(|(sum, term)| *sum += term);
        }
        for (name, value) in &episode.info {
            let (count, sum) = self.info.entry(name.clone()).or_default();
            (*count, *sum) = (*count + 1.0, *sum + value);
        }
    }

    /// The mean of each number that episodes reported at their last step.
    pub fn info(&self) -> BTreeMap<String, f64> {
        self.info.iter().map(|(name, (count, sum))| (name.clone(), sum / count)).collect()
    }

    /// Over every rank's episodes.
    pub fn shared_by(self, team: &Team) -> Self {
        let [episodes, successes, skills, steps] =
            [self.episodes, self.successes, self.skills, self.steps].map(|count| count as f64);
        let [scored, score, squares] = self.scores;
        let mut sums = [episodes, successes, skills, steps, self.reward, scored, score, squares];
        team.sum(&mut sums);
        let ([episodes, successes, skills, steps, ..], [_, _, _, _, reward, scores @ ..]) =
            (sums.map(|sum| sum as usize), sums);
        Self { episodes, successes, skills, steps, reward, scores, info: self.info }
    }

    pub fn score(&self) -> Score {
        let (count, [scored, sum, squares]) = (self.episodes as f64, self.scores);
        let variance = (squares - sum * sum / scored).max(0.0) / (scored - 1.0);
        Score {
            score: (scored > 0.0).then(|| sum / scored),
            score_error: (scored > 1.0).then(|| (variance / scored).sqrt()),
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

//! Runs fixed lists of episodes, and sums them up.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use zpolicy_sim::{Placement, Split, Task};

use crate::agents::{Agent, Draws, Hierarchy, PolicyAgent};
use crate::distributed::ProcessGroup;
use crate::episode::{Episode, Observation};
use crate::rollout::Rollouts;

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
    let placements = Vec::from_iter((0..count as u64).map(|episode| Placement { split, episode }));
    for placements in placements.chunks(rollouts.side_by_side()) {
        rollouts.run(agent, placements)?.into_iter().try_for_each(&mut each)?;
    }
    Ok(())
}

/// Scores the first episodes for each of `counts`, and runs each episode once. It stops if `go_on` fails.
pub fn evaluate<const N: usize>(
    rollouts: &mut Rollouts,
    agent: &mut dyn Agent,
    split: Split,
    counts: [usize; N],
    go_on: impl Fn() -> Result<()>,
) -> Result<[Score; N]> {
    let mut tallies = counts.map(|count| (count as u64, Tally::default()));
    rollouts.check_is_simulated()?;
    run_episodes(rollouts, agent, split, counts.into_iter().max().unwrap_or(0), |episode| {
        let counting = tallies.iter_mut().filter(|(count, _)| episode.placement.episode < *count);
        counting.for_each(|(_, tally)| tally.add(&episode));
        go_on()
    })?;
    Ok(tallies.map(|(_, tally)| tally.score()))
}

impl Hierarchy {
    /// Scores it on `task`, which may be a variant of its own.
    pub fn evaluate(
        &self,
        task: &Arc<Task>,
        draws: Draws,
        split: Split,
        count: usize,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<Score> {
        evaluate(&mut Rollouts::new(task), &mut PolicyAgent::new(self, draws), split, [count], go_on)
            .map(|[score]| score)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub episodes: usize,
    /// The episodes began from this many different observations, which is what intervals and errors count.
    pub distinct_starts: Option<usize>,
    /// The mean by the benchmark's own rule, if the task has one, and its standard error.
    pub score: Option<f64>,
    pub score_error: Option<f64>,
    /// The success rate with Wilson's 95% interval, if the task has a notion of success.
    pub success: Option<f64>,
    pub success_interval: Option<[f64; 2]>,
    #[serde(rename = "return")]
    pub mean_return: f64,
    pub return_error: Option<f64>,
    pub skills_used: f64,
    /// The steps of all the episodes together.
    #[serde(default)]
    pub env_steps: u64,
}

impl Score {
    /// Returns the score, or else the success rate, or else the return.
    pub fn headline(&self) -> f64 {
        self.score.or(self.success).unwrap_or(self.mean_return)
    }

    /// Compares by score, then by success, and then by return.
    pub fn beats(&self, other: &Self) -> bool {
        (self.score, self.success, self.mean_return) > (other.score, other.success, other.mean_return)
    }

    /// Counts the episodes that are independent. From a single start, whatever differs between them is chance,
    /// and each is a trial of that.
    pub fn trials(&self) -> usize {
        self.distinct_starts.filter(|&starts| starts > 1).unwrap_or(self.episodes)
    }

    /// Counts the trials of success, which is one if a single start always ends alike.
    pub fn success_trials(&self) -> usize {
        let is_certain = self.success.is_some_and(|rate| rate == 0.0 || rate == 1.0);
        if is_certain && self.distinct_starts == Some(1) { 1 } else { self.trials() }
    }

    /// Returns a note if some episodes began alike.
    pub fn repeated_starts(&self) -> Option<String> {
        let episodes = self.episodes;
        Some(match self.distinct_starts.filter(|&starts| starts < episodes)? {
            1 => format!(
                "all {episodes} episodes start from the same observation, which training may have seen too. \
                 Unless their outcomes differ, they count as one"
            ),
            starts => format!(
                "the {episodes} episodes have only {starts} distinct starts, which training may have seen too. \
                 The interval counts those"
            ),
        })
    }
}

/// A count, a sum, and a sum of squares.
#[derive(Clone, Copy, Default)]
struct Moments([f64; 3]);

impl Moments {
    fn add(&mut self, value: f64) {
        self.0.iter_mut().zip([1.0, value, value * value]).for_each(|(sum, term)| *sum += term);
    }

    fn mean(self) -> f64 {
        self.0[1] / self.0[0]
    }

    /// The values count as this many independent `trials` at most.
    fn standard_error(self, trials: usize) -> Option<f64> {
        let [count, sum, squares] = self.0;
        let trials = count.min(trials as f64);
        (trials > 1.0).then(|| ((squares - sum * sum / count).max(0.0) / (trials - 1.0) / count).sqrt())
    }
}

/// Tells starts apart by all that is known of them.
fn fingerprint(Observation { vector, images, tokens, state, .. }: &Observation) -> u64 {
    let mut hasher = DefaultHasher::new();
    vector.iter().chain(state).for_each(|value| value.to_bits().hash(&mut hasher));
    images.hash(&mut hasher);
    tokens.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
pub struct Tally {
    returns: Moments,
    scores: Moments,
    /// Only episodes that are judged count here.
    successes: Moments,
    skills: Moments,
    steps: Moments,
    pub imagined_steps: u64,
    /// This has a fingerprint of each distinct start. It is empty in a sum over ranks.
    starts: HashSet<u64>,
    /// It covers only this rank's episodes.
    info: BTreeMap<String, Moments>,
}

impl Tally {
    pub fn add(&mut self, episode: &Episode) {
        self.starts.insert(fingerprint(episode.observation(0)));
        self.returns.add(episode.total_reward());
        episode.score.into_iter().for_each(|score| self.scores.add(score.into()));
        if !episode.is_unjudged {
            self.successes.add(episode.success.into());
        }
        self.skills.add(episode.segments.len() as f64);
        self.steps.add(episode.steps() as f64);
        self.imagined_steps +=
            episode.segments.iter().map(|segment| segment.choice.imagined_steps).sum::<u64>();
        for (name, value) in &episode.info {
            self.info.entry(name.clone()).or_default().add(*value);
        }
    }

    /// The mean of each number that episodes reported at their last step.
    pub fn info(&self) -> BTreeMap<String, f64> {
        self.info.iter().map(|(name, values)| (name.clone(), values.mean())).collect()
    }

    /// Sums over every rank's episodes, in one message.
    pub fn shared_by(self, group: &ProcessGroup) -> Self {
        let mut sums = [self.returns, self.scores, self.successes, self.skills, self.steps].map(|own| own.0);
        group.sum(sums.as_flattened_mut());
        let [returns, scores, successes, skills, steps] = sums.map(Moments);
        Self { returns, scores, successes, skills, steps, starts: HashSet::new(), ..self }
    }

    pub fn score(&self) -> Score {
        let [count, steps, _] = self.steps.0;
        let [judged, successes, _] = self.successes.0;
        let means = Score {
            episodes: count as usize,
            distinct_starts: Some(self.starts.len()).filter(|&starts| starts > 0),
            score: (self.scores.0[0] > 0.0).then(|| self.scores.mean()),
            success: (judged > 0.0).then(|| successes / count),
            mean_return: self.returns.mean(),
            skills_used: self.skills.mean(),
            env_steps: steps as u64,
            ..Score::default()
        };
        let trials = means.success_trials() as f64;
        Score {
            score_error: self.scores.standard_error(means.trials()),
            success_interval: means.success.map(|_| wilson(successes * trials / count, trials)),
            return_error: self.returns.standard_error(means.trials()),
            ..means
        }
    }
}

pub fn wilson_interval(successes: usize, trials: usize) -> [f64; 2] {
    wilson(successes as f64, trials as f64)
}

fn wilson(successes: f64, trials: f64) -> [f64; 2] {
    let lower = |wins: f64| {
        let reach = Z_95 * (wins * (trials - wins) / trials + Z_95 * Z_95 / 4.0).sqrt();
        if wins == 0.0 { 0.0 } else { (wins + Z_95 * Z_95 / 2.0 - reach) / (trials + Z_95 * Z_95) }
    };
    [lower(successes), 1.0 - lower(trials - successes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_starts_count_once() {
        let score = |starts: usize, succeeds: fn(usize) -> bool| {
            let mut tally = Tally::default();
            for number in 0..40 {
                let mut episode = crate::episode::tests::with_rewards(&[f32::from(succeeds(number))]);
                episode.segments[0].observation.vector = vec![(number % starts) as f32];
                tally.add(&Episode { success: succeeds(number), ..episode });
            }
            tally.score()
        };
        let pooled = score(10, |number| number % 10 < 3);
        assert_eq!(pooled.success_interval, Some(wilson_interval(3, 10)));
        assert!((pooled.return_error.unwrap() - (0.21_f64 / 9.0).sqrt()).abs() < 1e-9);
        assert!(pooled.repeated_starts().unwrap().contains("only 10 distinct"));
        let fresh = score(40, |number| number % 10 < 3);
        assert!(fresh.success_interval == Some(wilson_interval(12, 40)) && fresh.repeated_starts().is_none());
        assert_eq!(score(1, |_| true).success_interval, Some(wilson_interval(1, 1)));
        assert_eq!(score(1, |number| number < 12).success_interval, fresh.success_interval);
    }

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

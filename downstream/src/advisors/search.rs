//! Planning by the cross-entropy method, in copies of the simulator.
//!
//! A candidate is a sequence of offsets from the policy's mean, in its deviations. So the search
//! starts from what the policy has learned, and later skills react to how earlier ones went.

use std::sync::Arc;

use anyhow::{Context, Result};
use zpolicy_sim::Task;

use super::{Advice, Advisor};
use crate::agents::{SkilledAgent, stream};
use crate::episode::Episode;
use crate::learners::{Discount, LearnerConfig};
use crate::rollout::{Lane, Rollouts};

/// One candidate in this many is an elite.
const ELITE_ONE_IN: usize = 4;
/// A few elites would otherwise agree too soon.
const MIN_DEVIATION: f32 = 0.3;

pub struct Search {
    config: LearnerConfig,
    seed: u64,
    imagination: Rollouts,
    imagined_steps: u64,
}

impl Search {
    pub fn new(task: &Arc<Task>, config: &LearnerConfig, seed: u64) -> Self {
        Self { config: config.clone(), seed, imagination: Rollouts::new(task), imagined_steps: 0 }
    }

    /// The first z of the best candidate.
    fn search(&mut self, agent: &SkilledAgent, index: usize, lane: &Lane) -> Result<Vec<f32>> {
        let LearnerConfig { candidates, iterations, lookahead, .. } = self.config;
        let (latent, placement) = (agent.hierarchy.policy.latent, lane.episode.placement);
        let discount = Discount::new(&self.config, &agent.hierarchy.skills);
        let start = lane
            .environment
            .snapshot()
            .context("a planner needs an environment whose state can be copied")?;
        let mut stream = stream(self.seed, &format!("planning skill {}", agent.skills_chosen), placement);
        let (mut spread, mut best) = (vec![(0.0, 1.0); lookahead * latent], (f32::MIN, Vec::new()));
        for _ in 0..iterations {
            // The first candidate is the mean itself, so the search never does worse than the policy.
            let mut draw = |candidate: usize| -> Vec<f32> {
                spread
                    .iter()
                    .map(|(mean, deviation)| mean + f32::from(candidate > 0) * deviation * stream.normal())
                    .collect()
            };
            let offsets: Vec<_> = (0..candidates).map(&mut draw).collect();
            let of_skill = |skill: usize| {
                offsets.iter().flat_map(|all| &all[skill * latent..][..latent]).copied().collect()
            };
            let mut fork = agent.fork(index, lane.pose.len(), (0..lookahead).map(of_skill).collect())?;
            let futures = self.imagination.run_from(Some(&start), &mut fork, &vec![placement; candidates])?;
            self.imagined_steps += futures.iter().map(Episode::steps).sum::<usize>() as u64;

            let scores: Vec<_> = futures.iter().map(|future| discount.returns(future)[0]).collect();
            let leader;
            (leader, spread) = refit(&offsets, &scores);
            if scores[leader] > best.0 {
                best = (scores[leader], futures[leader].segments[0].choice.z.clone());
            }
        }
        Ok(best.1)
    }
}

/// The best candidate, and the mean and deviation of each number over the elites.
fn refit(candidates: &[Vec<f32>], scores: &[f32]) -> (usize, Vec<(f32, f32)>) {
    let mut elites = Vec::from_iter(0..candidates.len());
    elites.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    elites.truncate(candidates.len().div_ceil(ELITE_ONE_IN));
    let fit = |number: usize| {
        let average = |of: &dyn Fn(f32) -> f32| {
            elites.iter().map(|&elite| of(candidates[elite][number])).sum::<f32>() / elites.len() as f32
        };
        let mean = average(&|value| value);
        (mean, average(&|value| (value - mean).powi(2)).sqrt().max(MIN_DEVIATION))
    };
    (elites[0], (0..candidates[0].len()).map(fit).collect())
}

impl Advisor for Search {
    fn advise(&mut self, agent: &SkilledAgent, lanes: &mut [Lane]) -> Result<Vec<Advice>> {
        let advice = |(index, lane): (usize, &Lane)| {
            let z = if lane.is_open {
                self.search(agent, index, lane)?
            } else {
                vec![0.0; agent.hierarchy.policy.latent]
            };
            Ok(Advice { z, is_followed: true })
        };
        lanes.iter().enumerate().map(advice).collect()
    }

    fn imagined_steps(&self) -> u64 {
        self.imagined_steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_quarter_sets_the_next_draws() {
        let candidates: Vec<_> = (0..8).map(|index| vec![index as f32, 5.0]).collect();
        let scores = [0.0, 7.0, 1.0, 2.0, 3.0, 9.0, 4.0, 5.0];
        assert_eq!(refit(&candidates, &scores), (5, vec![(3.0, 2.0), (5.0, MIN_DEVIATION)]));
    }
}

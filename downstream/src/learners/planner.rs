//! Planning by the cross-entropy method, in copies of the simulator. The best of many imagined skills
//! acts, and the policy clones the search.
//!
//! A candidate is a sequence of offsets from the policy's mean, in its deviations. So the search
//! starts from what the policy has learned, and later skills react to how earlier ones went.

use std::sync::Arc;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_sim::Task;
use zpolicy_skills::own_settings::keys_of;

use super::{LearnerConfig, LearnerEntry, cloning};
use crate::agents::{Advice, PolicyAgent, Teacher};
use crate::batches::ReplayConfig;
use crate::episode::Episode;
use crate::rollout::{Rollouts, SubEnv, stream};

pub const ENTRY: LearnerEntry = LearnerEntry {
    name: "planner",
    clones_data: false,
    settings: keys_of::<Settings>,
    defaults: "train = { episodes = 800, validate_every = 80 }
        [learner]
        batch = 8
        learning_rate = 0.002
        final_rate_share = 0.2
        decay_episodes = 800
        exploration = 1.0
        final_exploration = 0.3
        discount = 0.6
        replay = 1500
        gradient_steps = 16",
    flat_defaults: r#"[learner]
        discount = 0.95
        kl_target = "standard"
        candidates = 8
        lookahead = 3
        replay = 4000
        replay_batch = 512"#,
    teacher: Some(|task, config, _, seed| search(task, config, seed)),
    ..cloning::BC
};

/// One candidate in this many is an elite.
const ELITE_ONE_IN: usize = 4;
/// A few elites would otherwise agree too soon.
const MIN_DEVIATION: f32 = 0.3;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    #[serde(flatten)]
    replay: ReplayConfig,
    /// Sequences of skills that are imagined at once.
    #[schemars(range(min = 2, max = 4096))]
    candidates: usize,
    /// Rounds of imagining before each choice.
    #[schemars(range(min = 1, max = 100))]
    iterations: usize,
    /// Skills in each imagined sequence.
    #[schemars(range(min = 1, max = 1000))]
    lookahead: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { replay: ReplayConfig::default(), candidates: 12, iterations: 1, lookahead: 2 }
    }
}

struct Search {
    config: LearnerConfig,
    settings: Settings,
    seed: u64,
    imagination: Rollouts,
    imagined_steps: u64,
}

pub fn search(task: &Arc<Task>, config: &LearnerConfig, seed: u64) -> Result<Box<dyn Teacher>> {
    task.check_has_model().context("a planner needs an environment whose state can be copied")?;
    let settings = config.own.read()?;
    let imagination = Rollouts::new(task);
    Ok(Box::new(Search { config: config.clone(), settings, seed, imagination, imagined_steps: 0 }))
}

impl Search {
    /// Executes the best candidate's first z. The label is the last elites' mean, since most numbers of
    /// a single winner are noise that a policy would learn by heart.
    fn search(&mut self, agent: &PolicyAgent, index: usize, env: &SubEnv) -> Result<Advice> {
        let Settings { candidates, iterations, lookahead, .. } = self.settings;
        let latent = agent.hierarchy.policy.latent.size();
        let placement = env.episode.placement;
        let discount = self.config.discount(&agent.hierarchy.skills);
        self.imagination.discount = self.config.discount_inside(&agent.hierarchy.skills);
        let start =
            env.environment.snapshot().context("a planner needs an environment whose state can be copied")?;
        let mut stream = stream(self.seed, &format!("planning skill {}", agent.skills_chosen), placement);
        let mut spread = vec![(0.0, 1.0); lookahead * latent];
        let mut best = (f32::MIN, Vec::new());
        let mut label = Vec::new();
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
            let mut fork = agent.fork(index, env.pose.len(), (0..lookahead).map(of_skill).collect())?;
            let futures = self.imagination.run_from(
                &vec![Some(&start); candidates],
                &mut fork,
                &vec![placement; candidates],
            )?;
            self.imagined_steps += futures.iter().map(Episode::steps).sum::<usize>() as u64;

            let scores: Vec<_> = futures.iter().map(|future| discount.returns(future)[0]).collect();
            let elites = elites(&scores);
            let first_z = |candidate: usize| &futures[candidate].segments[0].choice.z[..];
            spread = fit(&elites.iter().map(|&elite| &offsets[elite][..]).collect::<Vec<_>>());
            label = fit(&elites.iter().map(|&elite| first_z(elite)).collect::<Vec<_>>());
            if scores[elites[0]] > best.0 {
                best = (scores[elites[0]], first_z(elites[0]).to_vec());
            }
        }
        Ok(Advice { label: label.into_iter().map(|(mean, _)| mean).collect(), imposed: Some(best.1) })
    }
}

/// Returns the best candidates, the best first.
fn elites(scores: &[f32]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..scores.len());
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    order.truncate(scores.len().div_ceil(ELITE_ONE_IN));
    order
}

/// Returns the mean and deviation of each column.
fn fit(rows: &[&[f32]]) -> Vec<(f32, f32)> {
    let column = |number: usize| {
        let average =
            |of: &dyn Fn(f32) -> f32| rows.iter().map(|row| of(row[number])).sum::<f32>() / rows.len() as f32;
        let mean = average(&|value| value);
        (mean, average(&|value| (value - mean).powi(2)).sqrt().max(MIN_DEVIATION))
    };
    (0..rows[0].len()).map(column).collect()
}

impl Teacher for Search {
    fn advise(&mut self, agent: &PolicyAgent, envs: &mut [SubEnv]) -> Result<Vec<Advice>> {
        let advice = |(index, env): (usize, &SubEnv)| match env.is_done {
            true => Ok(Advice::default()),
            false => self.search(agent, index, env),
        };
        envs.iter().enumerate().map(advice).collect()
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
        assert_eq!(elites(&[0.0, 7.0, 1.0, 2.0, 3.0, 9.0, 4.0, 5.0]), [5, 1]);
        assert_eq!(fit(&[&[5.0, 5.0], &[1.0, 5.0]]), [(3.0, 2.0), (5.0, MIN_DEVIATION)]);
    }
}

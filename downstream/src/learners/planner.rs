//! Planning by the cross-entropy method, in copies of the simulator. The best of many imagined skills
//! acts, and the policy clones the search.
//!
//! A candidate is a sequence of offsets from the policy's mean, in its deviations. So the search
//! starts from what the policy has learned, and later skills react to how earlier ones went.

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_sim::Task;
use zpolicy_skills::own_settings::{OwnSettings, keys_of};

use super::{LearnerEntry, Need, cloning};
use crate::agents::{Chooser, Inner, PolicyAgent, Wrapper};
use crate::batches::ReplayConfig;
use crate::episode::{Choice, Discount, Episode, SubEnv, stream};
use crate::rollout::Rollouts;
use crate::update::UpdateContext;

pub const ENTRY: LearnerEntry = LearnerEntry {
    name: "planner",
    needs: &[Need::NoStop, Need::Snapshots],
    offline_steps: 0,
    settings: keys_of::<Settings>,
    build: |given| {
        let task = given.task.clone();
        let own = given.own.clone();
        cloning::build(
            given,
            Box::new(move |&UpdateContext { discount, discount_inside, seed, .. }| {
                Search::wrapper(&task, &own, [discount, discount_inside], seed)
            }),
        )
    },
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

pub struct Search {
    settings: Settings,
    discount: Discount,
    seed: u64,
    imagination: Rollouts,
}

impl Search {
    /// The discounts are those from one skill to the next, and inside one.
    pub fn wrapper(
        task: &Arc<Task>,
        own: &OwnSettings,
        [discount, inside]: [Discount; 2],
        seed: u64,
    ) -> Result<Box<dyn Wrapper>> {
        let mut imagination = Rollouts::new(task);
        imagination.discount = inside;
        Ok(Box::new(Self { settings: own.read()?, discount, seed, imagination }))
    }

    /// Chooses the best candidate's first z. The label is the last elites' mean, since most numbers of
    /// a single winner are noise that a policy would learn by heart.
    fn search(&mut self, chooser: &Chooser, index: usize, env: &SubEnv) -> Result<Choice> {
        let Settings { candidates, iterations, lookahead, .. } = self.settings;
        let latent = chooser.hierarchy.policy.latent.size();
        let placement = env.episode.placement;
        let start =
            env.environment.snapshot().context("a planner needs an environment whose state can be copied")?;
        let mut stream =
            stream(self.seed, &format!("planning skill {}", env.episode.segments.len()), placement);
        let mut spread = vec![(0.0, 1.0); lookahead * latent];
        let mut best = f32::MIN;
        let mut choice = Choice::default();
        for _ in 0..iterations {
            // The first candidate is the mean itself, so the search never does worse than the policy.
            let draw = |candidate: usize| -> Vec<f32> {
                spread
                    .iter()
                    .map(|(mean, deviation)| mean + f32::from(candidate > 0) * deviation * stream.normal())
                    .collect()
            };
            let offsets: Vec<_> = (0..candidates).map(draw).collect();
            let of_skill = |skill: usize| {
                offsets.iter().flat_map(|all| &all[skill * latent..][..latent]).copied().collect()
            };
            let fork = chooser.fork(index, env.pose.len(), (0..lookahead).map(of_skill).collect())?;
            let futures = self.imagination.run_from(
                &vec![Some(&start); candidates],
                &mut PolicyAgent::around(fork),
                &vec![placement; candidates],
                &mut |_| Ok(()),
            )?;
            choice.imagined_steps += futures.iter().map(Episode::steps).sum::<usize>() as u64;

            let scores: Vec<_> = futures.iter().map(|future| self.discount.returns(future)[0]).collect();
            let elites = elites(&scores);
            spread = fit(&elites.iter().map(|&elite| &offsets[elite][..]).collect_vec());
            let firsts = Vec::from_iter(elites.iter().map(|&elite| &futures[elite].segments[0].choice.z[..]));
            choice.label = fit(&firsts).into_iter().map(|(mean, _)| mean).collect();
            if scores[elites[0]] > best {
                best = scores[elites[0]];
                choice.z = firsts[0].to_vec();
            }
        }
        Ok(choice)
    }
}

/// Returns the best candidates, the best first.
fn elites(scores: &[f32]) -> Vec<usize> {
    let order = (0..scores.len()).sorted_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    order.take(scores.len().div_ceil(ELITE_ONE_IN)).collect()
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

impl Wrapper for Search {
    fn choose(&mut self, inner: Inner, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        let running = envs.iter().enumerate().filter(|(_, env)| !env.is_done);
        let found = running
            .map(|(index, env)| Ok((index, self.search(inner.chooser, index, env)?)))
            .collect::<Result<Vec<_>>>()?;
        let mut choices = inner.choose(envs)?;
        for (index, Choice { z, label, imagined_steps, .. }) in found {
            choices[index] = Choice { z, label, imagined_steps, ..std::mem::take(&mut choices[index]) };
        }
        Ok(choices)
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

//! A reward in Python, which replaces the task's in learning. No score counts it.

use anyhow::{Result, ensure};
use zpolicy_kernels::Stream;
use zpolicy_sim::Placement;

use super::Wrapper;
use crate::batches::{Sampled, Store};
use crate::episode::{Discount, Ending, SubEnv};
use crate::policy::Normaliser;
use crate::python::{Object, Reader};

pub struct Reward {
    pub object: Box<dyn Object>,
    pub reader: Reader,
    pub discount: Discount,
}

impl Reward {
    fn of(
        &self,
        rows: &[Sampled],
        shown: usize,
        normaliser: &Normaliser,
        stream: &mut Stream,
    ) -> Result<Vec<f32>> {
        let rewards = self.object.reward(self.reader.transitions(rows, shown, normaliser), stream.seed())?;
        ensure!(rewards.iter().all(|reward| reward.is_finite()), "learner.reward returned NaN or infinity");
        Ok(rewards)
    }

    pub fn pay_demonstrations(&self, store: &mut Store, normaliser: &Normaliser, seed: u64) -> Result<()> {
        let stream = &mut Stream::new(seed, "rewarding demonstrations", 0);
        for episode in store.episodes_mut() {
            let rows = Vec::from_iter(Sampled::all_of(episode, self.discount));
            let rewards = self.of(&rows, rows.len(), normaliser, stream)?;
            episode.replace_rewards(&rewards);
        }
        Ok(())
    }
}

/// It pays each skill as that ends, so that an update between skills sees the reward too.
pub struct Rewarding<'a> {
    pub reward: &'a Reward,
    pub normaliser: &'a Normaliser,
    pub stream: Stream,
    /// The skills of each episode that have been paid.
    pub paid: Vec<usize>,
}

impl Wrapper for Rewarding<'_> {
    fn begin(&mut self, placements: &[Placement]) {
        self.paid = vec![0; placements.len()];
    }

    fn observe(&mut self, envs: &mut [SubEnv]) -> Result<()> {
        let is_new = |(env, paid): &(&mut SubEnv, &mut usize)| env.episode.segments.len() > **paid;
        let due = Vec::from_iter(envs.iter_mut().zip(&mut self.paid).filter(is_new));
        if due.is_empty() {
            return Ok(());
        }
        let rows = Vec::from_iter(due.iter().map(|(env, skill)| {
            let segment = &env.episode.segments[**skill];
            let is_end = env.is_done && env.episode.ending == Ending::Terminal;
            Sampled {
                now: (**skill, segment.observation.clone()),
                next: (**skill + 1, env.episode.last.clone()),
                z: &segment.choice.z,
                reward: segment.reward,
                onward: if is_end { 0.0 } else { self.reward.discount.for_steps(segment.steps) },
                if_stopped: segment.reward,
            }
        }));
        let rewards = self.reward.of(&rows, 0, self.normaliser, &mut self.stream)?;
        for ((env, skill), reward) in due.into_iter().zip(rewards) {
            let segment = &mut env.episode.segments[*skill];
            segment.bonus += reward - segment.reward;
            segment.reward = reward;
            *skill += 1;
        }
        Ok(())
    }
}

//! Single skills, each with what came before and after it.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::Stream;

use super::StoredEpisode;
use crate::episode::{Discount, Observation};
use crate::policy::{Inputs, ZPolicy};

pub struct TransitionBatch {
    pub now: Inputs,
    pub next: Inputs,
    /// [rows, latent]
    pub z: Tensor,
    /// [rows], in units of the scale that was given.
    pub rewards: Tensor,
    /// [rows]: what the value of `next` is worth, which is 0 where an episode terminated.
    pub discounts: Tensor,
}

/// One row of a batch. Each observation comes with its count of skills used.
pub struct Sampled<'a> {
    pub now: (usize, Observation),
    pub next: (usize, Observation),
    pub z: &'a [f32],
    pub reward: f32,
    pub onward: f32,
}

impl<'a> Sampled<'a> {
    /// Takes an episode and the number of one of its skills. `next` lies `n_step` skills ahead, or at the episode's
    /// end, and the reward is the discounted sum on the way, over `scale`.
    pub fn new(
        (episode, first): (StoredEpisode<'a>, usize),
        n_step: usize,
        discount: Discount,
        scale: f32,
    ) -> Self {
        let end = episode.skills().min(first + n_step);
        let mut sum = 0.0;
        let mut onward = 1.0;
        for outcome in (first..end).map(|skill| episode.outcome(skill)) {
            sum += onward * outcome.reward;
            onward *= discount.for_steps(outcome.steps);
        }
        if end == episode.skills() && !episode.is_truncated() {
            onward = 0.0;
        }
        let [now, next] = [first, end].map(|skills| (skills, episode.observation(skills)));
        Self { now, next, z: episode.z(first), reward: sum / scale, onward }
    }
}

impl TransitionBatch {
    /// The stream augments images.
    pub fn new(rows: &[Sampled], policy: &ZPolicy, stream: &mut Stream) -> Result<Self> {
        Ok(Self {
            now: policy.encode(rows.iter().map(|row| (row.now.0, &row.now.1)), Some(stream))?,
            next: policy.encode(rows.iter().map(|row| (row.next.0, &row.next.1)), Some(stream))?.detach(),
            z: Tensor::new(Vec::from_iter(rows.iter().map(|row| row.z)), policy.device())?,
            rewards: Tensor::from_iter(rows.iter().map(|row| row.reward), policy.device())?,
            discounts: Tensor::from_iter(rows.iter().map(|row| row.onward), policy.device())?,
        })
    }

    /// Returns the targets [rows] of temporal-difference learning, from the values of `next`.
    pub fn targets(&self, later: &Tensor) -> Result<Tensor> {
        Ok((&self.rewards + (&self.discounts * later.detach())?)?)
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::{Device, Latent, to_host};

    use super::*;
    use crate::episode::tests::with_rewards;

    #[test]
    fn a_multi_step_return_stops_at_the_end_of_its_episode() -> Result<()> {
        let mut episode = with_rewards(&[1.0, 4.0, 8.0]);
        for (segment, place) in episode.segments.iter_mut().zip([0.0, 1.0, 2.0]) {
            (segment.observation.vector, segment.choice.z) = (vec![place], vec![0.0]);
        }
        episode.last.vector = vec![3.0];
        let space = crate::policy::ObservationSpace { vector: 1, ..Default::default() };
        let policy = ZPolicy::new(&Default::default(), &space, Latent::Continuous(1), 0, &Device::Cpu)?;
        let discount = Discount { per_step: 0.5, ..Discount::NONE };
        let store = crate::batches::Store::from_iter([&episode]);
        let rows =
            [0, 1, 2].map(|skill| Sampled::new((store.episodes().next().unwrap(), skill), 2, discount, 1.0));
        let batch = TransitionBatch::new(&rows, &policy, &mut Stream::new(0, "batch", 0))?;
        assert_eq!(to_host(&batch.next.features)?, [2.0, 3.0, 3.0]);
        assert_eq!(to_host(&batch.targets(&Tensor::new(&[100_f32; 3], &Device::Cpu)?)?)?, [28.0, 8.0, 8.0]);
        Ok(())
    }
}

//! Single skills, each with what came before and after it.

use anyhow::Result;
use candle_core::Tensor;

use crate::episode::{Discount, Episode};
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

impl TransitionBatch {
    /// Each of `skills` is an episode and the number of one of its skills. `next` lies `n_step` skills
    /// ahead, or at the episode's end, and the reward is the discounted sum on the way.
    pub fn new(
        skills: &[(&Episode, usize)],
        n_step: usize,
        policy: &ZPolicy,
        discount: Discount,
        scale: f32,
    ) -> Result<Self> {
        let (mut rewards, mut discounts, mut next) = (Vec::new(), Vec::new(), Vec::new());
        for &(episode, first) in skills {
            let (end, mut sum, mut onward) = (episode.segments.len().min(first + n_step), 0.0, 1.0);
            for skill in first..end {
                sum += onward * episode.segments[skill].reward;
                onward *= discount.across(episode, skill);
            }
            rewards.push(sum / scale);
            discounts.push(onward);
            next.push((end, episode.observation(end)));
        }
        let z = Vec::from_iter(skills.iter().map(|&(episode, skill)| &episode.segments[skill].choice.z[..]));
        Ok(Self {
            now: policy.encode(skills.iter().map(|&(episode, skill)| (skill, episode.observation(skill))))?,
            next: policy.encode(next)?,
            z: Tensor::new(z, policy.device())?,
            rewards: Tensor::new(rewards, policy.device())?,
            discounts: Tensor::new(discounts, policy.device())?,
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
        let batch =
            TransitionBatch::new(&[0, 1, 2].map(|skill| (&episode, skill)), 2, &policy, discount, 1.0)?;
        assert_eq!(to_host(&batch.next.features)?, [2.0, 3.0, 3.0]);
        assert_eq!(to_host(&batch.targets(&Tensor::new(&[100_f32; 3], &Device::Cpu)?)?)?, [28.0, 8.0, 8.0]);
        Ok(())
    }
}

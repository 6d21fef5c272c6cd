//! Returns as values from 0 to 1, whatever the size and the sign of a task's rewards.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::stateful;

use super::StoredEpisode;
use crate::episode::Discount;

/// The range of values is this many times that of the returns so far, which leaves room for better ones.
const ROOM: f32 = 1.1;

/// It holds the lowest and the highest return so far, with 0 between them.
#[derive(Default)]
pub struct ValueScale([f64; 2]);

stateful!(ValueScale, own => { "": own.0[..] });

impl ValueScale {
    pub fn widen_to(&mut self, episode: &StoredEpisode, discount: Discount) {
        for value in episode.returns(discount).map(f64::from) {
            self.0 = [self.0[0].min(value), self.0[1].max(value)];
        }
    }

    /// Returns the values [rows] of some skills, each given as its episode and number, and an end. The state after `end`
    /// skills has the value `later` [rows], unless the episode truly ends there.
    pub fn targets<'a>(
        &self,
        rows: impl Iterator<Item = ((&'a StoredEpisode, usize), usize)>,
        later: &Tensor,
        discount: Discount,
    ) -> Result<Tensor> {
        let (offsets, slopes): (Vec<_>, Vec<_>) =
            rows.map(|(skill, end)| self.line(skill, end, discount)).unzip();
        let values =
            ((later * Tensor::new(slopes, later.device())?)? + Tensor::new(offsets, later.device())?)?;
        Ok(values.clamp(0.0, 1.0)?)
    }

    /// Returns the offset and the slope of a skill's value in the later one, which so stays on its device.
    fn line(&self, (episode, first): (&StoredEpisode, usize), end: usize, discount: Discount) -> (f32, f32) {
        let [low, high] = self.0.map(|bound| ROOM * bound as f32);
        let range = if high > low { high - low } else { 1.0 };
        let has_ended = end == episode.skills && !episode.is_truncated;
        let later = if has_ended { (episode.end_value(discount), 0.0) } else { (low, 1.0) };
        let earlier = |(offset, slope): (f32, f32), skill| {
            let outcome = episode.outcome(skill);
            let worth = discount.for_steps(outcome.steps);
            (outcome.reward + worth * offset, worth * slope)
        };
        let (offset, slope) = (first..end).rev().fold(later, earlier);
        ((offset - low) / range, slope)
    }
}

impl StoredEpisode {
    /// A success that ends an episode is worth twice as much as lingering just short of one for ever, or a dense reward
    /// would teach a policy to put success off. Any other end is worth nothing.
    fn end_value(&self, discount: Discount) -> f32 {
        let forever = |skill| {
            let outcome = self.outcome(skill);
            outcome.reward / (1.0 - discount.for_steps(outcome.steps)).max(1e-3)
        };
        // It takes the least of a few, since a goal that was met on the way is not paid again.
        let lingering = (0..self.skills - 1).rev().take(3).map(forever).reduce(f32::min).unwrap_or(0.0);
        if self.is_success && !self.is_truncated { 2.0 * lingering.max(0.0) } else { 0.0 }
    }

    /// Lists the return at each skill, from the last to the first.
    pub(super) fn returns(&self, discount: Discount) -> impl Iterator<Item = f32> {
        let outcomes = (0..self.skills).rev().map(|skill| self.outcome(skill));
        outcomes.scan(self.end_value(discount), move |later, outcome| {
            *later = outcome.reward + discount.for_steps(outcome.steps) * *later;
            Some(*later)
        })
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::{Device, to_host};

    use super::*;
    use crate::batches::Store;
    use crate::episode::tests::with_rewards;
    use crate::episode::{Ending, Episode};

    const HALF: Discount = Discount { per_step: 0.5, ..Discount::NONE };

    #[test]
    fn values_do_not_depend_on_the_unit_of_the_reward_and_only_a_limit_is_bootstrapped() {
        for unit in [1e-3, 1.0, 1e4] {
            let ended = with_rewards(&[-4.0 * unit, 0.0, 8.0 * unit]);
            let store = Store::from_iter([&ended, &Episode { ending: Ending::TimeLimit, ..ended.clone() }]);
            let mut scale = ValueScale::default();
            scale.widen_to(store.episode(0), HALF);
            // The returns are −2, 4 and 8, so values span −2.2 to 8.8.
            let rows = [(0, 0, 3), (0, 1, 3), (0, 0, 1), (1, 1, 3), (1, 2, 3)]
                .map(|(episode, first, end)| ((store.episode(episode), first), end));
            let later = Tensor::new(&[1_f32; 5], &Device::Cpu).unwrap();
            let found = to_host(&scale.targets(rows.into_iter(), &later, HALF).unwrap()).unwrap();
            let wanted = [0.2, 6.2, 2.6, 8.4, 11.0].map(|above| above / 11.0);
            assert!(found.iter().zip(wanted).all(|(a, b): (_, f32)| (a - b).abs() < 1e-5), "{found:?}");
        }
    }

    #[test]
    fn a_success_beats_lingering_under_a_dense_reward_and_gains_nothing_under_a_sparse_one() {
        let last_return = |rewards: &[f32], success| {
            let store = Store::from_iter([&Episode { success, ..with_rewards(rewards) }]);
            store.episode(0).returns(HALF).next().unwrap()
        };
        assert_eq!(last_return(&[3.0, 3.0, 3.0, 4.0], true), 10.0);
        assert_eq!(last_return(&[3.0, 3.0, 3.0, 4.0], false), 4.0);
        assert_eq!(last_return(&[0.0, 0.0, 1.0, 1.0], true), 1.0);
        assert_eq!(last_return(&[-1.0, -1.0, 0.0], true), 0.0);
    }
}

//! Discounting by the time that each skill really took.

use super::Episode;

#[derive(Clone, Copy)]
pub struct Discount {
    pub per_step: f64,
    /// A success that ends an episode pays its last step's reward this many times more.
    pub success_steps: f32,
}

impl Discount {
    pub const NONE: Self = Self { per_step: 1.0, success_steps: 0.0 };

    /// Returns the discount across skill number `skill`. It is 0 where the episode terminated, but not
    /// where it was truncated.
    pub fn across(self, episode: &Episode, skill: usize) -> f32 {
        let goes_on = skill + 1 < episode.segments.len() || episode.ending.is_truncated();
        if goes_on { self.for_steps(episode.segments[skill].steps) } else { 0.0 }
    }

    /// Returns a skill's reward in the semi-Markov return. Were the steps inside it not discounted, a long
    /// skill would earn more than two short ones that do the same.
    pub fn sum_rewards(self, cost: f32, rewards: &[f32], ends_in_success: bool) -> f32 {
        let bonus = rewards.last().filter(|_| ends_in_success).map(|last| last.max(0.0) * self.success_steps);
        let discounted = rewards
            .iter()
            .chain(&bonus)
            .zip(0..)
            .map(|(reward, step)| reward * self.per_step.powi(step) as f32);
        discounted.fold(-cost, |sum, reward| sum + reward)
    }

    /// Returns what a reward is worth after this many steps, whether or not the episode goes on.
    pub fn for_steps(self, steps: usize) -> f32 {
        self.per_step.powi(steps as i32) as f32
    }

    /// Returns the reward to go at each skill, with nothing after the last.
    pub fn returns(self, episode: &Episode) -> Vec<f32> {
        let mut later = 0.0;
        let mut returns = vec![0.0; episode.segments.len()];
        for (value, segment) in returns.iter_mut().zip(&episode.segments).rev() {
            later = segment.reward + self.for_steps(segment.steps) * later;
            *value = later;
        }
        returns
    }

    /// Returns the advantages, and the value targets less the values, by V-trace (Espeholt et al. 2018)
    /// with ρ and c cut off at 1. With every `ratio` at 1, both are generalised advantage estimates.
    /// `values` has one more entry than the episode has skills. An advantage lacks its own skill's ratio,
    /// which PPO's loss supplies.
    pub fn advantages(
        self,
        episode: &Episode,
        values: &[f32],
        ratio: impl Fn(usize) -> f32,
        lambda: f32,
    ) -> [Vec<f32>; 2] {
        let mut later = 0.0;
        let [mut advantages, mut changes] = [0; 2].map(|_| vec![0.0; episode.segments.len()]);
        for (skill, segment) in episode.segments.iter().enumerate().rev() {
            let onward = self.across(episode, skill) * (values[skill + 1] + lambda * later);
            advantages[skill] = segment.reward + onward - values[skill];
            later = ratio(skill).min(1.0) * advantages[skill];
            changes[skill] = later;
        }
        [advantages, changes]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episode::tests::with_rewards;
    use crate::episode::{Ending, Transition};

    #[test]
    fn a_return_is_the_same_however_its_steps_are_cut_into_skills() {
        let discount = Discount { per_step: 0.5, ..Discount::NONE };
        let rewards = [8.0, 4.0, -8.0, 16.0, 32.0, 64.0];
        for length in 1..=6 {
            let skill = |steps: &[f32]| Transition {
                steps: steps.len(),
                reward: discount.sum_rewards(0.0, steps, false),
                ..Transition::default()
            };
            let episode =
                Episode { segments: rewards.chunks(length).map(skill).collect(), ..with_rewards(&[]) };
            assert_eq!(discount.returns(&episode)[0], 14.0);
        }
    }

    #[test]
    fn only_a_success_that_ends_the_episode_earns_the_bonus_and_it_is_never_a_penalty() {
        let discount = Discount { per_step: 0.5, success_steps: 8.0 };
        assert_eq!(discount.sum_rewards(0.0, &[1.0, 2.0], false), 2.0);
        assert_eq!(discount.sum_rewards(0.0, &[1.0, 2.0], true), 6.0);
        assert_eq!(discount.sum_rewards(0.0, &[1.0, -2.0], true), 0.0);
    }

    #[test]
    fn off_policy_targets_are_the_v_trace_papers_sum() {
        let discount = Discount { per_step: 0.5, ..Discount::NONE };
        let values = [3.0, 2.0, -1.0, 8.0];
        let ratios = [0.5, 3.0, 0.25_f32];
        let episode = Episode { ending: Ending::TimeLimit, ..with_rewards(&[1.0, 4.0, 2.0]) };
        let error =
            |t: usize| ratios[t].min(1.0) * (episode.segments[t].reward + 0.5 * values[t + 1] - values[t]);
        let carried =
            |from: usize, to: usize| (from..to).map(|i| 0.5 * 0.75 * ratios[i].min(1.0)).product::<f32>();
        let wanted: Vec<f32> = (0..3).map(|s| (s..3).map(|t| carried(s, t) * error(t)).sum()).collect();
        assert_eq!(discount.advantages(&episode, &values, |skill| ratios[skill], 0.75)[1], wanted);
    }

    #[test]
    fn a_longer_skill_discounts_more_and_only_a_limit_is_bootstrapped() {
        let discount = Discount { per_step: 0.5, ..Discount::NONE };
        let mut episode = with_rewards(&[1.0, 4.0]);
        episode.segments[0].steps = 2;
        assert_eq!(discount.returns(&episode), [2.0, 4.0]);
        let ends = [
            (Ending::Terminal, 2.0),
            (Ending::Stopped, 2.0),
            (Ending::TimeLimit, 10.0),
            (Ending::SkillLimit, 10.0),
        ];
        for (ending, last) in ends {
            episode.ending = ending;
            assert_eq!(
                discount.advantages(&episode, &[3.0, 2.0, 16.0], |_| 1.0, 0.5)[0],
                [-1.5 + last / 8.0, last]
            );
        }
    }
}

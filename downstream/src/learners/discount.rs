//! Discounting by the time that each skill really took.

use zpolicy_skills::Skills;

use super::LearnerConfig;
use crate::episode::{Episode, Segment};

#[derive(Clone, Copy)]
pub struct Discount {
    pub per_step: f64,
}

impl Discount {
    pub const NONE: Self = Self { per_step: 1.0 };

    /// `learner.discount` is for a skill of full length.
    pub fn new(config: &LearnerConfig, skills: &Skills) -> Self {
        Self { per_step: config.discount.powf((skills.description.architecture.length as f64).recip()) }
    }

    /// For the steps inside a skill.
    pub fn inside(config: &LearnerConfig, skills: &Skills) -> Self {
        let lengths_vary = skills.description.architecture.min_length.is_some();
        if config.discount_inside.unwrap_or(lengths_vary) { Self::new(config, skills) } else { Self::NONE }
    }

    /// What a value is worth before skill number `skill`, if it is due after it. That is nothing
    /// past a true end, but a limit is no true end.
    pub fn across(self, episode: &Episode, skill: usize) -> f32 {
        let goes_on = skill + 1 < episode.segments.len() || episode.ending.is_limit();
        if goes_on { self.over(&episode.segments[skill]) } else { 0.0 }
    }

    /// A skill's reward in the semi-Markov return. Were the steps inside it not discounted, a long
    /// skill would earn more than two short ones that do the same.
    pub fn within(self, cost: f32, rewards: &[f32]) -> f32 {
        let discounted =
            rewards.iter().zip(0..).map(|(reward, step)| reward * self.per_step.powi(step) as f32);
        discounted.fold(-cost, |sum, reward| sum + reward)
    }

    pub fn over(self, segment: &Segment) -> f32 {
        self.per_step.powi(segment.steps as i32) as f32
    }

    /// The reward to go at each skill, with nothing after the last.
    pub fn returns(self, episode: &Episode) -> Vec<f32> {
        let (mut later, mut returns) = (0.0, vec![0.0; episode.segments.len()]);
        for (value, segment) in returns.iter_mut().zip(&episode.segments).rev() {
            later = segment.reward + self.over(segment) * later;
            *value = later;
        }
        returns
    }

    /// Generalised advantage estimates. `values` has one more entry than the episode has skills.
    pub fn advantages(self, episode: &Episode, values: &[f32], lambda: f32) -> Vec<f32> {
        let (mut later, mut advantages) = (0.0, vec![0.0; episode.segments.len()]);
        for (skill, segment) in episode.segments.iter().enumerate().rev() {
            later = segment.reward + self.across(episode, skill) * (values[skill + 1] + lambda * later)
                - values[skill];
            advantages[skill] = later;
        }
        advantages
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Ending;
    use crate::episode::tests::with_rewards;

    #[test]
    fn a_return_is_the_same_however_its_steps_are_cut_into_skills() {
        let (discount, rewards) = (Discount { per_step: 0.5 }, [8.0, 4.0, -8.0, 16.0, 32.0, 64.0]);
        for length in 1..=6 {
            let skill = |steps: &[f32]| Segment {
                steps: steps.len(),
                reward: discount.within(0.0, steps),
                ..Segment::default()
            };
            let episode =
                Episode { segments: rewards.chunks(length).map(skill).collect(), ..with_rewards(&[]) };
            assert_eq!(discount.returns(&episode)[0], 14.0);
        }
    }

    #[test]
    fn a_longer_skill_discounts_more_and_only_a_limit_is_bootstrapped() {
        let (discount, mut episode) = (Discount { per_step: 0.5 }, with_rewards(&[1.0, 4.0]));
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
            assert_eq!(discount.advantages(&episode, &[3.0, 2.0, 16.0], 0.5), [-1.5 + last / 8.0, last]);
        }
    }
}

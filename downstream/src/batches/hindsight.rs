//! Hindsight experience replay (Andrychowicz et al. 2017), with goals from later in the same episode.
//!
//! A skill is judged by where it ends. It costs 1 − γ unless that meets the goal, so values lie from −1 to 0.

use std::borrow::Cow;

use zpolicy_kernels::Stream;
use zpolicy_sim::GoalSpace;

use super::Sampled;
use crate::episode::{Discount, Ending, Episode, Observation};

/// A relabelled skill is drawn up to this many times, until its goal is not yet met.
const TRIES: usize = 32;
/// One in this many of the draws that only hold a goal is kept, if their episode had to work for it.
const HOLDING_ONE_IN: usize = 4;

#[derive(Clone)]
pub struct Hindsight {
    pub space: GoalSpace,
    /// This share of the skills gets another goal, from up to `reach` skills later.
    pub share: f32,
    pub reach: usize,
}

impl Hindsight {
    fn later_goal<'a>(&self, episode: &'a Episode, skill: usize, stream: &mut Stream) -> &'a [f32] {
        let later = skill + 1 + stream.below(self.reach.min(episode.segments.len() - skill));
        self.space.achieved(&episode.observation(later).vector)
    }

    /// Most episodes never touch an object, and its resting place would teach nothing as a goal.
    fn draw<'a>(
        &self,
        skill: impl Fn(&mut Stream) -> (&'a Episode, usize),
        stream: &mut Stream,
    ) -> (&'a Episode, usize, &'a [f32]) {
        let (is_relabelled, mut tries) = (stream.uniform() < self.share, 0);
        loop {
            let (episode, skill) = skill(stream);
            if !is_relabelled {
                return (episode, skill, self.space.desired(&episode.observation(skill).vector));
            }
            let goal = self.later_goal(episode, skill, stream);
            tries += 1;
            let since = if stream.below(HOLDING_ONE_IN) == 0 { 0 } else { skill };
            if tries == TRIES
                || !self.space.meets(self.space.achieved(&episode.observation(since).vector), goal)
            {
                return (episode, skill, goal);
            }
        }
    }

    fn aimed(&self, observation: &Observation, goal: &[f32]) -> Observation {
        let mut observation = observation.clone();
        self.space.aim(&mut observation.vector, goal);
        observation
    }

    /// Returns the observations before an episode's skills, with goals as learning draws them.
    pub fn observations(&self, episode: &Episode, stream: &mut Stream) -> Vec<Observation> {
        let aimed = |(skill, observation)| self.aimed(observation, self.draw(|_| (episode, skill), stream).2);
        episode.observations().enumerate().map(aimed).collect()
    }

    /// `skill` draws an episode, and a skill's number in it.
    pub fn sample<'a>(
        &self,
        skill: impl Fn(&mut Stream) -> (&'a Episode, usize),
        n_step: usize,
        discount: Discount,
        stream: &mut Stream,
    ) -> Sampled<'a> {
        let (space, (episode, first, goal)) = (&self.space, self.draw(skill, stream));
        let last = &episode.last.vector;
        // An end that met the episode's own goal would not have come under another. Any other end is for good.
        let is_stranded =
            episode.ending == Ending::Terminal && !space.meets(space.achieved(last), space.desired(last));
        let (mut end, mut reward, mut onward) = (first, 0.0, 1.0);
        while end < episode.segments.len().min(first + n_step) && onward > 0.0 {
            let segment = &episode.segments[end];
            end += 1;
            let is_met = space.meets(space.achieved(&episode.observation(end).vector), goal);
            let is_over = is_met && space.test.ends || is_stranded && end == episode.segments.len();
            let across = if is_over { 0.0 } else { discount.for_steps_of(segment) };
            reward += onward * (1.0 - across) * (segment.bonus - f32::from(!is_met));
            onward *= across;
        }
        let [now, next] =
            [first, end].map(|skills| (skills, Cow::Owned(self.aimed(episode.observation(skills), goal))));
        Sampled { now, next, z: &episode.segments[first].choice.z, reward, onward }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use zpolicy_sim::GoalTest;

    use super::*;
    use crate::episode::tests::with_rewards;

    /// Lists each goal that the first of three skills is given, with its reward and its discount in hundredths.
    fn outcomes(share: f32, ends: bool, ending: Ending, n_step: usize) -> Vec<[i32; 3]> {
        let mut episode = Episode { ending, ..with_rewards(&[9.0; 3]) };
        let seen = |place: f32| vec![place, 7.0, 7.0 - place];
        episode
            .segments
            .iter_mut()
            .zip([0.0, 1.0, 2.0])
            .for_each(|(segment, place)| segment.observation.vector = seen(place));
        episode.last.vector = seen(3.0);
        let space =
            GoalSpace { achieved: 0..1, desired: 1..2, offset: 2..3, test: GoalTest { within: 0.1, ends } };
        let (hindsight, stream) = (Hindsight { space, share, reach: 2 }, &mut Stream::new(0, "goals", 0));
        let outcome = |_| {
            let Sampled { now, next, reward, onward, .. } = hindsight.sample(
                |_| (&episode, 0),
                n_step,
                Discount { per_step: 0.8, ..Discount::NONE },
                stream,
            );
            let goal = now.1.vector[1];
            assert_eq!(
                [&now.1.vector[..], &next.1.vector],
                [[0.0, goal, goal], [next.0 as f32, goal, goal - next.0 as f32]]
            );
            [goal, 100.0 * reward, 100.0 * onward].map(|value| value.round() as i32)
        };
        BTreeSet::from_iter((0..100).map(outcome)).into_iter().collect()
    }

    #[test]
    fn goals_come_from_the_near_future_and_are_paid_and_ended_anew() {
        assert_eq!(outcomes(0.5, false, Ending::TimeLimit, 1), [[1, 0, 80], [2, -20, 80], [7, -20, 80]]);
        assert_eq!(outcomes(1.0, true, Ending::TimeLimit, 3), [[1, 0, 0], [2, -20, 0]]);
        assert_eq!(outcomes(0.0, true, Ending::Terminal, 3), [[7, -100, 0]]);
    }
}

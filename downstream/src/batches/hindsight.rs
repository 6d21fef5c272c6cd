//! Hindsight experience replay (Andrychowicz et al. 2017), with goals from later in the same episode.
//!
//! A skill is judged by where it ends. It costs 1 − γ unless that meets the goal, so values lie from −1 to 0.

use zpolicy_kernels::Stream;
use zpolicy_sim::GoalSpace;

use super::{Sampled, Store, StoredEpisode};
use crate::episode::{Discount, Episode, Observation};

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
    /// There is none without a goal space, or with a `share` of 0.
    pub fn new(space: Option<&GoalSpace>, share: f32, reach: Option<usize>) -> Option<Self> {
        Some(Self {
            space: space.filter(|_| share > 0.0)?.clone(),
            share,
            reach: reach.unwrap_or(usize::MAX),
        })
    }

    /// Gives a goal to what `skill` draws. Most episodes never touch an object, and its resting place would teach nothing as a goal.
    pub fn draw<'a>(
        &self,
        skill: impl Fn(&mut Stream) -> (&'a StoredEpisode, usize),
        stream: &mut Stream,
    ) -> (&'a StoredEpisode, usize, &'a [f32]) {
        let is_relabelled = stream.uniform() < self.share;
        let mut tries = 0;
        loop {
            let (episode, skill) = skill(stream);
            if !is_relabelled {
                return (episode, skill, self.space.desired(episode.vectors.row(skill)));
            }
            let later = skill + 1 + stream.below(self.reach.min(episode.skills - skill));
            let goal = self.space.achieved(episode.vectors.row(later));
            tries += 1;
            let since = if stream.below(HOLDING_ONE_IN) == 0 { 0 } else { skill };
            if tries == TRIES || !self.space.meets(self.space.achieved(episode.vectors.row(since)), goal) {
                return (episode, skill, goal);
            }
        }
    }

    fn aimed(&self, mut observation: Observation, goal: &[f32]) -> Observation {
        self.space.aim(&mut observation.vector, goal);
        observation
    }

    /// Returns the observations before these episodes' skills, with goals as learning draws them.
    pub fn observations(&self, episodes: &[Episode], stream: &mut Stream) -> Vec<Observation> {
        let store = Store::from_iter(episodes);
        let skills =
            store.episodes().flat_map(|episode| (0..episode.skills).map(move |skill| (episode, skill)));
        let aimed = |(episode, skill): (&StoredEpisode, usize)| {
            self.aimed(episode.observation(skill), self.draw(|_| (episode, skill), stream).2)
        };
        skills.map(aimed).collect()
    }

    /// Pays and ends the skills from number `first` on anew, for this goal.
    pub fn aim<'a>(
        &self,
        (episode, first): (&'a StoredEpisode, usize),
        goal: &[f32],
        n_step: usize,
        discount: Discount,
    ) -> Sampled<'a> {
        let space = &self.space;
        let last = episode.vectors.row(episode.skills);
        // An end that met the episode's own goal would not have come under another. Any other end is for good.
        let is_stranded = !episode.is_truncated && !space.meets(space.achieved(last), space.desired(last));
        let is_met = |skills| space.meets(space.achieved(episode.vectors.row(skills)), goal);
        let mut end = first;
        let mut reward = 0.0;
        let mut onward = 1.0;
        while end < episode.skills.min(first + n_step) && onward > 0.0 {
            let outcome = episode.outcome(end);
            end += 1;
            let is_met = is_met(end);
            let is_over = is_met && space.test.ends || is_stranded && end == episode.skills;
            let across = if is_over { 0.0 } else { discount.for_steps(outcome.steps) };
            reward += onward * (1.0 - across) * (outcome.bonus - f32::from(!is_met));
            onward *= across;
        }
        let [now, next] = [first, end].map(|skills| (skills, self.aimed(episode.observation(skills), goal)));
        let if_stopped = -f32::from(!is_met(first + 1));
        Sampled { now, next, z: episode.z.row(first), reward, onward, if_stopped }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use zpolicy_sim::GoalTest;

    use super::*;
    use crate::episode::Ending;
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
        let hindsight = Hindsight { space, share, reach: 2 };
        let stream = &mut Stream::new(0, "goals", 0);
        let store = Store::from_iter([&episode]);
        let outcome = |_| {
            let (episode, first, goal) = hindsight.draw(|_| store.skill(0), stream);
            let discount = Discount { per_step: 0.8, ..Discount::NONE };
            let Sampled { now, next, reward, onward, .. } =
                hindsight.aim((episode, first), goal, n_step, discount);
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

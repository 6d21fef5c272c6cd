//! Goals that are whole observations, drawn as OGBench's own agents draw them (Park et al. 2025).
//!
//! Only the very row meets such a goal. A skill costs 1 − γ until then, so values lie from −1 to 0.

use zpolicy_kernels::Stream;
use zpolicy_sim::GoalSpace;

use super::{Sampled, StoredEpisode};
use crate::episode::{Discount, Observation};

/// These shares of the critics' goals are the present state and a later one. The rest are any state of the data.
const CURRENT: f32 = 0.2;
const FUTURE: f32 = 0.5;

type Skill<'a> = (&'a StoredEpisode, usize);

fn aimed(space: &GoalSpace, (episode, skills): Skill, (other, row): Skill) -> (usize, Observation) {
    let mut observation = episode.observation(skills);
    space.aim(&mut observation.vector, space.achieved(other.vectors.row(row)));
    (skills, observation)
}

/// Returns a skill as critics learn from it. `any` is a skill from anywhere.
pub fn for_critics<'a>(
    space: &GoalSpace,
    (episode, skill): Skill<'a>,
    any: Skill<'a>,
    discount: Discount,
    stream: &mut Stream,
) -> Sampled<'a> {
    let across = discount.for_steps(episode.outcome(skill).steps);
    let choice = stream.uniform();
    let goal = if choice < CURRENT {
        (episode, skill)
    } else if choice < CURRENT + FUTURE {
        // The distance is geometric, and ends as the discount does.
        let ahead = (1.0 - stream.uniform()).ln() / across.min(1.0 - f32::EPSILON).ln();
        (episode, episode.skills.min(skill + 1 + ahead as usize))
    } else {
        any
    };
    let is_met = std::ptr::eq(goal.0, episode) && goal.1 == skill;
    let (reward, onward) = if is_met { (0.0, 0.0) } else { (across - 1.0, across) };
    let [now, next] = [skill, skill + 1].map(|skills| aimed(space, (episode, skills), goal));
    Sampled { now, next, z: episode.z.row(skill), reward, onward, if_stopped: -f32::from(!is_met) }
}

/// Returns what the policy learns from, whose goal is any later state of the episode.
pub fn for_policy(space: &GoalSpace, (episode, skill): Skill, stream: &mut Stream) -> (usize, Observation) {
    aimed(space, (episode, skill), (episode, skill + 1 + stream.below(episode.skills - skill)))
}

#[cfg(test)]
mod tests {
    use zpolicy_sim::GoalTest;

    use super::*;
    use crate::batches::Store;
    use crate::episode::tests::with_rewards;

    #[test]
    fn goals_are_current_future_and_random_in_the_published_shares() {
        let episodes = [0.0, 1000.0].map(|first: f32| {
            let mut episode = with_rewards(&[0.0; 200]);
            for (segment, row) in episode.segments.iter_mut().zip(0_u8..) {
                segment.observation.vector = vec![first + f32::from(row), 0.0];
            }
            episode.last.vector = vec![first + 200.0, 0.0];
            episode
        });
        let store = Store::from_iter(&episodes);
        let test = GoalTest { within: 0.0, ends: true };
        let space = GoalSpace { achieved: 0..1, desired: 1..2, offset: 0..0, test };
        let discount = Discount { per_step: 0.9, ..Discount::NONE };
        let stream = &mut Stream::new(0, "goals", 0);
        let mut counts = [0.0_f32; 3];
        let mut ahead = [0.0; 2];
        for _ in 0..4000 {
            let row = for_critics(&space, store.skill(0), store.skill(250), discount, stream);
            let goal = row.now.1.vector[1];
            assert_eq!(row.next.1.vector, [1.0, goal]);
            assert_eq!([row.reward, row.onward], if goal == 0.0 { [0.0; 2] } else { [0.9 - 1.0, 0.9] });
            counts[usize::from(goal > 0.0) + usize::from(goal > 1000.0)] += 1.0 / 4000.0;
            ahead[0] += if goal < 1000.0 { goal / 2000.0 } else { 0.0 };
            ahead[1] += for_policy(&space, store.skill(0), stream).1.vector[1] / 4000.0;
        }
        assert!(counts.iter().zip([0.2, 0.5, 0.3]).all(|(a, b)| (a - b).abs() < 0.03), "{counts:?}");
        assert!((ahead[0] - 10.0).abs() < 1.0 && (ahead[1] - 100.5).abs() < 4.0, "{ahead:?}");
    }
}

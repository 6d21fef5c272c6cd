//! Asynchronous PPO, as in Sample Factory (Petrenko et al. 2020). Episodes come from weights that are a
//! few updates old, so values and advantages are corrected by V-trace (Espeholt et al. 2018).

use anyhow::Result;
use zpolicy_kernels::fused::stop_head;
use zpolicy_kernels::to_host;

use super::ppo::{self, Ppo};
use super::table::Table;
use super::{Discount, LearnerEntry, Lesson, Pace};
use crate::episode::Episode;

pub const ENTRY: LearnerEntry = LearnerEntry {
    name: "appo",
    pace: Pace::Overlapped,
    build: |config, policy, seed| Ok(Box::new(Ppo::new(config, policy, seed, corrected)?)),
    ..ppo::ENTRY
};

fn corrected(lesson: &Lesson, values: &[Vec<f32>], lambda: f32) -> Result<Vec<[Vec<f32>; 2]>> {
    let &Lesson { policy, batch, discount, .. } = lesson;
    let table = Table::new(&batch.episodes, policy.parameters.device());
    let (_, heads) = table.replay(policy)?;
    let mut now = heads.z.score(&table.vectors(|choice| &choice.z)?)?.log_probability;
    if policy.config.variable_nseg {
        now = (now + stop_head(&heads.stop_logits, &table.stops()?)?.log_probability)?;
    }
    let then =
        table.numbers(|segment| segment.choice.log_probability + segment.choice.stop_log_probability());
    let ratios: Vec<_> = to_host(&now)?.into_iter().zip(then).map(|(now, then)| (now - then).exp()).collect();
    let of_episode = |(index, episode): (usize, &Episode)| {
        v_trace(discount, episode, &values[index], |skill| ratios[skill * table.episodes + index], lambda)
    };
    Ok(batch.episodes.iter().enumerate().map(of_episode).collect())
}

/// The advantages, and V-trace's targets less the values, with both ρ and c cut off at 1.
/// An advantage lacks its own skill's ratio, which PPO's loss supplies.
fn v_trace(
    discount: Discount,
    episode: &Episode,
    values: &[f32],
    ratio: impl Fn(usize) -> f32,
    lambda: f32,
) -> [Vec<f32>; 2] {
    let (mut later, [mut advantages, mut changes]) = (0.0, [0; 2].map(|_| vec![0.0; episode.segments.len()]));
    for (skill, segment) in episode.segments.iter().enumerate().rev() {
        let onward = discount.across(episode, skill) * (values[skill + 1] + lambda * later);
        advantages[skill] = segment.reward + onward - values[skill];
        later = ratio(skill).min(1.0) * advantages[skill];
        changes[skill] = later;
    }
    [advantages, changes]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Ending;
    use crate::episode::tests::with_rewards;

    #[test]
    fn the_trace_is_the_papers_sum_and_on_policy_it_is_gae() {
        let (discount, values, ratios) =
            (Discount { per_step: 0.5 }, [3.0, 2.0, -1.0, 8.0], [0.5, 3.0, 0.25_f32]);
        let episode = Episode { ending: Ending::TimeLimit, ..with_rewards(&[1.0, 4.0, 2.0]) };
        let error =
            |t: usize| ratios[t].min(1.0) * (episode.segments[t].reward + 0.5 * values[t + 1] - values[t]);
        let carried =
            |from: usize, to: usize| (from..to).map(|i| 0.5 * 0.75 * ratios[i].min(1.0)).product::<f32>();
        let wanted: Vec<f32> = (0..3).map(|s| (s..3).map(|t| carried(s, t) * error(t)).sum()).collect();
        assert_eq!(v_trace(discount, &episode, &values, |skill| ratios[skill], 0.75)[1], wanted);
        assert_eq!(
            v_trace(discount, &episode, &values, |_| 1.0, 0.75)[0],
            discount.advantages(&episode, &values, 0.75)
        );
    }
}

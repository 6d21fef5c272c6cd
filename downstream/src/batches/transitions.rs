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
    /// If the policy learns toward other goals than the critics do, this is `now` with those.
    pub for_policy: Option<Inputs>,
    /// [rows, latent]
    pub z: Tensor,
    /// [rows], in units of the scale that was given.
    pub rewards: Tensor,
    /// [rows]: what the value of `next` is worth, which is 0 where an episode terminated.
    pub discounts: Tensor,
    /// Each row's [`Sampled::if_stopped`].
    pub if_stopped: Vec<f32>,
}

/// One row of a batch. Each observation comes with its count of skills used.
pub struct Sampled<'a> {
    pub now: (usize, Observation),
    pub next: (usize, Observation),
    pub z: &'a [f32],
    pub reward: f32,
    pub onward: f32,
    /// The return, had the episode been stopped after the first skill.
    pub if_stopped: f32,
}

impl<'a> Sampled<'a> {
    /// Lists an episode's skills one by one.
    pub fn all_of(episode: &'a StoredEpisode, discount: Discount) -> impl Iterator<Item = Self> {
        (0..episode.skills).map(move |skill| Self::new((episode, skill), 1, discount, 1.0))
    }

    /// Takes an episode and the number of one of its skills. `next` lies `n_step` skills ahead, or at the episode's
    /// end, and the reward is the discounted sum on the way, over `scale`.
    pub fn new(
        (episode, first): (&'a StoredEpisode, usize),
        n_step: usize,
        discount: Discount,
        scale: f32,
    ) -> Self {
        let end = episode.skills.min(first + n_step);
        let mut sum = 0.0;
        let mut onward = 1.0;
        for outcome in (first..end).map(|skill| episode.outcome(skill)) {
            sum += onward * outcome.reward;
            onward *= discount.for_steps(outcome.steps);
        }
        if end == episode.skills && !episode.is_truncated {
            onward = 0.0;
        }
        let [now, next] = [first, end].map(|skills| (skills, episode.observation(skills)));
        Self {
            now,
            next,
            z: episode.z.row(first),
            reward: sum / scale,
            onward,
            if_stopped: episode.outcome(first).reward / scale,
        }
    }
}

impl TransitionBatch {
    /// For a policy that remembers, the rows are whole episodes, end to end. The stream augments images.
    pub fn new(rows: &[Sampled], policy: &ZPolicy, stream: &mut Stream) -> Result<Self> {
        let [now, next] = match policy.remembers() {
            true => recalled(rows, policy, stream)?,
            false => [
                policy.encode(rows.iter().map(|row| (row.now.0, &row.now.1)), Some(stream))?,
                policy.encode(rows.iter().map(|row| (row.next.0, &row.next.1)), Some(stream))?,
            ],
        };
        Ok(Self {
            now,
            next: next.detach(),
            for_policy: None,
            if_stopped: rows.iter().map(|row| row.if_stopped).collect(),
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

/// Returns the inputs before and after each row, with what the policy would remember there by its present weights.
fn recalled(rows: &[Sampled], policy: &ZPolicy, stream: &mut Stream) -> Result<[Inputs; 2]> {
    let episodes = Vec::from_iter(rows.chunk_by(|_, row| row.now.0 > 0));
    let longest = episodes.iter().map(|rows| rows.len()).max().unwrap_or(0);
    // An episode's last observation is its padding too.
    let padded = (0..=longest).flat_map(|skill| {
        episodes.iter().map(move |rows| rows.get(skill).map_or(&rows[rows.len() - 1].next, |row| &row.now))
    });
    let all = policy.encode(padded.map(|(skills, observation)| (*skills, observation)), Some(stream))?;
    let all = policy.recall(all, episodes.len())?;
    let after = |skills: fn(&Sampled) -> usize| {
        let count = episodes.len();
        let cells = episodes
            .iter()
            .zip(0..)
            .flat_map(|(rows, episode)| rows.iter().map(move |row| (skills(row) * count) as u32 + episode));
        policy.select(&all, cells.collect())
    };
    Ok([after(|row| row.now.0)?, after(|row| row.next.0)?])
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
        let config = crate::policy::PolicyConfig { recurrent: false, ..Default::default() };
        let policy = ZPolicy::new(&config, &space, Latent::Continuous(1), 0, &Device::Cpu)?;
        let discount = Discount { per_step: 0.5, ..Discount::NONE };
        let store = crate::batches::Store::from_iter([&episode]);
        let rows =
            [0, 1, 2].map(|skill| Sampled::new((store.episodes().next().unwrap(), skill), 2, discount, 1.0));
        let batch = TransitionBatch::new(&rows, &policy, &mut Stream::new(0, "batch", 0))?;
        assert_eq!(to_host(&batch.next.features)?, [2.0, 3.0, 3.0]);
        assert_eq!(to_host(&batch.targets(&Tensor::new(&[100_f32; 3], &Device::Cpu)?)?)?, [28.0, 8.0, 8.0]);
        Ok(())
    }

    #[test]
    fn a_replayed_skill_has_the_memory_that_acting_would_have_had() -> Result<()> {
        let stream = &mut Stream::new(0, "episodes", 0);
        let episodes = [3, 1, 5].map(|skills| {
            let mut episode = with_rewards(&vec![0.0; skills]);
            for segment in &mut episode.segments {
                segment.observation.vector = stream.normals(2);
                segment.choice.z = vec![0.0];
            }
            episode.last.vector = stream.normals(2);
            episode
        });
        let store = crate::batches::Store::from_iter(&episodes);
        let rows =
            Vec::from_iter((0..9).map(|skill| Sampled::new(store.skill(skill), 2, Discount::NONE, 1.0)));
        let space = crate::policy::ObservationSpace { vector: 2, ..Default::default() };
        for memory in [None, Some(3)] {
            let config = crate::policy::PolicyConfig { memory, ..Default::default() };
            let policy = ZPolicy::new(&config, &space, Latent::Continuous(1), 0, &Device::Cpu)?;
            let mode = |inputs: &Inputs, memory: &mut [_]| {
                anyhow::Ok(to_host(&policy.forward(inputs, memory)?.z.mode()?)?)
            };
            let mut wanted = [Vec::new(), Vec::new()];
            for episode in &episodes {
                let mut memory = policy.initial_memory(1)?;
                let last = episode.segments.len();
                let act =
                    |skill| mode(&policy.encode([(skill, episode.observation(skill))], None)?, &mut memory);
                let acted = (0..=last).map(act).collect::<Result<Vec<_>>>()?.concat();
                wanted[0].extend(&acted[..last]);
                wanted[1].extend((0..last).map(|skill| acted[last.min(skill + 2)]));
            }
            let batch = TransitionBatch::new(&rows, &policy, stream)?;
            for (inputs, wanted) in [&batch.now, &batch.next].into_iter().zip(wanted) {
                let found = mode(inputs, &mut [])?;
                assert!(
                    found.iter().zip(&wanted).all(|(a, b): (_, &f32)| (a - b).abs() < 1e-6),
                    "{found:?} {wanted:?}"
                );
            }
        }
        Ok(())
    }
}

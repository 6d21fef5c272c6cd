//! The latest episodes, for learners that go over them again.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use zpolicy_kernels::{State, Stream};
use zpolicy_sim::{Placement, Split};

use crate::episode::{Choice, Ending, Episode, Segment, Situation};

/// It keeps what learners read: situations, z, labels, steps, rewards, and whether an end was a limit.
pub struct Replay {
    episodes: VecDeque<Episode>,
    /// In skills.
    capacity: usize,
}

impl Replay {
    pub fn new(capacity: usize) -> Self {
        Self { episodes: VecDeque::new(), capacity }
    }

    /// The oldest episodes make room, but never the newest one.
    pub fn add(&mut self, episodes: &[Episode]) {
        for episode in episodes {
            let mut kept = Episode { trace: None, ..episode.clone() };
            kept.segments.iter_mut().for_each(|segment| segment.corrections = Vec::new());
            self.episodes.push_back(kept);
        }
        let mut skills: usize = self.episodes.iter().map(|episode| episode.segments.len()).sum();
        while skills > self.capacity && self.episodes.len() > 1 {
            skills -= self.episodes.pop_front().map_or(0, |oldest| oldest.segments.len());
        }
    }

    pub fn episode(&self, stream: &mut Stream) -> &Episode {
        &self.episodes[stream.below(self.episodes.len())]
    }

    /// An episode, and the number of one of its skills.
    pub fn skill(&self, stream: &mut Stream) -> (&Episode, usize) {
        let episode = self.episode(stream);
        (episode, stream.below(episode.segments.len()))
    }

    pub fn save(&self) -> Result<State> {
        let (mut state, episodes) = (State::default(), || self.episodes.iter());
        let segments = || episodes().flat_map(|episode| &episode.segments);
        let situations = || {
            episodes()
                .flat_map(|episode| (0..=episode.segments.len()).map(|skills| episode.situation(skills)))
        };
        let mut put = |name: &str, rows: Vec<&[f32]>| match rows.first() {
            Some(first) if !first.is_empty() => state.put(name, &Tensor::new(rows, &Device::Cpu)?),
            _ => Ok(()),
        };
        let ends: Vec<_> = episodes()
            .map(|episode| [episode.segments.len() as f32, episode.ending.is_limit().into()])
            .collect();
        let outcomes: Vec<_> = segments().map(|segment| [segment.steps as f32, segment.reward]).collect();
        put("episodes", ends.iter().map(|row| &row[..]).collect())?;
        put("outcomes", outcomes.iter().map(|row| &row[..]).collect())?;
        put("observations", situations().map(|situation| &situation.observation[..]).collect())?;
        put("priors", situations().map(|situation| &situation.prior[..]).collect())?;
        put("z", segments().map(|segment| &segment.choice.z[..]).collect())?;
        put("labels", segments().map(|segment| &segment.choice.label[..]).collect())?;
        Ok(state)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        let rows = |name: &str| {
            anyhow::Ok(
                state.0.get(name).map(Tensor::to_vec2::<f32>).transpose()?.unwrap_or_default().into_iter(),
            )
        };
        let (mut outcomes, mut observations, mut priors) =
            (rows("outcomes")?, rows("observations")?, rows("priors")?);
        let (mut z, mut labels) = (rows("z")?, rows("labels")?);
        let mut situation = || Situation {
            observation: observations.next().unwrap_or_default(),
            prior: priors.next().unwrap_or_default(),
        };
        self.episodes.clear();
        for end in rows("episodes")? {
            let mut episode = Episode::new(Placement { split: Split::Val, episode: 0 });
            for outcome in outcomes.by_ref().take(end[0] as usize) {
                let choice = Choice {
                    z: z.next().unwrap_or_default(),
                    label: labels.next().unwrap_or_default(),
                    ..Choice::default()
                };
                let (steps, reward) = (outcome[0] as usize, outcome[1]);
                episode.segments.push(Segment {
                    situation: situation(),
                    choice,
                    steps,
                    reward,
                    ..Segment::default()
                });
            }
            (episode.last, episode.ending) =
                (situation(), if end[1] == 1.0 { Ending::TimeLimit } else { Ending::Terminal });
            ensure!(!episode.last.observation.is_empty(), "the replay buffer is incomplete");
            self.episodes.push_back(episode);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episode::tests::with_rewards;

    #[test]
    fn the_oldest_episodes_make_room() {
        let mut replay = Replay::new(4);
        let first_rewards = |replay: &Replay| {
            replay.episodes.iter().map(|episode| episode.segments[0].reward).collect::<Vec<_>>()
        };
        replay.add(&[&[1.0, 1.0][..], &[2.0, 2.0], &[3.0]].map(with_rewards));
        assert_eq!(first_rewards(&replay), [2.0, 3.0]);
        replay.add(&[with_rewards(&[4.0; 9])]);
        assert_eq!(first_rewards(&replay), [4.0]);
    }
}

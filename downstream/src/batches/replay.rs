//! The latest episodes, for learners that go over them again.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor, WithDType};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::{State, Stateful, Stream};
use zpolicy_sim::{Placement, Split};

use super::Hindsight;
use crate::episode::{Choice, Ending, Episode, Observation, Transition};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReplayConfig {
    /// The skills that the replay buffer keeps. Checkpoints hold them.
    #[schemars(range(min = 1, max = 2_000_000))]
    pub replay: usize,
    /// The skills in a gradient step.
    #[schemars(range(min = 1, max = 65536))]
    pub replay_batch: usize,
    /// Gradient steps after each batch of episodes.
    #[schemars(range(min = 1, max = 100_000))]
    pub gradient_steps: usize,
    /// The share of each gradient step that is drawn from the demonstrations, as skills that the task
    /// rewards. Checkpoints hold up to `learner.replay` of those too. `auto` is 0.25 if they have rewards
    /// and all the task's observations, and otherwise 0.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    pub demo_share: Option<f64>,
    /// Learn from the demonstrations alone for this long, before any simulator step. Each such update counts
    /// as `learner.batch` episodes. `auto` is the whole run for `bc` on your demonstrations, and otherwise 0.
    #[schemars(range(min = 0, max = 1_000_000_000_000_u64), extend("fixed" = true))]
    pub offline_episodes: Option<u64>,
}

impl Default for ReplayConfig {
    fn default() -> Self {
        Self {
            replay: 50_000,
            replay_batch: 128,
            gradient_steps: 48,
            demo_share: Some(0.0),
            offline_episodes: None,
        }
    }
}

/// It holds the policy's own episodes, and any demonstrations, which never make room.
pub struct ReplayBuffer {
    pub config: ReplayConfig,
    pub hindsight: Option<Hindsight>,
    own: Buffer,
    demonstrations: Buffer,
}

impl ReplayBuffer {
    pub fn new(config: ReplayConfig) -> Self {
        let [own, demonstrations] = [config.replay, usize::MAX].map(Buffer::new);
        Self { config, hindsight: None, own, demonstrations }
    }

    pub fn add(&mut self, episodes: &[Episode]) {
        self.own.add(episodes);
    }

    pub fn demonstrations(&self) -> impl Iterator<Item = &Episode> {
        self.demonstrations.episodes.iter()
    }

    pub fn add_demonstrations(&mut self, episodes: &[Episode]) {
        self.demonstrations.add(episodes);
    }

    /// Chooses the source of a batch's skill number `filled`. The demonstrations' share comes first.
    fn buffer(&self, filled: usize) -> &Buffer {
        let is_shown =
            (filled as f64) < self.config.demo_share.unwrap_or(0.0) * self.config.replay_batch as f64;
        if (is_shown || self.own.episodes.is_empty()) && !self.demonstrations.episodes.is_empty() {
            &self.demonstrations
        } else {
            &self.own
        }
    }

    /// Samples whole episodes, which hold at least a batch of skills.
    pub fn sample_episodes(&self, stream: &mut Stream) -> Vec<&Episode> {
        let (mut episodes, mut filled) = (Vec::new(), 0);
        while filled < self.config.replay_batch {
            let kept = &self.buffer(filled).episodes;
            let episode = &kept[stream.below(kept.len())];
            filled += episode.segments.len();
            episodes.push(episode);
        }
        episodes
    }

    /// Samples the skill for a batch's `row`, as an episode and the skill's number in it.
    pub fn sample_skill(&self, row: usize, stream: &mut Stream) -> (&Episode, usize) {
        self.buffer(row).skill(stream)
    }
}

impl Stateful for ReplayBuffer {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        state.nest(name, self.own.save()?);
        state.nest(&format!("{name}.demonstrations"), self.demonstrations.save()?);
        Ok(())
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        self.own.load(&state.part(name))?;
        self.demonstrations.load(&state.part(&format!("{name}.demonstrations")))
    }
}

/// It keeps what learners read: observations, z, labels, steps, rewards, and whether an end was a limit.
struct Buffer {
    episodes: VecDeque<Episode>,
    /// The cumulative number of skills at the end of each episode.
    ends: Vec<usize>,
    /// The most skills that the buffer holds.
    capacity: usize,
}

impl Buffer {
    fn new(capacity: usize) -> Self {
        Self { episodes: VecDeque::new(), ends: Vec::new(), capacity }
    }

    /// The oldest episodes make room, but never the newest one.
    fn add(&mut self, episodes: &[Episode]) {
        for episode in episodes {
            let mut kept = Episode { trace: None, info: Vec::new(), ..episode.clone() };
            kept.segments.iter_mut().for_each(|segment| segment.corrections = Vec::new());
            self.episodes.push_back(kept);
        }
        let mut skills: usize = self.episodes.iter().map(|episode| episode.segments.len()).sum();
        while skills > self.capacity && self.episodes.len() > 1 {
            skills -= self.episodes.pop_front().map_or(0, |oldest| oldest.segments.len());
        }
        self.count_skills();
    }

    fn count_skills(&mut self) {
        let end = |before: &mut usize, episode: &Episode| {
            *before += episode.segments.len();
            Some(*before)
        };
        self.ends = self.episodes.iter().scan(0, end).collect();
    }

    /// Samples a skill uniformly, whatever the length of its episode.
    fn skill(&self, stream: &mut Stream) -> (&Episode, usize) {
        let skill = stream.below(self.ends[self.ends.len() - 1]);
        let index = self.ends.partition_point(|&end| end <= skill);
        (&self.episodes[index], skill + self.episodes[index].segments.len() - self.ends[index])
    }

    fn save(&self) -> Result<State> {
        let (mut state, episodes) = (State::default(), || self.episodes.iter());
        let segments = || episodes().flat_map(|episode| &episode.segments);
        let seen = || {
            episodes()
                .flat_map(|episode| (0..=episode.segments.len()).map(|skills| episode.observation(skills)))
        };
        let end = |episode: &Episode| [episode.segments.len() as f32, episode.ending.is_truncated().into()];
        put_rows(&mut state, "episodes", episodes().map(end))?;
        put_rows(
            &mut state,
            "outcomes",
            segments().map(|segment| [segment.steps as f32, segment.reward, segment.bonus]),
        )?;
        put_rows(&mut state, "observations", seen().map(|observation| &observation.vector))?;
        put_rows(&mut state, "images", seen().map(|observation| &observation.images))?;
        put_rows(&mut state, "tokens", seen().map(|observation| &observation.tokens))?;
        put_rows(&mut state, "priors", seen().map(|observation| &observation.prior))?;
        put_rows(&mut state, "states", seen().map(|observation| &observation.state))?;
        put_rows(&mut state, "z", segments().map(|segment| &segment.choice.z))?;
        put_rows(&mut state, "labels", segments().map(|segment| &segment.choice.label))?;
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        let (mut outcomes, mut z, mut labels) =
            (rows::<f32>(state, "outcomes")?, rows(state, "z")?, rows(state, "labels")?);
        let (mut vectors, mut priors) = (rows(state, "observations")?, rows(state, "priors")?);
        let (mut images, mut tokens) = (rows(state, "images")?, rows(state, "tokens")?);
        let mut states = rows(state, "states")?;
        ensure!(
            vectors.len().max(images.len()) == outcomes.len() + rows::<f32>(state, "episodes")?.len(),
            "the replay buffer is incomplete"
        );
        let mut observation = || Observation {
            state: states.next().unwrap_or_default(),
            vector: vectors.next().unwrap_or_default(),
            images: images.next().unwrap_or_default(),
            tokens: tokens.next().unwrap_or_default(),
            prior: priors.next().unwrap_or_default(),
        };
        self.episodes.clear();
        for end in rows::<f32>(state, "episodes")? {
            let mut episode = Episode::new(Placement { split: Split::Val, episode: 0 });
            for outcome in outcomes.by_ref().take(end[0] as usize) {
                let choice = Choice {
                    z: z.next().unwrap_or_default(),
                    label: labels.next().unwrap_or_default(),
                    ..Choice::default()
                };
                let (steps, reward) = (outcome[0] as usize, outcome[1]);
                episode.segments.push(Transition {
                    observation: observation(),
                    choice,
                    steps,
                    reward,
                    bonus: outcome.get(2).copied().unwrap_or(0.0),
                    ..Transition::default()
                });
            }
            (episode.last, episode.ending) =
                (observation(), if end[1] == 1.0 { Ending::TimeLimit } else { Ending::Terminal });
            self.episodes.push_back(episode);
        }
        self.count_skills();
        Ok(())
    }
}

/// Stores rows of one width as a matrix, unless it would be empty.
fn put_rows<T: WithDType>(
    state: &mut State,
    name: &str,
    rows: impl Iterator<Item = impl AsRef<[T]>>,
) -> Result<()> {
    let mut values = Vec::new();
    let count = rows.map(|row| values.extend_from_slice(row.as_ref())).count();
    if values.is_empty() {
        Ok(())
    } else {
        state.put(name, &Tensor::from_vec(values, (count, ()), &Device::Cpu)?)
    }
}

fn rows<T: WithDType>(state: &State, name: &str) -> Result<std::vec::IntoIter<Vec<T>>> {
    Ok(state.0.get(name).map(Tensor::to_vec2).transpose()?.unwrap_or_default().into_iter())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episode::tests::with_rewards;

    #[test]
    fn the_oldest_episodes_make_room() {
        let mut replay = Buffer::new(4);
        let first_rewards = |replay: &Buffer| {
            replay.episodes.iter().map(|episode| episode.segments[0].reward).collect::<Vec<_>>()
        };
        replay.add(&[&[1.0, 1.0][..], &[2.0, 2.0], &[3.0]].map(with_rewards));
        assert_eq!(first_rewards(&replay), [2.0, 3.0]);
        replay.add(&[with_rewards(&[4.0; 9])]);
        assert_eq!(first_rewards(&replay), [4.0]);
    }

    #[test]
    fn every_skill_is_as_likely_and_demonstrations_get_their_share() {
        let mut replay = ReplayBuffer::new(ReplayConfig {
            demo_share: Some(0.25),
            replay_batch: 4000,
            ..ReplayConfig::default()
        });
        replay.add(&[&[0.0][..], &[1.0, 2.0]].map(with_rewards));
        replay.add_demonstrations(&[with_rewards(&[3.0])]);
        let mut counts = [0_usize; 4];
        let stream = &mut Stream::new(0, "replay", 0);
        for (episode, skill) in (0..replay.config.replay_batch).map(|row| replay.sample_skill(row, stream)) {
            counts[episode.segments[skill].reward as usize] += 1;
        }
        assert!(counts[3] == 1000 && counts.iter().all(|count| count.abs_diff(1000) < 80), "{counts:?}");
    }
}

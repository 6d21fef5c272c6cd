//! The latest episodes, for learners that go over them again.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use zpolicy_kernels::{State, Stream};
use zpolicy_sim::{Placement, Split};

use super::LearnerConfig;
use crate::episode::{Choice, Ending, Episode, Segment, Situation};

/// The policy's own episodes, and any demonstrations, which never make room.
pub struct Replay {
    own: Buffer,
    demonstrations: Buffer,
    demo_share: f64,
}

impl Replay {
    pub fn new(config: &LearnerConfig) -> Self {
        let [own, demonstrations] = [config.replay, usize::MAX].map(Buffer::new);
        Self { own, demonstrations, demo_share: config.demo_share }
    }

    pub fn add(&mut self, episodes: &[Episode]) {
        self.own.add(episodes);
    }

    pub fn add_demonstrations(&mut self, episodes: &[Episode]) {
        self.demonstrations.add(episodes);
    }

    /// For the skill at `filled` of a batch's `size`. The demonstrations' share comes first.
    fn buffer(&self, filled: usize, size: usize) -> &Buffer {
        let is_shown =
            (filled as f64) < self.demo_share * size as f64 && !self.demonstrations.episodes.is_empty();
        if is_shown { &self.demonstrations } else { &self.own }
    }

    /// Whole episodes, which hold at least `size` skills.
    pub fn episodes(&self, size: usize, stream: &mut Stream) -> Vec<&Episode> {
        let (mut episodes, mut filled) = (Vec::new(), 0);
        while filled < size {
            let kept = &self.buffer(filled, size).episodes;
            let episode = &kept[stream.below(kept.len())];
            filled += episode.segments.len();
            episodes.push(episode);
        }
        episodes
    }

    /// Each is an episode, and the number of one of its skills.
    pub fn skills(&self, size: usize, stream: &mut Stream) -> Vec<(&Episode, usize)> {
        (0..size).map(|filled| self.buffer(filled, size).skill(stream)).collect()
    }

    pub fn save(&self) -> Result<State> {
        let mut state = self.own.save()?;
        state.nest("demonstrations", self.demonstrations.save()?);
        Ok(state)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        self.own.load(state)?;
        self.demonstrations.load(&state.part("demonstrations"))
    }
}

/// It keeps what learners read: situations, z, labels, steps, rewards, and whether an end was a limit.
struct Buffer {
    episodes: VecDeque<Episode>,
    /// For each episode, the skills in it and in those before it.
    ends: Vec<usize>,
    /// In skills.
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

    /// Every skill is as likely, however long its episode.
    fn skill(&self, stream: &mut Stream) -> (&Episode, usize) {
        let skill = stream.below(self.ends[self.ends.len() - 1]);
        let index = self.ends.partition_point(|&end| end <= skill);
        (&self.episodes[index], skill + self.episodes[index].segments.len() - self.ends[index])
    }

    fn save(&self) -> Result<State> {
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

    fn load(&mut self, state: &State) -> Result<()> {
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
        self.count_skills();
        Ok(())
    }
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
        let mut replay = Replay::new(&LearnerConfig { demo_share: 0.25, ..LearnerConfig::default() });
        replay.add(&[&[0.0][..], &[1.0, 2.0]].map(with_rewards));
        replay.add_demonstrations(&[with_rewards(&[3.0])]);
        let mut counts = [0_usize; 4];
        for (episode, skill) in replay.skills(4000, &mut Stream::new(0, "replay", 0)) {
            counts[episode.segments[skill].reward as usize] += 1;
        }
        assert!(counts[3] == 1000 && counts.iter().all(|count| count.abs_diff(1000) < 80), "{counts:?}");
    }
}

//! Episodes in flat arrays. It keeps what learners read: observations, z, labels, steps, rewards, and whether an end
//! was a limit.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Result, ensure};
use zpolicy_kernels::{State, Stream};

use super::table::Table;
use crate::episode::{Choice, Ending, Episode, Observation, Transition};

#[derive(Default)]
pub struct Store {
    episodes: VecDeque<Bounds>,
    /// These have a row for each skill, and one more for each episode.
    vectors: Table<f32>,
    images: Table<u8>,
    tokens: Table<u32>,
    priors: Table<f32>,
    states: Table<f32>,
    /// These have a row for each skill. Without labels, a skill's label is its z.
    z: Table<f32>,
    labels: Table<f32>,
    /// A row is a skill's steps, its reward, and the part of that which is a bonus.
    outcomes: Table<f32>,
}

/// Where an episode's rows lie.
#[derive(Clone, Copy, Default)]
struct Bounds {
    first_skill: usize,
    first_observation: usize,
    skills: usize,
    is_truncated: bool,
}

impl Bounds {
    fn end_skill(self) -> usize {
        self.first_skill + self.skills
    }

    fn end_observation(self) -> usize {
        self.first_observation + self.skills + 1
    }
}

#[derive(Clone, Copy)]
pub struct StoredEpisode<'a> {
    store: &'a Store,
    bounds: Bounds,
}

pub struct Outcome {
    pub steps: usize,
    pub reward: f32,
    pub bonus: f32,
}

impl Store {
    pub fn add(&mut self, episode: &Episode) {
        // The state after a stop is known, so the episode shows what going on was worth too.
        self.add_bounds(episode.segments.len(), episode.ending != Ending::Terminal);
        for Observation { vector, images, tokens, prior, state } in
            episode.observations().chain([&episode.last])
        {
            self.vectors.push(vector);
            self.images.push(images);
            self.tokens.push(tokens);
            self.priors.push(prior);
            self.states.push(state);
        }
        for segment in &episode.segments {
            self.z.push(&segment.choice.z);
            self.labels.push(&segment.choice.label);
            self.outcomes.push(&[segment.steps as f32, segment.reward, segment.bonus]);
        }
    }

    fn add_bounds(&mut self, skills: usize, is_truncated: bool) {
        let last = self.episodes.back();
        self.episodes.push_back(Bounds {
            first_skill: last.map_or(0, |last| last.end_skill()),
            first_observation: last.map_or(0, |last| last.end_observation()),
            skills,
            is_truncated,
        });
    }

    /// The oldest episodes make room, but never the newest one.
    pub fn keep_latest(&mut self, skills: usize) {
        while self.skills().len() > skills && self.episodes.len() > 1 {
            self.episodes.pop_front();
        }
        let first = self.episodes.front().copied().unwrap_or_default();
        for table in [&mut self.vectors, &mut self.priors, &mut self.states] {
            table.drop_before(first.first_observation);
        }
        self.images.drop_before(first.first_observation);
        self.tokens.drop_before(first.first_observation);
        for table in [&mut self.z, &mut self.labels, &mut self.outcomes] {
            table.drop_before(first.first_skill);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.episodes.is_empty()
    }

    pub fn skills(&self) -> Range<usize> {
        let ends = self.episodes.front().zip(self.episodes.back());
        ends.map_or(0..0, |(first, last)| first.first_skill..last.end_skill())
    }

    pub fn episodes(&self) -> impl Iterator<Item = StoredEpisode<'_>> {
        self.episodes.iter().map(|&bounds| StoredEpisode { store: self, bounds })
    }

    pub fn sample_episode(&self, stream: &mut Stream) -> StoredEpisode<'_> {
        StoredEpisode { store: self, bounds: self.episodes[stream.below(self.episodes.len())] }
    }

    /// Returns the episode of one of its skills, which are counted from its oldest, and the skill's number in that.
    pub fn skill(&self, number: usize) -> (StoredEpisode<'_>, usize) {
        let skill = self.skills().start + number;
        let bounds = self.episodes[self.episodes.partition_point(|bounds| bounds.end_skill() <= skill)];
        (StoredEpisode { store: self, bounds }, skill - bounds.first_skill)
    }

    /// Cuts the episodes into runs of about this many bytes.
    pub fn parts(&self, bytes: usize) -> Vec<Range<usize>> {
        let floats = [&self.vectors, &self.priors, &self.states, &self.z, &self.labels, &self.outcomes];
        let row_bytes = floats.iter().map(|table| table.row_bytes()).sum::<usize>()
            + self.images.row_bytes()
            + self.tokens.row_bytes();
        let part = |episode: usize| self.episodes[episode].first_observation * row_bytes / bytes;
        let numbers = Vec::from_iter(0..self.episodes.len());
        numbers.chunk_by(|&a, &b| part(a) == part(b)).map(|run| run[0]..run[0] + run.len()).collect()
    }

    pub fn save(&self) -> Result<State> {
        self.save_part(0..self.episodes.len())
    }

    pub fn save_part(&self, episodes: Range<usize>) -> Result<State> {
        let mut state = State::default();
        let Some(last) = episodes.clone().last() else { return Ok(state) };
        let [first, last] = [episodes.start, last].map(|episode| self.episodes[episode]);
        let mut ends = Table::default();
        for bounds in self.episodes.range(episodes.clone()) {
            ends.push(&[bounds.skills as f32, bounds.is_truncated.into()]);
        }
        ends.save("episodes", 0..episodes.len(), &mut state)?;
        let seen = first.first_observation..last.end_observation();
        self.images.save("images", seen.clone(), &mut state)?;
        self.tokens.save("tokens", seen.clone(), &mut state)?;
        for (name, table) in
            [("observations", &self.vectors), ("priors", &self.priors), ("states", &self.states)]
        {
            table.save(name, seen.clone(), &mut state)?;
        }
        for (name, table) in [("z", &self.z), ("labels", &self.labels), ("outcomes", &self.outcomes)] {
            table.save(name, first.first_skill..last.end_skill(), &mut state)?;
        }
        Ok(state)
    }

    /// Adds the episodes that were saved.
    pub fn append(&mut self, state: &State) -> Result<()> {
        let read = |name: &str| state.0.get(name).map_or(Ok(Vec::new()), |rows| rows.to_vec2::<f32>());
        let ends = read("episodes")?;
        ensure!(ends.iter().all(|end| end.len() == 2), "the replay buffer is incomplete");
        ends.iter().for_each(|end| self.add_bounds(end[0] as usize, end[1] == 1.0));
        let skills: usize = ends.iter().map(|end| end[0] as usize).sum();
        let outcomes = read("outcomes")?;
        for outcome in &outcomes {
            // Earlier formats have no bonus.
            self.outcomes.push(&[0, 1, 2].map(|column| outcome.get(column).copied().unwrap_or(0.0)));
        }
        let per_skill = [self.z.append("z", state)?, self.labels.append("labels", state)?];
        let per_observation = [
            self.vectors.append("observations", state)?,
            self.images.append("images", state)?,
            self.tokens.append("tokens", state)?,
            self.priors.append("priors", state)?,
            self.states.append("states", state)?,
        ];
        ensure!(
            outcomes.len() == skills
                && per_skill.iter().all(|rows| [0, skills].contains(rows))
                && per_observation.iter().all(|rows| [0, skills + ends.len()].contains(rows)),
            "the replay buffer is incomplete"
        );
        Ok(())
    }
}

impl<'a> StoredEpisode<'a> {
    pub fn skills(self) -> usize {
        self.bounds.skills
    }

    pub fn is_truncated(self) -> bool {
        self.bounds.is_truncated
    }

    /// Returns the vector of the observation after `skills` skills.
    pub fn vector(self, skills: usize) -> &'a [f32] {
        self.store.vectors.row(self.bounds.first_observation + skills)
    }

    pub fn observation(self, skills: usize) -> Observation {
        let row = self.bounds.first_observation + skills;
        Observation {
            vector: self.store.vectors.row(row).to_vec(),
            images: self.store.images.row(row).to_vec(),
            tokens: self.store.tokens.row(row).to_vec(),
            prior: self.store.priors.row(row).to_vec(),
            state: self.store.states.row(row).to_vec(),
        }
    }

    pub fn z(self, skill: usize) -> &'a [f32] {
        self.store.z.row(self.bounds.first_skill + skill)
    }

    pub fn outcome(self, skill: usize) -> Outcome {
        let row = self.store.outcomes.row(self.bounds.first_skill + skill);
        Outcome { steps: row[0] as usize, reward: row[1], bonus: row[2] }
    }

    /// Copies it out, for a learner that reads whole sequences.
    pub fn to_episode(self) -> Episode {
        let segment = |skill: usize| {
            let Outcome { steps, reward, bonus } = self.outcome(skill);
            let label = self.store.labels.row(self.bounds.first_skill + skill);
            let label = if label.is_empty() { self.z(skill) } else { label };
            Transition {
                observation: self.observation(skill),
                choice: Choice { z: self.z(skill).to_vec(), label: label.to_vec(), ..Choice::default() },
                steps,
                reward,
                bonus,
                ..Transition::default()
            }
        };
        Episode {
            segments: (0..self.skills()).map(segment).collect(),
            last: self.observation(self.skills()),
            ending: if self.is_truncated() { Ending::TimeLimit } else { Ending::Terminal },
            ..Episode::default()
        }
    }
}

impl<'a> FromIterator<&'a Episode> for Store {
    fn from_iter<I: IntoIterator<Item = &'a Episode>>(episodes: I) -> Self {
        let mut store = Self::default();
        episodes.into_iter().for_each(|episode| store.add(episode));
        store
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episode::tests::with_rewards;

    fn first_rewards(store: &Store) -> Vec<f32> {
        store.episodes().map(|episode| episode.outcome(0).reward).collect()
    }

    #[test]
    fn the_oldest_episodes_make_room() {
        let mut store = Store::from_iter(&[&[1.0, 1.0][..], &[2.0, 2.0], &[3.0]].map(with_rewards));
        store.keep_latest(4);
        assert_eq!(first_rewards(&store), [2.0, 3.0]);
        store.add(&with_rewards(&[4.0; 9]));
        store.keep_latest(4);
        assert_eq!(first_rewards(&store), [4.0]);
    }

    #[test]
    fn what_is_saved_in_parts_comes_back_whole() {
        let stream = &mut Stream::new(0, "episodes", 0);
        let episode = |_| {
            let mut episode =
                with_rewards(&Vec::from_iter((0..1 + stream.below(9)).map(|_| stream.normal())));
            let mut observation = || Observation {
                vector: vec![stream.normal(); 3],
                images: vec![stream.below(256) as u8; 5],
                ..Observation::default()
            };
            for segment in &mut episode.segments {
                segment.observation = observation();
                segment.choice = Choice { z: vec![segment.reward], label: vec![1.0], ..Choice::default() };
                segment.undiscounted_reward = 0.0;
            }
            episode.last = observation();
            episode.ending = [Ending::Terminal, Ending::TimeLimit][stream.below(2)];
            episode
        };
        let episodes = Vec::from_iter((0..40).map(episode));
        let store = Store::from_iter(&episodes);
        let mut copy = Store::default();
        assert!(store.parts(1000).len() > 5);
        store.parts(1000).into_iter().for_each(|part| copy.append(&store.save_part(part).unwrap()).unwrap());
        assert_eq!(Vec::from_iter(copy.episodes().map(StoredEpisode::to_episode)), episodes);
    }
}

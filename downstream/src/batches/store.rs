//! Episodes in flat arrays. It keeps what learners read: observations, choices, steps, rewards, and how each
//! ended. Each episode has arrays of its own, so the store grows and shrinks without a copy.

use std::collections::VecDeque;
use std::ops::{Range, RangeBounds};

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor, WithDType};
use itertools::izip;
use zpolicy_kernels::{State, Stream};

use crate::episode::{Choice, Ending, Episode, Observation, Transition};

#[derive(Default)]
pub struct Store {
    episodes: VecDeque<StoredEpisode>,
    /// It counts all the skills that were ever added.
    added: usize,
}

pub struct StoredEpisode {
    /// This many skills were added before it.
    first_skill: usize,
    pub skills: usize,
    pub is_truncated: bool,
    pub is_success: bool,
    /// These have a row for each skill, and one more.
    pub vectors: Rows<f32>,
    images: Rows<u8>,
    tokens: Rows<u32>,
    priors: Rows<f32>,
    states: Rows<f32>,
    pub contexts: Rows<f32>,
    pub proposals: Rows<f32>,
    /// These have a row for each skill. Without labels, a skill's label is its z.
    pub z: Rows<f32>,
    labels: Rows<f32>,
    pub segments: Rows<f32>,
    /// A row is a skill's steps, its reward, the part of that which is a bonus, and 1 if a person took over.
    outcomes: Rows<f32>,
}

/// A matrix, whose width may be 0.
pub struct Rows<T> {
    width: usize,
    values: Vec<T>,
}

impl<T: Copy> Rows<T> {
    fn of<R>(records: &[R], row: impl Fn(&R) -> &[T]) -> Self {
        let rows = Vec::from_iter(records.iter().map(row));
        Self { width: rows.first().map_or(0, |row| row.len()), values: rows.concat() }
    }

    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.width..][..self.width]
    }
}

pub struct Outcome {
    pub steps: usize,
    pub reward: f32,
    pub bonus: f32,
    pub was_overridden: bool,
}

impl Store {
    pub fn add(&mut self, episode: &Episode) {
        let seen = Vec::from_iter(episode.observations().chain([&episode.last]));
        let skills = &episode.segments;
        let outcomes = skills.iter().flat_map(|skill| {
            [skill.steps as f32, skill.reward, skill.bonus, skill.choice.was_overridden.into()]
        });
        self.episodes.push_back(StoredEpisode {
            first_skill: self.added,
            skills: skills.len(),
            // The state after a stop is known, so the episode shows what going on was worth too.
            is_truncated: episode.ending != Ending::Terminal,
            is_success: episode.success,
            vectors: Rows::of(&seen, |seen| &seen.vector),
            images: Rows::of(&seen, |seen| &seen.images),
            tokens: Rows::of(&seen, |seen| &seen.tokens),
            priors: Rows::of(&seen, |seen| &seen.prior),
            states: Rows::of(&seen, |seen| &seen.state),
            contexts: Rows::of(&seen, |seen| &seen.context),
            proposals: Rows::of(&seen, |seen| &seen.proposals),
            segments: Rows::of(skills, |skill| &skill.choice.segment),
            z: Rows::of(skills, |skill| &skill.choice.z),
            labels: Rows::of(skills, |skill| &skill.choice.label),
            outcomes: Rows { width: 4, values: outcomes.collect() },
        });
        self.added += skills.len();
    }

    /// The oldest episodes make room, but never the newest one.
    pub fn keep_latest(&mut self, skills: usize) {
        while self.skills() > skills && self.episodes.len() > 1 {
            self.episodes.pop_front();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.episodes.is_empty()
    }

    pub fn skills(&self) -> usize {
        self.episodes.front().map_or(0, |oldest| self.added - oldest.first_skill)
    }

    pub fn episodes(&self) -> impl DoubleEndedIterator<Item = &StoredEpisode> {
        self.episodes.iter()
    }

    pub fn episodes_mut(&mut self) -> impl Iterator<Item = &mut StoredEpisode> {
        self.episodes.iter_mut()
    }

    pub fn episode(&self, number: usize) -> &StoredEpisode {
        &self.episodes[number]
    }

    pub fn sample_episode(&self, stream: &mut Stream) -> &StoredEpisode {
        &self.episodes[stream.below(self.episodes.len())]
    }

    /// Returns the episode of one of its skills, which are counted from its oldest, and the skill's number in that.
    pub fn skill(&self, number: usize) -> (&StoredEpisode, usize) {
        let skill = self.episodes[0].first_skill + number;
        let episode = &self.episodes[self.episodes.partition_point(|own| own.first_skill <= skill) - 1];
        (episode, skill - episode.first_skill)
    }

    /// Cuts the episodes into runs of roughly this many bytes.
    pub fn parts(&self, bytes: usize) -> Vec<Range<usize>> {
        let size = |own: &StoredEpisode| {
            let floats = [
                &own.vectors,
                &own.priors,
                &own.states,
                &own.contexts,
                &own.proposals,
                &own.z,
                &own.segments,
                &own.outcomes,
            ];
            own.images.values.len() + floats.map(|rows| size_of_val(&rows.values[..])).iter().sum::<usize>()
        };
        let count = self.episodes.len();
        let length = (count * bytes).div_ceil(self.episodes().map(size).sum::<usize>().max(1)).max(1);
        (0..count).step_by(length).map(|first| first..count.min(first + length)).collect()
    }

    pub fn save(&self, episodes: impl RangeBounds<usize>) -> Result<State> {
        let episodes = &Vec::from_iter(self.episodes.range(episodes));
        let end = |own: &&StoredEpisode| [own.skills as f32, own.is_truncated.into(), own.is_success.into()];
        let ends = Vec::from_iter(episodes.iter().map(end));
        let matrices = [
            ("episodes", stacked(&[&Rows::of(&ends, |end| end)], |rows| rows)?),
            ("observations", stacked(episodes, |own| &own.vectors)?),
            ("images", stacked(episodes, |own| &own.images)?),
            ("tokens", stacked(episodes, |own| &own.tokens)?),
            ("priors", stacked(episodes, |own| &own.priors)?),
            ("states", stacked(episodes, |own| &own.states)?),
            ("contexts", stacked(episodes, |own| &own.contexts)?),
            ("proposals", stacked(episodes, |own| &own.proposals)?),
            ("segments", stacked(episodes, |own| &own.segments)?),
            ("z", stacked(episodes, |own| &own.z)?),
            ("labels", stacked(episodes, |own| &own.labels)?),
            ("outcomes", stacked(episodes, |own| &own.outcomes)?),
        ];
        Ok(State(matrices.into_iter().filter_map(|(name, matrix)| Some((name.into(), matrix?))).collect()))
    }

    /// Adds the episodes that were saved.
    pub fn append(&mut self, state: &State) -> Result<()> {
        let Some(ends) = state.0.get("episodes") else { return Ok(()) };
        let ends = ends.to_vec2::<f32>()?;
        let is_whole = state.0.contains_key("outcomes") && ends.iter().all(|end| end.len() >= 2);
        ensure!(is_whole, "the replay buffer is incomplete");
        let skills: usize = ends.iter().map(|end| end[0] as usize).sum();
        let count = skills + ends.len();
        let mut seen = izip!(
            rows(state, "observations", count)?,
            rows(state, "images", count)?,
            rows(state, "tokens", count)?,
            rows(state, "priors", count)?,
            rows(state, "states", count)?,
            rows(state, "contexts", count)?,
            rows(state, "proposals", count)?,
        )
        .map(|(vector, images, tokens, prior, state, context, proposals)| Observation {
            plan: Vec::new(),
            out_of_reach: Vec::new(),
            vector,
            images,
            tokens,
            prior,
            state,
            context,
            proposals,
        });
        let choices = izip!(
            rows(state, "z", skills)?,
            rows(state, "labels", skills)?,
            rows(state, "segments", skills)?
        )
        .map(|(z, label, segment)| Choice { z, label, segment, ..Choice::default() });
        let mut skills = choices.zip(rows(state, "outcomes", skills)?);
        for end in ends {
            let taken = skills.by_ref().take(end[0] as usize).zip(&mut seen);
            let segments = taken.map(|((choice, outcome), seen)| transition(seen, choice, &outcome));
            let segments = segments.collect();
            // Earlier formats do not say which episodes succeeded.
            let success = end.get(2) == Some(&1.0);
            self.add(&Episode {
                success,
                ..episode(segments, seen.next().unwrap_or_default(), end[1] == 1.0)
            });
        }
        Ok(())
    }
}

/// Joins the rows of all the `parts` into one matrix, unless it would be empty.
fn stacked<P, T: WithDType>(parts: &[&P], rows: fn(&P) -> &Rows<T>) -> Result<Option<Tensor>> {
    let values = Vec::from_iter(parts.iter().map(|part| &rows(part).values[..])).concat();
    let width = parts.iter().map(|part| rows(part).width).max().filter(|_| !values.is_empty());
    Ok(width.map(|width| Tensor::from_vec(values, ((), width), &Device::Cpu)).transpose()?)
}

/// Reads a matrix of `count` rows, which are empty if it was not stored.
fn rows<T: WithDType>(state: &State, name: &str, count: usize) -> Result<Vec<Vec<T>>> {
    let rows = state.0.get(name).map_or_else(|| Ok(vec![Vec::new(); count]), Tensor::to_vec2)?;
    ensure!(rows.len() == count, "the replay buffer is incomplete");
    Ok(rows)
}

fn transition(observation: Observation, choice: Choice, outcome: &[f32]) -> Transition {
    // Earlier formats have fewer columns.
    let [steps, reward, bonus, overridden] =
        std::array::from_fn(|column| outcome.get(column).copied().unwrap_or(0.0));
    let choice = Choice { was_overridden: overridden == 1.0, ..choice };
    Transition { observation, choice, steps: steps as usize, reward, bonus, ..Transition::default() }
}

fn episode(segments: Vec<Transition>, last: Observation, is_truncated: bool) -> Episode {
    let ending = if is_truncated { Ending::TimeLimit } else { Ending::Terminal };
    Episode { segments, last, ending, ..Episode::default() }
}

impl StoredEpisode {
    /// Returns the observation after `skills` skills.
    pub fn observation(&self, skills: usize) -> Observation {
        Observation {
            vector: self.vectors.row(skills).to_vec(),
            images: self.images.row(skills).to_vec(),
            tokens: self.tokens.row(skills).to_vec(),
            prior: self.priors.row(skills).to_vec(),
            state: self.states.row(skills).to_vec(),
            // Whoever needs an editor's parts reads them in place.
            ..Observation::default()
        }
    }

    pub fn outcome(&self, skill: usize) -> Outcome {
        let row = self.outcomes.row(skill);
        Outcome { steps: row[0] as usize, reward: row[1], bonus: row[2], was_overridden: row[3] == 1.0 }
    }

    /// Takes a reward for each skill, and counts what that adds as a bonus.
    pub fn replace_rewards(&mut self, rewards: &[f32]) {
        for (row, &reward) in self.outcomes.values.chunks_exact_mut(self.outcomes.width).zip(rewards) {
            row[2] += reward - row[1];
            row[1] = reward;
        }
    }

    /// Copies it out, for a learner that reads whole sequences.
    pub fn to_episode(&self) -> Episode {
        let labels = if self.labels.width == 0 { &self.z } else { &self.labels };
        let segment = |skill| {
            let [z, label] = [&self.z, labels].map(|rows| rows.row(skill).to_vec());
            transition(
                self.observation(skill),
                Choice { z, label, ..Choice::default() },
                self.outcomes.row(skill),
            )
        };
        episode((0..self.skills).map(segment).collect(), self.observation(self.skills), self.is_truncated)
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
        let skill = |number| store.skill(number).0.outcome(store.skill(number).1).reward;
        assert_eq!((store.skills(), [0, 1, 2].map(skill)), (3, [2.0, 2.0, 3.0]));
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
                segment.choice.was_overridden = segment.reward > 0.0;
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
        store.parts(1000).into_iter().for_each(|part| copy.append(&store.save(part).unwrap()).unwrap());
        assert_eq!(Vec::from_iter(copy.episodes().map(StoredEpisode::to_episode)), episodes);
    }
}

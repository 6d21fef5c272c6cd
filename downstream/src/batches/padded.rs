//! A batch laid out as [skills, episodes], padded where an episode has ended.

use anyhow::Result;
use candle_core::{Device, Tensor};
use zpolicy_kernels::Stream;
use zpolicy_kernels::fused::stop_head;

use crate::distributed::ProcessGroup;
use crate::episode::{Choice, Episode, Observation, Transition};
use crate::policy::{Heads, Inputs, ZPolicy};

pub struct PaddedBatch<'a> {
    pub skills: usize,
    pub episodes: usize,
    /// The cells run skill by skill, and padding is `None`.
    pub cells: Vec<Option<&'a Transition>>,
    device: &'a Device,
    group: &'a ProcessGroup,
}

impl<'a> PaddedBatch<'a> {
    pub fn new(episodes: impl IntoIterator<Item = &'a Episode>, device: &'a Device) -> Self {
        let episodes = Vec::from_iter(episodes);
        let skills = episodes.iter().map(|episode| episode.segments.len()).max().unwrap_or(0);
        let cells =
            (0..skills).flat_map(|skill| episodes.iter().map(move |episode| episode.segments.get(skill)));
        Self {
            skills,
            episodes: episodes.len(),
            cells: cells.collect(),
            device,
            group: ProcessGroup::alone(),
        }
    }

    /// Makes it this rank's share of a larger batch.
    pub fn shared_by(self, group: &'a ProcessGroup) -> Self {
        Self { group, ..self }
    }

    /// For each skill that any rank has reached, returns the sum of `values` over every rank's episodes,
    /// and how many those are.
    pub fn totals(&self, values: impl Fn(usize) -> f32) -> Vec<[f32; 2]> {
        let total = |skill: usize| {
            let used = (skill * self.episodes..(skill + 1) * self.episodes)
                .filter(|&cell| self.cells[cell].is_some());
            [used.clone().map(&values).sum(), used.count() as f32]
        };
        self.group.sum_by_skill((0..self.skills).map(total).collect())
    }

    /// Returns this batch's share of the episodes of every rank's.
    pub fn share_of_episodes(&self) -> f64 {
        self.episodes as f64 / self.group.batch_or(self.episodes) as f64
    }

    /// Takes [`Self::mean`] over every rank's cells.
    pub fn shared_mean(&self, values: impl IntoIterator<Item = f32>) -> f64 {
        self.group.mean(self.mean(values), self.used())
    }

    /// Counts the cells that are not padding.
    pub fn used(&self) -> usize {
        self.cells.iter().flatten().count()
    }

    /// Returns one number for each cell, and 0 for padding.
    pub fn numbers(&self, read: impl Fn(&Transition) -> f32) -> Vec<f32> {
        self.cells.iter().map(|cell| cell.map_or(0.0, &read)).collect()
    }

    /// Returns those numbers as a tensor [cells].
    pub fn tensor(&self, read: impl Fn(&Transition) -> f32) -> Result<Tensor> {
        Ok(Tensor::new(self.numbers(read), self.device)?)
    }

    /// Builds [cells] from an episode's number in this batch and a skill's number in that episode.
    pub fn per_cell(&self, read: impl Fn(usize, usize) -> f32) -> Result<Tensor> {
        Ok(Tensor::new(self.numbers_per_cell(read), self.device)?)
    }

    pub fn numbers_per_cell(&self, read: impl Fn(usize, usize) -> f32) -> Vec<f32> {
        let number = |(index, cell): (usize, &Option<_>)| {
            cell.map_or(0.0, |_| read(index % self.episodes, index / self.episodes))
        };
        self.cells.iter().enumerate().map(number).collect()
    }

    /// [cells]: weights that average over the cells that are not padding.
    pub fn mean_weights(&self) -> Result<Tensor> {
        let share = (self.used() as f32).recip();
        self.per_cell(|_, _| share)
    }

    /// Takes the mean over the cells that are not padding.
    pub fn mean(&self, values: impl IntoIterator<Item = f32>) -> f64 {
        self.cells.iter().zip(values).filter_map(|(cell, value)| cell.map(|_| f64::from(value))).sum::<f64>()
            / self.used() as f64
    }

    /// Lists each cell's count of skills used, and its observation.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &'a Observation)> {
        self.filled().enumerate().map(|(cell, segment)| (cell / self.episodes, &segment.observation))
    }

    /// Runs the policy over whole episodes, each from the blank memory that it began with. A stream augments images.
    pub fn forward(&self, policy: &ZPolicy, stream: Option<&mut Stream>) -> Result<(Inputs, Heads)> {
        let inputs = policy.encode(self.rows(), stream)?;
        let heads = policy.forward(&inputs, &mut policy.initial_memory(self.episodes)?)?;
        Ok((inputs, heads))
    }

    /// [cells, latent]
    pub fn vectors(&self, read: impl Fn(&Choice) -> &[f32]) -> Result<Tensor> {
        let values: Vec<_> = self.filled().flat_map(|segment| read(&segment.choice)).copied().collect();
        Ok(Tensor::from_vec(values, (self.cells.len(), ()), self.device)?)
    }

    /// [cells]: thresholds that make the stop head repeat each choice. It stops where its
    /// probability is above the threshold, so −1 always stops and 2 never does.
    pub fn stops(&self) -> Result<Tensor> {
        self.tensor(|segment| if segment.choice.stop { -1.0 } else { 2.0 })
    }

    /// Adds to the log-probability of each z that of its stop, if the stop head is in use.
    pub fn with_stops(&self, of_z: &Tensor, policy: &ZPolicy, heads: &Heads) -> Result<Tensor> {
        if !policy.config.variable_nseg {
            return Ok(of_z.clone());
        }
        Ok((of_z + stop_head(&heads.stop_logits, &self.stops()?)?.log_probability)?)
    }

    /// Padding repeats the first segment, since masked rows must still be finite.
    fn filled(&self) -> impl ExactSizeIterator<Item = &'a Transition> {
        self.cells.iter().map(|cell| cell.or(self.cells[0]).expect("every episode has a skill"))
    }
}

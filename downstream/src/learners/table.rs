//! A batch laid out as [skills, episodes], padded where an episode has ended.

use anyhow::Result;
use candle_core::{Device, Tensor};

use crate::episode::{Episode, Segment};
use crate::policy::ZPolicy;

pub struct Table<'a> {
    pub skills: usize,
    pub episodes: usize,
    /// Skill by skill.
    pub cells: Vec<Option<&'a Segment>>,
    device: &'a Device,
}

impl<'a> Table<'a> {
    pub fn new(episodes: &'a [Episode], device: &'a Device) -> Self {
        let skills = episodes.iter().map(|episode| episode.segments.len()).max().unwrap_or(0);
        let cells =
            (0..skills).flat_map(|skill| episodes.iter().map(move |episode| episode.segments.get(skill)));
        Self { skills, episodes: episodes.len(), cells: cells.collect(), device }
    }

    /// One number for each cell, and 0 for padding.
    pub fn numbers(&self, read: impl Fn(&Segment) -> f32) -> Vec<f32> {
        self.cells.iter().map(|cell| cell.map_or(0.0, &read)).collect()
    }

    /// The same as a tensor [skills, episodes].
    pub fn tensor(&self, read: impl Fn(&Segment) -> f32) -> Result<Tensor> {
        Ok(Tensor::from_vec(self.numbers(read), (self.skills, self.episodes), self.device)?)
    }

    /// The mean over the cells that are not padding.
    pub fn mean(&self, values: impl IntoIterator<Item = f32>) -> f64 {
        let used = || self.cells.iter().flatten().count() as f64;
        self.cells.iter().zip(values).filter_map(|(cell, value)| cell.map(|_| f64::from(value))).sum::<f64>()
            / used()
    }

    /// [skills × episodes, input size]
    pub fn inputs(&self, policy: &ZPolicy) -> Result<Tensor> {
        policy.inputs(
            self.filled().enumerate().map(|(cell, segment)| (cell / self.episodes, &segment.observation[..])),
        )
    }

    /// [skills × episodes, latent]
    pub fn z(&self) -> Result<Tensor> {
        let values: Vec<_> = self.filled().flat_map(|segment| segment.choice.z.iter().copied()).collect();
        Ok(Tensor::from_vec(values, (self.cells.len(), ()), self.device)?)
    }

    /// Padding repeats the first segment, since masked rows must still be finite.
    fn filled(&self) -> impl ExactSizeIterator<Item = &'a Segment> {
        self.cells.iter().map(|cell| cell.or(self.cells[0]).expect("every episode has a skill"))
    }
}

//! The ranks that share each batch out. Alone, every sum here leaves its input as it is.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::to_host;

use crate::learners::Gradients;

/// A transport. Every rank must make the same calls in the same order.
pub trait Ranks: Send + Sync {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Every rank gets the same sums.
    fn sum(&self, values: &mut [f64]);

    /// From rank 0.
    fn broadcast(&self, bytes: &mut Vec<u8>);
}

#[derive(Default)]
pub struct Team {
    ranks: Option<Arc<dyn Ranks>>,
    batch: usize,
    /// That an episode can have.
    most_skills: usize,
}

impl Team {
    pub fn new(ranks: Arc<dyn Ranks>, batch: usize, most_skills: usize) -> Self {
        Self { ranks: Some(ranks), batch, most_skills }
    }

    pub fn alone() -> &'static Self {
        static ALONE: Team = Team { ranks: None, batch: 0, most_skills: 0 };
        &ALONE
    }

    pub fn size(&self) -> usize {
        self.ranks.as_ref().map_or(1, |ranks| ranks.size())
    }

    fn rank(&self) -> usize {
        self.ranks.as_ref().map_or(0, |ranks| ranks.rank())
    }

    /// The episodes in the whole batch, of which this rank has `own`.
    pub fn batch_or(&self, own: usize) -> usize {
        if self.ranks.is_some() { self.batch } else { own }
    }

    /// This rank's part of a batch.
    pub fn share(&self, batch: usize) -> Range<usize> {
        batch * self.rank() / self.size()..batch * (self.rank() + 1) / self.size()
    }

    pub fn sum(&self, values: &mut [f64]) {
        self.ranks.iter().for_each(|ranks| ranks.sum(values));
    }

    /// Every rank's value, by rank.
    pub fn gather(&self, value: f64) -> Vec<f64> {
        let mut all = vec![0.0; self.size()];
        all[self.rank()] = value;
        self.sum(&mut all);
        all
    }

    /// From this rank's mean of `count` things.
    pub fn mean(&self, mean: f64, count: usize) -> f64 {
        let Some(ranks) = &self.ranks else { return mean };
        let mut sums = [mean * count as f64, count as f64];
        ranks.sum(&mut sums);
        sums[0] / sums[1]
    }

    /// Adds up a sum and a count for each skill, as far as any rank has a count.
    pub fn sum_by_skill(&self, totals: Vec<[f32; 2]>) -> Vec<[f32; 2]> {
        let Some(ranks) = &self.ranks else { return totals };
        let mut sums: Vec<_> = totals.into_iter().flatten().map(f64::from).collect();
        sums.resize(2 * self.most_skills, 0.0);
        ranks.sum(&mut sums);
        sums.chunks(2)
            .map(|pair| [pair[0] as f32, pair[1] as f32])
            .take_while(|[_, count]| *count > 0.0)
            .collect()
    }

    /// In one message.
    pub(crate) fn add_up(&self, mut gradients: Gradients) -> Result<Gradients> {
        let Some(ranks) = &self.ranks else { return Ok(gradients) };
        let mut sums = gradients.metrics.clone();
        for vector in &gradients.vectors {
            sums.extend(to_host(vector)?.into_iter().map(f64::from));
        }
        ranks.sum(&mut sums);
        let mut sums = sums.into_iter();
        gradients.metrics = sums.by_ref().take(gradients.metrics.len()).collect();
        for vector in &mut gradients.vectors {
            *vector = Tensor::from_iter(
                sums.by_ref().take(vector.elem_count()).map(|sum| sum as f32),
                vector.device(),
            )?;
        }
        Ok(gradients)
    }
}

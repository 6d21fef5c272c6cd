//! The ranks that share each batch out. Alone, every sum here leaves its input as it is.

use std::ops::Range;
use std::sync::Arc;

/// The transport between processes, such as MPI. Every rank must make the same calls in the same order.
pub trait Ranks: Send + Sync {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Sums `values` over all ranks, in place. Every rank gets the same sums.
    fn sum(&self, values: &mut [f64]);

    /// Sends rank 0's bytes to all.
    fn broadcast(&self, bytes: &mut Vec<u8>);

    /// Sends every other rank's bytes to rank 0, which gets them by rank and sends nothing.
    fn collect(&self, bytes: &[u8]) -> Vec<Vec<u8>>;
}

#[derive(Default)]
pub struct ProcessGroup {
    pub ranks: Option<Arc<dyn Ranks>>,
    batch: usize,
    /// No episode has more skills than this.
    most_skills: usize,
}

impl ProcessGroup {
    pub fn new(ranks: Arc<dyn Ranks>, batch: usize, most_skills: usize) -> Self {
        Self { ranks: Some(ranks), batch, most_skills }
    }

    pub fn alone() -> &'static Self {
        static ALONE: ProcessGroup = ProcessGroup { ranks: None, batch: 0, most_skills: 0 };
        &ALONE
    }

    pub fn size(&self) -> usize {
        self.ranks.as_ref().map_or(1, |ranks| ranks.size())
    }

    fn rank(&self) -> usize {
        self.ranks.as_ref().map_or(0, |ranks| ranks.rank())
    }

    /// Counts the episodes in the whole batch, of which this rank has `own`.
    pub fn batch_or(&self, own: usize) -> usize {
        if self.ranks.is_some() { self.batch } else { own }
    }

    /// Returns this rank's part of a batch.
    pub fn share(&self, batch: usize) -> Range<usize> {
        batch * self.rank() / self.size()..batch * (self.rank() + 1) / self.size()
    }

    pub fn sum(&self, values: &mut [f64]) {
        self.ranks.iter().for_each(|ranks| ranks.sum(values));
    }

    /// Returns every rank's value, by rank.
    pub fn gather(&self, value: f64) -> Vec<f64> {
        let mut all = vec![0.0; self.size()];
        all[self.rank()] = value;
        self.sum(&mut all);
        all
    }

    /// Returns the mean over all ranks, from this rank's mean of `count` values.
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
}

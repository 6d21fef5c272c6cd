//! Stretches of normalised poses, and batches of segments cut from them.

use std::ops::Range;

use anyhow::Result;
use candle_core::{Device, Tensor};

/// Stretches of time, laid end to end.
pub struct Poses {
    /// [rows × columns]
    pub values: Vec<f32>,
    pub columns: usize,
    /// The first row of each stretch, in order. No row before it may be read with it.
    pub openings: Vec<usize>,
}

pub struct Segments {
    /// [segments, length × columns]. A short one repeats its last pose.
    pub poses: Tensor,
    /// [segments, columns]
    pub before: Tensor,
    pub lengths: Vec<usize>,
}

impl Poses {
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// Where the robot is when it chooses the segment that begins at `start`.
    pub fn row_before(&self, start: usize) -> usize {
        if self.openings.binary_search(&start).is_ok() { start } else { start - 1 }
    }

    /// `length` is that of the longest segment that the model writes.
    pub fn cut(&self, spans: &[Range<usize>], length: usize, device: &Device) -> Result<Segments> {
        let (mut poses, mut before) = (Vec::with_capacity(spans.len() * length * self.columns), Vec::new());
        for span in spans {
            (0..length).for_each(|step| poses.extend(self.row((span.start + step).min(span.end - 1))));
            before.extend(self.row(self.row_before(span.start)));
        }
        Ok(Segments {
            poses: Tensor::from_vec::<_, f32>(poses, (spans.len(), length * self.columns), device)?,
            before: Tensor::from_vec::<_, f32>(before, (spans.len(), self.columns), device)?,
            lengths: spans.iter().map(Range::len).collect(),
        })
    }
}

impl Segments {
    /// [segments, length × width]: 1 within each segment's own length, and 0 after it.
    pub fn steps_used(&self, width: usize) -> Result<Tensor> {
        let size = self.poses.dim(1)? / self.before.dim(1)? * width;
        let mut used = vec![0f32; self.lengths.len() * size];
        used.chunks_mut(size).zip(&self.lengths).for_each(|(row, length)| row[..length * width].fill(1.0));
        Ok(Tensor::from_vec(used, (self.lengths.len(), size), self.poses.device())?)
    }

    /// The pose before each of [`Self::poses`], in the same shape.
    pub fn seen(&self) -> Result<Tensor> {
        let earlier = self.poses.narrow(1, 0, self.poses.dim(1)? - self.before.dim(1)?)?;
        Ok(Tensor::cat(&[&self.before, &earlier.contiguous()?], 1)?)
    }
}

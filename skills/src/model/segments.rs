//! Stretches of normalised poses, and batches of segments cut from them.

use std::ops::Range;

use anyhow::Result;
use candle_core::{Device, Tensor};
use rayon::prelude::*;
use zpolicy_kernels::Stream;
use zpolicy_kernels::trace::Traced;

const CONTEXTS_FOR_A_THREAD: usize = 32;

/// Appends what is known before a row.
pub type Contexts<'a> = Box<dyn Fn(usize, &mut Vec<f32>) + Sync + 'a>;

/// Stretches of time, laid end to end.
#[derive(Default)]
pub struct Poses<'a> {
    /// [rows × columns]
    pub values: Vec<f32>,
    pub columns: usize,
    /// The first row of each stretch, in order. No row before it may be read with it.
    pub first_rows: Vec<usize>,
    /// `None` if only the row before is known.
    pub contexts: Option<Contexts<'a>>,
}

pub struct Segments {
    /// [segments, length × columns]. A short one repeats its last pose.
    pub poses: Tensor,
    /// [segments, context]
    pub context: Tensor,
    pub lengths: Vec<usize>,
    pub columns: usize,
}

/// What one step of pretraining learns from.
pub struct SegmentBatch<'a> {
    pub segments: Segments,
    /// The segments are these rows of `poses`.
    pub spans: &'a [Range<usize>],
    pub poses: &'a Poses<'a>,
    /// Only the first `found_count` segments end at an inferred skill boundary.
    pub found_count: usize,
    pub kl_weight: f64,
}

impl Poses<'_> {
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// Where the robot is when it chooses the segment that begins at `start`.
    pub fn row_before(&self, start: usize) -> usize {
        if self.first_rows.binary_search(&start).is_ok() { start } else { start - 1 }
    }

    /// The robot's pose when it chooses that segment, and then any observation.
    pub fn before(&self, start: usize) -> Vec<f32> {
        let mut context = Vec::new();
        self.write_before(start, &mut context);
        context
    }

    pub fn write_before(&self, start: usize, context: &mut Vec<f32>) {
        match &self.contexts {
            Some(write) => write(start, context),
            None => context.extend(self.row(self.row_before(start))),
        }
    }

    /// [segments, length × context]: what is known before each pose of [`Self::cut`].
    pub fn seen(&self, spans: &[Range<usize>], length: usize, device: &Device) -> Result<Tensor> {
        let mut values = Vec::new();
        for span in spans {
            for row in span.start..span.start + length {
                if row < span.end || self.contexts.is_some() {
                    self.write_before(row.min(span.end - 1), &mut values);
                } else {
                    values.extend(self.row(span.end - 1));
                }
            }
        }
        Ok(Tensor::from_vec(values, (spans.len(), ()), device)?)
    }

    /// `length` is that of the longest segment that the model writes.
    pub fn cut(&self, spans: &[Range<usize>], length: usize, device: &Device) -> Result<Segments> {
        let mut poses = Vec::<f32>::with_capacity(spans.len() * length * self.columns);
        for span in spans {
            (0..length).for_each(|step| poses.extend(self.row((span.start + step).min(span.end - 1))));
        }
        let contexts = |some: &[Range<usize>]| {
            let mut values = Vec::new();
            some.iter().for_each(|span| self.write_before(span.start, &mut values));
            values
        };
        // Reading a context takes longer than a GPU takes to learn from it.
        let before = match self.contexts {
            Some(_) => spans.par_chunks(CONTEXTS_FOR_A_THREAD).map(contexts).collect::<Vec<_>>().concat(),
            None => contexts(spans),
        };
        Ok(Segments {
            poses: Tensor::from_vec(poses, (spans.len(), length * self.columns), device)?,
            context: Tensor::from_vec(before, (spans.len(), ()), device)?,
            lengths: spans.iter().map(Range::len).collect(),
            columns: self.columns,
        })
    }
}

impl Segments {
    /// Adds noise of this deviation to the contexts, while the poses stay. But a column that has one of the `anchors`
    /// moves with its pose, so that the decoder learns to go on from where the arm is, and not to trust the exact place.
    pub fn jitter(&mut self, deviation: f32, anchors: &[Option<usize>], stream: &mut Stream) -> Result<()> {
        if deviation > 0.0 {
            let noise = stream.noise(self.context.shape(), self.context.device())?;
            let noise = (noise * f64::from(deviation))?;
            if !anchors.is_empty() {
                let moves = Tensor::from_iter(
                    anchors.iter().map(|anchor| f32::from(anchor.is_some())),
                    noise.device(),
                )?;
                let shifts = noise.narrow(1, 0, self.columns)?.broadcast_mul(&moves)?;
                self.poses = (&self.poses + at_every_step(&shifts, self.poses.dim(1)? / self.columns)?)?;
            }
            self.context = (&self.context + noise)?;
        }
        Ok(())
    }

    /// [segments, length × width]: 1 within each segment's own length, and 0 after it.
    pub fn steps_used(&self, width: usize) -> Result<Tensor> {
        let size = self.poses.dim(1)? / self.columns * width;
        let mut used = vec![0f32; self.lengths.len() * size];
        used.chunks_mut(size).zip(&self.lengths).for_each(|(row, length)| row[..length * width].fill(1.0));
        Ok(Tensor::from_vec(used, (self.lengths.len(), size), self.poses.device())?)
    }
}

/// Repeats [segments, width] to [segments, length × width].
pub fn at_every_step(values: &Tensor, length: usize) -> Result<Tensor> {
    let (segments, width) = values.dims2()?;
    Ok(values
        .reshaped((segments, 1, width))?
        .spread_to(&[segments, length, width])?
        .reshaped((segments, length * width))?)
}

/// Repeats the pose in each context likewise.
pub fn pose_at_every_step(context: &Tensor, columns: usize, length: usize) -> Result<Tensor> {
    at_every_step(&context.narrowed(1, 0, columns)?, length)
}

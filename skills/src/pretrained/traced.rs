//! What skills do with plain numbers around their networks, as operations that an export can trace. Each tensor is one
//! row, and is in its columns' own units unless it is said to be normalised.

use anyhow::{Context, Result};
use candle_core::Tensor;
use itertools::iproduct;
use zpolicy_kernels::Distribution;
use zpolicy_kernels::trace::{Traced, cat, row};

use super::prior::CLIP;
use super::{Description, OUTLINE_PARTS, Skills};
use crate::Derived;

fn normalised(values: &Tensor, means: &[f32], scales: &[f32]) -> Result<Tensor> {
    Ok(values.minus(&row(means.to_vec())?)?.over(&row(scales.to_vec())?)?)
}

impl Derived {
    /// As [`Self::between`].
    pub fn traced(self, now: &Tensor, previous: &Tensor) -> Result<Tensor> {
        use std::f64::consts::TAU;
        Ok(match self {
            Self::Change(_) => now.minus(previous)?,
            Self::Turn(_) => {
                let change = now.minus(previous)?;
                change.minus(
                    &change.scaled(TAU.recip(), 0.5)?.each("Floor", Tensor::floor)?.scaled(TAU, 0.0)?,
                )?
            }
            Self::Sin(_) => now.each("Sin", Tensor::sin)?,
            Self::Cos(_) => now.each("Cos", Tensor::cos)?,
        })
    }
}

impl Description {
    /// Normalises a pose in the skills' columns.
    fn traced_pose(&self, pose: &Tensor) -> Result<Tensor> {
        match self.architecture.ignores_pose {
            true => Ok(pose.zeros_like()?),
            false => normalised(pose, &self.mean, &self.scale),
        }
    }

    /// Normalises a context.
    pub fn traced_context(&self, context: &Tensor) -> Result<Tensor> {
        let width = self.columns.len();
        let anchors = &self.architecture.anchors;
        let pose = if anchors.is_empty() {
            self.traced_pose(&context.narrowed(1, 0, width)?)?
        } else {
            let places = anchors
                .iter()
                .zip(self.context()..)
                .map(|(anchor, mean)| anchor.map_or(mean, |at| width + at));
            normalised(
                &cat(&[context, &row(self.mean.clone())?], 1)?.columns(places)?,
                &self.mean,
                &self.scale,
            )?
        };
        let mut parts = vec![pose];
        if self.context() > width {
            let seen = context.narrowed(1, width, self.context() - width)?;
            let clip = self.architecture.clip.unwrap_or(f32::MAX);
            parts.push(
                normalised(&seen, &self.observation_mean, &self.observation_scale)?.clipped(-clip, clip)?,
            );
        }
        Ok(cat(&parts, 1)?)
    }

    /// As [`Self::outline`], for each row of whole `segments`.
    pub fn traced_outlines(&self, segments: &Tensor, context: &Tensor) -> Result<Tensor> {
        let width = self.columns.len();
        let steps = self.architecture.stride();
        let cells = || (0..OUTLINE_PARTS * width).map(|cell| (cell / width, cell % width));
        let share = |((step, own), (part, column)): ((usize, usize), (usize, usize))| {
            let rows = Self::outline_rows(part, steps);
            f32::from(own == column && rows.contains(&step)) / rows.len() as f32
        };
        let shares = iproduct!(iproduct!(0..self.architecture.length, 0..width), cells()).map(share);
        let means = segments.product(&row(shares)?.reshape(((), OUTLINE_PARTS * width))?)?;
        let anchor =
            |(_, column): (usize, usize)| self.reach(column).anchor.unwrap_or(self.context() + column);
        let anchors = cat(&[context, &row(self.mean.clone())?], 1)?.columns(cells().map(anchor))?;
        Ok(means.minus(&anchors)?.over(&row(cells().map(|(_, column)| self.reach(column).distance))?)?)
    }
}

impl Skills {
    /// As [`Self::decode`], for each row of z and one normalised context. Returns [rows, length × columns], and [1, 1]
    /// for the poses to perform.
    pub fn traced_decode(&self, z: &Tensor, context: &Tensor) -> Result<[Tensor; 2]> {
        let context = context.spread_to(&[z.dim(0)?, context.dim(1)?])?.contiguous()?;
        let [normalised, poses] = self.poses(z, &context)?;
        Ok([poses, self.traced_length(&self.coder.model.summary(z, &normalised, &context)?, &context)?])
    }

    /// Returns the poses to perform of a segment with this summary, which for a closed-loop decoder is its z.
    pub fn traced_length(&self, summary: &Tensor, context: &Tensor) -> Result<Tensor> {
        match &self.coder.stop {
            Some(stop) => stop.traced_length(summary, context),
            None => Ok(row([self.description.architecture.length as f32])?),
        }
    }

    /// As [`Self::next_pose`], from a normalised context and a one-hot step.
    pub fn traced_next_pose(&self, z: &Tensor, context: &Tensor, clock: &Tensor) -> Result<Tensor> {
        let Description { mean, scale, .. } = &self.description;
        let decoder = self.coder.model.feedback().context("these skills are open-loop")?;
        Ok(decoder.next_pose(z, context, clock)?.times(&row(scale.clone())?)?.plus(&row(mean.clone())?)?)
    }

    /// As [`Self::prior`], repeated in this many rows.
    pub fn traced_prior(
        &self,
        pose: &Tensor,
        observation: Option<&Tensor>,
        rows: usize,
    ) -> Result<Distribution> {
        let Some((prior, own)) = self.prior.as_ref().zip(self.description.prior.as_ref()) else {
            return self.prior(&self.description.mean.repeat(rows), None);
        };
        let seen = match observation {
            Some(values) => normalised(values, &own.mean, &own.scale)?,
            None => row(vec![0.0; own.observations.len()])?,
        };
        let parts = [self.description.traced_pose(pose)?, seen, row([observation.is_some().into()])?];
        let inputs = cat(&parts, 1)?.clipped(-CLIP, CLIP)?;
        prior.of_inputs(&inputs.spread_to(&[rows, inputs.dim(1)?])?.contiguous()?)
    }
}

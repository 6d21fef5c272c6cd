//! Skills in use: from z to poses and back, in the columns' own units.

use std::ops::Range;

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use zpolicy_kernels::fused::Gaussian;
use zpolicy_kernels::{Parameters, to_host};

use crate::boundaries::Lattice;
use crate::model::ClosedLoopDecoder;
use crate::segments::Poses;
use crate::{DecoderKind, Description, Skills};

pub struct Decoded {
    /// [segments, length, columns]
    pub poses: Tensor,
    /// How many of each segment's poses to perform.
    pub lengths: Vec<usize>,
}

/// A stretch of a demonstration, cut into skills, encoded and decoded again.
pub struct Reconstruction {
    pub spans: Vec<Range<usize>>,
    /// [spans × latent]
    pub z: Vec<f32>,
    /// [rows of the spans × columns]
    pub poses: Vec<f32>,
}

impl Description {
    /// `poses` is [rows × columns].
    fn normalised(&self, poses: &[f32]) -> Vec<f32> {
        let columns = self.mean.iter().zip(&self.scale).cycle();
        poses.iter().zip(columns).map(|(value, (mean, scale))| (value - mean) / scale).collect()
    }

    fn denormalised(&self, poses: &[f32]) -> Vec<f32> {
        let columns = self.mean.iter().zip(&self.scale).cycle();
        poses.iter().zip(columns).map(|(value, (mean, scale))| value * scale + mean).collect()
    }
}

impl Skills {
    /// `z` is [segments, latent], and `before` [segments × columns] is where the robot is.
    pub fn decode(&self, z: &Tensor, before: &[f32]) -> Result<Decoded> {
        let (z, segments, length) = (z.detach(), z.dim(0)?, self.description.architecture.length);
        let before = Tensor::from_vec(self.description.normalised(before), (segments, ()), self.device())?;
        let normalised = self.model.decoder.forward(&z, &before)?.detach();
        let poses = normalised
            .broadcast_mul(&self.normalisation.get(1)?)?
            .broadcast_add(&self.normalisation.get(0)?)?;
        let lengths = match &self.model.stop {
            Some(stop) => stop.lengths(&z, &before)?,
            None => vec![length; segments],
        };
        Ok(Decoded { poses: poses.reshape((segments, length, ()))?, lengths })
    }

    /// The mean z [spans, latent] of spans of one stretch of `poses` [rows × columns].
    pub fn encode(&self, poses: &[f32], spans: &[Range<usize>]) -> Result<Tensor> {
        let segments = self.stretch(poses).cut(spans, self.description.architecture.length, self.device())?;
        Ok(self.model.encoder()?.forward(&segments)?.mean.detach())
    }

    /// Skills of one length tile the stretch from its start. It must hold one of the longest.
    pub fn reconstruct(&self, poses: &[f32]) -> Result<Reconstruction> {
        let (stretch, length) = (self.stretch(poses), self.description.architecture.length);
        let (width, rows) = (stretch.columns, poses.len() / stretch.columns);
        let spans = match self.model.stop {
            Some(_) => Lattice::new(self, &stretch, 0..rows)?.best(),
            None => (0..rows / length).map(|index| index * length..(index + 1) * length).collect(),
        };
        let before = spans.iter().map(|span| &poses[stretch.row_before(span.start) * width..][..width]);
        let z = self.encode(poses, &spans)?;
        let decoded = to_host(&self.decode(&z, &before.collect::<Vec<_>>().concat())?.poses)?;
        let used =
            decoded.chunks(length * width).zip(&spans).map(|(poses, span)| &poses[..span.len() * width]);
        Ok(Reconstruction { poses: used.collect::<Vec<_>>().concat(), z: to_host(&z)?, spans })
    }

    fn stretch(&self, poses: &[f32]) -> Poses {
        Poses {
            values: self.description.normalised(poses),
            columns: self.description.columns.len(),
            openings: vec![0],
        }
    }

    /// The held-out stretches that the file keeps, each [rows × columns].
    pub fn held_out(&self) -> Vec<Vec<f32>> {
        let mut rest = &self.kept[..];
        let take = |rows: &usize| {
            Some(self.description.denormalised(rest.split_off(..rows * self.description.columns.len())?))
        };
        self.description.kept_stretches.iter().filter_map(take).collect()
    }

    /// The prior at each of `poses` [rows × columns]. `observations`, if given, holds the prior's
    /// own columns for each row.
    pub fn prior(&self, poses: &[f32], observations: Option<&[f32]>) -> Result<Gaussian> {
        let (prior, own) =
            self.prior.as_ref().zip(self.description.prior.as_ref()).context("these skills have no prior")?;
        let (width, seen, mut inputs) = (self.description.columns.len(), own.observations.len(), Vec::new());
        for (row, pose) in self.description.normalised(poses).chunks(width).enumerate() {
            own.write_input(pose, observations.map(|all| &all[row * seen..][..seen]), &mut inputs);
        }
        Ok(prior.forward(inputs, poses.len() / width)?.detach())
    }

    /// For a closed-loop decoder, a copy that the physics threads can ask at every step.
    pub fn feedback(&self) -> Result<Option<Feedback>> {
        if self.description.architecture.decoder != DecoderKind::ClosedLoop {
            return Ok(None);
        }
        let (description, mut parameters) = (self.description.clone(), Parameters::new(0, &Device::Cpu));
        let decoder =
            ClosedLoopDecoder::new(&mut parameters, &description.architecture, description.columns.len())?;
        let mut weights = self.model.parameters.save()?;
        weights.0.retain(|name, _| name.starts_with("decoder."));
        parameters.load(&weights)?;
        Ok(Some(Feedback { description, decoder }))
    }
}

pub struct Feedback {
    description: Description,
    decoder: ClosedLoopDecoder,
}

impl Feedback {
    /// The pose to go to at `step` of the skill `z`, from the measured `pose`.
    pub fn next(&self, z: &[f32], pose: &[f32], step: usize) -> Result<Vec<f32>> {
        let row = |values: &[f32]| Tensor::from_slice(values, (1, values.len()), &Device::Cpu);
        let next = self.decoder.next(&row(z)?, &row(&self.description.normalised(pose))?, step)?;
        Ok(self.description.denormalised(&to_host(&next)?))
    }
}

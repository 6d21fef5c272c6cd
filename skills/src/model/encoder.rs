//! From a segment to a Gaussian over its z.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::fused::{Activation, Gaussian};
use zpolicy_kernels::{Linear, Mlp, Parameters};

use super::{Architecture, pose_at_every_step};
use crate::segments::Segments;

pub struct Encoder {
    trunk: Mlp,
    mean: Linear,
    spread: Linear,
    length: usize,
    sees_start: bool,
}

impl Encoder {
    pub fn new(parameters: &mut Parameters, architecture: &Architecture, columns: usize) -> Result<Self> {
        let (&Architecture { length, latent, width, .. }, sees_start) =
            (architecture, architecture.sees_start());
        let inputs = length * columns + if sees_start { architecture.context(columns) + length } else { 0 };
        Ok(Self {
            trunk: Mlp::new(parameters, "encoder.trunk", &[inputs, width, width], Activation::Relu)?,
            mean: Linear::new(parameters, "encoder.mean", width, latent)?,
            // Starting with little noise lets the decoder learn to read z before the KL silences it.
            spread: Linear::near(parameters, "encoder.variance", (width, latent), -3.0, 1.0)?,
            length,
            sees_start,
        })
    }

    pub fn forward(&self, segments: &Segments) -> Result<Gaussian> {
        let Segments { poses, before, .. } = segments;
        let features = if self.sees_start {
            let changes = (poses - pose_at_every_step(before, poses.dim(1)? / self.length, self.length)?)?;
            self.trunk.forward(&Tensor::cat(&[&changes, before, &segments.steps_used(1)?], 1)?)?
        } else {
            self.trunk.forward(poses)?
        };
        Ok(Gaussian {
            mean: self.mean.forward(&features)?,
            spread: self.spread.forward(&features)?,
            scale: 1.0,
        })
    }
}

//! Encodes a segment as a posterior over its z.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Distribution, DistributionHead, Latent, LinearInit, Mlp};

use super::{Architecture, Segments, pose_at_every_step};

/// Starting with little noise lets the decoder learn to read z before the KL silences it.
const QUIET: LinearInit = LinearInit { gain: 1.0, bias: -3.0 };

pub struct Encoder {
    trunk: Mlp,
    head: DistributionHead,
    length: usize,
    reads_context: bool,
}

impl Encoder {
    pub fn new(
        architecture: &Architecture,
        columns: usize,
        latent: Latent,
        reads_context: bool,
        vb: VarBuilder,
    ) -> Result<Self> {
        let &Architecture { length, width, .. } = architecture;
        let inputs =
            length * columns + if reads_context { architecture.context(columns) + length } else { 0 };
        Ok(Self {
            trunk: Mlp::new(inputs, &[width; 2], Activation::Relu, vb.pp("trunk"))?,
            head: DistributionHead::new(width, latent, QUIET, vb)?,
            length,
            reads_context,
        })
    }

    pub fn forward(&self, segments: &Segments) -> Result<Distribution> {
        let Segments { poses, context, columns, .. } = segments;
        let inputs = if self.reads_context {
            let changes = (poses - pose_at_every_step(context, *columns, self.length)?)?;
            Tensor::cat(&[&changes, context, &segments.steps_used(1)?], 1)?
        } else {
            poses.clone()
        };
        Ok(self.head.forward(&self.trunk.forward(&inputs)?)?)
    }
}

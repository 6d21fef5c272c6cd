//! The layers that read a segment, on which a model puts the head for its z.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::VarBuilder;
use zpolicy_kernels::Mlp;
use zpolicy_kernels::fused::Activation;

use super::{Architecture, Segments, pose_at_every_step};

pub struct Encoder {
    /// Maps [`Self::inputs`] to [segments, width].
    pub trunk: Mlp,
    length: usize,
    reads_context: bool,
}

impl Encoder {
    pub fn new(
        architecture: &Architecture,
        columns: usize,
        reads_context: bool,
        vb: VarBuilder,
    ) -> Result<Self> {
        let &Architecture { length, width, .. } = architecture;
        let inputs =
            length * columns + if reads_context { architecture.context(columns) + length } else { 0 };
        Ok(Self {
            trunk: Mlp::new(inputs, &[width; 2], Activation::Relu, vb.pp("trunk"))?,
            length,
            reads_context,
        })
    }

    pub fn inputs(&self, segments: &Segments) -> Result<Tensor> {
        let Segments { poses, context, columns, .. } = segments;
        Ok(if self.reads_context {
            let changes = (poses - pose_at_every_step(context, *columns, self.length)?)?;
            Tensor::cat(&[&changes, context, &segments.steps_used(1)?], 1)?
        } else {
            poses.clone()
        })
    }
}

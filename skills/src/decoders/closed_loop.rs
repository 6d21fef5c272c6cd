//! A decoder that writes one pose at a time, from z, the step's number and the present context.

use anyhow::Result;
use candle_core::{DType, Tensor};
use candle_nn::{Module, VarBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::trace::{Traced, cat};
use zpolicy_kernels::{Linear, Mlp, Stream};

use super::DecoderEntry;
use crate::model::{Architecture, Decoder, Feedback, SegmentBatch, SkillModel, Vae, at_every_step};
use crate::own_settings::keys_of;

pub const ENTRY: DecoderEntry =
    DecoderEntry { settings: keys_of::<Settings>, ..DecoderEntry::new("closed-loop", build) };

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    /// How far the decoder is pushed off the demonstration in training, at most, in each column's
    /// deviations. It learns to come back, and to read z and not just go on.
    #[schemars(range(min = 0, max = 10), extend("fixed" = true))]
    disturbance: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { disturbance: 0.6 }
    }
}

struct ClosedLoop {
    network: Mlp,
    /// [length, length]: a one-hot row for each step.
    clock: Tensor,
    columns: usize,
    ignores_pose: bool,
    settings: Settings,
}

fn build(architecture: &Architecture, columns: usize, vb: VarBuilder) -> Result<Box<dyn SkillModel>> {
    let &Architecture { length, latent, width, layers, .. } = architecture;
    let inputs = latent + architecture.context(columns) + length;
    let decoder = ClosedLoop {
        network: Mlp::new(inputs, &vec![width; layers], Activation::Tanh, vb.pp("decoder.trunk"))?
            .then(Linear::new(width, columns, vb.pp("decoder.output"))?),
        clock: Tensor::eye(length, DType::F32, vb.device())?,
        columns,
        ignores_pose: architecture.ignores_pose,
        settings: architecture.settings.read()?,
    };
    Vae::around(decoder, true, architecture, columns, vb)
}

impl Feedback for ClosedLoop {
    fn next_pose(&self, z: &Tensor, context: &Tensor, clock: &Tensor) -> Result<Tensor> {
        let change = self.network.forward(&cat(&[z, context, clock], 1)?)?;
        Ok(change.plus(&context.narrowed(1, 0, self.columns)?)?)
    }
}

impl Decoder for ClosedLoop {
    /// Returns the path of a robot that reaches each pose exactly, and whose observation stays.
    fn forward(&self, z: &Tensor, context: &Tensor) -> Result<Tensor> {
        let mut context = context.clone();
        let mut path = Vec::new();
        for step in 0..self.clock.dim(0)? {
            path.push(self.next_pose(
                z,
                &context,
                &self.clock.get(step)?.broadcast_left(z.dim(0)?)?.contiguous()?,
            )?);
            if !self.ignores_pose {
                context = context.slice_assign(&[0..z.dim(0)?, 0..self.columns], &path[step])?;
            }
        }
        Ok(Tensor::cat(&path, 1)?)
    }

    /// Teacher forcing: each step reads the demonstration's own context, disturbed.
    fn forward_in_training(&self, z: &Tensor, batch: &SegmentBatch, stream: &mut Stream) -> Result<Tensor> {
        let segments = z.dim(0)?;
        let length = self.clock.dim(0)?;
        let rows = (segments * length, ());
        let seen = batch.poses.seen(batch.spans, length, z.device())?.reshape(rows)?;
        let mut pushes = stream.normals(seen.elem_count());
        for row in pushes.chunks_mut(seen.dim(1)?) {
            let size = self.settings.disturbance as f32 * stream.uniform();
            row.iter_mut().for_each(|push| *push *= size);
        }
        let seen = (&seen + Tensor::from_vec(pushes, seen.shape(), z.device())?)?;
        let clock = self.clock.broadcast_left(segments)?.reshape(rows)?;
        let poses = self.next_pose(&at_every_step(z, length)?.reshape(rows)?, &seen, &clock)?;
        Ok(poses.reshape((segments, ()))?)
    }

    fn feedback(&self) -> Option<&dyn Feedback> {
        Some(self)
    }
}

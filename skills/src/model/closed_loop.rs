//! A decoder that writes one pose at a time, from z, the step's number and the present context.

use anyhow::Result;
use candle_core::{DType, Tensor};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Linear, Mlp, Parameters};

use super::{Architecture, Decoder, at_every_step};

pub struct ClosedLoopDecoder {
    trunk: Mlp,
    output: Linear,
    /// [length, length]: a one-hot row for each step.
    clock: Tensor,
    columns: usize,
}

impl ClosedLoopDecoder {
    pub fn new(parameters: &mut Parameters, architecture: &Architecture, columns: usize) -> Result<Self> {
        let &Architecture { length, latent, width, layers, .. } = architecture;
        let sizes = [vec![latent + architecture.context(columns) + length], vec![width; layers]].concat();
        Ok(Self {
            trunk: Mlp::new(parameters, "decoder.trunk", &sizes, Activation::Tanh)?,
            output: Linear::new(parameters, "decoder.output", width, columns)?,
            clock: Tensor::eye(length, DType::F32, parameters.device())?,
            columns,
        })
    }

    /// The pose to go to at `step` of the skill. From [rows, context] to [rows, columns].
    pub fn next(&self, z: &Tensor, context: &Tensor, step: usize) -> Result<Tensor> {
        self.after(z, context, &self.clock.narrow(0, step, 1)?.broadcast_as((z.dim(0)?, self.clock.dim(1)?))?)
    }

    fn after(&self, z: &Tensor, context: &Tensor, clock: &Tensor) -> Result<Tensor> {
        let features = self.trunk.forward(&Tensor::cat(&[z, context, &clock.contiguous()?], 1)?)?;
        Ok((self.output.forward(&features)? + context.narrow(1, 0, self.columns)?)?)
    }
}

impl Decoder for ClosedLoopDecoder {
    /// The path of a robot that reaches each pose exactly, and whose observation stays.
    fn forward(&self, z: &Tensor, before: &Tensor) -> Result<Tensor> {
        let (mut context, mut path) = (before.clone(), Vec::new());
        for step in 0..self.clock.dim(0)? {
            path.push(self.next(z, &context, step)?);
            context = context.slice_assign(&[0..z.dim(0)?, 0..self.columns], &path[step])?;
        }
        Ok(Tensor::cat(&path, 1)?)
    }

    fn forward_seeing(&self, z: &Tensor, _: &Tensor, seen: &Tensor) -> Result<Tensor> {
        let (segments, length) = (z.dim(0)?, self.clock.dim(0)?);
        let rows = (segments * length, ());
        let clock = self.clock.broadcast_left(segments)?.reshape(rows)?;
        let poses = self.after(&at_every_step(z, length)?.reshape(rows)?, &seen.reshape(rows)?, &clock)?;
        Ok(poses.reshape((segments, ()))?)
    }
}

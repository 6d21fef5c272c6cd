//! The published decoder: an LSTM that is fed z at its first step and zeros after.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::{Linear, Lstm, Parameters};

use super::{Architecture, Decoder, Imported};

pub struct LstmDecoder {
    lstm: Lstm,
    output: Linear,
    length: usize,
    z_at_every_step: bool,
}

impl LstmDecoder {
    pub fn new(
        parameters: &mut Parameters,
        architecture: &Architecture,
        inputs: usize,
        columns: usize,
    ) -> Result<Self> {
        let &Architecture { length, width, layers, .. } = architecture;
        Ok(Self {
            lstm: Lstm::new(parameters, "decoder.lstm", inputs, width, layers)?,
            output: Linear::new(parameters, "decoder.output", width, columns)?,
            length,
            z_at_every_step: architecture.imported == Some(Imported::Lstm { z_at_every_step: true }),
        })
    }
}

impl Decoder for LstmDecoder {
    fn forward(&self, z: &Tensor, _: &Tensor) -> Result<Tensor> {
        let segments = z.dim(0)?;
        let inputs = match self.z_at_every_step {
            true => z.repeat((self.length, 1))?,
            false => z.pad_with_zeros(0, 0, (self.length - 1) * segments)?,
        };
        let poses = self.output.forward(&self.lstm.forward(&inputs, &mut self.lstm.start(segments)?)?)?;
        Ok(poses.reshape((self.length, segments, ()))?.transpose(0, 1)?.flatten_from(1)?)
    }
}

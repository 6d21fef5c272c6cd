//! The published decoder: an LSTM that is fed z at its first step and zeros after.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::{Linear, Lstm, Parameters};

use super::{Architecture, Decoder};

pub struct LstmDecoder {
    lstm: Lstm,
    output: Linear,
    length: usize,
}

impl LstmDecoder {
    pub fn new(parameters: &mut Parameters, architecture: Architecture, columns: usize) -> Result<Self> {
        let Architecture { length, latent, width, layers, .. } = architecture;
        let lstm = Lstm::new(parameters, "decoder.lstm", latent, width, layers)?;
        Ok(Self { lstm, output: Linear::new(parameters, "decoder.output", width, columns)?, length })
    }
}

impl Decoder for LstmDecoder {
    fn forward(&self, z: &Tensor) -> Result<Tensor> {
        let segments = z.dim(0)?;
        let inputs = z.pad_with_zeros(0, 0, (self.length - 1) * segments)?;
        let poses = self.output.forward(&self.lstm.forward(&inputs, &mut self.lstm.start(segments)?)?)?;
        Ok(poses.reshape((self.length, segments, ()))?.transpose(0, 1)?.flatten_from(1)?)
    }
}

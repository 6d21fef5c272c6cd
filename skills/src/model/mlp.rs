//! A decoder that writes the whole segment at once.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Linear, Mlp, Parameters};

use super::{Architecture, Decoder};

pub struct MlpDecoder {
    trunk: Mlp,
    output: Linear,
}

impl MlpDecoder {
    pub fn new(parameters: &mut Parameters, architecture: Architecture, columns: usize) -> Result<Self> {
        let Architecture { length, latent, width, layers, .. } = architecture;
        let sizes = [vec![latent], vec![width; layers]].concat();
        // tanh keeps poses smooth in z, and bounded for a z that no demonstration has.
        let trunk = Mlp::new(parameters, "decoder.trunk", &sizes, Activation::Tanh)?;
        Ok(Self { trunk, output: Linear::new(parameters, "decoder.output", width, length * columns)? })
    }
}

impl Decoder for MlpDecoder {
    fn forward(&self, z: &Tensor) -> Result<Tensor> {
        self.output.forward(&self.trunk.forward(z)?)
    }
}

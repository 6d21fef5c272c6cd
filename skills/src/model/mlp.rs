//! A decoder that writes the whole segment at once.

use anyhow::Result;
use candle_core::Tensor;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Linear, Parameters};

use super::{Architecture, Decoder, Imported};

/// Each with PyTorch's default settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Nonlinearity {
    Tanh,
    Relu,
    LeakyRelu,
    Elu,
    Gelu,
    Silu,
}

pub struct MlpDecoder {
    trunk: Vec<Linear>,
    nonlinearity: Nonlinearity,
    output: Linear,
}

impl MlpDecoder {
    pub fn new(
        parameters: &mut Parameters,
        architecture: &Architecture,
        mut inputs: usize,
        columns: usize,
    ) -> Result<Self> {
        let (hidden, nonlinearity) = match &architecture.imported {
            Some(Imported::Mlp { hidden, nonlinearity }) => (hidden.clone(), *nonlinearity),
            // tanh keeps poses smooth in z, and bounded for a z that no demonstration has.
            _ => (vec![architecture.width; architecture.layers], Nonlinearity::Tanh),
        };
        let fused = match nonlinearity {
            Nonlinearity::Tanh => Activation::Tanh,
            Nonlinearity::Relu => Activation::Relu,
            _ => Activation::None,
        };
        let mut trunk = Vec::new();
        for (index, width) in hidden.into_iter().enumerate() {
            trunk
                .push(Linear::new(parameters, &format!("decoder.trunk.{index}"), inputs, width)?.then(fused));
            inputs = width;
        }
        let output = Linear::new(parameters, "decoder.output", inputs, architecture.length * columns)?;
        Ok(Self { trunk, nonlinearity, output })
    }
}

impl Decoder for MlpDecoder {
    fn forward(&self, z: &Tensor, _: &Tensor) -> Result<Tensor> {
        let mut values = z.clone();
        for layer in &self.trunk {
            let sums = layer.forward(&values)?;
            values = match self.nonlinearity {
                Nonlinearity::Tanh | Nonlinearity::Relu => sums,
                Nonlinearity::LeakyRelu => sums.maximum(&(&sums * 0.01)?)?,
                Nonlinearity::Elu => sums.elu(1.0)?,
                Nonlinearity::Gelu => sums.gelu_erf()?,
                Nonlinearity::Silu => sums.silu()?,
            };
        }
        self.output.forward(&values)
    }
}

//! A decoder that writes the whole segment at once.

use candle_core::{Result, Tensor};
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Linear, Network};

use super::DecoderEntry;
use crate::model::{Architecture, Imported, Nonlinearity, Vae};

pub const ENTRY: DecoderEntry = DecoderEntry::new("mlp", |architecture, columns, vb| {
    Vae::around_module(architecture, columns, vb, |inputs, vb| {
        Ok(MlpDecoder::new(architecture, inputs, columns, vb)?)
    })
});

struct MlpDecoder {
    trunk: Vec<Linear>,
    nonlinearity: Nonlinearity,
    output: Linear,
}

impl MlpDecoder {
    fn new(architecture: &Architecture, mut inputs: usize, columns: usize, vb: VarBuilder) -> Result<Self> {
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
            trunk.push(Linear::new(inputs, width, vb.pp("trunk").pp(index))?.then(fused));
            inputs = width;
        }
        let output = Linear::new(inputs, architecture.length * columns, vb.pp("output"))?;
        Ok(Self { trunk, nonlinearity, output })
    }
}

impl Module for MlpDecoder {
    fn forward(&self, z: &Tensor) -> Result<Tensor> {
        if matches!(self.nonlinearity, Nonlinearity::Tanh | Nonlinearity::Relu) {
            return Network::sequence(z, self.trunk.iter().chain([&self.output]));
        }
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

//! A decoder that writes the whole segment at once.

use candle_core::{Result, Tensor};
use candle_nn::Module;
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::trace::Traced;
use zpolicy_kernels::{Linear, Mlp};

use super::DecoderEntry;
use crate::model::{Imported, Nonlinearity, Vae};

pub const ENTRY: DecoderEntry = DecoderEntry::new("mlp", |architecture, columns, vb| {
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
    Vae::around_module(architecture, columns, vb, |inputs, vb| {
        let output =
            Linear::new(*hidden.last().unwrap_or(&inputs), architecture.length * columns, vb.pp("output"))?;
        Ok(MlpDecoder { mlp: Mlp::new(inputs, &hidden, fused, vb.pp("trunk"))?.then(output), nonlinearity })
    })
});

struct MlpDecoder {
    mlp: Mlp,
    nonlinearity: Nonlinearity,
}

impl Module for MlpDecoder {
    fn forward(&self, z: &Tensor) -> Result<Tensor> {
        let activate: fn(&Tensor) -> Result<Tensor> = match self.nonlinearity {
            Nonlinearity::Tanh | Nonlinearity::Relu => return self.mlp.forward(z),
            Nonlinearity::LeakyRelu => |sums| sums.at_least(&sums.scaled(0.01, 0.0)?),
            Nonlinearity::Elu => |sums| sums.each("Elu", |sums| sums.elu(1.0)),
            Nonlinearity::Gelu => |sums| {
                sums.times(&sums.scaled(0.5_f64.sqrt(), 0.0)?.each("Erf", Tensor::erf)?.scaled(0.5, 0.5)?)
            },
            Nonlinearity::Silu => {
                |sums| sums.times(&sums.scaled(0.5, 0.0)?.each("Tanh", Tensor::tanh)?.scaled(0.5, 0.5)?)
            }
        };
        let first = self.mlp.layers[0].forward(z)?;
        self.mlp.layers[1..].iter().try_fold(first, |sums, layer| layer.forward(&activate(&sums)?))
    }
}

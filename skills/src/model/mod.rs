//! The variational encoder and the decoders. All work on normalised segments, laid flat as
//! [segments, length × columns].

mod lstm;
mod mlp;

use anyhow::Result;
use candle_core::Tensor;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::{Activation, Gaussian};
use zpolicy_kernels::{Linear, Mlp, Parameters};

use crate::DecoderKind;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    pub decoder: DecoderKind,
    pub length: usize,
    pub latent: usize,
    pub width: usize,
    pub layers: usize,
}

pub trait Decoder: Send + Sync {
    /// [segments, latent] to [segments, length × columns].
    fn forward(&self, z: &Tensor) -> Result<Tensor>;
}

pub struct Model {
    pub parameters: Parameters,
    trunk: Mlp,
    mean: Linear,
    spread: Linear,
    pub decoder: Box<dyn Decoder>,
}

impl Model {
    pub fn new(mut parameters: Parameters, architecture: Architecture, columns: usize) -> Result<Self> {
        let Architecture { length, latent, width, .. } = architecture;
        let sizes = [length * columns, width, width];
        Ok(Self {
            trunk: Mlp::new(&mut parameters, "encoder.trunk", &sizes, Activation::Relu)?,
            mean: Linear::new(&mut parameters, "encoder.mean", width, latent)?,
            // Starting with little noise lets the decoder learn to read z before the KL silences it.
            spread: Linear::near(&mut parameters, "encoder.variance", (width, latent), -3.0, 1.0)?,
            decoder: match architecture.decoder {
                DecoderKind::Mlp => Box::new(mlp::MlpDecoder::new(&mut parameters, architecture, columns)?),
                DecoderKind::Lstm => {
                    Box::new(lstm::LstmDecoder::new(&mut parameters, architecture, columns)?)
                }
            },
            parameters,
        })
    }

    pub fn encode(&self, segments: &Tensor) -> Result<Gaussian> {
        let features = self.trunk.forward(segments)?;
        Ok(Gaussian {
            mean: self.mean.forward(&features)?,
            spread: self.spread.forward(&features)?,
            scale: 1.0,
        })
    }
}

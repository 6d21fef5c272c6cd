//! The variational encoder and the decoders. All work on normalised poses, with a segment laid
//! flat as [segments, length × columns]. `before` is its context, [segments, context]: the pose that
//! precedes it, and then any observation that the decoder reads.

mod closed_loop;
mod dmp;
mod encoder;
mod lstm;
mod mlp;
mod stop;

use anyhow::{Result, bail};
use candle_core::Tensor;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::Parameters;

pub use closed_loop::ClosedLoopDecoder;
pub use encoder::Encoder;
pub use mlp::Nonlinearity;
pub use stop::StopHead;

use crate::DecoderKind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    pub decoder: DecoderKind,
    /// The most poses in a segment.
    pub length: usize,
    pub latent: usize,
    pub width: usize,
    pub layers: usize,
    /// The fewest poses in a segment, if the decoder chooses their number.
    #[serde(default)]
    pub min_length: Option<usize>,
    #[serde(default)]
    pub imported: Option<Imported>,
    /// Whether it reads the pose before, whichever decoder it has.
    #[serde(default)]
    pub conditioned: bool,
    /// The observation's columns that it reads beside that.
    #[serde(default)]
    pub observations: Vec<String>,
}

/// How a decoder from PyTorch differs from ours. It comes with no encoder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Imported {
    Mlp { hidden: Vec<usize>, nonlinearity: Nonlinearity },
    Lstm { z_at_every_step: bool },
}

impl Architecture {
    /// Of fixed length, trained here, and reading nothing that its decoder does not need.
    pub fn new(decoder: DecoderKind, length: usize, latent: usize, width: usize, layers: usize) -> Self {
        let (min_length, imported, conditioned, observations) = Default::default();
        Self { decoder, length, latent, width, layers, min_length, imported, conditioned, observations }
    }

    /// The width of a context.
    pub fn context(&self, columns: usize) -> usize {
        columns + self.observations.len()
    }

    /// Whether a segment depends on the pose before it, so that z need not say where it begins.
    pub fn sees_start(&self) -> bool {
        self.conditioned
            || self.min_length.is_some()
            || matches!(self.decoder, DecoderKind::Dmp | DecoderKind::ClosedLoop)
    }
}

pub trait Decoder: Send + Sync {
    /// `z` is [segments, latent].
    fn forward(&self, z: &Tensor, before: &Tensor) -> Result<Tensor>;

    /// For training: a decoder with feedback reads `seen`, the true context before each of its own.
    fn forward_seeing(&self, z: &Tensor, before: &Tensor, _seen: &Tensor) -> Result<Tensor> {
        self.forward(z, before)
    }
}

/// Makes a decoder that reads only z continue from the pose before.
struct FromStart {
    changes: Box<dyn Decoder>,
    length: usize,
    columns: usize,
}

impl Decoder for FromStart {
    fn forward(&self, z: &Tensor, before: &Tensor) -> Result<Tensor> {
        let changes = self.changes.forward(&Tensor::cat(&[z, before], 1)?, before)?;
        Ok((changes + pose_at_every_step(before, self.columns, self.length)?)?)
    }
}

/// [segments, width] to [segments, length × width].
pub fn at_every_step(values: &Tensor, length: usize) -> Result<Tensor> {
    let (segments, width) = values.dims2()?;
    Ok(values.unsqueeze(1)?.broadcast_as((segments, length, width))?.flatten_from(1)?)
}

/// The same for the pose in each context.
pub fn pose_at_every_step(before: &Tensor, columns: usize, length: usize) -> Result<Tensor> {
    at_every_step(&before.narrow(1, 0, columns)?, length)
}

pub struct Model {
    pub parameters: Parameters,
    encoder: Option<Encoder>,
    pub decoder: Box<dyn Decoder>,
    pub stop: Option<StopHead>,
}

/// With no skills, z is the action itself.
struct Identity;

impl Decoder for Identity {
    fn forward(&self, z: &Tensor, _: &Tensor) -> Result<Tensor> {
        Ok(z.clone())
    }
}

impl Model {
    pub fn new(mut parameters: Parameters, architecture: &Architecture, columns: usize) -> Result<Self> {
        let weights = &mut parameters;
        let has_encoder = architecture.imported.is_none() && architecture.decoder != DecoderKind::None;
        let inputs =
            architecture.latent + if architecture.sees_start() { architecture.context(columns) } else { 0 };
        let open_loop = |changes: Box<dyn Decoder>| match architecture.sees_start() {
            true => Box::new(FromStart { changes, length: architecture.length, columns }),
            false => changes,
        };
        Ok(Self {
            encoder: has_encoder.then(|| Encoder::new(weights, architecture, columns)).transpose()?,
            decoder: match architecture.decoder {
                DecoderKind::Mlp => {
                    open_loop(Box::new(mlp::MlpDecoder::new(weights, architecture, inputs, columns)?))
                }
                DecoderKind::Lstm => {
                    open_loop(Box::new(lstm::LstmDecoder::new(weights, architecture, inputs, columns)?))
                }
                DecoderKind::ClosedLoop => Box::new(ClosedLoopDecoder::new(weights, architecture, columns)?),
                DecoderKind::Dmp => Box::new(dmp::DmpDecoder::new(weights, architecture, columns)?),
                DecoderKind::None => Box::new(Identity),
            },
            stop: StopHead::new(weights, architecture, columns)?,
            parameters,
        })
    }

    pub fn encoder(&self) -> Result<&Encoder> {
        match &self.encoder {
            Some(encoder) => Ok(encoder),
            None => bail!("these skills have no encoder. Make them with `zpolicy skills pretrain`"),
        }
    }
}

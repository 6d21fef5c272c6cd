//! The variational autoencoder that most decoders are trained in.

use anyhow::{Context, Result};
use candle_core::Tensor;
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::fused::mean_squared_error;
use zpolicy_kernels::trace::{Traced, cat};
use zpolicy_kernels::{Distribution, DistributionHead, Latent, LinearInit, Stream};

use super::encoder::Encoder;
use super::{Architecture, Feedback, SegmentBatch, Segments, SkillModel, pose_at_every_step};

/// Starting with little noise lets the decoder learn to read z before the KL silences it.
const QUIET: LinearInit = LinearInit { gain: 1.0, bias: -3.0 };

pub trait Decoder: Send + Sync {
    /// Maps `z` [segments, latent] to segments.
    fn forward(&self, z: &Tensor, context: &Tensor) -> Result<Tensor>;

    /// Does so in pretraining, where a decoder may read more of the demonstration.
    fn forward_in_training(&self, z: &Tensor, batch: &SegmentBatch, _: &mut Stream) -> Result<Tensor> {
        self.forward(z, &batch.segments.context)
    }

    fn feedback(&self) -> Option<&dyn Feedback> {
        None
    }
}

pub struct Vae {
    /// An imported decoder comes with none.
    encoder: Option<(Encoder, DistributionHead)>,
    decoder: Box<dyn Decoder>,
    is_variable: bool,
    latent: usize,
    reads_context: bool,
}

impl Vae {
    /// Wraps a decoder whose weights lie under `decoder`.
    pub fn around(
        decoder: impl Decoder + 'static,
        reads_context: bool,
        architecture: &Architecture,
        columns: usize,
        vb: VarBuilder,
    ) -> Result<Box<dyn SkillModel>> {
        let latent = architecture.latent;
        let encoder = || {
            let head = DistributionHead::new(
                architecture.width,
                Latent::Continuous(latent),
                QUIET,
                vb.pp("encoder"),
            )?;
            anyhow::Ok((Encoder::new(architecture, columns, reads_context, vb.pp("encoder"))?, head))
        };
        Ok(Box::new(Self {
            encoder: architecture.imported.is_none().then(encoder).transpose()?,
            decoder: Box::new(decoder),
            is_variable: architecture.min_length.is_some(),
            latent,
            reads_context,
        }))
    }

    /// Wraps any network from [segments, inputs] to normalised poses [segments, length × columns], step
    /// by step. `make` builds it for a number of inputs.
    /// Where skills are conditioned, it reads the context beside z and writes changes from the pose.
    pub fn around_module<M: Module + Send + Sync + 'static>(
        architecture: &Architecture,
        columns: usize,
        vb: VarBuilder,
        make: impl FnOnce(usize, VarBuilder) -> Result<M>,
    ) -> Result<Box<dyn SkillModel>> {
        let reads_context = architecture.conditioned || architecture.min_length.is_some();
        let inputs = architecture.latent + if reads_context { architecture.context(columns) } else { 0 };
        let network = make(inputs, vb.pp("decoder"))?;
        let decoder = OpenLoop { network, reads_context, length: architecture.length, columns };
        Self::around(decoder, reads_context, architecture, columns, vb)
    }
}

impl SkillModel for Vae {
    fn latent(&self) -> Latent {
        Latent::Continuous(self.latent)
    }

    fn reads_context(&self) -> bool {
        self.reads_context
    }

    fn is_variational(&self) -> bool {
        true
    }

    /// The negative evidence lower bound, scaled so that its first term is a mean squared error.
    fn loss(&self, batch: &SegmentBatch, stream: &mut Stream) -> Result<(Tensor, Tensor)> {
        let segments @ Segments { poses, lengths, columns, .. } = &batch.segments;
        let posterior =
            self.encode(segments)?.sample(&stream.noise((lengths.len(), self.latent), poses.device())?)?;
        let decoded = self.decoder.forward_in_training(&posterior.z, batch, stream)?;
        let error = if self.is_variable {
            let used = segments.steps_used(*columns)?;
            mean_squared_error(&(decoded * &used)?, &(poses * &used)?)?
        } else {
            mean_squared_error(&decoded, poses)?
        };
        let kl = (posterior.kl.mean_all()? * (batch.kl_weight / self.latent as f64))?;
        Ok(((error + kl)?, posterior.z))
    }

    fn encode(&self, segments: &Segments) -> Result<Distribution> {
        let (encoder, head) = self
            .encoder
            .as_ref()
            .context("these skills have no encoder. Make them with `zpolicy skills pretrain`")?;
        Ok(head.after(&encoder.trunk, &encoder.inputs(segments)?)?)
    }

    fn decode(&self, z: &Tensor, context: &Tensor) -> Result<Tensor> {
        self.decoder.forward(z, context)
    }

    fn feedback(&self) -> Option<&dyn Feedback> {
        self.decoder.feedback()
    }
}

struct OpenLoop<M> {
    network: M,
    reads_context: bool,
    length: usize,
    columns: usize,
}

impl<M: Module + Send + Sync> Decoder for OpenLoop<M> {
    fn forward(&self, z: &Tensor, context: &Tensor) -> Result<Tensor> {
        if !self.reads_context {
            return Ok(self.network.forward(z)?);
        }
        let changes = self.network.forward(&cat(&[z, context], 1)?)?;
        Ok(changes.plus(&pose_at_every_step(context, self.columns, self.length)?)?)
    }
}

//! A codebook of discrete skills: a VQ-VAE (van den Oord et al. 2017) whose z is a one-hot code.
//!
//! Codes and encodings are short unit vectors, and a term spreads a batch over the codes. Both keep codes
//! from falling out of use, with no state beside the weights.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::{Init, Module, VarBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::{Activation, mean_squared_error, one_hot_max, softmax};
use zpolicy_kernels::trace::{Traced, cat};
use zpolicy_kernels::{Distribution, Latent, Linear, Mlp, Network, Stream};

use super::DecoderEntry;
use crate::model::{Architecture, Encoder, SegmentBatch, Segments, SkillModel, pose_at_every_step};
use crate::own_settings::keys_of;

pub const ENTRY: DecoderEntry = DecoderEntry {
    settings: keys_of::<Settings>,
    has_codes: true,
    ignores: &["latent"],
    ..DecoderEntry::new("vq", build)
};

const CODE_SIZE: usize = 8;
/// An encoding's logits are its cosines with the codes, over this.
const TEMPERATURE: f64 = 0.05;
const COMMITMENT: f64 = 0.25;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    /// The number of discrete skills.
    #[schemars(range(min = 2, max = 1024), extend("fixed" = true))]
    codes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { codes: 32 }
    }
}

struct Vq {
    encoder: Encoder,
    embedding: Linear,
    /// [codes, CODE_SIZE], before it is scaled to unit rows.
    codebook: Tensor,
    decoder: Mlp,
    codes: usize,
    length: usize,
    columns: usize,
}

fn build(architecture: &Architecture, columns: usize, vb: VarBuilder) -> Result<Box<dyn SkillModel>> {
    let &Architecture { length, width, layers, .. } = architecture;
    let Settings { codes } = architecture.settings.read()?;
    let inputs = CODE_SIZE + architecture.context(columns);
    Ok(Box::new(Vq {
        encoder: Encoder::new(architecture, columns, true, vb.pp("encoder"))?,
        embedding: Linear::new(width, CODE_SIZE, vb.pp("encoder.embedding"))?,
        codebook: vb.get_with_hints((codes, CODE_SIZE), "codebook", Init::Randn { mean: 0.0, stdev: 0.3 })?,
        decoder: Mlp::new(inputs, &vec![width; layers], Activation::Relu, vb.pp("decoder.trunk"))?
            .then(Linear::new(width, length * columns, vb.pp("decoder.output"))?),
        codes,
        length,
        columns,
    }))
}

/// Scales each row to a root mean square of 1.
fn unit(rows: &Tensor) -> Result<Tensor> {
    Ok(rows.broadcast_div(&(rows.sqr()?.mean_keepdim(1)? + 1e-8)?.sqrt()?)?)
}

impl Vq {
    /// Returns each segment's encoding [segments, CODE_SIZE], and its logits [segments, codes].
    fn embed(&self, segments: &Segments) -> Result<(Tensor, Tensor)> {
        let layers = self.encoder.trunk.layers.iter().chain([&self.embedding]);
        let encoding = unit(&Network::sequence(&self.encoder.inputs(segments)?, layers)?)?;
        let logits = (encoding.matmul(&unit(&self.codebook)?.t()?)? / (CODE_SIZE as f64 * TEMPERATURE))?;
        Ok((encoding, logits))
    }

    fn decode_vectors(&self, vectors: &Tensor, context: &Tensor) -> Result<Tensor> {
        let changes = self.decoder.forward(&cat(&[vectors, context], 1)?)?;
        Ok(changes.plus(&pose_at_every_step(context, self.columns, self.length)?)?)
    }
}

impl SkillModel for Vq {
    fn latent(&self) -> Latent {
        Latent::Code(self.codes)
    }

    /// `skills.kl_weight` weighs all the terms beside the error of the poses.
    fn loss(&self, batch: &SegmentBatch, _: &mut Stream) -> Result<(Tensor, Tensor)> {
        let (encoding, logits) = self.embed(&batch.segments)?;
        let codes = one_hot_max(&logits)?;
        let nearest = codes.matmul(&unit(&self.codebook)?)?;
        let straight_through = (&encoding + (&nearest - &encoding)?.detach())?;
        let decoded = self.decode_vectors(&straight_through, &batch.segments.context)?;

        let codebook = mean_squared_error(&nearest, &encoding.detach())?;
        let commitment = (mean_squared_error(&encoding, &nearest.detach())? * COMMITMENT)?;
        let usage = softmax(&logits)?.mean(0)?;
        let unevenness = (usage.affine(self.codes as f64, 1e-8)?.log()? * usage)?.sum_all()?;
        let others = (((codebook + commitment)? + unevenness)? * batch.kl_weight)?;
        Ok(((mean_squared_error(&decoded, &batch.segments.poses)? + others)?, codes))
    }

    fn encode(&self, segments: &Segments) -> Result<Distribution> {
        Ok(Distribution::Categorical(self.embed(segments)?.1))
    }

    fn decode(&self, z: &Tensor, context: &Tensor) -> Result<Tensor> {
        self.decode_vectors(&z.product(&unit(&self.codebook)?)?, context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decoders::pytorch::Vectors;
    use crate::model::Poses;

    #[test]
    fn the_loss_its_gradient_the_codes_and_their_segments_match_pytorch() -> Result<()> {
        let given = Vectors::new("vq");
        let (parameters, vq) = given.model(build)?;
        let batch = SegmentBatch {
            segments: given.segments(),
            spans: &[],
            poses: &Poses::default(),
            found_count: 0,
            kl_weight: 0.3,
        };
        given.check_loss(&parameters, &vq.loss(&batch, &mut Stream::new(0, "unused", 0))?.0)?;
        let codes = vq.encode(&batch.segments)?.mode()?;
        given.check("codes", &codes, 0.0)?;
        given.check("decoded", &vq.decode(&codes, &batch.segments.context)?, 1e-4)
    }
}

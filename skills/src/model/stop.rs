//! The decoder's own probability of stopping after each pose, for skills of variable length.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::fused::{Activation, stop_head};
use zpolicy_kernels::{Linear, LinearInit, Mlp, to_host};

use super::Architecture;

pub struct StopHead {
    network: Mlp,
    /// A skill cannot stop before the first, and must at the second.
    shortest: usize,
    longest: usize,
}

impl StopHead {
    /// Returns `None` for skills of one length.
    pub fn new(architecture: &Architecture, columns: usize, vb: VarBuilder) -> Result<Option<Self>> {
        let &Architecture { length: longest, latent, width, min_length: Some(shortest), .. } = architecture
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            network: Mlp::new(
                latent + architecture.context(columns),
                &[width],
                Activation::Relu,
                vb.pp("trunk"),
            )?
            .then(Linear::with_init(
                width,
                2 * longest,
                LinearInit::gain(0.1),
                vb.pp("output"),
            )?),
            shortest,
            longest,
        }))
    }

    /// [segments × longest, 2]
    fn logits(&self, z: &Tensor, context: &Tensor) -> Result<Tensor> {
        Ok(self.network.forward(&Tensor::cat(&[z, context], 1)?)?.reshape(((), 2))?)
    }

    /// log p(length | z), as [segments].
    pub fn log_probability(&self, z: &Tensor, context: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        let per_step = |value: &dyn Fn(usize, usize) -> f32| {
            let cells =
                lengths.iter().flat_map(|&length| (1..=self.longest).map(move |step| value(step, length)));
            Tensor::from_iter(cells, z.device())
        };
        let replayed = per_step(&|step, length| if step == length { -1.0 } else { 2.0 })?;
        let is_free = per_step(&|step, length| {
            f32::from(step >= self.shortest && step <= length.min(self.longest - 1))
        })?;
        let choices = stop_head(&self.logits(z, context)?, &replayed)?.log_probability;
        Ok((choices * is_free)?.reshape(((), self.longest))?.sum(1)?)
    }

    /// For each segment, the first step by which it has more likely stopped than not.
    pub fn lengths(&self, z: &Tensor, context: &Tensor) -> Result<Vec<usize>> {
        let length = |logits: &[f32]| {
            let mut going_on = 1.0;
            let has_stopped = |&step: &usize| {
                going_on /= 1.0 + (logits[2 * step - 1] - logits[2 * step - 2]).exp();
                going_on < 0.5
            };
            (self.shortest..self.longest).find(has_stopped).unwrap_or(self.longest)
        };
        Ok(to_host(&self.logits(z, context)?)?.chunks(2 * self.longest).map(length).collect())
    }
}

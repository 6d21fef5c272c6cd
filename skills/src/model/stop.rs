//! The probability of stopping after each pose, which gives any decoder's skills a variable length.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::fused::{Activation, stop_head};
use zpolicy_kernels::trace::{Traced, cat, row};
use zpolicy_kernels::{Linear, LinearInit, Mlp, to_host};

use super::{Architecture, SegmentBatch};

pub struct StopHead {
    network: Mlp,
    /// A skill cannot stop before the first, and must at the second.
    shortest: usize,
    longest: usize,
}

impl StopHead {
    /// It reads `inputs` numbers: a segment's summary, and its context. Skills of one length have none.
    pub fn new(architecture: &Architecture, inputs: usize, vb: VarBuilder) -> Result<Option<Self>> {
        let &Architecture { length: longest, width, min_length: Some(shortest), .. } = architecture else {
            return Ok(None);
        };
        let trunk = Mlp::new(inputs, &[width], Activation::Relu, vb.pp("trunk"))?;
        let output = Linear::with_init(width, 2 * longest, LinearInit::gain(0.1), vb.pp("output"))?;
        Ok(Some(Self { network: trunk.then(output), shortest, longest }))
    }

    /// Returns the negative log-likelihood of the lengths that were found, weighted as the KL divergence is.
    pub fn loss(&self, summary: &Tensor, batch: &SegmentBatch) -> Result<Tensor> {
        let lengths = &batch.segments.lengths;
        let is_found = (0..lengths.len()).map(|index| f32::from(index < batch.found_count));
        let ends = self.log_probability(summary, &batch.segments.context, lengths)?;
        let found = (ends * Tensor::from_iter(is_found, summary.device())?)?;
        Ok((found.mean_all()? * (-batch.kl_weight / summary.dim(1)? as f64))?)
    }

    /// [segments × longest, 2]
    fn logits(&self, summary: &Tensor, context: &Tensor) -> Result<Tensor> {
        Ok(self.network.forward(&cat(&[summary, context], 1)?)?.reshaped(((), 2))?)
    }

    /// log p(length | summary), as [segments].
    pub fn log_probability(&self, summary: &Tensor, context: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        let per_step = |value: &dyn Fn(usize, usize) -> f32| {
            let cells =
                lengths.iter().flat_map(|&length| (1..=self.longest).map(move |step| value(step, length)));
            Tensor::from_iter(cells, summary.device())
        };
        let replayed = per_step(&|step, length| if step == length { -1.0 } else { 2.0 })?;
        let is_free = per_step(&|step, length| {
            f32::from(step >= self.shortest && step <= length.min(self.longest - 1))
        })?;
        let choices = stop_head(&self.logits(summary, context)?, &replayed)?.log_probability;
        Ok((choices * is_free)?.reshape(((), self.longest))?.sum(1)?)
    }

    /// For each segment, the first step by which it has more likely stopped than not.
    pub fn lengths(&self, summary: &Tensor, context: &Tensor) -> Result<Vec<usize>> {
        let length = |logits: &[f32]| {
            let mut going_on = 1.0;
            let has_stopped = |&step: &usize| {
                going_on /= 1.0 + (logits[2 * step - 1] - logits[2 * step - 2]).exp();
                going_on < 0.5
            };
            (self.shortest..self.longest).find(has_stopped).unwrap_or(self.longest)
        };
        Ok(to_host(&self.logits(summary, context)?)?.chunks(2 * self.longest).map(length).collect())
    }

    /// The same for one segment of an export, as [1, 1].
    pub fn traced_length(&self, summary: &Tensor, context: &Tensor) -> Result<Tensor> {
        let logits = self.logits(summary, context)?;
        let odds = logits.narrowed(1, 1, 1)?.minus(&logits.narrowed(1, 0, 1)?)?;
        let surprises = odds.each("Softplus", |odds| (odds.exp()? + 1.0)?.log())?.reshaped((1, ()))?;
        // Column n sums over the steps up to the nth at which it may stop.
        let counts = |cell: usize| {
            f32::from((self.shortest - 1..=cell % self.longest).contains(&(cell / self.longest)))
        };
        let sums = row((0..self.longest.pow(2)).map(counts))?.reshape((self.longest, ()))?;
        let stopped = surprises
            .product(&sums)?
            .narrowed(1, 0, self.longest - 1)?
            .exceeds(&row([std::f32::consts::LN_2])?)?;
        Ok(stopped.sum_along(1)?.scaled(-1.0, self.longest as f64)?)
    }
}

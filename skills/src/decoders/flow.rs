//! Flow matching over a segment (Lipman et al. 2023). z is the noise that the flow starts from, so
//! N(0, I) is the prior, and a learner steers the flow by choosing its noise (Wagenmaker et al. 2025).
//!
//! A segment is a linear guess from the context, plus a few cosines in each column. The flow is over the
//! cosines' weights, each in units of its own deviation. So it spends itself on what a linear policy
//! cannot do, its paths are smooth, and z is short.

use std::f32::consts::PI;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use candle_nn::{Init, Module, VarBuilder};
use itertools::iproduct;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::{Activation, Gaussian, mean_squared_error};
use zpolicy_kernels::trace::{Traced, cat};
use zpolicy_kernels::{Distribution, Latent, Linear, LinearInit, Network, Stream};

use super::DecoderEntry;
use crate::model::{Architecture, SegmentBatch, Segments, SkillModel, pose_at_every_step};
use crate::own_settings::keys_of;

pub const ENTRY: DecoderEntry = DecoderEntry {
    settings: keys_of::<Settings>,
    reads_history: true,
    executes_half: true,
    ignores: &["latent", "prior_steps", "kl_weight"],
    ..DecoderEntry::new("flow", |architecture, columns, vb| Ok(Box::new(build(architecture, columns, vb)?)))
};

/// The flow's time is given as itself, and as a sine and a cosine at each of these frequencies.
const FREQUENCIES: [f32; 3] = [PI, 2.0 * PI, 4.0 * PI];
const TIME_FEATURES: usize = 1 + 2 * FREQUENCIES.len();
/// Rounds of fixed-point iteration that undo one Euler step, and at least this many undo them all.
const INVERSE_ROUNDS: usize = 2;
const ALL_INVERSE_ROUNDS: usize = 16;
/// The inverse has failed if its z misses its segment by this much, in the deviations of the cosines' weights.
const MAX_INVERSE_ERROR: f32 = 0.25;
/// An encoded z is all but certain.
const ENCODED_SPREAD: f32 = -10.0;
/// In the columns' deviations. A column that never moves would otherwise be divided by zero.
const MIN_DEVIATION: f64 = 1e-3;
/// A critic learns slowly over a longer z.
const USUAL_LATENT: usize = 48;
const MAX_LATENT: usize = 1024;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    /// Cosines for each column, up to `skills.length`, which is also z's size for each. `auto` is one for
    /// every three steps, or fewer to keep z within 48 numbers.
    #[schemars(range(min = 1, max = 1000), extend("fixed" = true))]
    cosines: Option<usize>,
    /// Euler steps from the noise to a segment.
    #[schemars(range(min = 1, max = 1000), extend("fixed" = true))]
    flow_steps: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { cosines: None, flow_steps: 8 }
    }
}

struct Flow {
    guess: Linear,
    /// [length × columns, latent], with orthonormal columns.
    basis: Tensor,
    /// [1, latent]: of the cosines' weights.
    log_deviation: Tensor,
    /// The velocity's input layer, residual blocks and output layer.
    layers: Vec<Linear>,
    latent: usize,
    length: usize,
    columns: usize,
    steps: usize,
}

fn build(architecture: &Architecture, columns: usize, vb: VarBuilder) -> Result<Flow> {
    let &Architecture { length, width, layers, .. } = architecture;
    let vb = vb.pp("decoder");
    let Settings { cosines, flow_steps } = architecture.settings.read()?;
    let cosines = cosines.unwrap_or(length.div_ceil(3).min(USUAL_LATENT / columns).max(1)).min(length);
    let latent = cosines * columns;
    let context = architecture.context(columns);
    ensure!(
        latent <= MAX_LATENT,
        "z would have {latent} numbers, and the limit is {MAX_LATENT}. Lower skills.cosines"
    );
    let input = Linear::new(latent + context + TIME_FEATURES, width, vb.pp("input"))?;
    let mut network = vec![input.then(Activation::LayerNormRelu)];
    for index in 0..layers {
        network.push(Linear::new(width, width, vb.pp("blocks").pp(index))?.residual());
    }
    network.push(Linear::with_init(width, latent, LinearInit::gain(0.1), vb.pp("output"))?);
    Ok(Flow {
        guess: Linear::with_init(context, length * columns, LinearInit::gain(0.0), vb.pp("guess"))?,
        basis: cosine_basis(length, cosines, columns, vb.device())?,
        log_deviation: vb.get_with_hints((1, latent), "log_deviation", Init::Const(0.0))?,
        layers: network,
        latent,
        length,
        columns,
        steps: flow_steps,
    })
}

/// Returns the first rows of the discrete cosine transform, for each column apart.
fn cosine_basis(length: usize, cosines: usize, columns: usize, device: &Device) -> Result<Tensor> {
    let value = |(cell, weight): (usize, usize)| {
        let step = (cell / columns) as f32 + 0.5;
        let order = (weight / columns) as f32;
        let size = (if order == 0.0 { 1.0 } else { 2.0 } / length as f32).sqrt();
        f32::from(cell % columns == weight % columns) * size * (PI * order * step / length as f32).cos()
    };
    let values = iproduct!(0..length * columns, 0..cosines * columns).map(value);
    Ok(Tensor::from_vec(values.collect(), (length * columns, ()), device)?)
}

impl Flow {
    fn guess(&self, context: &Tensor) -> Result<Tensor> {
        Ok(self.guess.forward(context)?.plus(&pose_at_every_step(context, self.columns, self.length)?)?)
    }

    fn deviation(&self) -> Result<Tensor> {
        Ok((self.log_deviation.detach().exp()? + MIN_DEVIATION)?)
    }

    /// Returns the velocity at `x` [segments, latent], each row at its own time from 0 to 1.
    fn velocity(&self, x: &Tensor, times: &[f32], context: &Tensor) -> Result<Tensor> {
        let waves = |time: f32| {
            FREQUENCIES.into_iter().flat_map(move |rate| [(rate * time).sin(), (rate * time).cos()])
        };
        let clock = times.iter().flat_map(|&time| waves(time).chain([time]));
        let clock = Tensor::from_vec(clock.collect(), (times.len(), TIME_FEATURES), x.device())?;
        Ok(Network::sequence(&cat(&[x, context, &clock], 1)?, &self.layers)?)
    }

    /// Returns the velocity's error on the straight paths from `noise` to `end`, both [segments, latent].
    fn matching_loss(&self, end: &Tensor, context: &Tensor, noise: Tensor, times: &[f32]) -> Result<Tensor> {
        let path = (end - &noise)?;
        let between =
            (noise + path.broadcast_mul(&Tensor::from_slice(times, (times.len(), 1), end.device())?)?)?;
        Ok(mean_squared_error(&self.velocity(&between, times, context)?, &path)?)
    }

    /// The guess, the deviations and the flow each have a term, and none of them bends to suit another.
    fn loss_at(
        &self,
        Segments { poses, context, .. }: &Segments,
        noise: Tensor,
        times: &[f32],
    ) -> Result<(Tensor, Tensor)> {
        let guess = self.guess(context)?;
        let weights = (poses - guess.detach())?.matmul(&self.basis)?;
        let seen = (weights.sqr()?.mean_keepdim(0)?.sqrt()? + MIN_DEVIATION)?.log()?;

        let end = weights.broadcast_div(&self.deviation()?)?;
        let flow = self.matching_loss(&end, context, noise, times)?;
        let loss =
            ((flow + mean_squared_error(&guess, poses)?)? + mean_squared_error(&self.log_deviation, &seen)?)?;
        Ok((loss, end))
    }

    /// Returns the cosines' weights [segments, latent] that make up `offsets`, in their deviations.
    fn weights(&self, offsets: &Tensor) -> Result<Tensor> {
        Ok(offsets.product(&self.basis)?.over(&self.deviation()?)?)
    }

    fn euler_change(&self, x: &Tensor, step: usize, context: &Tensor) -> Result<Tensor> {
        let times = vec![step as f32 / self.steps as f32; x.dim(0)?];
        Ok(self.velocity(x, &times, context)?.detach().scaled((self.steps as f64).recip(), 0.0)?)
    }
}

impl SkillModel for Flow {
    fn latent(&self) -> Latent {
        Latent::Continuous(self.latent)
    }

    fn has_standard_prior(&self) -> bool {
        true
    }

    fn loss(&self, batch: &SegmentBatch, stream: &mut Stream) -> Result<(Tensor, Tensor)> {
        let Segments { poses, lengths, .. } = &batch.segments;
        let noise = stream.noise((lengths.len(), self.latent), poses.device())?;
        self.loss_at(&batch.segments, noise, &Vec::from_iter(lengths.iter().map(|_| stream.uniform())))
    }

    /// The guess and the deviations stay. Smooth poses lie so near the guess that its least step would undo the flow.
    fn refit_loss(
        &self,
        Segments { poses, context, lengths, .. }: &Segments,
        stream: &mut Stream,
    ) -> Result<Option<Tensor>> {
        let end = self.weights(&(poses - self.guess(context)?.detach())?)?;
        let noise = stream.noise(end.shape(), end.device())?;
        self.matching_loss(&end, context, noise, &Vec::from_iter(lengths.iter().map(|_| stream.uniform())))
            .map(Some)
    }

    /// Where the flow ends. A short segment holds its last pose, which shows there far more plainly than in the noise.
    fn summary(&self, _: &Tensor, poses: &Tensor, context: &Tensor) -> Result<Tensor> {
        self.weights(&poses.minus(&self.guess(context)?.detach())?)
    }

    /// Runs the flow backwards.
    fn encode(&self, Segments { poses, context, .. }: &Segments) -> Result<Distribution> {
        let mut x = self.weights(&(poses - self.guess(context)?.detach())?)?;
        // The paths are nearly straight, so each step's search starts from the change of the step after it. The
        // last step has none, and takes twice the rounds.
        let mut change = x.zeros_like()?;
        let rounds = INVERSE_ROUNDS.max(ALL_INVERSE_ROUNDS / self.steps);
        for step in (0..self.steps).rev() {
            for _ in 0..if step + 1 == self.steps { 2 * rounds } else { rounds } {
                change = self.euler_change(&(&x - &change)?, step, context)?;
            }
            x = (x - &change)?;
        }
        let spread = Tensor::full(ENCODED_SPREAD, x.shape(), x.device())?;
        Ok(Distribution::Gaussian(Gaussian { mean: x, spread, scale: 1.0 }))
    }

    fn caveat(&self, segments: &Segments) -> Result<Option<String>> {
        let missed = (self.decode(&self.encode(segments)?.mode()?, &segments.context)? - &segments.poses)?;
        let error = self.weights(&missed)?.sqr()?.mean_all()?.to_scalar::<f32>()?.sqrt();
        Ok((error.is_nan() || error > MAX_INVERSE_ERROR).then(|| {
            format!(
                "the flow's inverse does not converge, and misses by {error:.2} deviations. A z then does not stand \
                 for its demonstration. Raise skills.flow_steps"
            )
        }))
    }

    fn decode(&self, z: &Tensor, context: &Tensor) -> Result<Tensor> {
        let mut x = z.clone();
        for step in 0..self.steps {
            x = self.euler_change(&x, step, context)?.plus(&x)?;
        }
        Ok(x.times(&self.deviation()?)?.product(&self.basis.t()?)?.plus(&self.guess(context)?)?)
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::to_host;

    use super::*;
    use crate::decoders::pytorch::Vectors;

    #[test]
    fn the_loss_its_gradient_and_a_decoded_segment_match_pytorch_and_encoding_undoes_decoding() -> Result<()>
    {
        let given = Vectors::new("flow");
        let (parameters, flow) = given.model(build)?;
        let segments = given.segments();
        let noise = given.get("noise");
        given.check_loss(
            &parameters,
            &flow.loss_at(&segments, noise.clone(), &to_host(&given.get("times"))?)?.0,
        )?;
        let poses = flow.decode(&noise, &segments.context)?;
        given.check("decoded", &poses, 1e-4)?;
        let decoded = Segments { poses, ..segments };
        given.check("noise", &flow.encode(&decoded)?.mode()?, 1e-2)?;
        assert_eq!(flow.caveat(&decoded)?, None);

        // So steep a flow has no inverse that iteration can find.
        let mut steep = parameters.save()?;
        for (_, weight) in steep.0.iter_mut().filter(|(name, _)| name.contains("output")) {
            *weight = (&*weight * 1000.0)?;
        }
        parameters.load(&steep)?;
        assert!(flow.caveat(&decoded)?.is_some_and(|warning| warning.contains("does not converge")));
        Ok(())
    }
}

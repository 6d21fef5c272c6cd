//! A diagonal Gaussian: a sample, its log-probability and the KL divergence to N(0, I), in one pass.

use candle_core::{Result, Tensor};

use super::{expect_shape, planes, planes_mut};
use crate::launch::{kernel, with_gradients};
use crate::math::{ln, sigmoid, softplus};
use crate::trace::layers as traced;

/// The spread whose softplus is 1: ln(e − 1).
pub const UNIT_VARIANCE: f32 = 0.541_324_85;
/// Added to every variance, so that a collapsed one gives large numbers and not NaN.
pub(crate) const VARIANCE_FLOOR: f32 = 1e-12;
const LN_TAU: f32 = 1.837_877;

/// A diagonal Gaussian with variance `scale` × softplus(`spread`). Both tensors are [rows, width].
pub struct Gaussian {
    pub mean: Tensor,
    pub spread: Tensor,
    pub scale: f32,
}

/// A z for each row, with what a loss needs of it.
pub struct Sample {
    /// [rows, width]. A sample carries its reparameterised gradient.
    pub z: Tensor,
    /// [rows]. z counts as a constant in it, or else the mean would get no gradient.
    pub log_probability: Tensor,
    /// [rows]: the distribution's KL divergence to the standard one.
    pub kl: Tensor,
}

impl Gaussian {
    /// `noise` [rows, width] is standard normal, or zero for the mean.
    pub fn sample(&self, noise: &Tensor) -> Result<Sample> {
        let sample = self.run(noise, true)?;
        let z = traced::gaussian_sample(
            sample.z,
            [&self.mean, &self.spread, noise],
            [self.scale, VARIANCE_FLOOR],
        )?;
        Ok(Sample { z, ..sample })
    }

    /// Judges a `z` [rows, width] that was drawn before.
    pub fn score(&self, z: &Tensor) -> Result<Sample> {
        self.run(z, false)
    }

    pub fn detach(&self) -> Self {
        Self { mean: self.mean.detach(), spread: self.spread.detach(), scale: self.scale }
    }

    fn run(&self, given: &Tensor, is_noise: bool) -> Result<Sample> {
        let (rows, width) = self.mean.dims2()?;
        expect_shape("the spread", &self.spread, (rows, width))?;
        expect_shape("z", given, (rows, width))?;
        let mean = self.mean.detach();
        let spread = self.spread.detach();
        let sizes = [width, is_noise.into()];
        let scalars = [self.scale];
        let out = gaussian()
            .on_rows(rows, &[&mean, &spread, given])
            .sizes(&sizes)
            .scalars(&scalars)
            .output(rows * (2 + width))?;
        let z = out.narrow(0, 2 * rows, rows * width)?.reshape((rows, width))?;
        let parts = vec![out.narrow(0, 0, rows)?, out.narrow(0, rows, rows)?, z.clone()];
        let parts = with_gradients(parts, [&self.mean, &self.spread], move |gradients| {
            let both = gaussian_backward()
                .on(rows * width, &[&mean, &spread, &z, &gradients[0], &gradients[1], &gradients[2]])
                .sizes(&sizes)
                .scalars(&scalars)
                .output((2, rows, width))?;
            Ok([Some(both.get(0)?), Some(both.get(1)?)])
        })?;
        Ok(Sample { log_probability: parts[0].clone(), kl: parts[1].clone(), z: parts[2].clone() })
    }
}

#[inline(always)]
pub(super) fn variance(scale: f32, spread: f32) -> f32 {
    scale * softplus(spread) + VARIANCE_FLOOR
}

kernel! {
    /// Writes the log-probabilities, the divergences, and z.
    fn gaussian(call, out) {
        let [width, is_noise, ..] = call.sizes;
        let [scale, ..] = call.scalars;
        let count = call.inputs[0].len();
        let [mean, spread, given] = [0, 1, 2].map(|index| &call.inputs[index][..count]);
        let (sums, z) = out.split_at_mut(out.len() - count);
        // Rows are too short to vectorise, so the terms are computed flat and summed afterwards.
        let mut terms = vec![0.0; 2 * count];
        let z = &mut z[..count];
        let [log_probability, kl] = planes_mut(&mut terms, count);
        for (out, &spread) in kl.iter_mut().zip(spread) {
            *out = variance(scale, spread);
        }
        z.copy_from_slice(given);
        if is_noise == 1 {
            for ((z, mean), variance) in z.iter_mut().zip(mean).zip(&*kl) {
                *z = mean + variance.sqrt() * *z;
            }
        }
        for (((log_probability, kl), z), mean) in log_probability.iter_mut().zip(kl).zip(&*z).zip(mean) {
            let offset = z - mean;
            let variance = *kl;
            let log_variance = ln(*kl);
            *log_probability = -0.5 * (offset * offset / variance + log_variance + LN_TAU);
            *kl = 0.5 * (variance + mean * mean - 1.0 - log_variance);
        }
        for (sum, row) in sums.iter_mut().zip(terms.chunks_exact(width)) {
            *sum = row.iter().sum();
        }
    }
}

kernel! {
    fn gaussian_backward(call, out) {
        let [width, is_noise, ..] = call.sizes;
        let [scale, ..] = call.scalars;
        let count = call.inputs[0].len();
        let [mean, spread, z, d_z] = [0, 1, 2, 5].map(|index| &call.inputs[index][..count]);
        let mut spread_out = vec![0.0; 2 * count];
        for (row, &value) in spread_out.chunks_exact_mut(width).zip(call.inputs[3].iter().chain(call.inputs[4])) {
            row.fill(value);
        }
        let [d_log_probability, d_kl] = planes(&spread_out, count);
        let [d_mean, d_spread] = planes_mut(out, count);
        for k in 0..count {
            let variance = variance(scale, spread[k]);
            let offset = z[k] - mean[k];
            let d_z = if is_noise == 1 { d_z[k] } else { 0.0 };
            let pull = offset / variance;
            let d_variance = d_log_probability[k] * (pull * offset - 1.0) / variance
                + d_kl[k] * (1.0 - 1.0 / variance)
                + d_z * pull;
            d_mean[k] = d_log_probability[k] * pull + d_kl[k] * mean[k] + d_z;
            d_spread[k] = 0.5 * d_variance * scale * sigmoid(spread[k]);
        }
    }
}

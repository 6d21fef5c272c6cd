//! The KL divergence between two diagonal Gaussians.

use candle_core::{Result, Tensor};

use super::gaussian::{Gaussian, variance};
use super::{expect_shape, planes_mut};
use crate::launch::{kernel, with_gradient};
use crate::math::{ln, sigmoid};

impl Gaussian {
    /// Returns KL(self ‖ other), as [rows].
    pub fn divergence_from(&self, other: &Self) -> Result<Tensor> {
        let (rows, width) = self.mean.dims2()?;
        for part in [&self.spread, &other.mean, &other.spread] {
            expect_shape("a Gaussian's parameters", part, (rows, width))?;
        }
        let parts = [&self.mean, &self.spread, &other.mean, &other.spread].map(Tensor::detach);
        let scalars = [self.scale, other.scale];
        let kl =
            divergence().on_rows(rows, &parts.each_ref()).sizes(&[width]).scalars(&scalars).output(rows)?;
        let backward = move |gradient: &Tensor, is_other: bool| {
            let inputs = [&parts[0], &parts[1], &parts[2], &parts[3], gradient];
            let launch = divergence_backward().on(rows * width, &inputs);
            let both = launch.sizes(&[width, is_other.into()]).scalars(&scalars).output((2, rows, width))?;
            candle_core::Result::Ok([Some(both.get(0)?), Some(both.get(1)?)])
        };
        // An operation has at most three inputs, so each side's gradient is joined in turn.
        let of_own = backward.clone();
        let kl = with_gradient(kl, [&self.mean, &self.spread], move |gradient| of_own(gradient, false))?;
        if !other.mean.track_op() && !other.spread.track_op() {
            return Ok(kl);
        }
        with_gradient(kl.detach(), [&kl, &other.mean, &other.spread], move |gradient| {
            let [mean, spread] = backward(gradient, true)?;
            Ok([Some(gradient.clone()), mean, spread])
        })
    }
}

kernel! {
    fn divergence(call, out) {
        let [scale, other_scale, ..] = call.scalars;
        let count = call.inputs[0].len();
        let [mean, spread, other_mean, other_spread] = [0, 1, 2, 3].map(|index| &call.inputs[index][..count]);
        let mut terms = vec![0.0; count];
        for k in 0..count {
            let own = variance(scale, spread[k]);
            let other = variance(other_scale, other_spread[k]);
            let offset = mean[k] - other_mean[k];
            terms[k] = 0.5 * ((own + offset * offset) / other + ln(other / own) - 1.0);
        }
        for (sum, row) in out.iter_mut().zip(terms.chunks_exact(call.sizes[0])) {
            *sum = row.iter().sum();
        }
    }
}

kernel! {
    /// Writes the gradients of one side's means, and then of its spreads.
    fn divergence_backward(call, out) {
        let [width, is_other, ..] = call.sizes;
        let [scale, other_scale, ..] = call.scalars;
        let count = call.inputs[0].len();
        let [mean, spread, other_mean, other_spread] = [0, 1, 2, 3].map(|index| &call.inputs[index][..count]);
        let [d_mean, d_spread] = planes_mut(out, count);
        for (row, &gradient) in d_mean.chunks_exact_mut(width).zip(call.inputs[4]) {
            row.fill(gradient);
        }
        for k in 0..count {
            let own = variance(scale, spread[k]);
            let other = variance(other_scale, other_spread[k]);
            let offset = mean[k] - other_mean[k];
            let gradient = d_mean[k] / other;
            (d_mean[k], d_spread[k]) = if is_other == 1 {
                (-offset * gradient, 0.5 * gradient * (1.0 - (own + offset * offset) / other) * other_scale * sigmoid(other_spread[k]))
            } else {
                (offset * gradient, 0.5 * gradient * (1.0 - other / own) * scale * sigmoid(spread[k]))
            };
        }
    }
}

//! Layer normalisation with no weights of its own, followed by a ReLU.

use candle_core::{Result, Tensor};

use crate::launch::{kernel, with_gradient};
use crate::math::{relu, sum_over};
use crate::trace::{is_tracing, layers as traced};

/// PyTorch's, added to the variance.
pub(super) const EPSILON: f32 = 1e-5;

/// Each row of `input` [rows, width] gets a mean of 0 and a variance of 1, and is then rectified.
pub fn layer_norm_relu(input: &Tensor) -> Result<Tensor> {
    let x = input.detach();
    let (rows, width) = input.dims2()?;
    let y = layer_norm().on(rows, &[&x]).sizes(&[width]).scalars(&[EPSILON]).output((rows, width))?;
    if is_tracing() {
        return traced::layer_norm_relu(y, input, EPSILON);
    }
    with_gradient(y, [input], move |gradient| {
        let out = gradient.force_contiguous()?;
        layer_norm_backward().on(rows, &[&x]).sizes(&[width]).scalars(&[EPSILON]).update(&out)?;
        Ok([Some(out)])
    })
}

/// The mean of `term` over the pairs of two rows.
#[inline(always)]
fn mean(first: &[f32], second: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    sum_over(first, second, term) / first.len() as f32
}

/// A row's mean, and the reciprocal of its deviation.
#[inline(always)]
fn moments(row: &[f32], epsilon: f32) -> (f32, f32) {
    let centre = mean(row, row, |x, _| x);
    (centre, (mean(row, row, |x, _| (x - centre) * (x - centre)) + epsilon).sqrt().recip())
}

kernel! {
    pub(super) fn layer_norm(call, out) {
        for (out, row) in out.chunks_exact_mut(call.sizes[0]).zip(call.inputs[0].chunks_exact(call.sizes[0])) {
            let (centre, scale) = moments(row, call.scalars[0]);
            for (y, x) in out.iter_mut().zip(row) {
                *y = relu((x - centre) * scale);
            }
        }
    }
}

kernel! {
    pub(super) fn layer_norm_backward(call, out) {
        for (gradient, row) in out.chunks_exact_mut(call.sizes[0]).zip(call.inputs[0].chunks_exact(call.sizes[0])) {
            let (centre, scale) = moments(row, call.scalars[0]);
            let passed = |x: f32, gradient: f32| if x > centre { gradient } else { 0.0 };
            let shift = mean(row, gradient, passed);
            let stretch = mean(row, gradient, |x, gradient| passed(x, gradient) * (x - centre) * scale);
            for (gradient, &x) in gradient.iter_mut().zip(row) {
                *gradient = scale * (passed(x, *gradient) - shift - (x - centre) * scale * stretch);
            }
        }
    }
}

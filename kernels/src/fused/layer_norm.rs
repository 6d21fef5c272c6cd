//! Layer normalisation with no weights of its own, followed by a ReLU.

use std::slice::ChunksExact;

use candle_core::{Result, Tensor};

use crate::launch::{kernel, with_gradient};
use crate::math::{relu, sum_over};
use crate::trace::{is_tracing, layers as traced};

/// PyTorch's, added to the variance.
pub const EPSILON: f32 = 1e-5;

/// Each row of `input` [rows, width] gets a mean of 0 and a variance of 1, and is then rectified.
pub fn layer_norm_relu(input: &Tensor) -> Result<Tensor> {
    let x = input.detach();
    let (rows, width) = input.dims2()?;
    let y = layer_norm().on_rows(rows, &[&x]).sizes(&[width]).scalars(&[EPSILON]).output((rows, width))?;
    if is_tracing() {
        return traced::layer_norm_relu(y, input, EPSILON);
    }
    with_gradient(y, [input], move |gradient| {
        let out = gradient.force_contiguous()?;
        layer_norm_backward().on_rows(rows, &[&x]).sizes(&[width]).scalars(&[EPSILON]).update(&out)?;
        Ok([Some(out)])
    })
}

/// The mean of `term` over the pairs of two rows.
#[inline(always)]
fn mean(first: &[f32], second: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    sum_over(first, second, term) / first.len() as f32
}

/// Returns each row's mean, and the reciprocal of its deviation. A row's sums wait for one another, so each pass takes
/// all the rows, which the processor overlaps.
#[inline(always)]
fn moments(rows: ChunksExact<f32>, epsilon: f32) -> Vec<[f32; 2]> {
    let mut all = vec![[0.0; 2]; rows.len()];
    for ([centre, _], row) in all.iter_mut().zip(rows.clone()) {
        *centre = mean(row, row, |x, _| x);
    }
    for ([centre, variance], row) in all.iter_mut().zip(rows) {
        *variance = mean(row, row, |x, _| (x - *centre) * (x - *centre));
    }
    for [_, scale] in &mut all {
        *scale = (*scale + epsilon).sqrt().recip();
    }
    all
}

kernel! {
    pub(super) fn layer_norm(call, out) {
        let rows = call.inputs[0].chunks_exact(call.sizes[0]);
        let moments = moments(rows.clone(), call.scalars[0]);
        for ((out, row), [centre, scale]) in out.chunks_exact_mut(call.sizes[0]).zip(rows).zip(moments) {
            for (y, x) in out.iter_mut().zip(row) {
                *y = relu((x - centre) * scale);
            }
        }
    }
}

kernel! {
    pub(super) fn layer_norm_backward(call, out) {
        let rows = call.inputs[0].chunks_exact(call.sizes[0]);
        let moments = moments(rows.clone(), call.scalars[0]);
        for ((gradient, row), [centre, scale]) in out.chunks_exact_mut(call.sizes[0]).zip(rows).zip(moments) {
            let passed = |x: f32, gradient: f32| if x > centre { gradient } else { 0.0 };
            let shift = mean(row, gradient, passed);
            let stretch = mean(row, gradient, |x, gradient| passed(x, gradient) * (x - centre) * scale);
            for (gradient, &x) in gradient.iter_mut().zip(row) {
                *gradient = scale * (passed(x, *gradient) - shift - (x - centre) * scale * stretch);
            }
        }
    }
}

//! Sums of squares: the reconstruction loss, and the norm that clipping needs.

use candle_core::{Result, Tensor};

use super::expect_shape;
use crate::launch::{kernel, with_gradient};

/// Returns a scalar. `target` has the shape of `prediction`, and gets no gradient.
pub fn mean_squared_error(prediction: &Tensor, target: &Tensor) -> Result<Tensor> {
    let error = (prediction.detach() - target.detach())?;
    let share = 1.0 / error.elem_count() as f64;
    with_gradient((sum_of_squares(&error)? * share)?, [prediction], move |gradient| {
        Ok([Some(scaled_by(&error, gradient, 2.0 * share as f32)?)])
    })
}

/// Multiplies `values` by `constant` and by the scalar `factor`, which stays on its device and gets no gradient.
pub(crate) fn scaled_by(values: &Tensor, factor: &Tensor, constant: f32) -> Result<Tensor> {
    expect_shape("a factor", factor, ())?;
    let out =
        scale().on(values.elem_count(), &[values, factor]).scalars(&[constant]).output(values.shape())?;
    let factor = factor.detach();
    with_gradient(out, [values], move |gradient| Ok([Some(scaled_by(gradient, &factor, constant)?)]))
}

kernel! {
    fn scale(call, out) {
        let factor = call.scalars[0] * call.inputs[1][0];
        out.iter_mut().zip(call.inputs[0]).for_each(|(out, value)| *out = factor * value);
    }
}

/// Returns a scalar without a gradient.
pub(crate) fn sum_of_squares(values: &Tensor) -> Result<Tensor> {
    const LANES: usize = 256;
    const MAX_UNSHARED: usize = 1 << 17;
    let count = values.elem_count();
    if count > MAX_UNSHARED && values.device().is_cpu() {
        let flat = values.flatten_all()?;
        let part = |start: usize, end: usize| sum_of_squares(&flat.narrow(0, start, end - start)?);
        let (first, second) = rayon::join(|| part(0, count / 2), || part(count / 2, count));
        return first? + second?;
    }
    squares().on(LANES, &[values]).sizes(&[count]).output(LANES)?.sum_all()
}

kernel! {
    /// Deals the squares out among the outputs, and sums each one's share.
    fn squares(call, out) {
        for run in call.inputs[0].chunks(out.len()) {
            for (sum, value) in out.iter_mut().zip(run) {
                *sum += value * value;
            }
        }
    }
}

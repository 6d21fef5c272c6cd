//! Sums of squares: the reconstruction loss, and the norm that clipping needs.

use candle_core::{Result, Tensor};

use crate::launch::{kernel, with_gradient};

/// Returns a scalar. `target` has the shape of `prediction`, and gets no gradient.
pub fn mean_squared_error(prediction: &Tensor, target: &Tensor) -> Result<Tensor> {
    let error = (prediction.detach() - target.detach())?;
    let share = 1.0 / error.elem_count() as f64;
    with_gradient((sum_of_squares(&error)? * share)?, [prediction], move |gradient| {
        Ok([Some((&error * (2.0 * share * f64::from(gradient.to_scalar::<f32>()?)))?)])
    })
}

/// Returns a scalar without a gradient.
pub(crate) fn sum_of_squares(values: &Tensor) -> Result<Tensor> {
    const LANES: usize = 256;
    squares().on(LANES, &[values]).sizes(&[values.elem_count()]).output(LANES)?.sum_all()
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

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

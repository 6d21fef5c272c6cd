//! Sums of squares: the reconstruction loss, and the norm that clipping needs.

use candle_core::{Device, Result, Tensor};

use super::expect_shape;
use crate::gpu;
use crate::launch::{Held, kernel, with_gradient};

/// Returns a scalar. `target` has the shape of `prediction`, and gets no gradient.
pub fn mean_squared_error(prediction: &Tensor, target: &Tensor) -> Result<Tensor> {
    let error = (prediction.detach() - target.detach())?;
    let share = 1.0 / error.elem_count() as f64;
    let mean = match error.device() {
        Device::Cpu => {
            Tensor::new(sum_of_squares(Held::new(&error).values()?)? * share as f32, &Device::Cpu)?
        }
        _ => {
            // One block sums this many sooner than a second launch could start.
            let sums = gpu::sums_of_squares(&error, share as f32, 1 << 14)?;
            if sums.elem_count() == 1 { sums.reshape(())? } else { sums.sum_all()? }
        }
    };
    with_gradient(mean, [prediction], move |gradient| {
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

pub(crate) fn sum_of_squares(values: &[f32]) -> Result<f32> {
    const MAX_UNSHARED: usize = 1 << 17;
    if values.len() > MAX_UNSHARED {
        let (first, second) = values.split_at(values.len() / 2);
        let (first, second) = rayon::join(|| sum_of_squares(first), || sum_of_squares(second));
        return Ok(first? + second?);
    }
    let mut sums = [0.0; 256];
    add_squares(&mut sums, values);
    Tensor::new(&sums, &Device::Cpu)?.sum_all()?.to_scalar()
}

/// Deals the squares out among the sums.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn add_squares(sums: &mut [f32], values: &[f32]) {
    for run in values.chunks(sums.len()) {
        for (sum, value) in sums.iter_mut().zip(run) {
            *sum += value * value;
        }
    }
}

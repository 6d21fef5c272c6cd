//! The lesser of two critics' values. candle's own has a backward pass of twelve operations.

use candle_core::{Result, Tensor};

use super::{expect_shape, planes_mut};
use crate::launch::{kernel, with_gradient};

/// Both have one shape. Where they are equal, each gets half of the gradient.
pub fn minimum(first: &Tensor, second: &Tensor) -> Result<Tensor> {
    expect_shape("the second", second, first.shape())?;
    let count = first.elem_count();
    let [a, b] = [first, second].map(Tensor::detach);
    let out = lesser().on(count, &[&a, &b]).output(first.shape())?;
    with_gradient(out, [first, second], move |gradient| {
        let both = lesser_backward().on(count, &[&a, &b, gradient]).output([&[2], a.dims()].concat())?;
        Ok([Some(both.get(0)?), Some(both.get(1)?)])
    })
}

kernel! {
    fn lesser(call, out) {
        for ((out, &first), &second) in out.iter_mut().zip(call.inputs[0]).zip(call.inputs[1]) {
            *out = if first > second { second } else { first };
        }
    }
}

kernel! {
    fn lesser_backward(call, out) {
        let [first, second, gradient, ..] = call.inputs;
        let [d_first, d_second] = planes_mut(out, first.len());
        for k in 0..first.len() {
            let share = if first[k] == second[k] { 0.5 } else { f32::from(first[k] < second[k]) };
            d_first[k] = share * gradient[k];
            d_second[k] = (1.0 - share) * gradient[k];
        }
    }
}

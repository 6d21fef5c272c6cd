//! A matrix product whose bias and activation take one further pass.

use candle_core::{Result, Tensor};

use super::expect_shape;
use crate::launch::{kernel, with_gradient};
use crate::math::{relu, tanh};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    None = 0,
    Relu = 1,
    Tanh = 2,
}

/// `input` [rows, in], `weight` [out, in] and `bias` [out] give [rows, out].
pub fn linear(input: &Tensor, weight: &Tensor, bias: &Tensor, activation: Activation) -> Result<Tensor> {
    let (x, w) = (input.detach().contiguous()?, weight.detach());
    let y = x.matmul(&w.t()?)?;
    let ((rows, width), kind) = (y.dims2()?, activation as usize);
    expect_shape("a bias", bias, width)?;
    let threads = rows * width;
    bias_activation().on(threads, &[bias]).sizes(&[width, kind]).update(&y)?;

    let input_is_tracked = input.track_op();
    with_gradient(y.clone(), [input, weight, bias], move |gradient| {
        let d_sum = match activation {
            Activation::None => gradient.contiguous()?,
            _ => activation_backward().on(threads, &[&y, gradient]).sizes(&[kind]).output((rows, width))?,
        };
        let d_bias = column_sums().on(width, &[&d_sum]).sizes(&[rows, width]).output(width)?;
        let d_input = input_is_tracked.then(|| d_sum.matmul(&w)).transpose()?;
        Ok([d_input, Some(d_sum.t()?.matmul(&x)?), Some(d_bias)])
    })
}

kernel! {
    fn bias_activation(call, out) {
        let ([bias, ..], [width, kind, ..]) = (call.inputs, call.sizes);
        for row in out.chunks_exact_mut(width) {
            let pairs = row.iter_mut().zip(bias);
            match kind {
                1 => for (y, bias) in pairs { *y = relu(*y + bias) },
                2 => for (y, bias) in pairs { *y = tanh(*y + bias) },
                _ => for (y, bias) in pairs { *y += bias },
            }
        }
    }
}

kernel! {
    fn activation_backward(call, out) {
        let [y, gradient, ..] = call.inputs;
        let triples = out.iter_mut().zip(y).zip(gradient);
        match call.sizes[0] {
            1 => for ((out, &y), &gradient) in triples { *out = if y > 0.0 { gradient } else { 0.0 } },
            _ => for ((out, y), gradient) in triples { *out = gradient * (1.0 - y * y) },
        }
    }
}

kernel! {
    fn column_sums(call, out) {
        for row in call.inputs[0].chunks_exact(out.len()) {
            for (sum, value) in out.iter_mut().zip(row) {
                *sum += value;
            }
        }
    }
}

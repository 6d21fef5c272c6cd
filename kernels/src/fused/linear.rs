//! A matrix product whose bias and activation take one further pass.

use candle_core::{DType, Result, Tensor};

use super::expect_shape;
use crate::launch::{add_product, kernel, route_gradient, with_gradient};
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
    let (rows, width, kind) = (x.dim(0)?, w.dim(0)?, activation as usize);
    let y = Tensor::zeros((rows, width), DType::F32, x.device())?;
    add_product(&y, &x, &w.t()?)?;
    expect_shape("a bias", bias, width)?;
    let threads = rows * width;
    bias_activation().on(threads, &[bias]).sizes(&[width, kind]).update(&y)?;

    let tracked = [input, weight, bias].map(Tensor::clone);
    with_gradient(y.clone(), [input, weight, bias], move |gradient| {
        let d_sum = match activation {
            Activation::None => gradient.contiguous()?,
            _ => activation_backward().on(threads, &[&y, gradient]).sizes(&[kind]).output((rows, width))?,
        };
        let [input, weight, bias] = &tracked;
        Ok([
            route_gradient(input, |out| add_product(out, &d_sum, &w))?,
            route_gradient(weight, |out| add_product(out, &d_sum.t()?, &x))?,
            route_gradient(bias, |out| column_sums().on(width, &[&d_sum]).sizes(&[rows, width]).update(out))?,
        ])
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

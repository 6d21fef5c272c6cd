//! A matrix product whose bias and activation take one further pass.

use candle_core::{DType, Result, Tensor};

use super::expect_shape;
use super::layer_norm::{EPSILON, layer_norm, layer_norm_backward, layer_norm_relu};
use crate::launch::{kernel, route_gradient, with_gradient};
use crate::math::{relu, tanh};
use crate::product::add_product;
use crate::trace::{is_tracing, layers as traced};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    None = 0,
    Relu = 1,
    Tanh = 2,
    LayerNormRelu = 3,
}

/// `input` [rows, in], `weight` [out, in] and `bias` [out] give [rows, out].
pub fn linear(input: &Tensor, weight: &Tensor, bias: &Tensor, activation: Activation) -> Result<Tensor> {
    if activation == Activation::LayerNormRelu {
        return layer_norm_relu(&linear(input, weight, bias, Activation::None)?);
    }
    let x = input.detach().contiguous()?;
    let w = weight.detach();
    let rows = x.dim(0)?;
    let width = w.dim(0)?;
    let kind = activation as usize;
    let y = Tensor::zeros((rows, width), DType::F32, x.device())?;
    add_product(&y, &x, &w.t()?)?;
    expect_shape("a bias", bias, width)?;
    let threads = rows * width;
    bias_activation().on(threads, &[bias]).sizes(&[width, kind]).update(&y)?;

    if is_tracing() {
        return traced::linear(y, [input, weight, bias], activation);
    }

    let tracked = [input, weight, bias].map(Tensor::clone);
    with_gradient(y.clone(), [input, weight, bias], move |gradient| {
        let d_sum = gradient.force_contiguous()?;
        if activation != Activation::None {
            activation_backward().on(threads, &[&y]).sizes(&[kind]).update(&d_sum)?;
        }
        let [input, weight, bias] = &tracked;
        Ok([
            route_gradient(input, |out| add_product(out, &d_sum, &w))?,
            route_gradient(weight, |out| add_product(out, &d_sum.t()?, &x))?,
            route_gradient(bias, |out| add_rows(out, &d_sum))?,
        ])
    })
}

/// Adds every row of `rows` [rows, width] to `out` [width]. A convolution has a row for each pixel, so many rows are
/// first dealt out among partial sums, which a GPU takes at once.
fn add_rows(out: &Tensor, rows: &Tensor) -> Result<()> {
    const MAX_SERIAL_ROWS: usize = 256;
    let (count, width) = rows.dims2()?;
    let add = |out: &Tensor| column_sums().on(out.elem_count(), &[rows]).sizes(&[count * width]).update(out);
    if count <= MAX_SERIAL_ROWS {
        return add(out);
    }
    let partial = Tensor::zeros((count.isqrt(), width), DType::F32, out.device())?;
    add(&partial)?;
    add_rows(out, &partial)
}

/// Returns the activation of `sums` [rows × width]. It takes them over, unless the backward pass needs them.
pub(crate) fn activate(activation: Activation, width: usize, sums: &mut Vec<f32>) -> Vec<f32> {
    match activation {
        Activation::None => {}
        Activation::LayerNormRelu => {
            let mut out = vec![0.0; sums.len()];
            layer_norm().on_slices(&[sums], &[width], &[EPSILON], &mut out);
            return out;
        }
        _ => bias_activation().on_slices(&[&vec![0.0; width]], &[width, activation as usize], &[], sums),
    }
    std::mem::take(sums)
}

/// Turns the gradient of the outputs into that of the sums. `seen` holds the sums for layer normalisation,
/// and otherwise the outputs.
pub(crate) fn undo_activation(activation: Activation, width: usize, seen: &[f32], gradient: &mut [f32]) {
    match activation {
        Activation::LayerNormRelu => layer_norm_backward().on_slices(&[seen], &[width], &[EPSILON], gradient),
        _ => activation_backward().on_slices(&[seen], &[activation as usize], &[], gradient),
    }
}

pub(crate) fn add_column_sums(sums: &mut [f32], rows: &[f32]) {
    column_sums().on_slices(&[rows], &[], &[], sums);
}

kernel! {
    fn bias_activation(call, out) {
        let [bias, ..] = call.inputs;
        let [width, kind, ..] = call.sizes;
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
        let pairs = out.iter_mut().zip(call.inputs[0]);
        match call.sizes[0] {
            // A choice would become masked stores, which are slow on AMD.
            1 => for (gradient, &y) in pairs { *gradient *= f32::from(y > 0.0) },
            _ => for (gradient, y) in pairs { *gradient *= 1.0 - y * y },
        }
    }
}

kernel! {
    fn column_sums(call, out) {
        for row in call.inputs[0].chunks(out.len()) {
            for (sum, value) in out.iter_mut().zip(row) {
                *sum += value;
            }
        }
    }
}

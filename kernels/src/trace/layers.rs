//! The ONNX forms of the fused operations. Each takes what the operation has computed, and then its inputs.

use candle_core::{Result, Tensor};

use super::message::Attribute;
use super::{Trace, Traced, cat, record};
use crate::fused::{Activation, LstmState, Window};

impl Trace {
    fn activated(&mut self, sums: String, activation: Activation) -> String {
        match activation {
            Activation::Relu => self.node("Relu", &[&sums], []),
            Activation::Tanh => self.node("Tanh", &[&sums], []),
            Activation::None | Activation::LayerNormRelu => sums,
        }
    }

    /// ONNX has the channels before the rows and the columns.
    fn channels_first(&mut self, images: &str) -> String {
        self.node("Transpose", &[images], [Attribute::ints("perm", &[0, 3, 1, 2])])
    }

    fn channels_last(&mut self, images: &str) -> String {
        self.node("Transpose", &[images], [Attribute::ints("perm", &[0, 2, 3, 1])])
    }
}

fn sliding(images: &Tensor, Window { side, stride }: Window) -> Result<[Attribute; 3]> {
    let (_, height, width, _) = images.dims4()?;
    let before = (side - 1) / 2;
    let after = |size: usize| ((size.div_ceil(stride) - 1) * stride + side).saturating_sub(size + before);
    Ok([
        Attribute::ints("kernel_shape", &[side; 2]),
        Attribute::ints("strides", &[stride; 2]),
        Attribute::ints("pads", &[before, before, after(height), after(width)]),
    ])
}

pub fn linear(output: Tensor, inputs: [&Tensor; 3], activation: Activation) -> Result<Tensor> {
    record(output, &inputs, |trace, names| {
        let sums = trace.node("Gemm", names, [Attribute::int("transB", 1)]);
        Ok(trace.activated(sums, activation))
    })
}

pub fn layer_norm_relu(output: Tensor, input: &Tensor, epsilon: f32) -> Result<Tensor> {
    record(output, &[input], |trace, names| {
        let ones = trace.name(&input.get(0)?.ones_like()?)?;
        let normalised =
            trace.node("LayerNormalization", &[names[0], &ones], [Attribute::float("epsilon", epsilon)]);
        Ok(trace.activated(normalised, Activation::Relu))
    })
}

pub fn convolution(
    output: Tensor,
    [images, weight, bias]: [&Tensor; 3],
    window: Window,
    activation: Activation,
) -> Result<Tensor> {
    record(output, &[images, bias], |trace, names| {
        let weight = weight.reshape((weight.dim(0)?, window.side, window.side, ()))?.permute((0, 3, 1, 2))?;
        let weight = trace.name(&weight)?;
        let maps = trace.channels_first(names[0]);
        let sums = trace.node("Conv", &[&maps, &weight, names[1]], sliding(images, window)?);
        let maps = trace.activated(sums, activation);
        Ok(trace.channels_last(&maps))
    })
}

pub fn max_pool(output: Tensor, images: &Tensor, window: Window) -> Result<Tensor> {
    record(output, &[images], |trace, names| {
        let maps = trace.channels_first(names[0]);
        let maps = trace.node("MaxPool", &[&maps], sliding(images, window)?);
        Ok(trace.channels_last(&maps))
    })
}

/// `kind` is an operation along the last axis.
pub fn of_rows(kind: &str, output: Tensor, input: &Tensor) -> Result<Tensor> {
    record(output, &[input], |trace, names| Ok(trace.node(kind, names, [])))
}

/// `variance` is as `scale` × softplus(spread) + `floor`.
pub fn gaussian_sample(z: Tensor, inputs: [&Tensor; 3], [scale, floor]: [f32; 2]) -> Result<Tensor> {
    record(z, &inputs, |trace, names| {
        let [scale, floor] = [scale, floor].map(|number| trace.scalar(number));
        let softplus = trace.node("Softplus", &[names[1]], []);
        let variance = trace.node("Mul", &[&softplus, &scale], []);
        let variance = trace.node("Add", &[&variance, &floor], []);
        let deviation = trace.node("Sqrt", &[&variance], []);
        let offset = trace.node("Mul", &[&deviation, names[2]], []);
        Ok(trace.node("Add", &[names[0], &offset], []))
    })
}

/// ONNX's own LSTM takes the inputs, and ours what they drive. So this one computes for itself, a step at a time.
pub fn lstm(driven: &Tensor, recurrent: &Tensor, start: &LstmState) -> Result<(Tensor, LstmState)> {
    let (batch, width) = start.hidden.dims2()?;
    let turned = recurrent.t()?;
    let mut state = start.clone();
    let mut outputs = Vec::new();
    for first in (0..driven.dim(0)?).step_by(batch) {
        let gates = driven.narrowed(0, first, batch)?.plus(&state.hidden.product(&turned)?)?;
        let gate =
            |index: usize| gates.narrowed(1, index * width, width)?.each("Sigmoid", candle_nn::ops::sigmoid);
        let candidate = gates.narrowed(1, 2 * width, width)?.each("Tanh", Tensor::tanh)?;
        let cell = gate(1)?.times(&state.cell)?.plus(&gate(0)?.times(&candidate)?)?;
        state = LstmState { hidden: gate(3)?.times(&cell.each("Tanh", Tensor::tanh)?)?, cell };
        outputs.push(state.hidden.clone());
    }
    Ok((cat(&outputs, 0)?, state))
}

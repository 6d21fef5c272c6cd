//! Each fused operation in candle's own, as the standard for tests and the peer for timings.

use candle_core::{D, Result, Tensor};

use super::{Activation, Gaussian, LstmState, Sample, Window};

fn sigmoid(x: &Tensor) -> Result<Tensor> {
    x.affine(0.5, 0.0)?.tanh()?.affine(0.5, 0.5)
}

/// The softplus has the rounding of 1 + u divided out, since candle has no log1p.
fn variance(Gaussian { spread, scale, .. }: &Gaussian) -> Result<Tensor> {
    let small = spread.abs()?.neg()?.exp()?;
    let sum = (&small + 1.0)?;
    let correction = (small - (&sum - 1.0)?)?.div(&sum)?;
    (spread.relu()? + sum.log()? + correction.detach())?.affine((*scale).into(), 1e-12)
}

pub fn linear(input: &Tensor, weight: &Tensor, bias: &Tensor, activation: Activation) -> Result<Tensor> {
    let sum = input.matmul(&weight.t()?)?.broadcast_add(bias)?;
    match activation {
        Activation::None => Ok(sum),
        Activation::Relu => sum.relu(),
        Activation::Tanh => sum.tanh(),
        Activation::LayerNormRelu => layer_norm_relu(&sum),
    }
}

pub fn layer_norm_relu(input: &Tensor) -> Result<Tensor> {
    let centred = input.broadcast_sub(&input.mean_keepdim(1)?)?;
    let deviation = (centred.sqr()?.mean_keepdim(1)? + 1e-5)?.sqrt()?;
    centred.broadcast_div(&deviation)?.relu()
}

pub fn lstm(driven: &Tensor, recurrent: &Tensor, start: &LstmState) -> Result<(Tensor, LstmState)> {
    let batch = start.hidden.dim(0)?;
    let mut state = start.clone();
    let mut outputs = Vec::new();
    for first in (0..driven.dim(0)?).step_by(batch) {
        let gates = (driven.narrow(0, first, batch)? + state.hidden.matmul(&recurrent.t()?)?)?.chunk(4, 1)?;
        let cell = ((sigmoid(&gates[1])? * &state.cell)? + (sigmoid(&gates[0])? * gates[2].tanh()?)?)?;
        state = LstmState { hidden: (sigmoid(&gates[3])? * cell.tanh()?)?, cell };
        outputs.push(state.hidden.clone());
    }
    Ok((Tensor::cat(&outputs, 0)?, state))
}

pub fn gaussian(gaussian: &Gaussian, given: &Tensor, is_noise: bool) -> Result<Sample> {
    let mean = &gaussian.mean;
    let variance = variance(gaussian)?;
    let z = if is_noise { (mean + (variance.sqrt()? * given)?)? } else { given.clone() };
    let misfit = (z.detach() - mean)?.sqr()?.div(&variance)?;
    let log_probability =
        (misfit + variance.log()?)?.affine(-0.5, -0.5 * std::f64::consts::TAU.ln())?.sum(1)?;
    let kl = ((&variance + mean.sqr()?)? - variance.log()?)?.affine(0.5, -0.5)?.sum(1)?;
    Ok(Sample { z, log_probability, kl })
}

pub fn divergence(own: &Gaussian, other: &Gaussian) -> Result<Tensor> {
    let others = variance(other)?;
    let variance = variance(own)?;
    let squares = ((&own.mean - &other.mean)?.sqr()? + &variance)?;
    ((squares / &others)? + (others / variance)?.log()?)?.affine(0.5, -0.5)?.sum(1)
}

/// The softmax, its logarithm, and a 1 at each row's largest.
pub fn softmax(logits: &Tensor) -> Result<[Tensor; 3]> {
    let log = candle_nn::ops::log_softmax(logits, 1)?;
    let codes = logits.dim(1)? as u32;
    let is_largest =
        logits.argmax_keepdim(1)?.broadcast_eq(&Tensor::arange(0, codes, logits.device())?.unsqueeze(0)?)?;
    Ok([log.exp()?, log, is_largest.to_dtype(logits.dtype())?])
}

/// The log-probability of the choice, the probability of stopping, and the choice.
pub fn stop_head(logits: &Tensor, threshold: &Tensor) -> Result<[Tensor; 3]> {
    let log_softmax = candle_nn::ops::log_softmax(logits, 1)?;
    let go_on = log_softmax.get_on_dim(1, 0)?;
    let stop = log_softmax.get_on_dim(1, 1)?;
    let probability = stop.exp()?.detach();
    let stops = threshold.lt(&probability)?;
    Ok([stops.where_cond(&stop, &go_on)?, probability, stops.to_dtype(logits.dtype())?])
}

/// Returns what each cell of the window sees, as [images, rows, columns, channels].
fn cells(images: &Tensor, Window { side, stride }: Window) -> Result<Vec<Tensor>> {
    let padded = images.pad_with_zeros(1, (side - 1) / 2, side)?.pad_with_zeros(2, (side - 1) / 2, side)?;
    let pick = |all: &Tensor, axis: usize, first: usize| {
        let places = (0..images.dim(axis)?).step_by(stride).map(|place| (place + first) as u32);
        all.index_select(&Tensor::from_iter(places, images.device())?, axis)
    };
    (0..side * side).map(|cell| pick(&pick(&padded, 1, cell / side)?, 2, cell % side)).collect()
}

pub fn convolution(
    images: &Tensor,
    weight: &Tensor,
    bias: &Tensor,
    window: Window,
    activation: Activation,
) -> Result<Tensor> {
    let patches = Tensor::cat(&cells(images, window)?, 3)?;
    let (count, rows, columns, _) = patches.dims4()?;
    linear(&patches.flatten_to(2)?, weight, bias, activation)?.reshape((count, rows, columns, ()))
}

/// The values must be positive, so that the padding never wins.
pub fn max_pool(images: &Tensor, window: Window) -> Result<Tensor> {
    Tensor::stack(&cells(images, window)?, 0)?.max(0)
}

pub fn reference_differences(
    poses: &Tensor,
    start: &Tensor,
    entries: &[(usize, Option<f32>)],
) -> Result<Tensor> {
    let device = poses.device();
    let order = Tensor::from_iter(entries.iter().map(|entry| entry.0 as u32), device)?;
    let bounds = Tensor::from_iter(entries.iter().map(|entry| entry.1.unwrap_or(0.0)), device)?;
    let passed = Tensor::from_iter(entries.iter().map(|entry| u8::from(entry.1.is_none())), device)?;
    let poses = poses.index_select(&order, D::Minus1)?;
    let mut reference = start.clone();
    let mut changes = Vec::new();
    for step in 0..poses.dim(1)? {
        let pose = poses.get_on_dim(1, step)?;
        let change = (&pose - &reference)?.broadcast_minimum(&bounds)?.broadcast_maximum(&bounds.neg()?)?;
        changes.push(passed.broadcast_as(pose.shape())?.where_cond(&pose, &change)?);
        reference = (reference + change)?;
    }
    Tensor::stack(&changes, 1)
}

pub fn episode_losses([z, stop, kl]: [&Tensor; 3], weights: &Tensor) -> Result<Tensor> {
    let mask = weights.get(2)?;
    let sum = |term: &Tensor, weight: Tensor| (term.reshape(mask.shape())? * weight * &mask)?.sum(0);
    let terms = [sum(z, weights.get(0)?.neg()?)?, sum(stop, weights.get(1)?.neg()?)?, sum(kl, mask.clone())?];
    Tensor::stack(&terms, 0)
}

pub fn mean_squared_error(prediction: &Tensor, target: &Tensor) -> Result<Tensor> {
    (prediction - target)?.sqr()?.mean_all()
}

/// Step number `step`, from 1, on the weights and their two moments.
pub fn adam(
    [weights, first, second]: [Tensor; 3],
    gradient: &Tensor,
    step: i32,
    rate: f64,
    max_norm: f64,
) -> Result<[Tensor; 3]> {
    let norm = f64::from(gradient.sqr()?.sum_all()?.to_scalar::<f32>()?).sqrt();
    let gradient = (gradient * (max_norm / (norm + 1e-6)).min(1.0))?;
    let first = ((first * 0.9)? + (&gradient * 0.1)?)?;
    let second = ((second * 0.999)? + (gradient.sqr()? * 0.001)?)?;
    let divisor = ((&second / (1.0 - 0.999f64.powi(step)))?.sqrt()? + 1e-8)?;
    let change = ((&first * (rate / (1.0 - 0.9f64.powi(step))))? / divisor)?;
    Ok([(weights - change)?, first, second])
}

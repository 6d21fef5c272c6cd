//! Operations on rows of logits, each [rows, codes].

use candle_core::{Result, Tensor};

use crate::launch::{kernel, with_gradient};
use crate::math::{exp, ln, sum_over};
use crate::trace::layers as traced;

pub fn softmax(logits: &Tensor) -> Result<Tensor> {
    traced::of_rows("Softmax", run(logits, false)?, logits)
}

pub fn log_softmax(logits: &Tensor) -> Result<Tensor> {
    run(logits, true)
}

/// Marks the first of each row's largest values with a 1. It has no gradient.
pub fn one_hot_max(values: &Tensor) -> Result<Tensor> {
    let (rows, width) = values.dims2()?;
    traced::of_rows(
        "Hardmax",
        mark_largest().on(rows, &[values]).sizes(&[width]).output((rows, width))?,
        values,
    )
}

fn run(logits: &Tensor, is_log: bool) -> Result<Tensor> {
    let (rows, width) = logits.dims2()?;
    let sizes = [width, is_log.into()];
    let y = softmax_rows().on_rows(rows, &[logits]).sizes(&sizes).output((rows, width))?;
    with_gradient(y.clone(), [logits], move |gradient| {
        Ok([Some(
            softmax_rows_backward().on_rows(rows, &[&y, gradient]).sizes(&sizes).output((rows, width))?,
        )])
    })
}

#[inline(always)]
fn largest(row: &[f32]) -> f32 {
    // As integers of the same order, the comparisons vectorise.
    let flipped = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let most = row.iter().fold(i32::MIN, |most, value| most.max(flipped(value.to_bits() as i32)));
    f32::from_bits(flipped(most) as u32)
}

/// A probability below e⁻⁶⁰ counts as that. Its products would be subnormal numbers, which are very slow.
#[inline(always)]
fn chance(log: f32) -> f32 {
    exp(if log < -60.0 { -60.0 } else { log })
}

kernel! {
    fn mark_largest(call, out) {
        for (out, row) in out.chunks_exact_mut(call.sizes[0]).zip(call.inputs[0].chunks_exact(call.sizes[0])) {
            let most = largest(row);
            out[row.iter().position(|&value| value == most).unwrap_or(0)] = 1.0;
        }
    }
}

kernel! {
    fn softmax_rows(call, out) {
        let [width, is_log, ..] = call.sizes;
        for (out, row) in out.chunks_exact_mut(width).zip(call.inputs[0].chunks_exact(width)) {
            let most = largest(row);
            for (y, x) in out.iter_mut().zip(row) {
                *y = chance(x - most);
            }
            let total = sum_over(out, out, |y, _| y);
            let log_total = ln(total);
            let share = total.recip();
            for (y, x) in out.iter_mut().zip(row) {
                *y = if is_log == 1 { x - most - log_total } else { *y * share };
            }
        }
    }
}

kernel! {
    fn softmax_rows_backward(call, out) {
        let [width, is_log, ..] = call.sizes;
        let [rows, gradients] = [0, 1].map(|index| call.inputs[index].chunks_exact(width));
        for ((out, row), gradient) in out.chunks_exact_mut(width).zip(rows).zip(gradients) {
            let total = sum_over(row, gradient, |y, gradient| if is_log == 1 { gradient } else { y * gradient });
            for ((out, &y), gradient) in out.iter_mut().zip(row).zip(gradient) {
                *out = if is_log == 1 { gradient - chance(y) * total } else { y * (gradient - total) };
            }
        }
    }
}

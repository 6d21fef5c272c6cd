//! Adam on the CPU.

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;
use rayon::prelude::*;

use super::{EPSILON, Rates, check_norm};
use crate::fused::sum_of_squares;
use crate::launch::{Held, with_values_mut};
use crate::{Parameters, Scalar};

/// With fewer weights, a step is over before another thread could start.
const MIN_SHARED: usize = 50_000;
/// A large weight is taken in pieces, whose moments stay in the cache from one pass to the next.
const PIECE: usize = 1 << 14;

pub fn pieces(weight: &Tensor) -> impl Iterator<Item = Range<usize>> + use<> {
    let count = weight.elem_count();
    (0..count).step_by(PIECE).map(move |start| start..count.min(start + PIECE))
}

pub fn step(
    parameters: &Parameters,
    mut moments: &[Tensor],
    gradient: &Tensor,
    rates: Rates,
) -> Result<Scalar> {
    let gradient = gradient.contiguous()?;
    let held = Held::new(&gradient);
    let mut rest = held.values()?;
    let square = sum_of_squares(rest)?;
    let norm = f64::from(square).sqrt();
    check_norm(norm)?;
    let clip = (rates.max_norm / (square.sqrt() + 1e-6)).min(1.0);

    let is_shared = rest.len() >= MIN_SHARED;
    let job = |weight| {
        let own = moments.split_off(..pieces(weight).count()).unwrap_or_default();
        (weight, own, rest.split_off(..Tensor::elem_count(weight)).unwrap_or_default())
    };
    let jobs = Vec::from_iter(parameters.weights().map(job));
    let job_size = if is_shared { 1 } else { jobs.len().max(1) };
    jobs.par_iter().with_min_len(job_size).with_max_len(job_size).try_for_each(
        |&(weight, moments, gradient)| {
            pieces(weight).zip(moments).try_for_each(|(piece, moments)| {
                with_values_mut(moments, |all, span| {
                    move_moments(&mut all[span], &gradient[piece.clone()], clip, rates)
                })?;
                let held = Held::new(moments);
                let moments = held.values()?;
                with_values_mut(weight, |all, span| move_weights(&mut all[span][piece], moments, rates))
            })
        },
    )?;
    Ok(Scalar::Host(norm))
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn move_moments(moments: &mut [f32], gradient: &[f32], clip: f32, rates: Rates) {
    let [first_rate, second_rate] = rates.of_moments;
    let (first, second) = moments.split_at_mut(gradient.len());
    // The moments of an idle weight decay into subnormal numbers, which are very slow.
    let flushed = |value: f32| if value.abs() < 1e-30 { 0.0 } else { value };
    for ((first, second), gradient) in first.iter_mut().zip(second).zip(gradient) {
        let gradient = gradient * clip;
        *first = flushed(*first + first_rate * (gradient - *first));
        *second = flushed(*second + second_rate * (gradient * gradient - *second));
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn move_weights(weights: &mut [f32], moments: &[f32], rates: Rates) {
    let (first, second) = moments.split_at(weights.len());
    for ((weight, first), second) in weights.iter_mut().zip(first).zip(second) {
        *weight -= rates.of_weights * first / (second.sqrt() * rates.correction + EPSILON);
    }
}

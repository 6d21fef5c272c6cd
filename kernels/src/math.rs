//! Elementary functions without branches or library calls, so that loops over them vectorise.
//! They use no fused multiply-add, so every vector width gives the same bits. NaN stays NaN.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Saturates outside [−87, 88], where `f32` would underflow or overflow.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits of the mantissa.
    const ROUNDER: f32 = 12_582_912.0;
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let x = x.clamp(-87.0, 88.0);
    let shifted = x * LOG2_E + ROUNDER;
    let power = shifted - ROUNDER;
    let r = x - power * LN_2_HIGH - power * LN_2_LOW;
    let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0)));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * tail)));
    series * f32::from_bits((shifted.to_bits() << 23).wrapping_add(1f32.to_bits()))
}

/// ln((1 + s) / (1 − s)) for |s| ≤ 1/3.
#[inline(always)]
fn ln_ratio(s: f32) -> f32 {
    let q = s * s;
    let tail = 1.0 / 7.0 + q * (1.0 / 9.0 + q * (1.0 / 11.0 + q * (1.0 / 13.0)));
    2.0 * s * (1.0 + q * (1.0 / 3.0 + q * (0.2 + q * tail)))
}

/// The natural logarithm, valid for positive normal floats only.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    let power = (x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub((power << 23) as u32));
    // The last term is zero unless x is NaN or infinite.
    power as f32 * LN_2 + ln_ratio((mantissa - 1.0) / (mantissa + 1.0)) + 0.0 * x
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    1.0 - 2.0 / (1.0 + exp(2.0 * x))
}

#[inline(always)]
pub fn relu(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

#[inline(always)]
pub fn softplus(x: f32) -> f32 {
    let small = exp(-x.abs());
    relu(x) + ln_ratio(small / (2.0 + small))
}

/// Sums `term` over the pairs of two rows, through partial sums, so that it vectorises and still has one order.
#[inline(always)]
pub fn sum_over(first: &[f32], second: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    const LANES: usize = 16;
    let (whole, rest) = first.as_chunks::<LANES>();
    let (others, others_rest) = second.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in whole.iter().zip(others) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let rest: f32 = rest.iter().zip(others_rest).map(|(&a, &b)| term(a, b)).sum();
    sums.iter().sum::<f32>() + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_function_is_within_a_few_bits_of_the_exact_one() {
        for x in (-8600..8600).map(|step| step as f32 * 0.010_01) {
            let exact = f64::from(x);
            let close = |ours: f32, exact: f64, scale: f64| (f64::from(ours) - exact).abs() <= 4e-7 * scale;
            assert!(close(exp(x), exact.exp(), exact.exp()), "exp {x}");
            assert!(close(softplus(x), exact.exp().ln_1p(), exact.exp().ln_1p()), "softplus {x}");
            assert!(close(tanh(x), exact.tanh(), 1.0), "tanh {x}");
            assert!(close(sigmoid(x), 1.0 / (1.0 + (-exact).exp()), 1.0), "sigmoid {x}");
            assert!(close(ln(x.exp()), f64::from(x.exp()).ln(), exact.abs()), "ln {x}");
        }
    }

    #[test]
    fn nan_is_never_hidden() {
        for function in [exp, ln, sigmoid, tanh, relu, softplus] {
            assert!(function(f32::NAN).is_nan());
        }
    }
}

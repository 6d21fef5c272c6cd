//! Round numbers for an axis.
//!
//! Plotters' own choice has no steps of 25 or 250k, can leave a small axis with one tick, and does not tell
//! the step, which sets the decimals of the labels.

use itertools::Itertools;

use crate::output::number::{compact, scientific};

#[derive(Clone, Debug)]
pub struct Tick {
    pub value: f64,
    /// A minor tick has no label.
    pub label: String,
}

/// At most `most` multiples of the smallest round step, and more only if that would leave under two.
pub fn linear(low: f64, high: f64, most: usize) -> Vec<Tick> {
    let decade = ((high - low) / most.max(1) as f64).log10().floor() as i32;
    let multiples = |(digits, exponent): (i64, i32)| {
        let step = decimal(digits, exponent);
        (low / step - 1e-9).ceil() as i64..(high / step + 1e-9).floor() as i64 + 1
    };
    let count = |step| multiples(step).size_hint().0;
    // Steps of 2.5 are kept for whole numbers such as 25 and 250k, where they add no decimal.
    let step = (decade - 1..=decade + 2)
        .flat_map(|exponent| [(1, exponent), (2, exponent), (25, exponent - 1), (5, exponent)])
        .filter(|&(digits, exponent)| (digits != 25 || exponent >= 0) && count((digits, exponent)) >= 2)
        .find_or_last(|&step| count(step) <= most);
    let Some(step @ (digits, exponent)) = step else { return Vec::new() };
    let largest = low.abs().max(high.abs());
    let tick = |multiple: i64| {
        let value = decimal(multiple * digits, exponent);
        let label = if (1e-3..1e4).contains(&largest) {
            format!("{value:.*}", (-exponent).max(0) as usize).replace('-', "−")
        } else if largest < 1e-3 {
            scientific(value)
        } else {
            compact(value)
        };
        Tick { value, label }
    };
    multiples(step).map(tick).collect()
}

/// Powers of ten, with 2 and 5 between them where there is room, and minor ticks.
pub fn logarithmic(low: f64, high: f64, most: usize) -> Vec<Tick> {
    let decades = high.log10() - low.log10();
    if decades < 0.8 {
        return linear(low, high, most.min(5));
    }
    let stride = (decades / most as f64).ceil().max(1.0) as i32;
    let between = decades < 2.0 && decades * 3.0 <= most as f64 + 1.0 || decades < 1.3;
    let mut ticks = Vec::new();
    for exponent in low.log10().floor() as i32..=high.log10().ceil() as i32 {
        for digit in 1..=if stride == 1 { 9 } else { 1 } {
            let value = decimal(digit, exponent);
            let major = digit == 1 && exponent % stride == 0 || between && matches!(digit, 2 | 5);
            let label = match major {
                true if low < 1e-4 || high >= 1e15 => scientific(value),
                true => compact(value),
                false => String::new(),
            };
            if (low * (1.0 - 1e-9)..=high * (1.0 + 1e-9)).contains(&value) {
                ticks.push(Tick { value, label });
            }
        }
    }
    ticks
}

/// The double nearest to `digits` × 10^`exponent`, which multiplying would miss.
fn decimal(digits: i64, exponent: i32) -> f64 {
    format!("{digits}e{exponent}").parse().unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(ticks: Vec<Tick>) -> String {
        let labels = ticks.into_iter().map(|tick| tick.label).filter(|label| !label.is_empty());
        labels.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn linear_ticks_are_round_and_short() {
        assert_eq!(labels(linear(0.0, 1.5e6, 7)), "0 250k 500k 750k 1M 1.25M 1.5M");
        assert_eq!(labels(linear(-0.04, 1.04, 6)), "0.0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(labels(linear(-1600.0, 20.0, 5)), "−1500 −1000 −500 0");
        assert_eq!(labels(linear(0.0, 4.1e-5, 3)), "0 2×10⁻⁵ 4×10⁻⁵");
        assert_eq!(labels(linear(1e6, 1e6 + 2.0, 3)), "1M 1.000001M 1.000002M");
    }

    #[test]
    fn log_ticks_thin_out_as_the_range_grows() {
        assert_eq!(labels(logarithmic(1.0, 30.0, 6)), "1 2 5 10 20");
        assert_eq!(labels(logarithmic(1e3, 1e6, 6)), "1k 10k 100k 1M");
        assert_eq!(labels(logarithmic(1e-9, 1.0, 3)), "10⁻⁹ 10⁻⁶ 10⁻³ 10⁰");
    }

    #[test]
    fn every_range_gets_two_or_more_distinct_labels_inside_it() {
        for exponent in -30..30 {
            for (start, span) in [(0.0, 1.0), (-3.7, 0.9), (1.1, 7.7), (999.0, 0.013), (-0.51, 1.0)] {
                let (low, high) = (start * 10_f64.powi(exponent), (start + span) * 10_f64.powi(exponent));
                for most in 2..9 {
                    let ticks = linear(low, high, most);
                    let slack = (high - low) * 1e-6;
                    assert!(ticks.len() >= 2, "{low} to {high}");
                    assert!(ticks.iter().all(|tick| (low - slack..=high + slack).contains(&tick.value)));
                    assert!(ticks.windows(2).all(|pair| pair[0].label != pair[1].label), "{ticks:?}");
                }
            }
        }
    }
}

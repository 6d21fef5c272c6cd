//! Numbers as axes, tables and files write them.

use itertools::Itertools;

/// The shortest digits that read back as the same number.
pub fn exact_text(value: f64) -> String {
    if value == 0.0 || (1e-5..1e16).contains(&value.abs()) {
        format!("{value}")
    } else {
        format!("{value:e}")
    }
}

/// Writes 250000 as 250k and 1500000 as 1.5M.
pub fn compact(value: f64) -> String {
    if value.abs() >= 1e15 {
        return scientific(value);
    }
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    let (unit, suffix) = units.into_iter().find(|(unit, _)| value.abs() >= *unit).unwrap_or((1.0, ""));
    let digits = format!("{:.10}", value / unit);
    format!("{}{suffix}", digits.trim_end_matches('0').trim_end_matches('.')).replace('-', "−")
}

/// Like [`compact`], to three digits.
pub fn rounded(value: f64) -> String {
    compact(format!("{value:.2e}").parse().unwrap_or(value))
}

/// The decimals for a column of results: two or more, and up to six digits of its largest value if it takes
/// them to tell the values from each other and from 0. Rates are told from 1 too.
pub fn decimals_apart(values: impl IntoIterator<Item = f64>) -> usize {
    let mut values = values.into_iter().filter(|value| value.is_finite()).collect_vec();
    let largest = values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let power = if largest > 0.0 { largest.log10().floor() as i32 } else { 0 };
    let [fewest, most] = [2, 6].map(|digits| (digits - 1 - power).clamp(2, 15) as usize);
    values.extend([0.0, 1.0]);
    let distinct = |decimals| values.iter().map(|&value| fixed(value, decimals)).unique().count();
    let wanted = distinct(most);
    (fewest..most).find(|&decimals| distinct(decimals) >= wanted).unwrap_or(most)
}

/// Writes so many decimals, with no sign on a zero.
pub fn fixed(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$}");
    if text.parse() == Ok(0.0) { text.replace('-', "") } else { text }
}

pub fn scientific(value: f64) -> String {
    let text = format!("{value:e}");
    let Some((mantissa, exponent)) = text.split_once('e').filter(|_| value != 0.0) else {
        return "0".to_owned();
    };
    const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let raised: String =
        exponent.chars().map(|sign| sign.to_digit(10).map_or('⁻', |digit| RAISED[digit as usize])).collect();
    if mantissa == "1" {
        format!("10{raised}")
    } else {
        format!("{}×10{raised}", mantissa.replace('-', "−"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_has_the_decimals_that_tell_its_values_apart() {
        for (values, shown) in [
            (&[0.5, 0.25][..], "0.50 0.25"),
            (&[0.00012346, 0.00012349], "0.00012346 0.00012349"),
            (&[1234.5, 1234.504], "1234.50 1234.50"),
            (&[0.996, 0.5], "0.996 0.500"),
            (&[-0.003, 2.0], "-0.003 2.000"),
            (&[0.1 + 0.2, 0.3, -1e-12], "0.30 0.30 0.00"),
        ] {
            let decimals = decimals_apart(values.iter().copied());
            assert_eq!(Vec::from_iter(values.iter().map(|&value| fixed(value, decimals))).join(" "), shown);
        }
    }
}

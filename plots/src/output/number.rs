//! Numbers as axes, tables and files write them.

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

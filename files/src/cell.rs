//! Numbers as programs, people and spreadsheets in any country write them.

const NOT_NUMBERS: [&str; 15] = [
    "na", "n/a", "n.a.", "<na>", "null", "none", "missing", "-", "--", "–", "—", "?", "#n/a", "#div/0!",
    "#num!",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Empty,
    /// It comes with the decimal mark that its spelling proves, if any.
    Number(f64, Option<char>),
    /// A number such as `1,234` is `fraction` if `mark` is the decimal mark and `whole` if it is not.
    Ambiguous {
        mark: char,
        fraction: f64,
        whole: f64,
    },
    Text,
}

impl Cell {
    pub fn parse(text: &str) -> Self {
        let text = text.trim();
        if text.is_empty() {
            return Self::Empty;
        }
        if let Some(number) = number(text) {
            return number;
        }
        match &*text.to_lowercase() {
            "true" | "yes" => return Self::Number(1.0, None),
            "false" | "no" => return Self::Number(0.0, None),
            word if NOT_NUMBERS.contains(&word) => return Self::Number(f64::NAN, None),
            _ => {}
        }
        let text = text.replace('−', "-").replace(['\u{a0}', '\u{202f}', '\'', '’'], " ");
        let (text, divisor) = text.strip_suffix('%').map_or((&text[..], 1.0), |share| (share, 100.0));
        let text = text.trim();
        let whole_part = text.split(['.', ',']).next().unwrap_or_default();
        if text.contains(' ') && !in_thousands(whole_part, ' ') {
            return Self::Text;
        }
        match number(&text.replace(' ', "")) {
            Some(Self::Number(value, mark)) => Self::Number(value / divisor, mark),
            Some(Self::Ambiguous { mark, fraction, whole }) => {
                Self::Ambiguous { mark, fraction: fraction / divisor, whole: whole / divisor }
            }
            _ => Self::Text,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Number(..) | Self::Ambiguous { .. })
    }

    pub fn decimal_mark(self) -> Option<char> {
        if let Self::Number(_, mark) = self { mark } else { None }
    }
}

fn number(text: &str) -> Option<Cell> {
    let Some(last) = text.rfind(['.', ',']) else { return Some(Cell::Number(text.parse().ok()?, None)) };
    let (mark, other) = if text[last..].starts_with('.') { ('.', ',') } else { (',', '.') };
    if in_thousands(text, mark) {
        let whole: f64 = text.replace(mark, "").parse().ok()?;
        return Some(match text.matches(mark).count() {
            1 => Cell::Ambiguous { mark, fraction: whole / 1000.0, whole },
            _ => Cell::Number(whole, Some(other)),
        });
    }
    let value = match text.parse() {
        Ok(value) => value,
        Err(_) if !text.contains(other) || in_thousands(&text[..last], other) => {
            text.replace(other, "").replace(mark, ".").parse().ok()?
        }
        Err(_) => return None,
    };
    Some(Cell::Number(value, Some(mark)))
}

/// Whether `text` is a whole number whose digits `mark` sets in threes.
fn in_thousands(text: &str, mark: char) -> bool {
    let mut groups = text.trim_start_matches(['-', '+']).split(mark);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    groups
        .next()
        .is_some_and(|first| (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && digits(group))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_numbers() {
        for (text, value, mark) in [
            ("-0,125", -0.125, Some(',')),
            ("1.234,5", 1234.5, Some(',')),
            ("1,234.5", 1234.5, Some('.')),
            ("1,000,000", 1e6, Some('.')),
            ("1\u{a0}000", 1000.0, None),
            ("−2.5", -2.5, Some('.')),
            ("1,5E-3", 0.0015, Some(',')),
            ("12.5 %", 0.125, Some('.')),
            ("True", 1.0, None),
        ] {
            assert_eq!(Cell::parse(text), Cell::Number(value, mark), "{text}");
        }
        assert_eq!(Cell::parse("-1,234"), Cell::Ambiguous { mark: ',', fraction: -1.234, whole: -1234.0 });
        for text in ["1,2,3", "1.2.2024", "12,34.5", "fast", ".", "1 2"] {
            assert_eq!(Cell::parse(text), Cell::Text, "{text}");
        }
    }
}

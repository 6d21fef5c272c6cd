//! The range of each continuous action: what its `Box` declares, or else `task.action_limits`.

use anyhow::{Context, Result, ensure};

use crate::config::split_name;

/// Holds a column's lowest and highest action. A side that has no limit is `None`.
pub type Limits = [Option<f32>; 2];

/// Lays the words of `task.action_limits` over the declared limits. A word for one column wins over one for all.
pub fn replaced(declared: &[Limits], words: &[String]) -> Result<Vec<Limits>> {
    ensure!(
        words.is_empty() || !declared.is_empty(),
        "task.action_limits is for actions in a Box, and these are discrete. Leave it out"
    );
    let mut for_all = None;
    let mut for_one = vec![None; declared.len()];
    for word in words {
        let (name, range) = split_name(word);
        let limits = parse_range(range).with_context(|| {
            format!("task.action_limits has `{word}`. Write LOW:HIGH or action.3=LOW:HIGH, in finite numbers with the lower first")
        })?;
        let Some(name) = name else {
            for_all = Some(limits);
            continue;
        };
        let column = name.strip_prefix("action.").and_then(|number| number.parse::<usize>().ok());
        let slot = column.and_then(|column| for_one.get_mut(column)).with_context(|| {
            let last = declared.len() - 1;
            format!("task.action_limits has `{word}`. Name one of action.0 to action.{last}")
        })?;
        *slot = Some(limits);
    }
    Ok(declared.iter().zip(for_one).map(|(&declared, own)| own.or(for_all).unwrap_or(declared)).collect())
}

fn parse_range(text: &str) -> Option<Limits> {
    let (low, high) = text.split_once(':')?;
    let low: f32 = low.trim().parse().ok()?;
    let high: f32 = high.trim().parse().ok()?;
    ((high - low).is_finite() && low <= high).then_some([Some(low), Some(high)])
}

/// A column that lacks a limit gets a placeholder, which keeps the limit that it has. A range of integers reaches
/// half a step past each end, so that rounding gives each an equal share.
pub fn range_of(limits: Limits, are_integers: bool) -> [f32; 2] {
    let [low, high] = match limits {
        [Some(low), Some(high)] => [low, high],
        [Some(low), None] => [low, low + low.abs().max(2.0)],
        [None, Some(high)] => [high - high.abs().max(2.0), high],
        [None, None] => [-1.0, 1.0],
    };
    if are_integers { [low.ceil() - 0.5, high.floor() + 0.5] } else { [low, high] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_for_one_column_wins_and_a_bad_word_is_named() {
        let declared = [[None, None], [Some(0.0), Some(1.0)], [Some(0.0), None]];
        let with = |text: &str| replaced(&declared, &Vec::from_iter(text.split(' ').map(str::to_owned)));
        let ranges =
            |text| Vec::from_iter(with(text).unwrap().into_iter().map(|limits| range_of(limits, false)));
        assert_eq!(ranges("action.2=0:9 -3:3"), [[-3.0, 3.0], [-3.0, 3.0], [0.0, 9.0]]);
        assert_eq!(with("action.0=-2:2").unwrap()[1..], declared[1..]);
        for bad in ["3", "1:0", "0:inf", "nan:1", "action.3=0:1", "elbow=0:1"] {
            assert!(with(bad).unwrap_err().to_string().contains(&format!("`{bad}`")));
        }
    }
}

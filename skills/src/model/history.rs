//! What `skills.condition=history` adds to a context, from the latest two observations.

use std::f32::consts::{PI, TAU};

use serde::{Deserialize, Serialize};

/// Each holds the number of an observation's column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Derived {
    Change(usize),
    /// The change of an angle, the short way round.
    Turn(usize),
    Sin(usize),
    Cos(usize),
}

impl Derived {
    pub fn column(self) -> usize {
        let (Self::Change(column) | Self::Turn(column) | Self::Sin(column) | Self::Cos(column)) = self;
        column
    }

    /// Takes the values of its own column.
    pub fn between(self, now: f32, previous: f32) -> f32 {
        match self {
            Self::Change(_) => now - previous,
            Self::Turn(_) => (now - previous + PI).rem_euclid(TAU) - PI,
            Self::Sin(_) => now.sin(),
            Self::Cos(_) => now.cos(),
        }
    }
}

/// Chooses them for one column, from its pairs of successive values in the demonstrations. A column that
/// stays within one turn, and jumps from one end of that to the other, is an angle.
pub fn derived_from(column: usize, pairs: impl Iterator<Item = [f32; 2]>) -> Vec<Derived> {
    let mut low = f32::MAX;
    let mut high = f32::MIN;
    let mut jump = 0_f32;
    for [previous, now] in pairs {
        low = low.min(now.min(previous));
        high = high.max(now.max(previous));
        jump = jump.max((now - previous).abs());
    }
    match jump {
        0.0 => Vec::new(),
        _ if jump > 0.95 * TAU && high - low <= TAU + 1e-3 => {
            vec![Derived::Turn(column), Derived::Sin(column), Derived::Cos(column)]
        }
        _ => vec![Derived::Change(column)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_angle_is_told_by_its_wrap_and_turns_the_short_way() {
        let found = |pairs: &[[f32; 2]]| derived_from(0, pairs.iter().copied());
        assert_eq!(found(&[[3.0, 3.0]]), []);
        assert_eq!(found(&[[6.2, 0.05], [0.05, 9.0]]), [Derived::Change(0)]);
        let turn = found(&[[6.2, 0.05], [0.05, 0.3]])[0];
        assert!((turn.between(0.05, 6.2) - (0.05 + TAU - 6.2)).abs() < 1e-5);
    }
}

//! Rows at a steady rate, from rows at any times.

use anyhow::{Result, ensure};
use ndarray::Array2;

use super::{Column, Demonstration, Frame, LastRow, MAX_VALUES, Outcome, Role};

/// A tolerance in seconds. Clocks that add up steps run a rounding error early or late.
const SLACK: f64 = 1e-6;
/// Rows made for each stored one. More means that the times are in another unit.
const MAX_GROWTH: f64 = 1000.0;

/// An episode as it is stored. `value` gives a row's value in a column, and `picture` a row's frame.
pub struct Stored<'a, V, P> {
    pub name: String,
    pub rows: usize,
    pub last_row: LastRow,
    pub columns: &'a [Column],
    pub value: V,
    pub picture: P,
    pub outcome: Outcome,
}

impl<V: Fn(usize, usize) -> f32, P: Fn(usize) -> Option<Frame>> Stored<'_, V, P> {
    /// Takes one row in `every`, and a last state wherever it falls. `time` gives each new row's.
    pub fn picked(self, every: usize, time: impl Fn(usize) -> f64) -> Demonstration {
        let Self { name, rows, last_row, columns, value, picture, outcome } = self;
        let count =
            if last_row == LastRow::Step { rows.div_ceil(every) } else { (rows - 1).div_ceil(every) + 1 };
        let stored = |row: usize| (every * row).min(rows - 1);
        Demonstration {
            name,
            times: (0..count).map(time).collect(),
            values: Array2::from_shape_fn((count, columns.len()), |(row, column)| value(stored(row), column)),
            last_row,
            outcome: outcome.regrouped(|step| step / every),
            frames: (0..count).map_while(|row| picture(stored(row))).collect(),
            ..Demonstration::default()
        }
    }

    /// Grippers, actions and pictures hold their last value, and other columns are interpolated. A last state that
    /// falls between two rows comes at the later.
    pub fn by_clock(self, stored: &[f64], rate_hz: f64) -> Result<Demonstration> {
        let (Some(first), Some(last)) = (stored.first(), stored.last()) else {
            return Ok(self.picked(1, |_| 0.0));
        };
        let Self { name, last_row, columns, value, picture, outcome, .. } = self;
        let steps = match last_row {
            LastRow::Step => ((last - first + SLACK) * rate_hz).floor(),
            _ => ((last - first - SLACK) * rate_hz).ceil().max(1.0),
        };
        let rows = steps + 1.0;
        ensure!(
            rows * columns.len() as f64 <= MAX_VALUES as f64 && rows <= MAX_GROWTH * stored.len() as f64,
            "{name} spans {:.3e} s in {} rows. Check that its times are in seconds, or set demos.time_unit",
            last - first,
            stored.len()
        );
        let times: Vec<_> = (0..rows as usize).map(|row| row as f64 / rate_hz).collect();
        let mut values = Array2::zeros((times.len(), columns.len()));
        let mut frames = Vec::new();
        for (mut row, time) in values.rows_mut().into_iter().zip(&times) {
            let before = stored.partition_point(|stored| stored - first <= time + SLACK) - 1;
            frames.extend(picture(before));
            let after = (before + 1).min(stored.len() - 1);
            let span = stored[after] - stored[before];
            let share =
                if span > 0.0 { ((first + time - stored[before]) / span).max(0.0) as f32 } else { 0.0 };
            for (column, made) in row.iter_mut().enumerate() {
                let from = value(before, column);
                let to = value(after, column);
                let holds = matches!(columns[column].role, Role::Gripper | Role::Action);
                *made = if holds { from } else { from + share * (to - from) };
            }
        }
        let outcome = outcome.regrouped(|step| ((stored[step] - first + SLACK) * rate_hz) as usize);
        Ok(Demonstration { name, times, values, last_row, outcome, frames, ..Demonstration::default() })
    }
}

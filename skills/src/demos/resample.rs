//! Rows at a steady rate, from rows at any times.

use anyhow::{Result, ensure};
use ndarray::Array2;

use super::{Column, Demonstration, Frame, MAX_VALUES, Outcome, Role};

/// A tolerance in seconds. Clocks that add up steps run a rounding error early or late.
const SLACK: f64 = 1e-6;
/// Rows made for each stored one. More means that the times are in another unit.
const MAX_GROWTH: f64 = 1000.0;

/// `value` gives a stored row's value in a column. Grippers, actions and pictures hold their last value, and
/// other columns are interpolated.
pub fn by_clock(
    name: String,
    stored: &[f64],
    rate_hz: f64,
    columns: &[Column],
    value: impl Fn(usize, usize) -> f32,
    picture: impl Fn(usize) -> Option<Frame>,
    outcome: Outcome,
) -> Result<Demonstration> {
    let (Some(first), Some(last)) = (stored.first(), stored.last()) else {
        return Ok(Demonstration {
            name,
            times: Vec::new(),
            values: Array2::zeros((0, columns.len())),
            outcome,
            ..Demonstration::default()
        });
    };
    let rows = ((last - first + SLACK) * rate_hz).floor() + 1.0;
    ensure!(
        rows * columns.len() as f64 <= MAX_VALUES as f64 && rows <= MAX_GROWTH * stored.len() as f64,
        "{name} spans {:.3e} s in {} rows. Check that its times are in seconds, or set demos.time_unit",
        last - first,
        stored.len()
    );
    let times: Vec<_> = (0..rows as usize).map(|row| row as f64 / rate_hz).collect();
    let (mut values, mut frames) = (Array2::zeros((times.len(), columns.len())), Vec::new());
    for (mut row, time) in values.rows_mut().into_iter().zip(&times) {
        let before = stored.partition_point(|stored| stored - first <= time + SLACK) - 1;
        frames.extend(picture(before));
        let after = (before + 1).min(stored.len() - 1);
        let span = stored[after] - stored[before];
        let share = if span > 0.0 { ((first + time - stored[before]) / span).max(0.0) as f32 } else { 0.0 };
        for (column, made) in row.iter_mut().enumerate() {
            let (from, to) = (value(before, column), value(after, column));
            let holds = matches!(columns[column].role, Role::Gripper | Role::Action);
            *made = if holds { from } else { from + share * (to - from) };
        }
    }
    let outcome = outcome.regrouped(|row| ((stored[row] - first + SLACK) * rate_hz) as usize);
    Ok(Demonstration { name, times, values, outcome, frames, instruction: None })
}

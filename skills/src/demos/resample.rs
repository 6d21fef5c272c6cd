//! Rows at a steady rate, from rows at any times.

use std::ops::Range;

use anyhow::{Result, ensure};
use ndarray::Array2;

use super::{Demonstration, Frame, LastRow, MAX_VALUES, Role, Series, Values};

/// A tolerance in seconds. Clocks that add up steps run a rounding error early or late.
const SLACK: f64 = 1e-6;
/// Rows made for each stored one. More means that the times are in another unit.
const MAX_GROWTH: f64 = 1000.0;

/// One episode's rows, as its frame stores them.
pub struct Stored<'a> {
    pub series: &'a [Series],
    /// The frame has one for each row, or none.
    pub pictures: &'a [Frame],
    pub rows: Range<usize>,
}

impl Stored<'_> {
    /// The row after the last is the state that the file kept apart.
    fn value(&self, row: usize, column: usize) -> f32 {
        let Series { values, next, .. } = &self.series[column];
        if row < self.rows.len() {
            return values.get(self.rows.start + row) as f32;
        }
        let last = |values: &Values| values.get(self.rows.end - 1) as f32;
        next.as_ref().map(last).filter(|next| next.is_finite()).unwrap_or(last(values))
    }

    fn picture(&self, row: usize) -> Option<Frame> {
        self.pictures.get(self.rows.start + row.min(self.rows.len() - 1)).cloned()
    }

    /// Gives `episode` one row in `every`, and a last state wherever it falls. `time` gives each new row's.
    pub fn pick(&self, episode: &mut Demonstration, every: usize, time: impl Fn(usize) -> f64) {
        let rows = self.rows.len() + usize::from(episode.last_row.is_added());
        let count = if episode.last_row == LastRow::Step {
            rows.div_ceil(every)
        } else {
            (rows - 1).div_ceil(every) + 1
        };
        let stored = |row: usize| (every * row).min(rows - 1);
        episode.times = (0..count).map(time).collect();
        episode.values = Array2::from_shape_fn((count, self.series.len()), |(row, column)| {
            self.value(stored(row), column)
        });
        episode.frames = (0..count).map_while(|row| self.picture(stored(row))).collect();
        episode.outcome.regroup(|step| step / every);
    }

    /// Gives `episode` rows at a steady rate. Grippers, actions and pictures hold their last value, and other columns are
    /// interpolated. A last state that falls between two rows comes at the later.
    pub fn resample(&self, episode: &mut Demonstration, stored: &[f64], rate_hz: f64) -> Result<()> {
        let (Some(first), Some(last)) = (stored.first(), stored.last()) else {
            self.pick(episode, 1, |_| 0.0);
            return Ok(());
        };
        let Demonstration { name, last_row, times, values, frames, outcome, .. } = episode;
        let rows = 1.0
            + match last_row {
                LastRow::Step => ((last - first + SLACK) * rate_hz).floor(),
                _ => ((last - first - SLACK) * rate_hz).ceil().max(1.0),
            };
        ensure!(
            rows * self.series.len() as f64 <= MAX_VALUES as f64 && rows <= MAX_GROWTH * stored.len() as f64,
            "{name} spans {:.3e} s in {} rows. Check that its times are in seconds, or set demos.time_unit",
            last - first,
            stored.len()
        );
        *times = (0..rows as usize).map(|row| row as f64 / rate_hz).collect();
        *values = Array2::zeros((times.len(), self.series.len()));
        for (mut row, &mut time) in values.rows_mut().into_iter().zip(times) {
            let before = stored.partition_point(|stored| stored - first <= time + SLACK) - 1;
            frames.extend(self.picture(before));
            let after = (before + 1).min(stored.len() - 1);
            let span = stored[after] - stored[before];
            let share =
                if span > 0.0 { ((first + time - stored[before]) / span).max(0.0) as f32 } else { 0.0 };
            for (column, made) in row.iter_mut().enumerate() {
                *made = self.value(before, column);
                if !matches!(self.series[column].role, Role::Gripper | Role::Action) {
                    *made += share * (self.value(after, column) - *made);
                }
            }
        }
        outcome.regroup(|step| ((stored[step] - first + SLACK) * rate_hz) as usize);
        Ok(())
    }
}

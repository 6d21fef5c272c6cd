//! Running means and deviations of observations.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use candle_core::Tensor;
use zpolicy_kernels::stateful;
use zpolicy_kernels::trace::{Traced, row};

use crate::distributed::ProcessGroup;

/// A column that hardly moves would otherwise have its noise blown up.
const MIN_DEVIATION: f64 = 0.01;
/// Values are clipped to this many deviations.
const CLIP: f32 = 5.0;
/// An observation is a glitch if it lies this many spreads outside its batch's quartiles.
const GLITCH_SPREADS: f32 = 100.0;
/// A spread counts as at least this, so that a column of small numbers may leave its rest.
const MIN_SPREAD: f32 = 1.0;
/// A column that has never moved may jump further, as a contact's force does.
const STILL_SPREAD: f32 = 100.0;

/// Holds the values of one column that count as they are, and what stands in for any other.
struct Fence {
    column: usize,
    inside: RangeInclusive<f32>,
    median: f32,
}

#[derive(Clone)]
pub struct Normaliser {
    count: f64,
    means: Vec<f64>,
    /// Sums of squared distances from the means.
    squares: Vec<f64>,
}

impl Normaliser {
    pub fn new(columns: usize) -> Self {
        Self { count: 0.0, means: vec![0.0; columns], squares: vec![0.0; columns] }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0.0
    }

    /// Adds one row by Welford's method.
    pub fn add(&mut self, observation: &[f32]) {
        self.count += 1.0;
        let share = self.count.recip();
        for ((mean, squares), &value) in self.means.iter_mut().zip(&mut self.squares).zip(observation) {
            let offset = f64::from(value) - *mean;
            *mean += offset * share;
            *squares += offset * (f64::from(value) - *mean);
        }
    }

    /// Adds every rank's rows, from their sums about the present means.
    pub fn add_shared(&mut self, group: &ProcessGroup, rows: impl Iterator<Item = impl AsRef<[f32]>>) {
        if group.size() == 1 {
            return rows.for_each(|row| self.add(row.as_ref()));
        }
        let mut sums = vec![0.0; 1 + 2 * self.means.len()];
        for row in rows {
            sums[0] += 1.0;
            for ((sums, mean), &value) in sums[1..].chunks_mut(2).zip(&self.means).zip(row.as_ref()) {
                let offset = f64::from(value) - mean;
                sums[0] += offset;
                sums[1] += offset * offset;
            }
        }
        group.sum(&mut sums);
        self.count += sums[0];
        for ((sums, mean), squares) in sums[1..].chunks(2).zip(&mut self.means).zip(&mut self.squares) {
            *mean += sums[0] / self.count;
            *squares += (sums[1] - sums[0] * sums[0] / self.count).max(0.0);
        }
    }

    /// Adds every rank's rows, with each glitch as its column's median. One value of 1e6 would otherwise raise
    /// the deviation for good, and flatten all that the column says.
    pub fn add_observations<'a>(&mut self, group: &ProcessGroup, rows: impl Iterator<Item = &'a [f32]>) {
        let rows = Vec::from_iter(rows);
        let fences = self.fences(&rows);
        let mended = rows.iter().map(|&row| {
            let mut row = Cow::Borrowed(row);
            for Fence { column, inside, median } in &fences {
                if !inside.contains(&row[*column]) {
                    row.to_mut()[*column] = *median;
                }
            }
            row
        });
        self.add_shared(group, mended);
    }

    /// Leaves out the columns whose values lie too close together to hold a glitch, which is nearly all.
    fn fences(&self, rows: &[&[f32]]) -> Vec<Fence> {
        let mut extents = vec![[f32::INFINITY, f32::NEG_INFINITY]; self.means.len()];
        for row in rows {
            for ([low, high], &value) in extents.iter_mut().zip(*row) {
                *low = low.min(value);
                *high = high.max(value);
            }
        }
        let fence = |(column, [low, high]): (usize, [f32; 2])| {
            let deviation = (self.squares[column] / self.count.max(1.0)).sqrt() as f32;
            if high - low <= GLITCH_SPREADS * deviation.max(MIN_SPREAD) {
                return None;
            }
            let mut values = Vec::from_iter(rows.iter().map(|row| row[column]));
            let last = values.len() - 1;
            let [lower, median, upper] = [last / 4, last / 2, last - last / 4]
                .map(|rank| *values.select_nth_unstable_by(rank, f32::total_cmp).1);
            let spread = (upper - lower).max(deviation);
            let reach = GLITCH_SPREADS * if spread == 0.0 { STILL_SPREAD } else { spread.max(MIN_SPREAD) };
            Some(Fence { column, inside: lower - reach..=upper + reach, median })
        };
        extents.into_iter().enumerate().filter_map(fence).collect()
    }

    /// Returns a function that normalises one observation. Until one was added, it changes nothing.
    pub fn scaler(&self) -> impl Fn(&mut [f32]) {
        let scales = self.scales();
        move |observation| {
            for ((value, &mean), scale) in observation.iter_mut().zip(&self.means).zip(&scales) {
                *value = ((*value - mean as f32) * scale).clamp(-CLIP, CLIP);
            }
        }
    }

    /// There are none until a row was added.
    fn scales(&self) -> Vec<f32> {
        let scale = |squares: &f64| (squares / self.count).sqrt().max(MIN_DEVIATION).recip() as f32;
        self.squares.iter().filter(|_| self.count > 0.0).map(scale).collect()
    }

    /// Normalises an export's one row.
    pub fn traced(&self, vector: &Tensor) -> candle_core::Result<Tensor> {
        let scales = self.scales();
        if scales.is_empty() {
            return Ok(vector.clone());
        }
        vector
            .minus(&row(self.means.iter().map(|&mean| mean as f32))?)?
            .times(&row(scales)?)?
            .clipped(-CLIP, CLIP)
    }

    /// Returns the first column's root mean square, or 1 until a value was added.
    pub fn root_mean_square(&self) -> f32 {
        let mean_square = self.means[0].powi(2) + self.squares[0] / self.count;
        if self.count > 0.0 { mean_square.sqrt().max(MIN_DEVIATION) as f32 } else { 1.0 }
    }
}

stateful!(Normaliser, own => { "count": own.count, "means": own.means[..], "squares": own.squares[..] });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_standardised_floored_and_clipped() {
        let mut normaliser = Normaliser::new(3);
        let mut seen = [9.0, 7.02, 100.0];
        normaliser.scaler()(&mut seen);
        assert_eq!(seen, [9.0, 7.02, 100.0]);
        normaliser.add(&[1.0, 7.0, 0.0]);
        normaliser.add(&[5.0, 7.0, 2.0]);
        normaliser.scaler()(&mut seen);
        assert_eq!(seen.map(|value| (value * 100.0).round()), [300.0, 200.0, 500.0]);
    }

    #[test]
    fn a_glitch_is_left_out_and_large_or_rare_values_count_as_they_are() {
        let row = |step: usize| {
            let wave = (step as f32).sin();
            [wave, 5000.0 * wave, if step.is_multiple_of(20) { 800.0 } else { 0.0 }, 1e6 + wave]
        };
        let clean = Vec::from_iter((0..200).map(row));
        let learned = |rows: &[[f32; 4]]| {
            let mut normaliser = Normaliser::new(4);
            normaliser.add_observations(ProcessGroup::alone(), rows.iter().map(|row| &row[..]));
            normaliser
        };
        let mut plain = Normaliser::new(4);
        clean.iter().for_each(|row| plain.add(row));
        assert_eq!(learned(&clean).squares, plain.squares);

        let mut spiked = clean.clone();
        spiked[1] = [1e6, -1e9, 1e6, 0.0];
        spiked[2][0] = -500.0;
        for (found, right) in learned(&spiked).squares.iter().zip(&plain.squares) {
            assert!((found / right - 1.0).abs() < 0.03, "{found} {right}");
        }
    }
}

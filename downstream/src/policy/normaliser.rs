//! Running means and deviations of observations.

use zpolicy_kernels::stateful;

use crate::distributed::ProcessGroup;

/// A column that hardly moves would otherwise have its noise blown up.
const MIN_DEVIATION: f64 = 0.01;
/// Values are clipped to this many deviations.
const CLIP: f32 = 5.0;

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
    pub fn add_shared<'a>(&mut self, group: &ProcessGroup, rows: impl Iterator<Item = &'a [f32]>) {
        if group.size() == 1 {
            return rows.for_each(|row| self.add(row));
        }
        let mut sums = vec![0.0; 1 + 2 * self.means.len()];
        for row in rows {
            sums[0] += 1.0;
            for ((sums, mean), &value) in sums[1..].chunks_mut(2).zip(&self.means).zip(row) {
                let offset = f64::from(value) - mean;
                (sums[0], sums[1]) = (sums[0] + offset, sums[1] + offset * offset);
            }
        }
        group.sum(&mut sums);
        self.count += sums[0];
        for ((sums, mean), squares) in sums[1..].chunks(2).zip(&mut self.means).zip(&mut self.squares) {
            *mean += sums[0] / self.count;
            *squares += (sums[1] - sums[0] * sums[0] / self.count).max(0.0);
        }
    }

    /// Returns a function that normalises one observation. Until one was added, it changes nothing.
    pub fn scaler(&self) -> impl Fn(&mut [f32]) {
        let scale = |squares: &f64| (squares / self.count).sqrt().max(MIN_DEVIATION).recip() as f32;
        let scales: Vec<_> = self.squares.iter().filter(|_| self.count > 0.0).map(scale).collect();
        move |observation| {
            for ((value, &mean), scale) in observation.iter_mut().zip(&self.means).zip(&scales) {
                *value = ((*value - mean as f32) * scale).clamp(-CLIP, CLIP);
            }
        }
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
}

//! Principal components: the linear model that a decoder must beat.

use ndarray::{Array1, Array2, Axis};
use zpolicy_kernels::Stream;

const MAX_ITERATIONS: usize = 500;

pub struct Pca {
    mean: Array1<f64>,
    /// [components, size]. Each row has length 1, or 0 if the data has no more directions.
    components: Array2<f64>,
}

impl Pca {
    /// `samples` is [samples, size]. Subspace iteration, until it captures no more variance.
    pub fn fit(samples: Array2<f64>, count: usize) -> Self {
        let size = samples.ncols();
        let mut stream = Stream::new(0, "principal components", 0);
        let mean = samples.sum_axis(Axis(0)) / samples.nrows() as f64;
        let centred = samples - &mean;
        let covariance = centred.t().dot(&centred);
        let mut components =
            Array2::from_shape_simple_fn((count.min(size), size), || f64::from(stream.normal()));
        let mut captured = 0.0;
        orthonormalise(&mut components);
        for _ in 0..MAX_ITERATIONS {
            let mut stretched = components.dot(&covariance);
            let earlier = std::mem::replace(&mut captured, (&stretched * &components).sum());
            orthonormalise(&mut stretched);
            components = stretched;
            if captured - earlier <= 1e-10 * captured {
                break;
            }
        }
        Self { mean, components }
    }

    /// What is left of `samples` after their reconstruction is taken away.
    pub fn residuals(&self, samples: &Array2<f64>) -> Array2<f64> {
        let centred = samples - &self.mean;
        &centred - &centred.dot(&self.components.t()).dot(&self.components)
    }
}

/// Orthonormalises the rows by Gram–Schmidt.
fn orthonormalise(rows: &mut Array2<f64>) {
    for index in 0..rows.nrows() {
        let mut row = rows.row(index).to_owned();
        let first_length = row.dot(&row).sqrt();
        for earlier in rows.rows().into_iter().take(index) {
            let overlap = row.dot(&earlier);
            row.scaled_add(-overlap, &earlier);
        }
        let length = row.dot(&row).sqrt();
        rows.row_mut(index).assign(&(row * if length > 1e-9 * first_length { length.recip() } else { 0.0 }));
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn the_widest_directions_are_kept() {
        // The samples centre on (1, 1, 1), and spread 5 along (3, 4, 0) / 5 and 1 along the last axis.
        let samples = array![[4.0, 5.0, 1.0], [-2.0, -3.0, 1.0], [1.0, 1.0, 2.0], [1.0, 1.0, 0.0]];
        let left =
            |count| Pca::fit(samples.clone(), count).residuals(&samples).mapv(|value| value * value).sum();
        assert!((left(1) - 2.0).abs() < 1e-6 && left(2) < 1e-12 && left(9) < 1e-12);
    }
}

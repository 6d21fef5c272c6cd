//! Small linear fits.

use ndarray::{Array1, Array2, Axis};

/// The ridge, as a share of each input's own sum of squares.
const RIDGE: f64 = 1e-5;
/// A sparse fit takes no more inputs once it leaves this share of the variance unexplained.
const CLOSE_ENOUGH: f64 = 0.02;

/// Fits `targets` [rows] to `inputs` [rows, inputs], and returns a weight for each input and then the bias.
pub fn fit(inputs: &Array2<f64>, targets: &Array1<f64>) -> Vec<f64> {
    let rows = inputs.nrows().max(1) as f64;
    let means = inputs.sum_axis(Axis(0)) / rows;
    let centred = inputs - &means;
    let mut matrix = centred.t().dot(&centred);
    matrix.diag_mut().mapv_inplace(|square| square * (1.0 + RIDGE) + f64::EPSILON);
    let mut weights = centred.t().dot(targets);
    // The matrix is positive definite, so Gauss–Jordan elimination needs no pivoting.
    for pivot in 0..weights.len() {
        let own = matrix.row(pivot).to_owned();
        for other in (0..weights.len()).filter(|&other| other != pivot) {
            let factor = matrix[[other, pivot]] / own[pivot];
            matrix.row_mut(other).scaled_add(-factor, &own);
            weights[other] -= factor * weights[pivot];
        }
    }
    weights /= &matrix.diag();
    let bias = targets.sum() / rows - weights.dot(&means);
    weights.into_iter().chain([bias]).collect()
}

/// Fits again without the fifth of the rows that fit worst. Returns the weights, and the share of the other rows'
/// variance that they leave unexplained.
pub fn fit_robustly(inputs: &Array2<f64>, targets: &Array1<f64>) -> (Vec<f64>, f64) {
    let errors = |weights: &[f64]| {
        let (bias, weights) = weights.split_last().expect("a fit has a bias");
        (inputs.dot(&Array1::from(weights.to_vec())) + *bias - targets).mapv(|error| error * error)
    };
    let mut weights = fit(inputs, targets);
    let mut kept = Vec::new();
    for _ in 0..3 {
        let errors = errors(&weights);
        kept = Vec::from_iter(0..targets.len());
        kept.sort_by(|&a, &b| errors[a].total_cmp(&errors[b]));
        kept.truncate((4 * kept.len()).div_ceil(5));
        weights = fit(&inputs.select(Axis(0), &kept), &targets.select(Axis(0), &kept));
    }
    let error = errors(&weights).select(Axis(0), &kept).mean();
    let unexplained = error.map(|error| error / targets.select(Axis(0), &kept).var(0.0));
    (weights, unexplained.filter(|share| share.is_finite()).unwrap_or(1.0))
}

/// Fits robustly to the few inputs that each halve the error. One that hardly varies in these rows would otherwise
/// take a weight that throws the fit off in others.
pub fn fit_sparsely(inputs: &Array2<f64>, targets: &Array1<f64>) -> (Vec<f64>, f64) {
    let mut chosen = Vec::new();
    let mut best = (vec![0.0], 1.0);
    while best.1 > CLOSE_ENOUGH {
        let with = |input| {
            (input, fit_robustly(&inputs.select(Axis(1), &[&chosen[..], &[input]].concat()), targets))
        };
        let fits = (0..inputs.ncols()).filter(|input| !chosen.contains(input)).map(with);
        let gain = if chosen.is_empty() { 1.0 } else { 0.5 };
        let Some((input, fit)) =
            fits.filter(|(_, fit)| fit.1 < gain * best.1).min_by(|a, b| a.1.1.total_cmp(&b.1.1))
        else {
            break;
        };
        chosen.push(input);
        best = fit;
    }
    let mut weights = vec![0.0; inputs.ncols() + 1];
    chosen
        .into_iter()
        .chain([inputs.ncols()])
        .zip(best.0)
        .for_each(|(input, weight)| weights[input] = weight);
    (weights, best.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plane_is_found_beside_rows_that_are_off_it() {
        let inputs = Array2::from_shape_fn((100, 2), |(row, column)| ((row * (3 + 4 * column)) % 11) as f64);
        let mut targets = inputs.dot(&ndarray::array![2.0, -0.5]) + 3.0;
        targets.iter_mut().step_by(10).for_each(|value| *value += 20.0);
        let (weights, unexplained) = fit_robustly(&inputs, &targets);
        assert!(weights.iter().zip([2.0, -0.5, 3.0]).all(|(a, b)| (a - b).abs() < 1e-2), "{weights:?}");
        assert!(unexplained < 1e-6);
    }
}

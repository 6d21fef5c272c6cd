//! Reconstruction errors on held-out segments, beside those of PCA with as many components as z has.

use anyhow::Result;
use itertools::Itertools;
use ndarray::Array2;
use zpolicy_kernels::{Latent, to_host};

use super::corpus::{Corpus, starts_in};
use super::pca::Pca;
use crate::Skills;
use crate::demos::Role;
use crate::measures::{evenly, moving_columns, range};

/// PCA is fitted to this many segments at most, evenly spread, of up to this many values.
const PCA_SEGMENTS: usize = 20_000;
const PCA_SIZE: usize = 2048;
/// A source's error is measured on this many at most, evenly spread.
const MEASURED_SEGMENTS: usize = 20_000;
const SEGMENTS_AT_ONCE: usize = 512;

/// Fills in each source's errors. The decoder reads the encoder's mean.
pub fn measure(skills: &mut Skills, corpus: &Corpus) -> Result<()> {
    let length = skills.description.architecture.length;
    let width = corpus.columns.len();
    let joints = (0..width).filter(|&column| corpus.columns[column].role == Role::Joint).collect_vec();
    let moving = moving_columns(&corpus.columns, |column, least| {
        corpus
            .training
            .iter()
            .map(|rows| &corpus.poses.values[rows.start * width..rows.end * width])
            .any(|path| range(path, width, column) * corpus.scale[column] > least)
    });
    let table = |starts: &[usize]| {
        Array2::from_shape_fn((starts.len(), length * moving.len()), |(segment, cell)| {
            let row = starts[segment] + cell / moving.len();
            let column = moving[cell % moving.len()];
            f64::from(corpus.poses.row(row)[column] * corpus.scale[column])
        })
    };
    // A component for each code would hold far more than the choice of one code does.
    let is_comparable = matches!(skills.latent(), Latent::Continuous(_));
    let pca = (is_comparable && (1..=PCA_SIZE).contains(&(length * moving.len()))).then(|| {
        Pca::fit(
            table(&evenly(corpus.starts.iter().copied(), PCA_SEGMENTS)),
            skills.description.architecture.latent,
        )
    });

    for (index, stretches) in corpus.held_out.iter().enumerate() {
        let starts = evenly(starts_in(stretches, length).into_iter(), MEASURED_SEGMENTS);
        let mut squares = vec![0.0; width];
        let mut pca_squares = 0.0;
        for starts in starts.chunks(SEGMENTS_AT_ONCE) {
            let spans = starts.iter().map(|&start| start..start + length).collect_vec();
            let segments = corpus.poses.cut(&spans, length, skills.device())?;
            let z = skills.coder.model.encode(&segments)?.mode()?;
            let errors = to_host(&(skills.coder.model.decode(&z, &segments.context)? - segments.poses)?)?;
            for (cell, error) in errors.into_iter().enumerate() {
                squares[cell % width] += f64::from(error * corpus.scale[cell % width]).powi(2);
            }
            pca_squares += pca
                .as_ref()
                .map_or(0.0, |pca| pca.residuals(&table(starts)).mapv(|error| error * error).sum());
        }
        let root_mean = |sum: f64, columns: usize| {
            let count = starts.len() * length * columns;
            (count > 0).then(|| (sum / count as f64).sqrt())
        };
        let over =
            |columns: &[usize]| root_mean(columns.iter().map(|&column| squares[column]).sum(), columns.len());
        let source = &mut skills.description.sources[index];
        source.held_out_error_rad = over(&joints);
        source.moving_error = over(&moving);
        source.pca_error = pca.as_ref().and(root_mean(pca_squares, moving.len()));
        source.moving_columns = moving.len();
    }
    Ok(())
}

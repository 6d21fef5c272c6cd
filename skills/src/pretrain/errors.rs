//! Reconstruction errors on held-out segments, beside those of PCA with as many components as z has.

use std::ops::Range;

use anyhow::Result;
use ndarray::Array2;
use zpolicy_kernels::{Latent, to_host};

use super::corpus::{Corpus, starts_in};
use super::pca::Pca;
use crate::Skills;
use crate::demos::{Column, Role};

/// A joint counts as moving if it spans more than this many radians within some stretch.
const MOVING_RANGE: f32 = 0.1;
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
    let joints: Vec<_> = (0..width).filter(|&column| corpus.columns[column].role == Role::Joint).collect();
    let moving = moving_columns(&corpus.columns, |column, least| {
        corpus.training.iter().any(|rows| range(corpus, column, rows) > least)
    });
    let table = |starts: &[usize]| {
        Array2::from_shape_fn((starts.len(), length * moving.len()), |(segment, cell)| {
            let (row, column) = (starts[segment] + cell / moving.len(), moving[cell % moving.len()]);
            f64::from(corpus.poses.row(row)[column] * corpus.scale[column])
        })
    };
    // A component for each code would hold far more than the choice of one code does.
    let is_comparable = matches!(skills.coder.model.latent(), Latent::Continuous(_));
    let pca = (is_comparable && (1..=PCA_SIZE).contains(&(length * moving.len()))).then(|| {
        let spread: Vec<_> =
            corpus.starts.iter().copied().step_by(corpus.starts.len().div_ceil(PCA_SEGMENTS)).collect();
        Pca::fit(table(&spread), skills.description.architecture.latent)
    });

    for (index, stretches) in corpus.held_out.iter().enumerate() {
        let all = starts_in(stretches, length);
        let starts =
            Vec::from_iter(all.iter().copied().step_by(all.len().div_ceil(MEASURED_SEGMENTS).max(1)));
        let mut squares = vec![0.0; width];
        let mut pca_squares = 0.0;
        for starts in starts.chunks(SEGMENTS_AT_ONCE) {
            let spans: Vec<_> = starts.iter().map(|&start| start..start + length).collect();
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
        (source.held_out_error_rad, source.moving_error) = (over(&joints), over(&moving));
        source.pca_error = pca.as_ref().and(root_mean(pca_squares, moving.len()));
        source.moving_columns = moving.len();
    }
    Ok(())
}

/// The joints that move. Without joints, whatever changes but the grippers. `spans_over` tells
/// whether a column's range within some stretch is above a bound.
pub fn moving_columns(columns: &[Column], spans_over: impl Fn(usize, f32) -> bool) -> Vec<usize> {
    let has_joints = columns.iter().any(|column| column.role == Role::Joint);
    let moves = |&column: &usize| match columns[column].role {
        Role::Joint => spans_over(column, MOVING_RANGE),
        Role::Gripper => false,
        _ => !has_joints && spans_over(column, 0.0),
    };
    (0..columns.len()).filter(moves).collect()
}

fn range(corpus: &Corpus, column: usize, rows: &Range<usize>) -> f32 {
    let values = || rows.clone().map(|row| corpus.poses.row(row)[column]);
    (values().fold(f32::MIN, f32::max) - values().fold(f32::MAX, f32::min)) * corpus.scale[column]
}

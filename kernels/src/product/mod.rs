//! Matrix products that add to their output in place, with the same bits on any number of threads.

mod matrix;
mod pack;
mod tiles;

use std::ops::Range;

use candle_core::{Result, Tensor, bail};
use rayon::prelude::*;

use crate::gpu;
use crate::launch::{Held, with_values_mut};
pub use matrix::Matrix;
pub use tiles::{Start, multiply_add};

/// A shard has at least this many multiplications, which take some 50 µs. Less is not worth handing over.
const MIN_SHARD_WORK: usize = 1 << 21;
/// Each shard packs the other factor for itself, which fewer rows do not repay.
const MIN_SHARD_ROWS: usize = 24;
/// The values of more rows leave the cache between one layer and the next.
const MAX_SHARD_ROWS: usize = 256;

/// Returns `start` plus `a` times `b`, where `start` is not the output.
#[allow(unsafe_code, clippy::uninit_vec)]
pub fn product(start: Start, a: Matrix, b: Matrix) -> Vec<f32> {
    assert!(!matches!(start, Start::Output) && a.columns > 0);
    let mut out = Vec::with_capacity(a.rows * b.columns);
    // SAFETY: the product writes every number before it reads any.
    unsafe { out.set_len(a.rows * b.columns) };
    multiply_add(&mut out, start, a, b);
    out
}

/// Shares out rows evenly, each of which takes `work` multiplications.
pub fn shards(rows: usize, work: usize) -> Vec<Range<usize>> {
    let worthwhile = (rows * work / MIN_SHARD_WORK).min(rows / MIN_SHARD_ROWS);
    let threads = worthwhile.clamp(1, rayon::current_num_threads());
    let count = rows.div_ceil(MAX_SHARD_ROWS).next_multiple_of(threads);
    (0..count).map(|shard| shard * rows / count..(shard + 1) * rows / count).collect()
}

/// Cuts `values` [rows × width] into the rows of each of [`shards`].
pub fn split_rows(mut values: &mut [f32], width: usize, work: usize) -> Vec<(Range<usize>, &mut [f32])> {
    shards(values.len() / width, work)
        .into_iter()
        .map(|rows| (rows.clone(), values.split_off_mut(..rows.len() * width).expect("they fit")))
        .collect()
}

/// Adds `a` [m, k] times `b` [k, n] to `out` [m, n], which is contiguous and shares no storage with them.
pub fn add_product(out: &Tensor, a: &Tensor, b: &Tensor) -> Result<()> {
    let (rows, inner) = a.dims2()?;
    let (b_rows, columns) = b.dims2()?;
    if inner != b_rows || out.dims2()? != (rows, columns) || !out.is_contiguous() {
        bail!("cannot add {:?} times {:?} to {:?}", a.shape(), b.shape(), out.shape());
    }
    if rows * inner * columns == 0 {
        return Ok(());
    }
    // A transposed tensor is read where it lies.
    let stored =
        |factor: &Tensor| if factor.is_contiguous() { Ok(factor.clone()) } else { factor.t()?.contiguous() };
    let stored = [stored(a)?, stored(b)?];
    if !out.device().is_cpu() {
        let turned =
            |own: &Tensor, factor: &Tensor| if factor.is_contiguous() { Ok(own.clone()) } else { own.t() };
        return gpu::add_product(out, &turned(&stored[0], a)?, &turned(&stored[1], b)?);
    }
    let held = stored.each_ref().map(Held::new);
    let view = |index: usize, factor: &Tensor| -> Result<_> {
        let matrix = Matrix::new(held[index].values()?, stored[index].dim(1)?);
        Ok(if factor.is_contiguous() { matrix } else { matrix.t() })
    };
    let a = view(0, a)?;
    let b = view(1, b)?;
    with_values_mut(out, |all, span| {
        split_rows(&mut all[span], columns, inner * columns)
            .into_par_iter()
            .for_each(|(rows, out)| multiply_add(out, Start::Output, a.rows(rows), b));
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, device, on_threads, random};
    use crate::to_host;

    #[test]
    fn shards_add_up_to_the_plain_product_with_the_same_bits_on_any_number_of_threads() -> Result<()> {
        for (rows, inner, columns) in [(1, 1, 1), (1, 37, 9), (3, 70, 5), (130, 257, 300), (700, 90, 129)] {
            let [a, b, start] = [("a", (inner, rows)), ("b", (columns, inner)), ("start", (rows, columns))]
                .map(|(name, shape)| random(name, shape, 0.1).to_device(device()).unwrap());
            let a = a.t()?;
            let b = b.t()?;
            let [one, three] = [1, 3].map(|threads| {
                let out = start.copy().unwrap();
                on_threads(threads, || add_product(&out, &a, &b)).unwrap();
                to_host(&out).unwrap()
            });
            assert_eq!(one, three);
            assert_close("a product", &one, &to_host(&(a.matmul(&b)? + start)?).unwrap());
        }
        Ok(())
    }
}

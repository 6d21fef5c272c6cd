//! The matrix product on one thread.
//!
//! Each result is one chain of fused multiply-adds, in the order of the inner index. So its bits do not
//! depend on how rows are shared among threads, on the tiles, or on the width of the processor's vectors.
//! A library's product promises none of that.

use std::cell::RefCell;

use pulp::{Simd, WithSimd};

use super::matrix::Matrix;
use super::pack::pack;

/// A panel of `b` has up to this many rows, and stays in the cache while all of `a` passes over it.
const DEPTH: usize = 256;
const WIDEST: usize = 64;
/// With so few rows, turning a layer's weights into panels would take most of the time.
const MAX_UNPACKED_ROWS: usize = 2;

#[repr(align(64))]
struct Panel([f32; DEPTH * WIDEST]);

thread_local! {
    static PANEL: RefCell<Box<Panel>> = RefCell::new(Box::new(Panel([0.0; DEPTH * WIDEST])));
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// The numbers that the output holds. With the others, it is only written.
    Output,
    Zero,
    /// This in every row.
    Row(&'a [f32]),
}

/// Sets `out` [m × n] to `start` plus `a` [m, k] times `b` [k, n], where no size is 0.
pub fn multiply_add(out: &mut [f32], start: Start, a: Matrix, b: Matrix) {
    assert!(a.columns == b.rows && out.len() == a.rows * b.columns, "the matrices do not fit together");
    if a.rows <= MAX_UNPACKED_ROWS && a.across == 1 && b.down == 1 && b.across > 1 {
        return add_dot_products(out, start, a, b);
    }
    PANEL.with_borrow_mut(|panel| {
        let product = Product { out, start, a, b, panel: &mut panel.0 };
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = pulp::x86::V4::try_new() {
            return Simd::vectorize(avx512, product);
        } else if let Some(avx2) = pulp::x86::V3::try_new() {
            return Simd::vectorize(avx2, product);
        }
        pulp::Arch::new().dispatch(product)
    });
}

/// This sums in another order than the tiles do, but again in the same one on every processor.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn add_dot_products(out: &mut [f32], start: Start, a: Matrix, b: Matrix) {
    for (row, out) in out.chunks_exact_mut(b.columns).enumerate() {
        let row = &a.values[row * a.down..][..a.columns];
        for (column, out) in out.iter_mut().enumerate() {
            let start = match start {
                Start::Output => *out,
                Start::Zero => 0.0,
                Start::Row(row) => row[column],
            };
            *out = start + crate::math::sum_over(row, &b.values[column * b.across..][..b.rows], |x, y| x * y);
        }
    }
}

struct Product<'a> {
    out: &'a mut [f32],
    start: Start<'a>,
    a: Matrix<'a>,
    b: Matrix<'a>,
    panel: &'a mut [f32],
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { out, start, a, b, panel } = self;
        // Six rows of sums, a row of the panel and a number from `a` must fit in the registers.
        let widest = S::REGISTER_COUNT / 8 * S::F32_LANES;
        for first in (0..b.columns).step_by(widest) {
            let columns = widest.min(b.columns - first);
            let vectors = columns.div_ceil(S::F32_LANES);
            let b_part = b.t().rows(first..first + columns).t();
            for inner in (0..b.rows).step_by(DEPTH) {
                let (start, start_down) = match start {
                    Start::Zero if inner == 0 => (Some(&[0.0; WIDEST][..]), 0),
                    Start::Row(row) if inner == 0 => (Some(&row[first..]), 0),
                    _ => (None, b.columns),
                };
                let inner = inner..b.rows.min(inner + DEPTH);
                pack(simd, panel, vectors * S::F32_LANES, b_part.rows(inner.clone()));
                let a = a.t().rows(inner).t();
                let panel = S::as_simd_f32s(panel).0;
                let tile = Tile { out: &mut out[first..], down: b.columns, columns, start, start_down, a };
                match vectors {
                    1 => tile.sweep::<S, 1>(simd, panel),
                    2 => tile.sweep::<S, 2>(simd, panel),
                    3 => tile.sweep::<S, 3>(simd, panel),
                    _ => tile.sweep::<S, 4>(simd, panel),
                }
            }
        }
    }
}

/// The sums of a few rows, which stay in registers while a panel passes.
struct Tile<'a> {
    /// Its rows are `down` apart, and the first `columns` of each get the product.
    out: &'a mut [f32],
    down: usize,
    columns: usize,
    /// Without it, the sums start from `out`.
    start: Option<&'a [f32]>,
    start_down: usize,
    a: Matrix<'a>,
}

impl Tile<'_> {
    #[inline(always)]
    fn sweep<S: Simd, const VECTORS: usize>(mut self, simd: S, panel: &[S::f32s]) {
        let panel = &panel.as_chunks::<VECTORS>().0[..self.a.columns];
        let mut row = 0;
        while row < self.a.rows {
            row += match self.a.rows - row {
                1 => self.multiply::<S, 1, VECTORS>(simd, row, panel),
                2 | 3 => self.multiply::<S, 2, VECTORS>(simd, row, panel),
                4 | 5 | 8 => self.multiply::<S, 4, VECTORS>(simd, row, panel),
                _ => self.multiply::<S, 6, VECTORS>(simd, row, panel),
            };
        }
    }

    /// Does `ROWS` rows from `first`, and returns that number.
    #[inline(always)]
    #[allow(unsafe_code, clippy::needless_range_loop, clippy::manual_memcpy)]
    fn multiply<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        first: usize,
        panel: &[[S::f32s; VECTORS]],
    ) -> usize {
        let a = self.a.rows(first..first + ROWS);
        let last = VECTORS - 1;
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        for row in 0..ROWS {
            let start = &self.start.unwrap_or(self.out)[(first + row) * self.start_down..][..self.columns];
            let (whole, rest) = S::as_simd_f32s(start);
            for vector in 0..last {
                sums[row][vector] = whole[vector];
            }
            sums[row][last] = if rest.is_empty() { whole[last] } else { simd.partial_load_f32s(rest) };
        }
        for (inner, factors) in panel[..a.columns].iter().enumerate() {
            for row in 0..ROWS {
                // SAFETY: a `Matrix` holds all its cells, and this is one of them.
                let value =
                    simd.splat_f32s(unsafe { *a.values.get_unchecked(row * a.down + inner * a.across) });
                for vector in 0..VECTORS {
                    sums[row][vector] = simd.mul_add_f32s(value, factors[vector], sums[row][vector]);
                }
            }
        }
        for row in 0..ROWS {
            let (whole, rest) =
                S::as_mut_simd_f32s(&mut self.out[(first + row) * self.down..][..self.columns]);
            for vector in 0..last {
                whole[vector] = sums[row][vector];
            }
            match rest.is_empty() {
                true => whole[last] = sums[row][last],
                false => simd.partial_store_f32s(rest, sums[row][last]),
            }
        }
        ROWS
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    #[test]
    fn every_vector_width_gives_the_bits_of_a_plain_loop() {
        for (rows, inner, columns) in [(1, 1, 1), (3, 70, 5), (9, 8, 16), (20, 300, 111), (15, 17, 64)] {
            let mut stream = Stream::new(0, "product", 0);
            let [a, b, start] =
                [rows * inner, inner * columns, rows * columns].map(|size| stream.normals(size));
            let layouts =
                |values, rows, columns| [Matrix::new(values, columns), Matrix::new(values, rows).t()];
            for (a, b) in
                layouts(&a, rows, inner).into_iter().zip(layouts(&b, inner, columns).into_iter().rev())
            {
                let cell = |(index, &start): (usize, &f32)| {
                    (0..inner)
                        .fold(start, |sum, k| a.at(index / columns, k).mul_add(b.at(k, index % columns), sum))
                };
                let expected = Vec::from_iter(start.iter().enumerate().map(cell));
                let check = |run: &dyn Fn(Product)| {
                    let mut out = start.clone();
                    run(Product {
                        out: &mut out,
                        start: Start::Output,
                        a,
                        b,
                        panel: &mut vec![f32::NAN; DEPTH * WIDEST],
                    });
                    assert_eq!(out, expected, "{rows} × {inner} × {columns}");
                };
                check(&|product| multiply_add(product.out, product.start, a, b));
                check(&|product| Simd::vectorize(pulp::Scalar, product));
                #[cfg(target_arch = "x86_64")]
                if let Some(avx2) = pulp::x86::V3::try_new() {
                    check(&|product| Simd::vectorize(avx2, product));
                }
            }
        }
    }
}

//! The matrix product on one thread.
//!
//! Each result is one chain of fused multiply-adds, in the order of the inner index. So its bits do not
//! depend on how rows are shared among threads, on the tiles, or on the width of the processor's vectors.
//! A library's product promises none of that.

use std::cell::RefCell;

use pulp::{Simd, WithSimd};

use super::Matrix;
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

/// Adds `a` [m, k] times `b` [k, n] to `out` [m × n].
pub fn multiply_add(out: &mut [f32], a: Matrix, b: Matrix) {
    assert!(a.columns == b.rows && out.len() == a.rows * b.columns, "the matrices do not fit together");
    if a.rows <= MAX_UNPACKED_ROWS && a.across == 1 && b.down == 1 && b.across > 1 {
        return add_dot_products(out, a, b);
    }
    PANEL.with_borrow_mut(|panel| {
        let product = Product { out, a, b, panel: &mut panel.0 };
        #[cfg(target_arch = "x86_64")]
        match (pulp::x86::V4::try_new(), pulp::x86::V3::try_new()) {
            (Some(avx512), _) => return Simd::vectorize(avx512, product),
            (_, Some(avx2)) => return Simd::vectorize(avx2, product),
            _ => {}
        }
        pulp::Arch::new().dispatch(product)
    });
}

/// This sums in another order than the tiles do, but again in the same one on every processor.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn add_dot_products(out: &mut [f32], a: Matrix, b: Matrix) {
    for (row, out) in out.chunks_exact_mut(b.columns).enumerate() {
        let row = &a.values[row * a.down..][..a.columns];
        for (column, out) in out.iter_mut().enumerate() {
            *out += crate::math::sum_over(row, &b.values[column * b.across..][..b.rows], |x, y| x * y);
        }
    }
}

struct Product<'a> {
    out: &'a mut [f32],
    a: Matrix<'a>,
    b: Matrix<'a>,
    panel: &'a mut [f32],
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { out, a, b, panel } = self;
        // Six rows of sums, a row of the panel and a number from `a` must fit in the registers.
        let widest = S::REGISTER_COUNT / 8 * S::F32_LANES;
        for inner in (0..b.rows).step_by(DEPTH) {
            let inner = inner..b.rows.min(inner + DEPTH);
            let (a, b) = (a.t().rows(inner.clone()).t(), b.rows(inner));
            for first in (0..b.columns).step_by(widest) {
                let part = b.t().rows(first..b.columns.min(first + widest)).t();
                let vectors = part.columns.div_ceil(S::F32_LANES);
                pack(panel, vectors * S::F32_LANES, part);
                let (out, panel) = (&mut out[first..], S::as_simd_f32s(panel).0);
                let sizes = [b.columns, part.columns];
                match vectors {
                    1 => add_panel::<S, 1>(simd, out, sizes, a, panel),
                    2 => add_panel::<S, 2>(simd, out, sizes, a, panel),
                    3 => add_panel::<S, 3>(simd, out, sizes, a, panel),
                    _ => add_panel::<S, 4>(simd, out, sizes, a, panel),
                }
            }
        }
    }
}

/// `out` has rows `down` apart, of which the first `columns` get the product.
#[inline(always)]
fn add_panel<S: Simd, const VECTORS: usize>(
    simd: S,
    out: &mut [f32],
    sizes @ [down, _]: [usize; 2],
    a: Matrix,
    panel: &[S::f32s],
) {
    let (panel, mut row) = (&panel.as_chunks::<VECTORS>().0[..a.columns], 0);
    while row < a.rows {
        let (out, a) = (&mut out[row * down..], a.rows(row..a.rows));
        row += match a.rows {
            1 => add_tile::<S, 1, VECTORS>(simd, out, sizes, a, panel),
            2..6 => add_tile::<S, 2, VECTORS>(simd, out, sizes, a, panel),
            _ => add_tile::<S, 6, VECTORS>(simd, out, sizes, a, panel),
        };
    }
}

/// Does the first `ROWS` rows in registers, and returns that number.
#[inline(always)]
#[allow(unsafe_code, clippy::needless_range_loop)]
fn add_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    out: &mut [f32],
    [down, columns]: [usize; 2],
    a: Matrix,
    panel: &[[S::f32s; VECTORS]],
) -> usize {
    assert!(ROWS <= a.rows && panel.len() == a.columns);
    let (last, mut sums) = (VECTORS - 1, [[simd.splat_f32s(0.0); VECTORS]; ROWS]);
    for row in 0..ROWS {
        let (whole, rest) = out[row * down..][..columns].split_at(last * S::F32_LANES);
        for vector in 0..last {
            sums[row][vector] = S::as_simd_f32s(whole).0[vector];
        }
        sums[row][last] = simd.partial_load_f32s(rest);
    }
    for (inner, factors) in panel.iter().enumerate() {
        for row in 0..ROWS {
            // SAFETY: a `Matrix` holds all its cells, and the assertion puts this one among them.
            let value = simd.splat_f32s(unsafe { *a.values.get_unchecked(row * a.down + inner * a.across) });
            for vector in 0..VECTORS {
                sums[row][vector] = simd.mul_add_f32s(value, factors[vector], sums[row][vector]);
            }
        }
    }
    for row in 0..ROWS {
        let (whole, rest) = out[row * down..][..columns].split_at_mut(last * S::F32_LANES);
        for vector in 0..last {
            S::as_mut_simd_f32s(whole).0[vector] = sums[row][vector];
        }
        simd.partial_store_f32s(rest, sums[row][last]);
    }
    ROWS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    #[test]
    fn every_vector_width_gives_the_bits_of_a_plain_loop() {
        for (rows, inner, columns) in [(1, 1, 1), (3, 70, 5), (9, 8, 16), (20, 300, 111), (13, 17, 64)] {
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
                    run(Product { out: &mut out, a, b, panel: &mut vec![f32::NAN; DEPTH * WIDEST] });
                    assert_eq!(out, expected, "{rows} × {inner} × {columns}");
                };
                check(&|product| multiply_add(product.out, a, b));
                check(&|product| Simd::vectorize(pulp::Scalar, product));
                #[cfg(target_arch = "x86_64")]
                if let Some(avx2) = pulp::x86::V3::try_new() {
                    check(&|product| Simd::vectorize(avx2, product));
                }
            }
        }
    }
}

//! Matrix products that add to a tensor in place, on every thread.

use candle_core::{CpuStorage, InplaceOp3, Layout, Result, Tensor, bail};
use rayon::prelude::*;

/// A shard has at least this many multiplications, which take some 30 µs. Less is not worth handing over.
const MIN_SHARD: usize = 1 << 21;
const MAX_SHARDS: usize = 8;
/// A shard has a multiple of this many columns, which fill the widest tile of the product.
const COLUMNS: usize = 64;

/// Adds `a` [m, k] times `b` [k, n] to `out` [m, n], which is contiguous and shares no storage with them.
pub fn add_product(out: &Tensor, a: &Tensor, b: &Tensor) -> Result<()> {
    let ((rows, inner), (b_rows, columns)) = (a.dims2()?, b.dims2()?);
    if inner != b_rows || out.dims2()? != (rows, columns) || !out.is_contiguous() {
        bail!("cannot add {:?} times {:?} to {:?}", a.shape(), b.shape(), out.shape());
    }
    if out.device().is_cpu() {
        out.inplace_op3(a, b, &Product)
    } else {
        super::mix(out, 1.0, &a.matmul(b)?, 1.0)
    }
}

struct Product;

impl InplaceOp3 for Product {
    fn name(&self) -> &'static str {
        "add_product"
    }

    /// The shards follow from the sizes alone, so the result does not depend on the number of threads.
    #[allow(unsafe_code)]
    fn cpu_fwd(
        &self,
        out: &mut CpuStorage,
        out_layout: &Layout,
        a: &CpuStorage,
        a_layout: &Layout,
        b: &CpuStorage,
        b_layout: &Layout,
    ) -> Result<()> {
        let ((rows, columns), inner) = (out_layout.shape().dims2()?, a_layout.dims()[1]);
        if rows * columns * inner == 0 {
            return Ok(());
        }
        let CpuStorage::F32(out) = out else { bail!("{} writes only f32", self.name()) };
        let out = Shared(out[out_layout.start_offset()..][..rows * columns].as_mut_ptr());
        let (a, b) = (
            &a.as_slice::<f32>()?[a_layout.start_offset()..],
            &b.as_slice::<f32>()?[b_layout.start_offset()..],
        );
        let ([a_down, a_across], [b_down, b_across]) = (strides(a_layout), strides(b_layout));
        let shards = 1 << (rows * columns * inner / MIN_SHARD).clamp(1, MAX_SHARDS).ilog2();
        let width = columns.div_ceil(shards).next_multiple_of(COLUMNS);
        (0..columns.div_ceil(width)).into_par_iter().for_each(|shard| {
            let (first, out) = (shard * width, &out);
            // SAFETY: each layout lies within its storage, and each shard writes only its own columns.
            unsafe {
                gemm::gemm(
                    rows,
                    width.min(columns - first),
                    inner,
                    out.0.add(first),
                    1,
                    columns as isize,
                    true,
                    a.as_ptr(),
                    a_across,
                    a_down,
                    b[first * b_across as usize..].as_ptr(),
                    b_across,
                    b_down,
                    1.0,
                    1.0,
                    false,
                    false,
                    false,
                    gemm::Parallelism::None,
                );
            }
        });
        Ok(())
    }
}

fn strides(layout: &Layout) -> [isize; 2] {
    [0, 1].map(|axis| layout.stride()[axis] as isize)
}

struct Shared(*mut f32);

// SAFETY: threads write through it to columns that do not overlap.
#[allow(unsafe_code)]
unsafe impl Sync for Shared {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, device, random};
    use crate::to_host;

    #[test]
    fn shards_add_up_to_the_plain_product_with_the_same_bits_on_any_number_of_threads() -> Result<()> {
        for (rows, inner, columns) in [(1, 1, 1), (3, 70, 5), (130, 257, 300), (700, 90, 129)] {
            let [a, b, start] = [("a", (inner, rows)), ("b", (columns, inner)), ("start", (rows, columns))]
                .map(|(name, shape)| random(name, shape, 0.1).to_device(device()).unwrap());
            let (a, b) = (a.t()?, b.t()?);
            let [one, three] = [1, 3].map(|threads| {
                let (pool, out) =
                    (rayon::ThreadPoolBuilder::new().num_threads(threads), start.copy().unwrap());
                pool.build().unwrap().install(|| add_product(&out, &a, &b)).unwrap();
                to_host(&out).unwrap()
            });
            assert_eq!(one, three);
            assert_close("a product", &one, &to_host(&(a.matmul(&b)? + start)?).unwrap());
        }
        Ok(())
    }
}

//! A kernel, and the arguments of one use of it.

use candle_core::Tensor;

use crate::gpu::WARP;

/// A kernel's arguments as its CPU form sees them. `Call` in `cuda/kernels.cu` is the same.
pub struct Call<'a> {
    pub inputs: [&'a [f32]; 6],
    pub sizes: [usize; 4],
    pub scalars: [f32; 4],
}

pub struct Kernel {
    /// The kernel's name, which is also that of its function in `cuda/kernels.cu`.
    pub name: &'static str,
    pub cpu: fn(&Call, &mut [f32]),
}

/// One use of a kernel. Its maker has checked that `sizes` describe the tensors.
pub struct Launch<'a> {
    pub(super) kernel: Kernel,
    pub(super) inputs: &'a [&'a Tensor],
    pub(super) sizes: &'a [usize],
    pub(super) scalars: &'a [f32],
    /// CUDA threads that have work to do.
    pub(super) threads: usize,
}

impl Kernel {
    /// Runs the CPU form on numbers that are no tensors.
    pub fn on_slices(self, inputs: &[&[f32]], sizes: &[usize], scalars: &[f32], out: &mut [f32]) {
        (self.cpu)(&Call { inputs: padded(inputs), sizes: padded(sizes), scalars: padded(scalars) }, out);
    }

    pub fn on<'a>(self, threads: usize, inputs: &'a [&'a Tensor]) -> Launch<'a> {
        Launch { kernel: self, inputs, sizes: &[], scalars: &[], threads }
    }

    /// For a kernel that gives each row a warp.
    pub fn on_rows<'a>(self, rows: usize, inputs: &'a [&'a Tensor]) -> Launch<'a> {
        self.on(rows * WARP, inputs)
    }
}

impl<'a> Launch<'a> {
    pub fn sizes(self, sizes: &'a [usize]) -> Self {
        Self { sizes, ..self }
    }

    pub fn scalars(self, scalars: &'a [f32]) -> Self {
        Self { scalars, ..self }
    }
}

pub fn padded<T: Copy + Default, const N: usize>(values: &[T]) -> [T; N] {
    let mut all = [T::default(); N];
    all[..values.len()].copy_from_slice(values);
    all
}

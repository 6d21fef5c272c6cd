//! Launches the kernels of `cuda/` on a GPU. Tests also launch them on the CPU, compiled as C.
#![allow(unsafe_code)]

#[cfg(feature = "cuda")]
mod cuda;
#[cfg(test)]
mod host;
#[cfg(any(test, feature = "cuda"))]
mod memory;
#[cfg(feature = "cuda")]
mod queue;
#[cfg(test)]
mod tests;
mod weights;

use std::ops::Range;

use candle_core::{CpuStorage, CudaStorage, Device, Result, Storage, Tensor, bail};

use crate::launch::span;
pub use weights::{Weights, blend, sums_of_squares};

/// The files of `cuda/`, in the order in which they are compiled.
#[cfg(any(test, feature = "cuda"))]
const SOURCE: &str = concat!(
    include_str!("../../cuda/common.cu"),
    include_str!("../../cuda/bytes.cu"),
    include_str!("../../cuda/kernels.cu"),
    include_str!("../../cuda/network.cu"),
    include_str!("../../cuda/optimiser.cu"),
    include_str!("../../cuda/queue.cu"),
);

pub const WARP: usize = 32;
/// The threads in each block of a `BLOCK_KERNEL`.
pub const BLOCK_THREADS: usize = 16 * WARP;

#[derive(Clone, Copy)]
#[cfg_attr(not(any(test, feature = "cuda")), allow(dead_code))]
pub struct Grid {
    pub blocks: usize,
    pub threads: usize,
}

impl Grid {
    pub fn of_blocks(blocks: usize) -> Self {
        Self { blocks, threads: BLOCK_THREADS }
    }

    pub fn of_threads(threads: usize) -> Self {
        Self::of_blocks(threads.div_ceil(BLOCK_THREADS))
    }
}

/// Opens a GPU. Each has one stream, whichever thread or caller uses it.
pub fn open(ordinal: usize) -> Result<Device> {
    cfg_select! {
        feature = "cuda" => { queue::open(ordinal).map(Device::Cuda) }
        _ => { Device::new_cuda(ordinal) }
    }
}

/// Call it at the end of each step of a loop. A GPU then starts on the step, and one that it knows is a single launch.
pub fn end_step(device: &Device) -> Result<()> {
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(device) => queue::submit(device),
        _ => Ok(()),
    }
}

/// Returns another owner of a span of this memory, if the GPU counts its owners. Neither may write to it afterwards.
pub fn shared(_storage: &CudaStorage, _span: Range<usize>) -> Option<CudaStorage> {
    cfg_select! {
        feature = "cuda" => { queue::shared(_storage, _span) }
        _ => { None }
    }
}

/// Returns where a contiguous tensor of `f32` or bytes begins, for a kernel on `device`.
pub fn address(tensor: &Tensor, device: &Device) -> Result<u64> {
    if !tensor.device().same_device(device) {
        bail!("a kernel's tensors are on different devices");
    }
    let (storage, layout) = tensor.storage_and_layout();
    let start = match &*storage {
        Storage::Cpu(CpuStorage::U8(bytes)) => bytes.as_ptr() as u64,
        Storage::Cpu(storage) => storage.as_slice::<f32>()?.as_ptr() as u64,
        #[cfg(feature = "cuda")]
        Storage::Cuda(storage) => cuda::address(storage)?,
        _ => bail!("no kernels run on {device:?}"),
    };
    Ok(start + (span(layout)?.start * tensor.dtype().size_in_bytes()) as u64)
}

/// # Safety
/// `arguments` is the kernel's own structure, with no padding. Its tensors still live, and have the sizes that it gives.
#[cfg_attr(not(any(test, feature = "cuda")), allow(unused_variables))]
pub unsafe fn launch<T: Copy>(device: &Device, name: &str, grid: Grid, arguments: &T) -> Result<()> {
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(device) => unsafe { cuda::launch(device, name, grid, arguments) },
        #[cfg(test)]
        Device::Cpu => unsafe { host::launch(name, grid, arguments) },
        _ => bail!("{name} does not run on {device:?}"),
    }
}

/// Adds `a` [m, k] times `b` [k, n] to `out` [m, n]. Each factor is contiguous, or else its transpose is.
pub fn add_product(_out: &Tensor, _a: &Tensor, _b: &Tensor) -> Result<()> {
    cfg_select! {
        feature = "cuda" => { cuda::add_product(_out, _a, _b) }
        _ => { bail!("this build has no CUDA") }
    }
}

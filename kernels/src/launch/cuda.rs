//! Launches kernels on a GPU, on the stream that candle itself uses.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::{DevicePtr, DevicePtrMut, DeviceRepr, LaunchConfig, PushKernelArg};
use candle_core::cuda::cudarc::nvrtc::compile_ptx;
use candle_core::{CudaStorage, Layout, Result, Storage, Tensor, bail};

use super::grid::{BLOCK, RawCall, SOURCE};
use super::{Launch, span};

// SAFETY: it is plain data with C's layout.
unsafe impl DeviceRepr for RawCall {}

fn ptx() -> Result<&'static str> {
    static COMPILED: OnceLock<std::result::Result<String, String>> = OnceLock::new();
    let compile = || compile_ptx(SOURCE).map(|ptx| ptx.to_src()).map_err(|error| format!("{error:?}"));
    match COMPILED.get_or_init(compile) {
        Ok(ptx) => Ok(ptx),
        Err(log) => bail!("NVRTC cannot compile the kernels: {log}"),
    }
}

pub fn run(launch: &Launch, inputs: &[Tensor], out: &mut CudaStorage, layout: &Layout) -> Result<()> {
    let device = out.device.clone();
    let stream = device.cuda_stream();
    let function = device.get_or_load_custom_func(launch.kernel.name, "zpolicy", ptx()?)?;
    let offset = |layout: &Layout| span(layout).map(|span| (span.start * size_of::<f32>()) as u64);

    let held: Vec<_> = inputs.iter().map(Tensor::storage_and_layout).collect();
    // Dropping a guard records that the buffer was used, so the guards outlive the launch.
    let mut addresses = Vec::new();
    let mut guards = Vec::new();
    for (storage, layout) in &held {
        let Storage::Cuda(storage) = &**storage else { bail!("{} needs CUDA tensors", launch.kernel.name) };
        let (address, guard) = storage.as_cuda_slice::<f32>()?.device_ptr(&stream);
        addresses.push(address + offset(layout)?);
        guards.push(guard);
    }
    let (address, guard) = out.as_cuda_slice_mut::<f32>()?.device_ptr_mut(&stream);
    guards.push(guard);

    let call = RawCall::new(launch, &addresses, address + offset(layout)?);
    let grid =
        LaunchConfig { grid_dim: (call.blocks(), 1, 1), block_dim: (BLOCK, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: every kernel takes one `Call`, and stays inside the sizes that its caller checked.
    unsafe { function.builder().arg(&call).launch(grid) }.w()?;
    Ok(())
}

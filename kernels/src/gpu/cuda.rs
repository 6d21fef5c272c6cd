//! Our kernels and cuBLAS, on the stream that candle itself uses.

use std::sync::LazyLock;

use candle_core::backend::BackendStorage;
use candle_core::cuda::cudarc::cublas::result::gemm_strided_batched_ex;
use candle_core::cuda::cudarc::cublas::sys::cublasComputeType_t::CUBLAS_COMPUTE_32F;
use candle_core::cuda::cudarc::cublas::sys::cublasGemmAlgo_t::CUBLAS_GEMM_DFALT;
use candle_core::cuda::cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use candle_core::cuda::cudarc::cublas::sys::cudaDataType_t::CUDA_R_32F;
use candle_core::cuda::cudarc::driver::sys::CUfunction;
use candle_core::cuda::cudarc::driver::{DevicePtr, result};
use candle_core::cuda::cudarc::nvrtc::compile_ptx;
use candle_core::cuda::{CudaDevice, WrapErr};
use candle_core::{CudaStorage, DType, Result, Tensor, bail};

use super::{Grid, SOURCE};

/// It lives as long as the device does.
pub fn function(device: &CudaDevice, name: &str) -> Result<CUfunction> {
    static PTX: LazyLock<std::result::Result<String, String>> =
        LazyLock::new(|| compile_ptx(SOURCE).map(|ptx| ptx.to_src()).map_err(|error| format!("{error:?}")));
    match &*PTX {
        Ok(ptx) => Ok(device.get_or_load_custom_func(name, "zpolicy", ptx)?.cu_function()),
        Err(log) => bail!("NVRTC cannot compile the kernels: {log}"),
    }
}

pub fn address(storage: &CudaStorage) -> Result<u64> {
    let stream = storage.device.cuda_stream();
    Ok(match storage.dtype() {
        DType::U8 => storage.as_cuda_slice::<u8>()?.device_ptr(&stream).0,
        _ => storage.as_cuda_slice::<f32>()?.device_ptr(&stream).0,
    })
}

pub unsafe fn launch<T: Copy>(device: &CudaDevice, name: &str, grid: Grid, arguments: &T) -> Result<()> {
    let stream = device.cuda_stream();
    stream.context().bind_to_thread().w()?;
    let function = function(device, name)?;
    let [blocks, threads] = [grid.blocks, grid.threads].map(|count| (count as u32, 1, 1));
    let parameters = &mut [std::ptr::from_ref(arguments).cast_mut().cast()];
    unsafe { result::launch_kernel(function, blocks, threads, 0, stream.cu_stream(), parameters) }.w()
}

/// cuBLAS keeps matrices column by column, so it is asked for the transposed product.
pub fn add_product(out: &Tensor, a: &Tensor, b: &Tensor) -> Result<()> {
    let device = out.device();
    let factor = |own: &Tensor| {
        let (order, stored) =
            if own.is_contiguous() { (CUBLAS_OP_N, own.clone()) } else { (CUBLAS_OP_T, own.t()?) };
        Result::Ok((order, super::address(&stored, device)? as _, i32::try_from(stored.dim(1)?)?))
    };
    let (a_order, a_start, a_width) = factor(a)?;
    let (b_order, b_start, b_width) = factor(b)?;
    let (rows, inner, columns) = (a.dim(0)?.try_into()?, a.dim(1)?.try_into()?, b.dim(1)?.try_into()?);
    let one = std::ptr::from_ref(&1f32).cast();
    let cuda = device.as_cuda_device()?;
    cuda.cuda_stream().context().bind_to_thread().w()?;
    let out = super::address(out, device)? as _;
    #[rustfmt::skip]
    // SAFETY: the caller has checked the shapes.
    let done = unsafe {
        gemm_strided_batched_ex(
            *cuda.cublas_handle().handle(), b_order, a_order, columns, rows, inner,
            one, b_start, CUDA_R_32F, b_width, 0,
            a_start, CUDA_R_32F, a_width, 0,
            one, out, CUDA_R_32F, columns, 0,
            1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DFALT,
        )
    };
    done.w()
}

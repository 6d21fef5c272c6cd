//! The calls by which candle puts work on a stream, answered by that stream's queue.
//!
//! Neither candle nor cudarc has a hook for this, so the linker binds their calls to the functions here, which bear the
//! driver's names. They are hidden from every shared library. `scripts/gpu/stand_in_driver.c` lists all the calls that
//! the program makes, so a new one fails to link with it until someone has judged whether it belongs here.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null};
use std::sync::LazyLock;

use candle_core::cuda::cudarc::cublas::sys::{
    cublasComputeType_t as Precision, cublasGemmAlgo_t as Algorithm, cublasHandle_t as Blas,
    cublasOperation_t as Order, cublasStatus_t as BlasStatus, cudaDataType as Kind,
};
use candle_core::cuda::cudarc::driver::result::ctx;
use candle_core::cuda::cudarc::driver::sys::{CUcontext, CUfunction, CUresult, CUstream};

use super::program::Command;
use super::{Queue, Result, queues, with_queue};

/// Looks a function up in the shared libraries.
pub fn next(name: &CStr) -> Option<NonNull<c_void>> {
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) })
}

/// For each function, defines a structure of its arguments, whose `send` calls the library's own, and the function
/// itself. That gives the structure to `answer`, and sends it if there is no answer.
macro_rules! intercept {
    ($($call:ident = $name:ident($($argument:ident: $kind:ty),*) -> $status:ty => $answer:expr;)*) => {$(
        #[derive(Clone, Copy, PartialEq)]
        pub struct $call { $(pub $argument: $kind),* }

        impl $call {
            pub unsafe fn send(self) -> $status {
                type Function = unsafe extern "C" fn($($kind),*) -> $status;
                static OWN: LazyLock<Function> = LazyLock::new(|| {
                    let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                    let found = name.ok().and_then(next).expect("the program is linked to its library");
                    unsafe { std::mem::transmute::<NonNull<c_void>, Function>(found) }
                });
                unsafe { OWN($(self.$argument),*) }
            }
        }

        std::arch::global_asm!(concat!(".hidden ", stringify!($name)));

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> $status {
            let call = $call { $($argument),* };
            let answer: fn($call) -> Option<$status> = $answer;
            answer(call).unwrap_or_else(|| unsafe { call.send() })
        }
    )*};
}

intercept! {
    Allocate = cuMemAllocAsync(address: *mut u64, bytes: usize, stream: CUstream) -> CUresult
        => |call| queued(call.stream, call, Queue::allocate);

    Free = cuMemFreeAsync(address: u64, stream: CUstream) -> CUresult
        => |call| queued(call.stream, call, Queue::free);

    Fill = cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: CUstream) -> CUresult
        => |call| queued(call.stream, call, Queue::fill);

    Upload = cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: CUstream) -> CUresult
        => |call| queued(call.stream, call, Queue::upload);

    CopyWithin = cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: CUstream) -> CUresult
        => |call| queued(call.stream, call, Queue::copy);

    Launch = cuLaunchKernel(
        function: CUfunction, blocks_x: u32, blocks_y: u32, blocks_z: u32, threads_x: u32, threads_y: u32, threads_z: u32,
        shared_bytes: u32, stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void
    ) -> CUresult => |call| queued(call.stream, call, Queue::launch);

    Download = cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: CUstream) -> CUresult
        => |call| with_queue(call.stream, |queue| status(queue.submit().and_then(|()| unsafe { call.send() }.result())));

    Wait = cuStreamSynchronize(stream: CUstream) -> CUresult
        => |call| with_queue(call.stream, |queue| status(queue.submit().and_then(|()| unsafe { call.send() }.result())));

    CopyBetween = cuMemcpyPeerAsync(
        to: u64, to_context: CUcontext, from: u64, from_context: CUcontext, bytes: usize, stream: CUstream
    ) -> CUresult => |_| finish_all().err().map(|error| error.0);

    Product = cublasGemmStridedBatchedEx(
        blas: Blas, a_order: Order, b_order: Order, rows: i32, columns: i32, terms: i32, factor: *const c_void,
        a: *const c_void, a_kind: Kind, a_width: i32, a_stride: i64,
        b: *const c_void, b_kind: Kind, b_width: i32, b_stride: i64, kept: *const c_void,
        out: *mut c_void, out_kind: Kind, out_width: i32, out_stride: i64,
        count: i32, precision: Precision, algorithm: Algorithm
    ) -> BlasStatus => product;

    DoubleProduct = cublasDgemmStridedBatched(
        blas: Blas, a_order: Order, b_order: Order, rows: i32, columns: i32, terms: i32, factor: *const f64,
        a: *const f64, a_width: i32, a_stride: i64, b: *const f64, b_width: i32, b_stride: i64, kept: *const f64,
        out: *mut f64, out_width: i32, out_stride: i64, count: i32
    ) -> BlasStatus => |call| on_blas(call.blas, |queue| queue.submit().map(|()| unsafe { call.send() }));
}

fn status(result: Result) -> CUresult {
    result.map_or_else(|error| error.0, |()| CUresult::CUDA_SUCCESS)
}

fn queued<T>(stream: CUstream, call: T, work: unsafe fn(&mut Queue, T) -> Result) -> Option<CUresult> {
    with_queue(stream, |queue| status(unsafe { work(queue, call) }))
}

fn finish_all() -> Result {
    let finish = |queue: &mut Queue| {
        queue.submit().and_then(|()| unsafe { Wait { stream: queue.stream }.send() }.result())
    };
    let context = ctx::get_current()?;
    queues().iter_mut().try_for_each(finish)?;
    context.map_or(Ok(()), |own| unsafe { ctx::set_current(own) })
}

fn on_blas(blas: Blas, work: impl FnOnce(&mut Queue) -> Result<BlasStatus>) -> Option<BlasStatus> {
    let mut all = queues();
    let queue = all.iter_mut().find(|queue| *queue.device.cublas_handle().handle() == blas)?;
    Some(work(queue).unwrap_or(BlasStatus::CUBLAS_STATUS_EXECUTION_FAILED))
}

/// Our tensors are all `f32`, so no other product is worth queueing.
fn product(call: Product) -> Option<BlasStatus> {
    on_blas(call.blas, |queue| {
        if call.out_kind != Kind::CUDA_R_32F {
            return queue.submit().map(|()| unsafe { call.send() });
        }
        let factors = [call.factor, call.kept].map(|number| unsafe { *number.cast::<f32>() });
        queue.push(Command::Product(Product { factor: null(), kept: null(), ..call }, factors))?;
        Ok(BlasStatus::CUBLAS_STATUS_SUCCESS)
    })
}

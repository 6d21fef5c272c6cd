//! Holds back a GPU's commands until a step ends or a result is read, and sends a step that repeats as one CUDA graph.
//!
//! A small kernel runs for less time than the driver takes to launch it. Capturing a step once and skipping its code
//! afterwards would freeze its noise, its batch and its schedules. So the code runs at every step, and only its calls to
//! the driver are saved: a graph is launched only if it holds exactly the commands and arguments that were queued.

mod driver;
mod graphs;
mod program;
mod staging;

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard};

use candle_core::cuda::cudarc::cublas::sys::cublasSetWorkspace_v2;
use candle_core::cuda::cudarc::driver::DriverError;
use candle_core::cuda::cudarc::driver::sys::{CUfunction, CUresult, CUstream};
use candle_core::cuda::{CudaDevice, WrapErr};
use candle_core::{CudaStorage, bail};

use super::memory::{Memory, block_size};
use super::{Grid, cuda};
use driver::{Allocate, CopyWithin, Fill, Free, Launch, Upload};
use graphs::Graphs;
use program::{Command, Parameters, Program};
use staging::Staging;

type Result<T = ()> = std::result::Result<T, DriverError>;

/// Past either of these the GPU has enough to do, and is given it.
const MAX_COMMANDS: usize = 4096;
const MAX_RELEASED_BYTES: usize = 1 << 30;
/// What cuBLAS recommends for an H100. With none, a graph would allocate its own at each launch.
const WORKSPACE_BYTES: usize = 32 << 20;

/// There is one for each open GPU, until the process ends.
static QUEUES: Mutex<Vec<Queue>> = Mutex::new(Vec::new());

struct Queue {
    device: CudaDevice,
    stream: CUstream,
    memory: Memory,
    /// The block that was allocated last, if no command has followed. No queued command touches it.
    fresh: Option<u64>,
    staging: Staging,
    program: Program,
    parameters: Parameters,
    graphs: Graphs,
    fill_pieces: CUfunction,
    copy_words: CUfunction,
}

// SAFETY: the driver's handles may be used by any thread, and the mutex has them take turns.
unsafe impl Send for Queue {}

fn queues() -> MutexGuard<'static, Vec<Queue>> {
    QUEUES.lock().expect("no holder panics")
}

/// Returns nothing if the stream has no queue.
fn with_queue<T>(stream: CUstream, work: impl FnOnce(&mut Queue) -> T) -> Option<T> {
    queues().iter_mut().find(|queue| queue.stream == stream).map(work)
}

pub fn open(ordinal: usize) -> candle_core::Result<CudaDevice> {
    static OPENING: Mutex<()> = Mutex::new(());
    let _alone = OPENING.lock();
    if let Some(queue) =
        queues().iter().find(|queue| queue.device.cuda_stream().context().ordinal() == ordinal)
    {
        return Ok(queue.device.clone());
    }
    if driver::next(c"cudnnCreate").is_some() {
        bail!("cuDNN's work would overtake the queued commands. Build without candle's cudnn feature");
    }
    let device = CudaDevice::new_with_stream(ordinal)?;
    // SAFETY: there is one stream, so no events are needed to order its work.
    unsafe { device.disable_event_tracking() };
    let stream = device.cuda_stream();
    // SAFETY: cuBLAS writes the workspace before it reads it, and keeps it for good.
    unsafe {
        let workspace = device.alloc::<u8>(WORKSPACE_BYTES)?.leak();
        cublasSetWorkspace_v2(*device.cublas_handle().handle(), workspace as _, WORKSPACE_BYTES)
            .result()
            .w()?;
    }
    let queue = Queue {
        stream: stream.cu_stream(),
        memory: Memory::default(),
        fresh: None,
        staging: Staging::new(stream.context()).w()?,
        program: Program::default(),
        parameters: Parameters::default(),
        graphs: Graphs::default(),
        fill_pieces: cuda::function(&device, "fill_pieces")?,
        copy_words: cuda::function(&device, "copy_words")?,
        device: device.clone(),
    };
    queues().push(queue);
    Ok(device)
}

pub fn submit(device: &CudaDevice) -> candle_core::Result<()> {
    with_queue(device.cuda_stream().cu_stream(), Queue::submit).unwrap_or(Ok(())).w()
}

pub fn shared(storage: &CudaStorage, span: Range<usize>) -> Option<CudaStorage> {
    let stream = storage.device.cuda_stream();
    let address =
        cuda::address(storage).ok().filter(|_| !span.is_empty())? + (span.start * size_of::<f32>()) as u64;
    with_queue(stream.cu_stream(), |queue| queue.memory.share(address))?.then(|| {
        // SAFETY: the block is freed by its last owner.
        CudaStorage::wrap_cuda_slice(
            unsafe { stream.upgrade_device_ptr::<f32>(address, span.len()) },
            storage.device.clone(),
        )
    })
}

// Each of these takes the place of one of the driver's calls, and is as unsafe as that.
impl Queue {
    unsafe fn allocate(&mut self, call: Allocate) -> Result {
        let size = block_size(call.bytes);
        let address = self.memory.reuse(size).map_or_else(|| self.new_block(size), Ok)?;
        self.fresh = Some(address);
        unsafe { *call.address = address };
        Ok(())
    }

    unsafe fn free(&mut self, call: Free) -> Result {
        if self.memory.release(call.address) {
            Ok(())
        } else {
            self.submit().and(unsafe { call.send() }.result())
        }
    }

    unsafe fn fill(&mut self, call: Fill) -> Result {
        if call.value == 0 && self.fresh == Some(call.to) && self.staging.takes_zeros(call.bytes) {
            self.fresh = None;
            self.staging.add(call.to, call.bytes, None)
        } else {
            self.push(Command::Fill(call))
        }
    }

    unsafe fn upload(&mut self, call: Upload) -> Result {
        if self.fresh.take() == Some(call.to) && call.bytes > 0 && self.staging.takes_bytes(call.bytes) {
            self.staging.add(
                call.to,
                call.bytes,
                Some(unsafe { std::slice::from_raw_parts(call.from.cast(), call.bytes) }),
            )
        } else {
            self.submit().and_then(|()| unsafe { call.send() }.result())
        }
    }

    unsafe fn copy(&mut self, call: CopyWithin) -> Result {
        let count = call.bytes / size_of::<u32>();
        if count == 0 || !(call.to | call.from | call.bytes as u64).is_multiple_of(size_of::<u32>() as u64) {
            return self.push(Command::Copy(call));
        }
        let command =
            self.own_kernel(self.copy_words, Grid::of_threads(count), &[call.to, call.from, count as u64])?;
        self.push(command)
    }

    unsafe fn launch(&mut self, call: Launch) -> Result {
        let command = unsafe { self.program.kernel(call, &mut self.parameters) }?;
        self.push(command)
    }
}

impl Queue {
    /// A GPU that is full gets back all the blocks that were kept.
    fn new_block(&mut self, size: usize) -> Result<u64> {
        let mut address = 0;
        let call = Allocate { address: &raw mut address, bytes: size, stream: self.stream };
        // SAFETY: the call has a place for its answer, and no owner or queued command is left to a block that is freed.
        unsafe {
            match call.send() {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                    self.submit()?;
                    self.memory
                        .drain()
                        .try_for_each(|address| Free { address, stream: call.stream }.send().result())?;
                    call.send().result()?;
                }
                status => status.result()?,
            }
        }
        self.memory.adopt(address, size);
        Ok(address)
    }

    fn own_kernel(&mut self, function: CUfunction, grid: Grid, arguments: &[u64]) -> Result<Command> {
        let call = Launch {
            function,
            blocks_x: grid.blocks as u32,
            blocks_y: 1,
            blocks_z: 1,
            threads_x: grid.threads as u32,
            threads_y: 1,
            threads_z: 1,
            shared_bytes: 0,
            stream: self.stream,
            parameters: &mut arguments.as_ptr().cast_mut().cast(),
            extra: null_mut(),
        };
        // SAFETY: both kernels take one structure, of as many words.
        unsafe { self.program.kernel(call, &mut self.parameters) }
    }

    fn push(&mut self, command: Command) -> Result {
        self.fresh = None;
        self.program.commands.push(command);
        let is_full =
            self.program.commands.len() >= MAX_COMMANDS || self.memory.released_bytes > MAX_RELEASED_BYTES;
        if is_full { self.submit() } else { Ok(()) }
    }

    /// Sends all that is queued, and does not wait for it. New tensors get their first contents before all else.
    fn submit(&mut self) -> Result {
        let stream = self.device.cuda_stream();
        stream.context().bind_to_thread()?;
        if let Some((table, pieces)) = self.staging.table() {
            let command = self.own_kernel(self.fill_pieces, Grid::of_blocks(pieces), &[table])?;
            self.program.commands.insert(0, command);
        }
        let sent = self.graphs.run(&self.program, &self.parameters, &stream);
        self.program.clear();
        self.memory.recycle();
        sent.and(self.staging.turn(&stream))
    }
}

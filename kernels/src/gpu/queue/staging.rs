//! Gathers the first contents of new tensors, so that one kernel writes them all: `fill_pieces` in `cuda/queue.cu`.
//!
//! It reads them from pinned memory of the host's, whose address is all that a graph holds of them. So a step's batch
//! and noise may differ from the last's, and it is still the same step.

use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{CudaContext, CudaEvent, CudaStream, result, sys};

use super::Result;

/// The kernel moves this many bytes at a time. Every block of memory is a multiple of it.
const CHUNK: usize = 16;
/// A block of threads takes a piece of at most these many bytes. The host's memory is slow to answer.
const UPLOADED_PIECE: usize = 8 << 10;
const ZEROED_PIECE: usize = 128 << 10;
/// The driver's own fill is faster for more.
const MAX_ZEROS: usize = 2 << 20;
const MAX_PIECES: usize = 1 << 14;
const TABLE_BYTES: usize = MAX_PIECES * size_of::<Piece>();
const DATA_BYTES: usize = 32 << 20;

#[repr(C)]
struct Piece {
    to: u64,
    from: u64,
    chunks: u64,
}

/// The table of pieces, and then their data.
struct Buffer {
    start: *mut u8,
    /// The GPU has read it once this has happened.
    read: CudaEvent,
}

pub struct Staging {
    /// The host writes the first while the GPU may read the other.
    buffers: [Buffer; 2],
    pieces: usize,
    bytes: usize,
}

impl Staging {
    pub fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let buffer = || {
            let read = context.new_event(None)?;
            // With unified addressing, the GPU reads it at the host's own address.
            let start =
                unsafe { result::malloc_host(TABLE_BYTES + DATA_BYTES, sys::CU_MEMHOSTALLOC_DEVICEMAP) }?
                    .cast();
            Result::Ok(Buffer { start, read })
        };
        Ok(Self { buffers: [buffer()?, buffer()?], pieces: 0, bytes: 0 })
    }

    pub fn takes_zeros(&self, bytes: usize) -> bool {
        bytes <= MAX_ZEROS && self.pieces + bytes.div_ceil(ZEROED_PIECE) <= MAX_PIECES
    }

    pub fn takes_bytes(&self, bytes: usize) -> bool {
        self.bytes + bytes <= DATA_BYTES && self.pieces + bytes.div_ceil(UPLOADED_PIECE) <= MAX_PIECES
    }

    /// No `data` stands for zeros. Ask first whether it takes them.
    pub fn add(&mut self, to: u64, bytes: usize, data: Option<&[u8]>) -> Result {
        let Buffer { start, read } = &self.buffers[0];
        if self.pieces == 0 {
            // This keeps the host within two steps of the GPU, which has the later one to work on meanwhile.
            read.synchronize()?;
        }
        let source = start.wrapping_add(TABLE_BYTES + self.bytes);
        if let Some(data) = data {
            // SAFETY: there is room for it.
            unsafe { source.copy_from_nonoverlapping(data.as_ptr(), bytes) };
            self.bytes += bytes.next_multiple_of(CHUNK);
        }
        let size = if data.is_some() { UPLOADED_PIECE } else { ZEROED_PIECE };
        for offset in (0..bytes).step_by(size) {
            let from = data.map_or(0, |_| source as u64 + offset as u64);
            let piece = Piece {
                to: to + offset as u64,
                from,
                chunks: size.min(bytes - offset).div_ceil(CHUNK) as u64,
            };
            // SAFETY: and for these.
            unsafe { start.cast::<Piece>().add(self.pieces).write(piece) };
            self.pieces += 1;
        }
        Ok(())
    }

    /// Returns the table's address and its count of pieces, if it has any.
    pub fn table(&self) -> Option<(u64, usize)> {
        (self.pieces > 0).then_some((self.buffers[0].start as u64, self.pieces))
    }

    /// Call it once the kernel has been sent.
    pub fn turn(&mut self, stream: &CudaStream) -> Result {
        if self.pieces > 0 {
            (self.pieces, self.bytes) = (0, 0);
            self.buffers.reverse();
            self.buffers[1].read.record(stream)?;
        }
        Ok(())
    }
}

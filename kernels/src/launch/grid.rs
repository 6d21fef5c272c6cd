//! A [`Launch`] as its CUDA form takes it.

use super::call::{Launch, padded};
use crate::gpu::Grid;

/// `CALL_THREADS` in the source.
pub const BLOCK: usize = 128;

/// `Call` in the source, with addresses for pointers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RawCall {
    inputs: [u64; 6],
    out: u64,
    sizes: [u64; 4],
    threads: u64,
    scalars: [f32; 4],
}

impl RawCall {
    pub fn new(launch: &Launch, inputs: &[u64], out: u64) -> Self {
        let sizes = padded::<_, 4>(launch.sizes).map(|size| size as u64);
        Self {
            inputs: padded(inputs),
            out,
            sizes,
            threads: launch.threads as u64,
            scalars: padded(launch.scalars),
        }
    }

    pub fn grid(&self) -> Grid {
        Grid { blocks: (self.threads as usize).div_ceil(BLOCK), threads: BLOCK }
    }
}

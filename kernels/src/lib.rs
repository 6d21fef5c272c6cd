//! Network building blocks, seeded noise, the optimiser, tensor files, and fused operations for
//! the CPU and CUDA. Every tensor that a network touches is `f32`.

mod adam;
pub mod bytes;
mod device;
mod distribution;
pub mod fused;
mod gpu;
mod launch;
mod layers;
mod linear;
mod math;
mod network;
mod parameters;
mod product;
mod random;
mod scalar;
mod state;
mod storage;
#[cfg(test)]
mod testing;
pub mod trace;

pub use adam::{Adam, AdamStep};
pub use candle_core::Device;
pub use device::{
    both, each, keep_tensor_work_on_calling_thread, keep_threads_awake, open_device, open_in_turn, to_host,
};
pub use distribution::{Distribution, DistributionHead, Latent};
pub use gpu::end_step;
pub use layers::{Convolution, Lstm, Mlp};
pub use linear::{Linear, LinearInit};
pub use network::{Network, Node};
pub use parameters::Parameters;
pub use random::Stream;
pub use scalar::Scalar;
pub use state::{State, Stateful};
pub use storage::{Damaged, Format, MAX_FILE_BYTES, TensorFile, sha256, sha256_of_parts, write_atomically};

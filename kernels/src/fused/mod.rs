//! The method's hot path, as operations that each replace many of candle's. Every one has a CPU
//! form beside it here, a CUDA form in `cuda/kernels.cu`, and a plain form in `plain.rs`.

mod convolution;
mod differences;
mod divergence;
mod furthest;
mod gaussian;
mod indexing;
mod layer_norm;
mod linear;
mod lstm;
mod minimum;
#[cfg(test)]
pub(crate) mod plain;
mod policy_loss;
mod softmax;
mod squared_error;
mod stop;
#[cfg(test)]
mod tests;

use candle_core::{Result, Shape, Tensor, bail};

pub use convolution::{Window, convolution, max_pool};
pub use differences::{ColumnMap, reference_differences};
pub use furthest::furthest_of_last;
pub(crate) use gaussian::VARIANCE_FLOOR;
pub use gaussian::{Gaussian, Sample, UNIT_VARIANCE};
pub use indexing::{rows_at, sums_at};
pub(crate) use layer_norm::EPSILON as LAYER_NORM_EPSILON;
pub use layer_norm::layer_norm_relu;
pub use linear::{Activation, linear};
pub(crate) use linear::{activate, add_column_sums, undo_activation};
pub use lstm::{LstmState, lstm};
pub use minimum::minimum;
pub use policy_loss::episode_losses;
pub use softmax::{log_softmax, one_hot_max, softmax};
pub use squared_error::mean_squared_error;
pub(crate) use squared_error::{scaled_by, sum_of_squares};
pub use stop::{StopOutput, stop_head};

/// A GPU kernel trusts its sizes, so each operation checks its tensors first.
fn expect_shape(name: &str, tensor: &Tensor, shape: impl Into<Shape>) -> Result<()> {
    let shape = shape.into();
    if *tensor.shape() != shape {
        bail!("{name} should have the shape {shape:?}, not {:?}", tensor.shape());
    }
    Ok(())
}

/// Cuts a slice into its first `N` runs of `length`.
#[inline(always)]
fn planes<const N: usize>(values: &[f32], length: usize) -> [&[f32]; N] {
    std::array::from_fn(|index| &values[index * length..][..length])
}

#[inline(always)]
fn planes_mut<const N: usize>(values: &mut [f32], length: usize) -> [&mut [f32]; N] {
    let mut runs = values.chunks_exact_mut(length);
    std::array::from_fn(|_| &mut runs.next().expect("the caller sized the output")[..length])
}

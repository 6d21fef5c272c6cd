//! Adam on a GPU: one launch for the gradient's squares, and one for all the weights.

use std::sync::Mutex;

use anyhow::Result;
use candle_core::{DType, Device, Tensor};

use super::{EPSILON, Rates, check_norm};
use crate::gpu::{self, Weights};
use crate::{Parameters, Scalar};

/// `AdamStep` in `cuda/optimiser.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Arguments {
    weights: Weights,
    gradient: u64,
    squares: u64,
    rates: u64,
    moments: u64,
    norm: u64,
    refused: u64,
    count: u64,
    square_count: u64,
}

/// Returns the device's one scalar that holds zero, or else the norm of a gradient that was refused.
fn refused(device: &Device) -> Result<Tensor> {
    static ALL: Mutex<Vec<Tensor>> = Mutex::new(Vec::new());
    let mut all = ALL.lock().expect("no holder panics");
    Ok(match all.iter().find(|own| own.device().same_device(device)) {
        Some(own) => own.clone(),
        None => all.push_mut(Tensor::zeros((), DType::F32, device)?).clone(),
    })
}

pub fn check_steps(device: &Device) -> Result<()> {
    let refused = refused(device)?;
    let checked = check_norm(refused.to_scalar::<f32>()?.into());
    if checked.is_err() {
        refused.zero_set()?;
    }
    checked
}

/// `moments` is [2, weights].
#[allow(unsafe_code)]
pub fn step(parameters: &Parameters, moments: &Tensor, gradient: &Tensor, rates: Rates) -> Result<Scalar> {
    let device = parameters.device();
    let address = |tensor| gpu::address(tensor, device);
    let gradient = gradient.contiguous()?;
    let squares = gpu::sums_of_squares(&gradient, 1.0, 2048)?;
    // They change at each step. As a kernel's arguments they would make each step a new graph.
    let Rates { max_norm, of_moments: [first, second], of_weights, correction } = rates;
    let rates = Tensor::new(&[max_norm, first, second, of_weights, correction, EPSILON], device)?;
    let norm = Tensor::zeros((), DType::F32, device)?;
    let refused = refused(device)?;
    for weights in Weights::groups(parameters.weights())? {
        let arguments = Arguments {
            weights,
            gradient: address(&gradient)?,
            squares: address(&squares)?,
            rates: address(&rates)?,
            moments: address(moments)?,
            norm: address(&norm)?,
            refused: address(&refused)?,
            count: gradient.elem_count() as u64,
            square_count: squares.elem_count() as u64,
        };
        // SAFETY: the caller has checked that the gradient and the moments are of these weights.
        unsafe { gpu::launch(device, "adam", weights.grid(), &arguments) }?;
    }
    Scalar::of(&norm)
}

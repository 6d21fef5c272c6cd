//! Dynamic movement primitives. Each column is a critically damped spring that starts at rest at
//! the pose before, with time measured in segments:
//!
//! ÿ = K (g − y) − 2 √K ẏ + K s Σ wᵢ ψᵢ / Σ ψᵢ,  where s = e^(−αt)
//!
//! The goals g and weights w are a linear function of z and of the pose before. The path is linear
//! in them too, so each one's response is integrated once.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::{Module, VarBuilder};
use zpolicy_kernels::trace::Traced;
use zpolicy_kernels::{Linear, LinearInit};

use super::DecoderEntry;
use crate::model::{Architecture, SkillModel, Vae};

pub const ENTRY: DecoderEntry = DecoderEntry::new("dmp", build);

const BASES: usize = 5;
/// The spring constant K. An unforced spring covers 96% of the way in one segment.
const STIFFNESS: f64 = 25.0;
/// The decay rate α of the forcing term.
const FORCING_DECAY: f64 = 1.0;
/// Makes weights of about 1 move the path about as far as a goal does.
const FORCING_GAIN: f64 = 4.0;
const SUBSTEPS: usize = 100;

struct DmpDecoder {
    shape: Linear,
    /// [1 + BASES, length]: the path for a goal 1 away, and for each weight of 1.
    responses: Tensor,
}

fn build(architecture: &Architecture, columns: usize, vb: VarBuilder) -> Result<Box<dyn SkillModel>> {
    let responses: Vec<_> = (0..=BASES).map(|input| response(input, architecture.length)).collect();
    Vae::around_module(
        &Architecture { conditioned: true, ..architecture.clone() },
        columns,
        vb,
        |inputs, vb| {
            Ok(DmpDecoder {
                shape: Linear::with_init(
                    inputs,
                    columns * (1 + BASES),
                    LinearInit::gain(0.3),
                    vb.pp("shape"),
                )?,
                responses: Tensor::new(responses, vb.device())?,
            })
        },
    )
}

/// Input 0 is the goal, and the rest are the weights.
fn response(input: usize, length: usize) -> Vec<f32> {
    let basis = |index: usize, time: f64| (-2.0 * (time * (BASES - 1) as f64 - index as f64).powi(2)).exp();
    let pull = |time: f64| match input.checked_sub(1) {
        None => 1.0,
        Some(index) => {
            let share = basis(index, time) / (0..BASES).map(|other| basis(other, time)).sum::<f64>();
            FORCING_GAIN * (-FORCING_DECAY * time).exp() * share
        }
    };
    let period = 1.0 / (length * SUBSTEPS) as f64;
    let mut position = 0.0;
    let mut speed = 0.0;
    let step = |step: usize| {
        for substep in step * SUBSTEPS..(step + 1) * SUBSTEPS {
            speed += period
                * (STIFFNESS * (pull(substep as f64 * period) - position) - 2.0 * STIFFNESS.sqrt() * speed);
            position += period * speed;
        }
        position as f32
    };
    (0..length).map(step).collect()
}

impl Module for DmpDecoder {
    fn forward(&self, inputs: &Tensor) -> candle_core::Result<Tensor> {
        let changes = self.shape.forward(inputs)?.reshaped(((), 1 + BASES))?.product(&self.responses)?;
        let segments = inputs.dim(0)?;
        changes.reshaped((segments, (), self.responses.dim(1)?))?.transposed(1, 2)?.reshaped((segments, ()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unforced_path_is_the_critically_damped_springs() {
        for (step, position) in (1..).zip(response(0, 10)) {
            let phase = STIFFNESS.sqrt() * f64::from(step) / 10.0;
            assert!(
                (f64::from(position) - (1.0 - (1.0 + phase) * (-phase).exp())).abs() < 3e-3,
                "step {step}"
            );
        }
    }
}

//! A prior over z: which skills the demonstrations use in a given state.
//!
//! It reads the pose, and the observation if there is one. It is trained both with and without, so
//! that it serves a task whose observation the demonstrations did not have.

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Distribution, DistributionHead, Latent, LinearInit, Mlp, Parameters};

/// Inputs are clipped to this many deviations.
pub(super) const CLIP: f32 = 5.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PriorDescription {
    /// The observation's columns, with their normalisation.
    pub observations: Vec<String>,
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
    /// On held-out segments, the mean KL divergence in nats from the encoder's posterior to this
    /// prior, and to N(0, I).
    pub held_out_kl: Option<f64>,
    pub held_out_kl_to_standard: Option<f64>,
}

pub struct Prior {
    pub parameters: Parameters,
    trunk: Mlp,
    head: DistributionHead,
}

impl PriorDescription {
    /// Appends one row of the network's input. `pose` is normalised, and `observation` is not.
    pub(crate) fn write_input(&self, pose: &[f32], observation: Option<&[f32]>, input: &mut Vec<f32>) {
        input.extend(pose.iter().map(|value| value.clamp(-CLIP, CLIP)));
        let normalised = |column: usize| match observation {
            Some(values) => ((values[column] - self.mean[column]) / self.scale[column]).clamp(-CLIP, CLIP),
            None => 0.0,
        };
        input.extend((0..self.observations.len()).map(normalised));
        input.push(f32::from(observation.is_some()));
    }
}

impl Prior {
    pub fn new(
        own: &PriorDescription,
        columns: usize,
        width: usize,
        latent: Latent,
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        let seen = own.observations.len();
        ensure!(
            own.mean.len() == seen && own.scale.len() == seen,
            "the prior's normalisation does not fit it"
        );
        let (parameters, (trunk, head)) = Parameters::build(seed, device, |vb| {
            let trunk = Mlp::new(columns + seen + 1, &[width; 2], Activation::Relu, vb.pp("trunk"))?;
            Ok((trunk, DistributionHead::new(width, latent, LinearInit::gain(1.0), vb)?))
        })?;
        Ok(Self { parameters, trunk, head })
    }

    /// `inputs` holds `rows` rows from [`PriorDescription::write_input`].
    pub fn forward(&self, inputs: Vec<f32>, rows: usize) -> Result<Distribution> {
        self.of_inputs(&Tensor::from_vec(inputs, (rows, ()), self.parameters.device())?)
    }

    pub(super) fn of_inputs(&self, inputs: &Tensor) -> Result<Distribution> {
        Ok(self.head.after(&self.trunk, inputs)?)
    }
}

//! A small policy that corrects the decoder's action at every step, as in ReSkill.

use anyhow::Result;
use candle_core::Device;
use zpolicy_kernels::{Latent, stateful};
use zpolicy_sim::{Actuation, Spec};
use zpolicy_skills::Skills;
use zpolicy_skills::vision::Estimator;

use crate::policy::{ObservationSpace, PolicyConfig, ZPolicy};

pub struct Residual {
    /// It reads the observation and the decoder's action. It runs on the physics threads, so it
    /// stays on the CPU.
    pub policy: ZPolicy,
    /// The actions that it corrects. A gripper's is a sign, which a small change leaves as it is.
    pub joints: Vec<usize>,
    pub size: f32,
    /// The skills' frozen encoder, on the CPU too.
    pub(super) estimator: Option<Estimator>,
}

stateful!(Residual, own => { "": own.policy });

impl Residual {
    pub fn new(spec: &Spec, skills: &Skills, size: f32, seed: u64) -> Result<Self> {
        let is_corrected = |&index: &usize| spec.actions[index].actuation != Actuation::Gripper;
        let joints: Vec<_> = (0..spec.actions.len()).filter(is_corrected).collect();
        // With no prior to add to, `from_prior` only starts the corrections at zero.
        let config = PolicyConfig {
            recurrent: false,
            layers: 2,
            direct: false,
            from_prior: true,
            ..PolicyConfig::default()
        };
        let space =
            ObservationSpace { vector: spec.observation_size() + spec.actions.len(), ..Default::default() };
        Ok(Self {
            policy: ZPolicy::new(&config, &space, Latent::Continuous(joints.len()), seed, &Device::Cpu)?,
            joints,
            size,
            estimator: skills.estimator.as_ref().map(Estimator::on_cpu).transpose()?,
        })
    }
}

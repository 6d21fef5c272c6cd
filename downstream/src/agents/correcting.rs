//! Adds a residual policy's corrections to each skill's actions.

use anyhow::Result;
use candle_core::{Device, Tensor};
use zpolicy_kernels::{Stream, to_host};
use zpolicy_sim::Environment;

use super::{Residual, Wrapper};
use crate::episode::{Choice, Observation, SubEnv, Transition, stream};
use crate::execution::Controller;
use crate::execution::seeing::observe;

pub struct Correcting<'a> {
    pub residual: &'a Residual,
    /// Without it, the corrections are greedy.
    pub seed: Option<u64>,
}

impl Wrapper for Correcting<'_> {
    fn control<'a>(&'a self, skill: Box<dyn Controller + 'a>, env: &SubEnv) -> Box<dyn Controller + 'a> {
        let purpose = format!("correcting skill {}", env.episode.segments.len());
        let noise = self.seed.map(|seed| stream(seed, &purpose, env.episode.placement));
        Box::new(Corrected { residual: self.residual, skill, noise, latest: None })
    }
}

struct Corrected<'a> {
    residual: &'a Residual,
    skill: Box<dyn Controller + 'a>,
    noise: Option<Stream>,
    latest: Option<Transition>,
}

impl Controller for Corrected<'_> {
    fn is_finished(&self) -> bool {
        self.skill.is_finished()
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        let Residual { policy, joints, size, estimator } = self.residual;
        let mut observation = Observation::default();
        self.skill.act(environment, action)?;
        observation.vector = observe(environment, estimator.as_ref())?;
        observation.vector.extend(action.iter().map(|value| value.clamp(-1.0, 1.0)));

        let noise = self
            .noise
            .as_mut()
            .map_or_else(|| vec![0.0; joints.len()], |stream| stream.normals(joints.len()));
        let heads = policy.forward(&policy.encode([(0, &observation)], None)?, &mut [])?;
        let drawn = heads.z.sample(&Tensor::from_vec(noise, (1, ()), &Device::Cpu)?)?;
        let choice = Choice {
            z: to_host(&drawn.z)?,
            log_probability: to_host(&drawn.log_probability)?[0],
            ..Choice::default()
        };
        joints.iter().zip(&choice.z).for_each(|(&joint, change)| action[joint] += size * change.tanh());
        self.latest = Some(Transition { observation, choice, steps: 1, ..Transition::default() });
        Ok(())
    }

    fn take_correction(&mut self) -> Option<Transition> {
        self.latest.take()
    }
}

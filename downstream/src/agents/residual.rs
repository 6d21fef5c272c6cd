//! A small policy that corrects the decoder's action at every step, as in ReSkill.

use anyhow::Result;
use candle_core::{Device, Tensor};
use zpolicy_kernels::{Latent, Stream, to_host};
use zpolicy_sim::{Actuation, Environment, Spec};
use zpolicy_skills::Skills;
use zpolicy_skills::vision::Estimator;

use crate::episode::{Choice, Episode, Observation, Transition};
use crate::policy::{ObservationSpace, PolicyConfig, ZPolicy};
use crate::rollout::Controller;
use crate::rollout::seeing::observe;

pub struct Residual {
    /// It reads the observation and the decoder's action. It runs on the physics threads, so it
    /// stays on the CPU.
    pub policy: ZPolicy,
    /// The actions that it corrects. A gripper's is a sign, which a small change leaves as it is.
    joints: Vec<usize>,
    size: f32,
    /// The skills' frozen encoder, on the CPU too.
    estimator: Option<Estimator>,
}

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

    /// Builds the agent that applies the corrections. Without `noise`, it is greedy.
    pub fn correcting<'a>(
        &'a self,
        skill: Box<dyn Controller + 'a>,
        noise: Option<Stream>,
    ) -> Box<dyn Controller + 'a> {
        Box::new(Corrected { residual: self, skill, noise, latest: None })
    }

    /// Returns the episode as this policy saw it, with a segment for each step.
    pub fn own_episode(episode: &Episode) -> Episode {
        let segments: Vec<_> =
            episode.segments.iter().flat_map(|segment| &segment.corrections).cloned().collect();
        // No action was decoded for the last state, so the one before stands in for it.
        let mut last = segments.last().map(|step| step.observation.clone()).unwrap_or_default();
        last.vector.iter_mut().zip(&episode.last.vector).for_each(|(old, new)| *old = *new);
        Episode {
            segments,
            last,
            ending: episode.ending,
            success: episode.success,
            ..Episode::new(episode.placement)
        }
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

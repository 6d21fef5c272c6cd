//! The settings and the critics of the learners that fit Q to a replay buffer.

use anyhow::Result;
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::mean_squared_error;
use zpolicy_kernels::{Parameters, both};

use super::{Critic, CriticConfig, Gradients};
use crate::batches::ReplayConfig;
use crate::policy::{Inputs, ZPolicy};

const CRITICS: [&str; 2] = ["first", "second"];

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OffPolicyConfig {
    #[serde(flatten)]
    pub(super) replay: ReplayConfig,
    /// Skills whose rewards are summed before a value stands in for the rest.
    #[schemars(range(min = 1, max = 1000))]
    pub(super) n_step: usize,
    /// For a task with an achieved and a desired goal: the share of the replayed skills whose goal becomes one that the
    /// episode achieved later. Above 0, skills are rewarded by their goal alone.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    pub(super) hindsight: f32,
    /// Such a goal lies at most this many skills ahead.
    #[schemars(range(min = 1, max = 100_000), extend("unset" = "none", "with" = "learner.hindsight"))]
    pub(super) hindsight_skills: Option<usize>,
    /// The return that the critics count as 1. `auto` is the root mean square of all so far.
    #[schemars(range(min = 0.000_001, max = 1_000_000_000), extend("fixed" = true))]
    pub(super) reward_scale: Option<f32>,
    /// Normalise the critics' layers, which keeps them from overrating skills that were never tried.
    #[schemars(extend("fixed" = true))]
    layer_norm: bool,
    /// τ: how far the target networks move toward the trained ones in each gradient step.
    #[schemars(range(min = 0, max = 1))]
    pub tau: f64,
    #[serde(flatten)]
    critic: CriticConfig,
}

impl Default for OffPolicyConfig {
    fn default() -> Self {
        Self {
            replay: ReplayConfig::default(),
            n_step: 1,
            hindsight: 0.0,
            hindsight_skills: None,
            reward_scale: None,
            layer_norm: true,
            tau: 0.02,
            critic: CriticConfig::default(),
        }
    }
}

impl OffPolicyConfig {
    /// Builds a critic of the policy's features and of `more` inputs.
    pub fn critic(&self, name: &str, more: usize, policy: &ZPolicy, seed: u64) -> Result<Critic> {
        let inputs = policy.critic_features() + policy.recalled_features() + more;
        Ok(Critic::new(name, [inputs, 1], &self.critic, seed, policy.device())?
            .with_layer_norm(self.layer_norm))
    }
}

/// Two critics of z, each with its target network.
pub struct TwinQ {
    pub critics: [Critic; 2],
    pub targets: [Critic; 2],
    tau: f64,
}

impl TwinQ {
    pub fn new(config: &OffPolicyConfig, policy: &ZPolicy, seed: u64) -> Result<Self> {
        let critic = |index: usize| config.critic(CRITICS[index], policy.latent.size(), policy, seed);
        Ok(Self { critics: [critic(0)?, critic(1)?], targets: [critic(0)?, critic(1)?], tau: config.tau })
    }

    /// Returns each critic's value of `z`, as [rows].
    pub fn values(&self, inputs: &Inputs, z: &Tensor) -> Result<[Tensor; 2]> {
        values(&self.critics, inputs, z)
    }

    pub fn target_values(&self, inputs: &Inputs, z: &Tensor) -> Result<[Tensor; 2]> {
        values(&self.targets, inputs, z)
    }

    pub fn loss([first, second]: &[Tensor; 2], targets: &Tensor) -> Result<Tensor> {
        Ok((mean_squared_error(first, targets)? + mean_squared_error(second, targets)?)?)
    }

    pub fn gradients(&self, loss: &Tensor) -> Result<[(&'static str, Tensor); 2]> {
        let [first, second] =
            Parameters::gradients(self.critics.each_ref().map(|critic| &critic.parameters), loss)?;
        Ok([(CRITICS[0], first), (CRITICS[1], second)])
    }

    /// Also returns the gradient of the policy's encoder.
    pub fn gradients_through(
        &self,
        policy: &ZPolicy,
        loss: &Tensor,
    ) -> Result<([(&'static str, Tensor); 2], Tensor)> {
        let [first, second, own] = Parameters::gradients(
            [&self.critics[0].parameters, &self.critics[1].parameters, &policy.parameters],
            loss,
        )?;
        Ok(([(CRITICS[0], first), (CRITICS[1], second)], own))
    }

    pub fn step(&mut self, gradients: &Gradients) -> Result<()> {
        let step = |critic: &mut Critic, index: usize| {
            critic.step(&gradients.networks[CRITICS[index]])?;
            self.targets[index].parameters.blend(&critic.parameters, self.tau)
        };
        let [first, second] = &mut self.critics;
        let device = first.parameters.device().clone();
        both(&device, || step(first, 0), || step(second, 1)).map(drop)
    }
}

fn values(critics: &[Critic; 2], inputs: &Inputs, z: &Tensor) -> Result<[Tensor; 2]> {
    let both = Tensor::cat(&[&inputs.for_critic, z], 1)?;
    Ok([critics[0].forward(&both)?.squeeze(1)?, critics[1].forward(&both)?.squeeze(1)?])
}

//! The settings and the critics of the learners that fit Q to a replay buffer.

use anyhow::Result;
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::{Activation, mean_squared_error};
use zpolicy_kernels::{Parameters, both, stateful};

use super::{Critic, CriticConfig, Gradients, POLICY};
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
    /// episode achieved later. Above 0, skills are rewarded by their goal alone. If the goal is a whole observation, all
    /// get a current, a future or a random one.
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
        let activation = if self.layer_norm { Activation::LayerNormRelu } else { Activation::Relu };
        Critic::new(name, [inputs, 1], activation, &self.critic, seed, policy.device())
    }
}

/// Two critics of z, each with its target network.
pub struct TwinQ {
    critics: [Critic; 2],
    targets: [Critic; 2],
    tau: f64,
}

stateful!(TwinQ, own => {
    "critic_0": own.critics[0],
    "critic_1": own.critics[1],
    "target_0": own.targets[0].parameters,
    "target_1": own.targets[1].parameters,
});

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

    /// Returns the critics' gradients, and that of the policy's encoder if it is to learn `through` them.
    pub fn gradients(
        &self,
        predicted: &[Tensor; 2],
        targets: &Tensor,
        through: Option<&ZPolicy>,
    ) -> Result<Gradients> {
        let loss = &Self::loss(predicted, targets)?;
        let [first, second] = self.critics.each_ref().map(|critic| &critic.parameters);
        let gradients = match through {
            Some(policy) => Parameters::gradients([first, second, &policy.parameters], loss)?.to_vec(),
            None => Parameters::gradients([first, second], loss)?.to_vec(),
        };
        let mut own = Gradients::new([], &[("q_loss", loss), ("q", &predicted[0].mean_all()?)])?;
        own.networks.extend(CRITICS.into_iter().chain([POLICY]).zip(gradients));
        Ok(own)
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

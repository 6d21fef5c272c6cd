//! What the learners that fit Q to a replay buffer share.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::mean_squared_error;
use zpolicy_kernels::{Parameters, Stream, both};

use super::{Critic, CriticConfig, Gradients, UpdateContext};
use crate::batches::{ReplayBuffer, ReplayConfig, TransitionBatch};
use crate::policy::{Inputs, Normaliser, ZPolicy};

const CRITICS: [&str; 2] = ["first", "second"];

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OffPolicyConfig {
    #[serde(flatten)]
    replay: ReplayConfig,
    /// Skills whose rewards are summed before a value stands in for the rest.
    #[schemars(range(min = 1, max = 1000))]
    n_step: usize,
    /// The return that the critics count as 1. `auto` is the root mean square of all so far.
    #[schemars(range(min = 0.000_001, max = 1_000_000_000), extend("fixed" = true))]
    reward_scale: Option<f32>,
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
        let (replay, critic) = Default::default();
        Self { replay, n_step: 1, reward_scale: None, layer_norm: false, tau: 0.02, critic }
    }
}

impl OffPolicyConfig {
    /// Builds a critic of the policy's features and of `more` inputs.
    pub fn critic(&self, name: &str, more: usize, policy: &ZPolicy, seed: u64) -> Result<Critic> {
        Ok(Critic::new(name, [policy.features() + more, 1], &self.critic, seed, policy.device())?
            .with_layer_norm(self.layer_norm))
    }
}

/// A replay buffer whose rewards come out in units of the size of the returns.
pub struct Experience {
    pub replay: ReplayBuffer,
    pub returns: Normaliser,
    n_step: usize,
    reward_scale: Option<f32>,
}

impl Experience {
    pub fn new(name: &str, config: &OffPolicyConfig, policy: &ZPolicy) -> Result<Self> {
        ensure!(
            !policy.config.recurrent && policy.config.memory.is_none(),
            "{name} replays single skills, with no memory. Set policy.recurrent=false and policy.memory=none"
        );
        let &OffPolicyConfig { replay, n_step, reward_scale, .. } = config;
        Ok(Self { replay: ReplayBuffer::new(replay), returns: Normaliser::new(1), n_step, reward_scale })
    }

    /// Takes in the new episodes, and returns how many gradient steps are due.
    pub fn add(&mut self, &UpdateContext { batch, discount, .. }: &UpdateContext) -> usize {
        // A run that starts offline has only the demonstrations' returns to go by.
        let shown = self.replay.demonstrations().filter(|_| batch.version == 0 && batch.episodes.is_empty());
        let returns = shown.chain(&batch.episodes).flat_map(|episode| discount.returns(episode));
        returns.for_each(|value| self.returns.add(&[value]));
        self.replay.add(&batch.episodes);
        self.replay.config.gradient_steps
    }

    pub fn sample(&self, context: &UpdateContext, stream: &mut Stream) -> Result<TransitionBatch> {
        let scale = self.reward_scale.unwrap_or(self.returns.root_mean_square());
        TransitionBatch::new(
            &self.replay.sample_skills(stream),
            self.n_step,
            context.policy,
            context.discount,
            scale,
        )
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

    pub fn step(&mut self, gradients: &Gradients) -> Result<()> {
        let step = |critic: &mut Critic, index: usize| {
            critic.step(&gradients.networks[CRITICS[index]])?;
            self.targets[index].parameters.blend(&critic.parameters, self.tau)
        };
        let [first, second] = &mut self.critics;
        both(|| step(first, 0), || step(second, 1)).map(drop)
    }
}

fn values(critics: &[Critic; 2], inputs: &Inputs, z: &Tensor) -> Result<[Tensor; 2]> {
    let both = Tensor::cat(&[&inputs.features, z], 1)?;
    Ok([critics[0].forward(&both)?.squeeze(1)?, critics[1].forward(&both)?.squeeze(1)?])
}

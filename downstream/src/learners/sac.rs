//! Soft actor-critic over skills, with a KL divergence in place of the entropy, as in SPiRL
//! (Pertsch et al. 2020).
//!
//! critics: (Qᵢ(s, z) − r − γᵏ (minⱼ Q̄ⱼ(s′, z′) − α KL(s′)))², for a skill of k steps
//! policy:  α KL(s) − minⱼ Qⱼ(s, z), with z reparameterised
//! α:       rises while the KL is above its target, and falls while it is below, or else is fixed

use anyhow::{Result, ensure};
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::mean_squared_error;
use zpolicy_kernels::{Adam, Stream, stateful};
use zpolicy_skills::own_settings::keys_of;

use super::{LearnerConfig, LearnerEntry};
use crate::batches::{ReplayBuffer, ReplayConfig, Transitions};
use crate::policy::{Inputs, Normaliser, ZPolicy};
use crate::update::{Critic, CriticConfig, Gradients, Learner, POLICY, UpdateContext};

pub const ENTRY: LearnerEntry = LearnerEntry {
    settings: keys_of::<Settings>,
    defaults: r#"policy = { recurrent = false, layers = 2 }
        train = { episodes = 1200, validate_every = 120, checkpoint_seconds = 30 }
        [learner]
        batch = 8
        learning_rate = 0.001
        final_rate_share = 0.3
        exploration = 1.0
        final_exploration = 1.0
        decay_episodes = 1200
        discount = 0.7
        kl_target = "prior"
        critic_width = 128
        critic_learning_rate = 0.001
    "#,
    flat_defaults: r#"train.episodes = 3200
        learner = { discount = 0.9, decay_episodes = 3200, kl_target = "standard", target_kl = 1.0 }"#,
    ..LearnerEntry::new("sac", &["policy_loss", "q_loss", "q", "kl", "alpha"], build)
};

const FIRST_ALPHA: f64 = 0.1;
/// log α changes by at most this in a step, and stays within the range.
const ALPHA_RATE: f64 = 0.003;
const LOG_ALPHA_RANGE: [f64; 2] = [-12.0, 3.0];
const CRITICS: [&str; 2] = ["first", "second"];

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    #[serde(flatten)]
    replay: ReplayConfig,
    /// The KL divergence that the temperature aims at, in nats for each number of z. With `none`, the
    /// temperature is `learner.kl_weight`.
    #[schemars(range(min = 0.001, max = 1000), extend("unset" = "none"))]
    target_kl: Option<f64>,
    /// The return that the critics count as 1. `auto` is the root mean square of all so far.
    #[schemars(range(min = 0.000_001, max = 1_000_000_000), extend("fixed" = true))]
    reward_scale: Option<f32>,
    /// Normalise the critics' layers, which keeps them from overrating skills that were never tried.
    #[schemars(extend("fixed" = true))]
    layer_norm: bool,
    /// τ: how far the target networks move toward the trained ones in each gradient step.
    #[schemars(range(min = 0, max = 1))]
    tau: f64,
    #[serde(flatten)]
    critic: CriticConfig,
}

impl Default for Settings {
    fn default() -> Self {
        let (replay, critic) = Default::default();
        Self { replay, target_kl: Some(0.5), reward_scale: None, layer_norm: false, tau: 0.02, critic }
    }
}

struct Sac {
    settings: Settings,
    adam: Adam,
    /// They predict values in units of `learner.reward_scale`, or of the size of all `returns` so far.
    critics: [Critic; 2],
    targets: [Critic; 2],
    returns: Normaliser,
    log_alpha: f64,
    replay: ReplayBuffer,
}

stateful!(Sac, own => {
    "adam": own.adam,
    "critic_0": own.critics[0],
    "critic_1": own.critics[1],
    "target_0": own.targets[0].parameters,
    "target_1": own.targets[1].parameters,
    "returns": own.returns,
    "log_alpha": own.log_alpha,
    "replay": own.replay,
});

fn build(config: &LearnerConfig, policy: &ZPolicy, seed: u64) -> Result<Box<dyn Learner>> {
    ensure!(
        !policy.config.recurrent,
        "sac replays single skills, with no memory. Set policy.recurrent=false"
    );
    let (settings, sizes): (Settings, _) =
        (config.own.read()?, [policy.features() + policy.latent.size(), 1]);
    let critic = |index: usize| {
        Critic::new(CRITICS[index], sizes, &settings.critic, seed, policy.device())
            .map(|critic| critic.with_layer_norm(settings.layer_norm))
    };
    Ok(Box::new(Sac {
        adam: Adam::new(&policy.parameters)?,
        critics: [critic(0)?, critic(1)?],
        targets: [critic(0)?, critic(1)?],
        returns: Normaliser::new(1),
        log_alpha: FIRST_ALPHA.ln(),
        replay: ReplayBuffer::new(settings.replay),
        settings,
    }))
}

/// Returns a reparameterised z [rows, latent], and the policy's KL [rows].
fn draw(context: &UpdateContext, inputs: &Inputs, stream: &mut Stream) -> Result<(Tensor, Tensor)> {
    let UpdateContext { policy, schedule, .. } = context;
    let z = policy.forward(inputs, &mut [])?.z;
    let drawn = z.sample(&stream.noise((inputs.features.dim(0)?, policy.latent.size()), policy.device())?)?;
    Ok((drawn.z.clone(), schedule.divergence(&z, &drawn, inputs)?))
}

/// Returns each critic's value of `z`, as [rows].
fn values(critics: &[Critic; 2], inputs: &Inputs, z: &Tensor) -> Result<[Tensor; 2]> {
    let both = Tensor::cat(&[&inputs.features, z], 1)?;
    Ok([critics[0].forward(&both)?.squeeze(1)?, critics[1].forward(&both)?.squeeze(1)?])
}

/// Returns min Q − α KL, as [rows]. The policy raises its mean.
pub(super) fn soft_value([first, second]: &[Tensor; 2], kl: &Tensor, alpha: f64) -> Result<Tensor> {
    Ok((first.minimum(second)? - (kl * alpha)?)?)
}

/// `discounts` is 0 where an episode terminated.
pub(super) fn critic_loss(
    values: &[Tensor; 2],
    rewards: &Tensor,
    discounts: &Tensor,
    later: &Tensor,
) -> Result<Tensor> {
    let targets = (rewards + (discounts * later.detach())?)?;
    Ok((mean_squared_error(&values[0], &targets)? + mean_squared_error(&values[1], &targets)?)?)
}

impl Learner for Sac {
    fn prepare(&mut self, &UpdateContext { batch, discount, .. }: &UpdateContext) -> Result<usize> {
        let returns = batch.episodes.iter().flat_map(|episode| discount.returns(episode));
        returns.for_each(|value| self.returns.add(&[value]));
        self.replay.add(&batch.episodes);
        Ok(self.settings.replay.gradient_steps)
    }

    fn gradients(&mut self, context: &UpdateContext, step: usize) -> Result<Gradients> {
        let (policy, mut stream) = (context.policy, context.stream(&format!("replay {step}")));
        let alpha = self.settings.target_kl.map_or(context.schedule.kl_weight, |_| self.log_alpha.exp());
        let scale = self.settings.reward_scale.unwrap_or(self.returns.size());
        let batch =
            Transitions::new(&self.replay.sample_skills(&mut stream), policy, context.discount, scale)?;

        let (z, kl) = draw(context, &batch.next, &mut stream)?;
        let later = soft_value(&values(&self.targets, &batch.next, &z)?, &kl, alpha)?;
        let predicted = values(&self.critics, &batch.now, &batch.z)?;
        let q_loss = critic_loss(&predicted, &batch.rewards, &batch.discounts, &later)?;

        let (z, kl) = draw(context, &batch.now, &mut stream)?;
        let policy_loss =
            soft_value(&values(&self.critics, &batch.now, &z)?, &kl, alpha)?.mean_all()?.neg()?;

        let found = q_loss.backward()?;
        let [first, second] = self.critics.each_ref().map(|critic| critic.parameters.gradient_in(&found));
        let networks = [
            (POLICY, policy.parameters.gradient(&policy_loss)?),
            (CRITICS[0], first?),
            (CRITICS[1], second?),
        ];
        let (q, kl) = (predicted[0].mean_all()?, kl.detach().mean_all()?);
        let losses = [("policy_loss", &policy_loss), ("q_loss", &q_loss), ("q", &q), ("kl", &kl)];
        Ok(Gradients::new(networks, &losses)?.with_metric("alpha", alpha))
    }

    fn apply(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<f64> {
        for ((critic, target), name) in self.critics.iter_mut().zip(&self.targets).zip(CRITICS) {
            critic.step(&gradients.networks[name])?;
            target.parameters.blend(&critic.parameters, self.settings.tau)?;
        }
        if let Some(target) = self.settings.target_kl {
            let excess = gradients.metrics["kl"] / (target * context.policy.latent.size() as f64) - 1.0;
            self.log_alpha =
                (self.log_alpha + ALPHA_RATE * excess.min(1.0)).clamp(LOG_ALPHA_RANGE[0], LOG_ALPHA_RANGE[1]);
        }
        context.step_policy(&mut self.adam, gradients)
    }

    fn replay(&mut self) -> Option<&mut ReplayBuffer> {
        Some(&mut self.replay)
    }
}

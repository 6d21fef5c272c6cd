//! REINFORCE over skills. It lowers, averaged over a batch of episodes,
//!
//! −w₁ Σ Aₜ log p(zₜ) − w₂ Σ A′ₜ log p(stopₜ) + w₃ Σ KLₜ
//!
//! where Aₜ and A′ₜ are the reward to go less a baseline.

mod baseline;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::{episode_losses, stop_head};
use zpolicy_kernels::{Adam, Scalar, stateful, to_host};
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerEntry, Pace};
use crate::batches::PaddedBatch;
use crate::update::{CriticConfig, Gradients, Learner, UpdateContext};
use baseline::{Baseline, BaselineKind};

pub const ENTRY: LearnerEntry = LearnerEntry {
    pace: Pace::Shared,
    settings: keys_of::<Settings>,
    ..LearnerEntry::new(
        "reinforce",
        &["loss", "z_loss", "stop_loss", "kl_loss", "baseline_loss", "z_entropy"],
        build,
    )
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    /// `mean` takes the other episodes' mean return at the same skill. `learned` adds a critic's
    /// correction to it. `published` has a running mean for the stop and none for z.
    #[schemars(extend("fixed" = true))]
    baseline: BaselineKind,
    /// The weight of z's term in the loss.
    #[schemars(range(min = 0, max = 1000))]
    z_weight: f64,
    /// The weight of the stop's term.
    #[schemars(range(min = 0, max = 1000), extend("with" = "policy.variable_nseg"))]
    stop_weight: f64,
    #[serde(flatten)]
    critic: CriticConfig,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            baseline: BaselineKind::Learned,
            z_weight: 1.0,
            stop_weight: 1.0,
            critic: CriticConfig::default(),
        }
    }
}

struct Reinforce {
    settings: Settings,
    baseline: Baseline,
    adam: Adam,
}

stateful!(Reinforce, own => { "adam": own.adam, "baseline": own.baseline });

fn build(Build { batch, own, policy, seed, .. }: Build) -> Result<Box<dyn Learner>> {
    let settings: Settings = own.read()?;
    ensure!(
        batch > 1 || settings.baseline == BaselineKind::Published,
        "this baseline compares the episodes of a batch. Raise learner.batch, or set learner.baseline=published"
    );
    let baseline = Baseline::new(settings.baseline, &settings.critic, policy, seed)?;
    Ok(Box::new(Reinforce { settings, baseline, adam: Adam::new(&policy.parameters)? }))
}

impl Learner for Reinforce {
    fn gradients(
        &mut self,
        context @ &UpdateContext { policy, batch, schedule, discount, group, .. }: &UpdateContext,
        step: usize,
    ) -> Result<Gradients> {
        let settings = &self.settings;
        let device = policy.device();
        let padded = PaddedBatch::new(&batch.episodes, device).shared_by(group);
        let (inputs, heads) = padded.forward(policy, Some(&mut context.augmenting(step)))?;
        let z = heads.z.score(&padded.vectors(|choice| &choice.z)?)?;
        let stop = stop_head(&heads.stop_logits, &padded.stops()?)?;
        let kl = schedule.divergence(&heads.z, &z, &inputs)?;

        let returns: Vec<_> = batch.episodes.iter().map(|episode| discount.returns(episode)).collect();
        let returns = padded.numbers_per_cell(|episode, skill| returns[episode][skill]);
        // Rewarding an unlikely choice of stop raises its entropy.
        let bonus =
            padded.numbers(|segment| schedule.stop_entropy as f32 * -segment.choice.stop_log_probability());
        let mut advantages =
            self.baseline.advantages(&padded, returns, &bonus, &inputs.for_critic.detach())?;
        if !policy.config.variable_nseg {
            advantages.stop.fill(0.0);
        }

        let weights = [advantages.z, advantages.stop, padded.numbers(|_| 1.0)].concat();
        let weights = Tensor::from_vec(weights, (3, padded.skills, padded.episodes), device)?;
        let terms = episode_losses([&z.log_probability, &stop.log_probability, &kl], &weights)?.mean(1)?;
        let terms = (terms * padded.share_of_episodes())?;
        let mix = [settings.z_weight, settings.stop_weight, schedule.kl_weight].map(|weight| weight as f32);
        let loss = (&terms * Tensor::new(&mix, device)?)?.sum_all()?;

        let entropy = -padded.share_of_episodes()
            * padded.mean(padded.numbers(|segment| segment.choice.log_probability));
        let (critic_loss, critic_gradient) = advantages.critic.unzip();
        let mut gradients = context.policy_gradients(&loss, &[("loss", &loss)])?;
        gradients.networks.extend(critic_gradient.map(|gradient| ("critic", gradient)));
        gradients.metrics.extend(
            ["z_loss", "stop_loss", "kl_loss"]
                .into_iter()
                .zip(to_host(&terms)?.into_iter().map(|term| Scalar::Host(term.into()))),
        );
        Ok(gradients
            .with_metric("baseline_loss", critic_loss.unwrap_or(0.0))
            .with_metric("z_entropy", entropy))
    }

    fn apply(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<Scalar> {
        let norm = context.step_policy(&mut self.adam, gradients)?;
        if let Some(critic) = &mut self.baseline.critic {
            critic.step(&gradients.networks["critic"])?;
        }
        Ok(norm)
    }
}

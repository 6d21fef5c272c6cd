//! Trains the stop head off policy, beside any learner of Q.
//!
//! A stop takes effect after its skill, so every replayed skill shows both choices. The learner's Q is the value of
//! going on, and a critic C(s, z) learns how much more that is than the value of stopping.
//!
//! C:       (C(s, z) − (Q's target − the return with a stop))²
//! stop:    the cross-entropy to σ(−C(s, z) / τ), at the policy's likeliest z
//! targets: the value of s′ gains max(0, −C(s′, z′)), since the policy may stop there

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::fused::{mean_squared_error, softmax};

use super::{Critic, Gradients, OffPolicyConfig, UpdateContext};
use crate::batches::TransitionBatch;
use crate::policy::{Inputs, ZPolicy};

const NAME: &str = "stopping";
/// τ is `learner.stop_entropy` as it decays, and at least this.
const MIN_TEMPERATURE: f64 = 0.01;

/// It does nothing unless the stop head is in use.
pub struct Stopping(pub Option<Critic>);

/// Returns C, as [rows].
fn gain(critic: &Critic, inputs: &Inputs, z: &Tensor) -> Result<Tensor> {
    Ok(critic.forward(&Tensor::cat(&[&inputs.for_critic, z], 1)?.detach())?.squeeze(1)?)
}

impl Stopping {
    pub fn new(config: &OffPolicyConfig, policy: &ZPolicy, seed: u64) -> Result<Self> {
        let critic = || config.critic(NAME, policy.latent.size(), policy, seed);
        Ok(Self(policy.config.variable_nseg.then(critic).transpose()?))
    }

    /// Adds to the rewards what a later stop is worth.
    pub fn credit(&self, mut batch: TransitionBatch, policy: &ZPolicy) -> Result<TransitionBatch> {
        if let Some(critic) = &self.0 {
            let z = policy.forward(&batch.next, &mut [])?.z.mode()?;
            batch.rewards = batch.targets(&gain(critic, &batch.next, &z)?.neg()?.relu()?)?;
        }
        Ok(batch)
    }

    /// Adds its gradients to those of a learner whose Q has these `targets` [rows].
    pub fn add_to(
        &self,
        mut gradients: Gradients,
        context @ &UpdateContext { policy, schedule, .. }: &UpdateContext,
        batch: &TransitionBatch,
        targets: &Tensor,
    ) -> Result<Gradients> {
        let Some(critic) = &self.0 else { return Ok(gradients) };
        let wanted = (targets - Tensor::new(&batch.if_stopped[..], policy.device())?)?;
        let error = mean_squared_error(&gain(critic, &batch.now, &batch.z)?, &wanted)?;
        gradients.networks.insert(NAME, critic.parameters.gradient(&error)?);

        let heads = policy.forward(&batch.now.detach_features(), &mut [])?;
        let odds = (gain(critic, &batch.now, &heads.z.mode()?)?.detach()
            / schedule.stop_entropy.max(MIN_TEMPERATURE))?;
        let labels = softmax(&Tensor::stack(&[&odds, &odds.zeros_like()?], 1)?)?;
        let loss =
            (candle_nn::ops::log_softmax(&heads.stop_logits, 1)? * labels)?.sum(1)?.mean_all()?.neg()?;
        gradients.plus(context.policy_gradients(&loss, &[("stop_loss", &loss)])?)
    }

    pub fn step(&mut self, gradients: &Gradients) -> Result<()> {
        self.0.iter_mut().try_for_each(|critic| critic.step(&gradients.networks[NAME]))
    }
}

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
use zpolicy_kernels::stateful;

use super::{Critic, Gradients, OffPolicyConfig, UpdateContext};
use crate::batches::TransitionBatch;
use crate::policy::{Inputs, ZPolicy};

const NAME: &str = "stopping";
/// τ is `learner.stop_entropy` as it decays, and at least this.
const MIN_TEMPERATURE: f64 = 0.01;

/// It holds C.
pub struct Stopping(Critic);

stateful!(Stopping, own => { "": own.0 });

impl Stopping {
    pub fn new(config: &OffPolicyConfig, policy: &ZPolicy, seed: u64) -> Result<Self> {
        config.critic(NAME, policy.latent.size(), policy, seed).map(Self)
    }

    /// Returns C, as [rows].
    fn gain(&self, inputs: &Inputs, z: &Tensor) -> Result<Tensor> {
        Ok(self.0.forward(&Tensor::cat(&[&inputs.for_critic, z], 1)?.detach())?.squeeze(1)?)
    }

    /// Adds to the rewards what a later stop is worth.
    pub fn credit(&self, batch: &mut TransitionBatch, policy: &ZPolicy) -> Result<()> {
        let z = policy.forward(&batch.next, &mut [])?.z.mode()?;
        batch.rewards = batch.targets(&self.gain(&batch.next, &z)?.neg()?.relu()?)?;
        Ok(())
    }

    /// Returns the gradients of C and of the stop head, beside a learner whose Q has these `targets` [rows].
    pub fn gradients(
        &self,
        context @ UpdateContext { policy, schedule, .. }: &UpdateContext,
        batch: &TransitionBatch,
        targets: &Tensor,
    ) -> Result<Gradients> {
        let wanted = (targets - Tensor::new(&batch.if_stopped[..], policy.device())?)?;
        let error = mean_squared_error(&self.gain(&batch.now, &batch.z)?, &wanted)?;

        let heads = policy.forward(&batch.now.detach_features(), &mut [])?;
        let odds =
            (self.gain(&batch.now, &heads.z.mode()?)?.detach() / schedule.stop_entropy.max(MIN_TEMPERATURE))?;
        let labels = softmax(&Tensor::stack(&[&odds, &odds.zeros_like()?], 1)?)?;
        let loss =
            (candle_nn::ops::log_softmax(&heads.stop_logits, 1)? * labels)?.sum(1)?.mean_all()?.neg()?;
        let mut gradients = context.policy_gradients(&loss, &[("stop_loss", &loss)])?;
        gradients.networks.insert(NAME, self.0.parameters.gradient(&error)?);
        Ok(gradients)
    }

    pub fn step(&mut self, gradients: &Gradients) -> Result<()> {
        self.0.step(&gradients.networks[NAME])
    }
}

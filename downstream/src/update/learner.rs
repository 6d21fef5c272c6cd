//! The trait that every learning rule implements, and what it is given in an update.

use anyhow::Result;
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::Sample;
use zpolicy_kernels::{Adam, AdamStep, Distribution, Scalar, Stateful, Stream};

use super::{Gradients, POLICY};
use crate::agents::{Editor, Wrapper};
use crate::batches::ReplayBuffer;
use crate::distributed::ProcessGroup;
use crate::episode::{Batch, Discount};
use crate::policy::{Inputs, ZPolicy};

/// A learning rule. As [`Stateful`], it saves all that later updates depend on.
pub trait Learner: Stateful {
    /// Takes in a new batch, and returns how many gradient steps to take on it.
    fn prepare(&mut self, _: &UpdateContext) -> Result<usize> {
        Ok(1)
    }

    /// Returns one step's gradients and metrics. It changes no weight, so that several processes can add
    /// up their results first.
    fn gradients(&mut self, context: &UpdateContext, step: usize) -> Result<Gradients>;

    /// Returns the norm of the z-policy's gradient before clipping.
    fn apply(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<Scalar>;

    /// Whether neither the norm that `apply` returns nor the schedule's learning rate means anything to it.
    fn has_own_optimiser(&self) -> bool {
        false
    }

    /// Returns its part in acting while the next batch is collected, such as a search or a choice by its critic.
    fn wrapper(&self, _: &UpdateContext) -> Result<Option<Box<dyn Wrapper>>> {
        Ok(None)
    }

    /// A learner that has a replay buffer shows it here, to be given the demonstrations.
    fn replay(&mut self) -> Option<&mut ReplayBuffer> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KlTarget {
    Standard,
    Prior,
}

/// The settings that every learner shares, as they stand at this point of training.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// The progress of the decay, from 0 to 1.
    pub progress: f64,
    /// [`UpdateContext::step_policy`] applies it.
    pub adam: AdamStep,
    /// The policy's distribution includes it already.
    pub exploration: f64,
    /// The learner's own loss must apply this and the next two, if it has a use for them.
    pub stop_entropy: f64,
    pub kl_weight: f64,
    pub kl_target: KlTarget,
}

impl Schedule {
    /// Returns the KL divergence of `z` to its target, as [rows]. `sample` is any of its samples,
    /// which carries the KL to the standard target.
    pub fn divergence(&self, z: &Distribution, sample: &Sample, inputs: &Inputs) -> Result<Tensor> {
        Ok(match (self.kl_target, &inputs.prior) {
            (KlTarget::Prior, Some(prior)) => z.divergence_from(prior)?,
            _ => sample.kl.clone(),
        })
    }
}

/// All that one update learns from.
#[derive(Clone, Copy)]
pub struct UpdateContext<'a> {
    pub policy: &'a ZPolicy,
    pub editor: Option<&'a Editor>,
    /// The episodes that were just collected, or this rank's share of them.
    pub batch: &'a Batch,
    pub schedule: Schedule,
    /// These apply from one skill to the next, and to the rewards inside one.
    pub discount: Discount,
    pub discount_inside: Discount,
    pub group: &'a ProcessGroup,
    pub seed: u64,
}

impl UpdateContext<'_> {
    /// Returns this update's random stream for one purpose.
    pub fn stream(&self, purpose: &str) -> Stream {
        Stream::new(self.seed, purpose, self.batch.version)
    }

    /// Returns the stream that augments one gradient step's images.
    pub fn augmenting(&self, step: usize) -> Stream {
        self.stream(&format!("augmenting {step}"))
    }

    /// Returns the z-policy's gradient of `loss`, with these scalars as its metrics.
    pub fn policy_gradients(&self, loss: &Tensor, metrics: &[(&'static str, &Tensor)]) -> Result<Gradients> {
        Gradients::new([(POLICY, self.policy.parameters.gradient(loss)?)], metrics)
    }

    /// Takes the z-policy's step, and returns its gradient's norm.
    pub fn step_policy(&self, adam: &mut Adam, gradients: &Gradients) -> Result<Scalar> {
        adam.step(&self.policy.parameters, &gradients.networks[POLICY], self.schedule.adam)
    }
}

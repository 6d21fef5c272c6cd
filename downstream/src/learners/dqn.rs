//! Deep Q-learning over discrete skills, with double Q-learning (van Hasselt et al. 2016), multi-step
//! returns and a duelling head (Wang et al. 2016).
//!
//! Q(s, z) = V(s) + c (l(s, z) − max l(s, ·)), where l are the z-policy's logits
//! loss:     Huber(Q(s, z) − r − γᵏ Q̄(s′, argmax l(s′, ·)))
//!
//! So the greedy policy takes the best code, sampling is Boltzmann exploration, and a policy that starts
//! from the prior begins by valuing least what the demonstrations never do.

use anyhow::Result;
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::{Parameters, Stream, both, stateful};
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerEntry, Need};
use crate::batches::TransitionBatch;
use crate::policy::{Inputs, ZPolicy};
use crate::update::{Critic, Gradients, Learner, OffPolicy, OffPolicyConfig, POLICY, QRule, UpdateContext};

pub const ENTRY: LearnerEntry = LearnerEntry {
    needs: &[Need::Codes],
    has_kl: false,
    settings: keys_of::<Settings>,
    ..LearnerEntry::new("dqn", &["q_loss", "q"], build)
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    #[serde(flatten)]
    off_policy: OffPolicyConfig,
    /// The advantage that one logit stands for, as a share of `learner.reward_scale`. Times
    /// `learner.exploration`, it is the temperature of exploration.
    #[schemars(range(min = 0.000_001, max = 1000), extend("fixed" = true))]
    advantage_scale: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { off_policy: OffPolicyConfig::default(), advantage_scale: 0.05 }
    }
}

struct Dqn {
    advantage_scale: f64,
    tau: f64,
    value: Critic,
    target_value: Critic,
    target_policy: ZPolicy,
}

stateful!(Dqn, own => {
    "value": own.value,
    "target_value": own.target_value.parameters,
    "target_policy": own.target_policy.parameters,
});

fn build(Build { own, policy, seed, .. }: Build) -> Result<Box<dyn Learner>> {
    let Settings { off_policy, advantage_scale } = own.read()?;
    let value = || off_policy.critic("value", 0, policy, seed);
    let dqn = Dqn {
        advantage_scale,
        tau: off_policy.tau,
        value: value()?,
        target_value: value()?,
        target_policy: policy.duplicate()?,
    };
    OffPolicy::around(dqn, off_policy, policy, seed)
}

/// Returns the policy's logits [rows, codes], with the temperature of exploration taken out.
fn logits(policy: &ZPolicy, inputs: &Inputs) -> Result<Tensor> {
    Ok((policy.forward(inputs, &mut [])?.z.parameters()? * f64::from(policy.exploration))?)
}

/// Returns Q [rows] of the one-hot `z`, from `values` [rows, 1] and `logits` [rows, codes].
pub(super) fn q_value(values: &Tensor, logits: &Tensor, z: &Tensor, scale: f64) -> Result<Tensor> {
    let best = zpolicy_kernels::Distribution::Categorical(logits.clone()).mode()?;
    Ok((values.squeeze(1)? + ((logits * (z - best)?)?.sum(1)? * scale)?)?)
}

pub(super) fn huber_loss(errors: &Tensor) -> Result<Tensor> {
    let slopes = errors.detach().clamp(-1.0, 1.0)?;
    Ok(((errors - (&slopes * 0.5)?)? * slopes)?.mean_all()?)
}

impl QRule for Dqn {
    fn gradients(
        &self,
        UpdateContext { policy, .. }: &UpdateContext,
        batch: &TransitionBatch,
        _: &mut Stream,
    ) -> Result<(Gradients, Tensor)> {
        let q = |policy: &ZPolicy, value: &Critic, inputs: &Inputs, z: &Tensor| {
            q_value(&value.forward(&inputs.for_critic)?, &logits(policy, inputs)?, z, self.advantage_scale)
        };
        // The trained network chooses the next code, and the target network values it.
        let later = || {
            q(
                &self.target_policy,
                &self.target_value,
                &batch.next,
                &policy.forward(&batch.next, &mut [])?.z.mode()?,
            )
        };
        let (later, predicted) =
            both(policy.device(), later, || q(policy, &self.value, &batch.now, &batch.z))?;
        let targets = batch.targets(&later)?;
        let loss = huber_loss(&(&predicted - &targets)?)?;

        let [of_policy, of_value] =
            Parameters::gradients([&policy.parameters, &self.value.parameters], &loss)?;
        let networks = [(POLICY, of_policy), ("value", of_value)];
        Ok((Gradients::new(networks, &[("q_loss", &loss), ("q", &predicted.mean_all()?)])?, targets))
    }

    fn step(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<()> {
        self.value.step(&gradients.networks["value"])?;
        self.target_value.parameters.blend(&self.value.parameters, self.tau)?;
        self.target_policy.parameters.blend(&context.policy.parameters, self.tau)
    }
}

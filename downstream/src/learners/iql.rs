//! Implicit Q-learning (Kostrikov et al. 2022). It values only the skills that the data holds, so it
//! learns from demonstrations alone, and can go on online from there.
//!
//! value:   |e − 1(A < 0)| A², where A = minⱼ Q̄ⱼ(s, z) − V(s) and e is the expectile
//! critics: (Qᵢ(s, z) − r − γᵏ V(s′))²
//! policy:  cloning, with each skill weighted by exp(β A); or −Q(s, μ) / |Q| + α × cloning, which is DDPG+BC

use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::minimum;
use zpolicy_kernels::{Distribution, Latent, Stream, both, stateful};
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerEntry, cloning};
use crate::batches::TransitionBatch;
use crate::policy::Inputs;
use crate::update::{
    Critic, Gradients, Learner, OffPolicy, OffPolicyConfig, POLICY, QRule, TwinQ, UpdateContext,
};

pub const ENTRY: LearnerEntry = LearnerEntry {
    has_kl: false,
    offline_steps: 10_000,
    settings: keys_of::<Settings>,
    ..LearnerEntry::new("iql", &["policy_loss", "q_loss", "value_loss", "q"], build)
};

/// No skill's weight is above this.
const MAX_WEIGHT: f64 = 100.0;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    #[serde(flatten)]
    off_policy: OffPolicyConfig,
    /// The expectile of Q that V learns: 0.5 is the data's mean, and near 1 its best.
    #[schemars(range(min = 0.5, max = 0.999))]
    expectile: f64,
    /// β: how much more a better skill is cloned, for each `learner.reward_scale` of advantage. 0 is plain cloning.
    #[schemars(range(min = 0, max = 1000))]
    beta: f64,
    /// α: the policy climbs Q in place of that, and is held to the data by cloning of this weight. It needs a continuous z.
    #[schemars(range(min = 0, max = 10_000), extend("unset" = "none"))]
    cloning_weight: Option<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { off_policy: OffPolicyConfig::default(), expectile: 0.7, beta: 10.0, cloning_weight: None }
    }
}

struct Iql {
    expectile: f64,
    beta: f64,
    cloning_weight: Option<f64>,
    q: TwinQ,
    value: Critic,
}

stateful!(Iql, own => { "": own.q, "value": own.value });

fn build(Build { own, policy, seed, .. }: Build) -> Result<Box<dyn Learner>> {
    let Settings { off_policy, expectile, beta, cloning_weight } = own.read()?;
    ensure!(
        cloning_weight.is_none() || matches!(policy.latent, Latent::Continuous(_)),
        "learner.cloning_weight needs a continuous z, along which Q has a slope. Set it to none"
    );
    let q = TwinQ::new(&off_policy, policy, seed)?;
    let value = off_policy.critic("value", 0, policy, seed)?;
    OffPolicy::around(Iql { expectile, beta, cloning_weight, q, value }, off_policy, policy, seed)
}

/// `advantages` is [rows].
pub(super) fn value_loss(advantages: &Tensor, expectile: f64) -> Result<Tensor> {
    let weights = advantages.ge(0.0)?.to_dtype(DType::F32)?.affine(2.0 * expectile - 1.0, 1.0 - expectile)?;
    Ok((advantages.sqr()? * weights)?.mean_all()?)
}

pub(super) fn policy_loss(
    policy: &Distribution,
    z: &Tensor,
    advantages: &Tensor,
    beta: f64,
) -> Result<Tensor> {
    let weights = (advantages.detach() * beta)?.minimum(MAX_WEIGHT.ln())?.exp()?;
    cloning::loss(policy, z, &(weights / z.dim(0)? as f64)?)
}

impl QRule for Iql {
    fn gradients(
        &self,
        UpdateContext { policy, .. }: &UpdateContext,
        batch: &TransitionBatch,
        _: &mut Stream,
    ) -> Result<(Gradients, Tensor)> {
        let Self { expectile, beta, cloning_weight, q, value } = self;
        let of_critics = || {
            let predicted = q.values(&batch.now, &batch.z)?;
            let later = value.forward(&batch.next.for_critic)?;
            let targets = batch.targets(&later.squeeze(1)?)?;
            Ok((q.gradients(&predicted, &targets, None)?, targets))
        };
        let of_others = || {
            let advantages_at = |now: &Inputs| {
                let [first, second] = q.target_values(now, &batch.z)?;
                anyhow::Ok(
                    (minimum(&first, &second)?.detach() - value.forward(&now.for_critic)?.squeeze(1)?)?,
                )
            };
            let advantages = advantages_at(&batch.now)?;
            let value_loss = value_loss(&advantages, *expectile)?;
            let now = batch.for_policy.as_ref().unwrap_or(&batch.now);
            let z = policy.forward(now, &mut [])?.z;
            let policy_loss = match cloning_weight {
                Some(weight) => {
                    let mean = z.mode()?;
                    let [first, second] = q.values(&now.detach(), &mean)?;
                    let worth = minimum(&first, &second)?;
                    let relative = (worth.mean_all()? / (worth.detach().abs()?.mean_all()? + 1e-6)?)?;
                    (((mean - &batch.z)?.sqr()?.sum(1)?.mean_all()? * (weight / 2.0))? - relative)?
                }
                None if batch.for_policy.is_some() => policy_loss(&z, &batch.z, &advantages_at(now)?, *beta)?,
                None => policy_loss(&z, &batch.z, &advantages, *beta)?,
            };
            let networks = [
                (POLICY, policy.parameters.gradient(&policy_loss)?),
                ("value", value.parameters.gradient(&value_loss)?),
            ];
            Gradients::new(networks, &[("policy_loss", &policy_loss), ("value_loss", &value_loss)])
        };
        let ((of_critics, targets), of_others) = both(policy.device(), of_critics, of_others)?;
        Ok((of_others.plus(of_critics)?, targets))
    }

    fn step(&mut self, _: &UpdateContext, gradients: &Gradients) -> Result<()> {
        self.q.step(gradients)?;
        self.value.step(&gradients.networks["value"])
    }
}

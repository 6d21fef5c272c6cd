//! Implicit Q-learning (Kostrikov et al. 2022). It values only the skills that the data holds, so it
//! learns from demonstrations alone, and can go on online from there.
//!
//! value:   |e − 1(A < 0)| A², where A = minⱼ Q̄ⱼ(s, z) − V(s) and e is the expectile
//! critics: (Qᵢ(s, z) − r − γᵏ V(s′))²
//! policy:  cloning, with each skill weighted by exp(β A)

use anyhow::Result;
use candle_core::{DType, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::{Adam, Distribution, both, stateful};
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerEntry, cloning};
use crate::batches::ReplayBuffer;
use crate::update::{Critic, Experience, Gradients, Learner, OffPolicyConfig, POLICY, TwinQ, UpdateContext};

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
}

impl Default for Settings {
    fn default() -> Self {
        Self { off_policy: OffPolicyConfig::default(), expectile: 0.7, beta: 10.0 }
    }
}

struct Iql {
    settings: Settings,
    adam: Adam,
    q: TwinQ,
    value: Critic,
    experience: Experience,
}

stateful!(Iql, own => {
    "adam": own.adam,
    "critic_0": own.q.critics[0],
    "critic_1": own.q.critics[1],
    "target_0": own.q.targets[0].parameters,
    "target_1": own.q.targets[1].parameters,
    "value": own.value,
    "stopping": own.experience.stopping,
    "returns": own.experience.returns,
    "replay": own.experience.replay,
});

fn build(Build { own, policy, seed, .. }: Build) -> Result<Box<dyn Learner>> {
    let settings: Settings = own.read()?;
    Ok(Box::new(Iql {
        adam: Adam::new(&policy.parameters)?,
        q: TwinQ::new(&settings.off_policy, policy, seed)?,
        value: settings.off_policy.critic("value", 0, policy, seed)?,
        experience: Experience::new(&settings.off_policy, policy, seed)?,
        settings,
    }))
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

impl Learner for Iql {
    fn prepare(&mut self, context: &UpdateContext) -> Result<usize> {
        Ok(self.experience.add(context))
    }

    fn gradients(
        &mut self,
        context @ UpdateContext { policy, .. }: &UpdateContext,
        step: usize,
    ) -> Result<Gradients> {
        let batch = self.experience.sample(context, &mut context.stream(&format!("replay {step}")))?;
        let q = &self.q;
        let value = &self.value;
        let settings = &self.settings;
        let of_critics = || {
            let predicted = q.values(&batch.now, &batch.z)?;
            let later = value.forward(&batch.next.for_critic)?;
            let targets = batch.targets(&later.squeeze(1)?)?;
            let loss = TwinQ::loss(&predicted, &targets)?;
            Ok((q.gradients(&loss)?, targets, loss, predicted[0].mean_all()?))
        };
        let of_others = || {
            let [first, second] = q.target_values(&batch.now, &batch.z)?;
            let advantages =
                (first.minimum(&second)?.detach() - value.forward(&batch.now.for_critic)?.squeeze(1)?)?;
            let value_loss = value_loss(&advantages, settings.expectile)?;
            let z = policy.forward(&batch.now, &mut [])?.z;
            let policy_loss = policy_loss(&z, &batch.z, &advantages, settings.beta)?;
            let networks = [
                (POLICY, policy.parameters.gradient(&policy_loss)?),
                ("value", value.parameters.gradient(&value_loss)?),
            ];
            Ok((networks, policy_loss, value_loss))
        };
        let (([first, second], targets, q_loss, q), ([policy, value], policy_loss, value_loss)) =
            both(policy.device(), of_critics, of_others)?;
        let gradients = Gradients::new(
            [policy, first, second, value],
            &[("policy_loss", &policy_loss), ("q_loss", &q_loss), ("value_loss", &value_loss), ("q", &q)],
        )?;
        self.experience.stopping.add_to(gradients, context, &batch, &targets)
    }

    fn apply(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<f64> {
        self.q.step(gradients)?;
        self.experience.stopping.step(gradients)?;
        self.value.step(&gradients.networks["value"])?;
        context.step_policy(&mut self.adam, gradients)
    }

    fn replay(&mut self) -> Option<&mut ReplayBuffer> {
        Some(&mut self.experience.replay)
    }
}

//! Soft actor-critic over skills, with a KL divergence in place of the entropy, as in SPiRL
//! (Pertsch et al. 2020).
//!
//! critics: (Qᵢ(s, z) − r − γᵏ (minⱼ Q̄ⱼ(s′, z′) − α KL(s′)))², for a skill of k steps
//! policy:  α KL(s) − minⱼ Qⱼ(s, z), with z reparameterised
//! α:       rises while the KL is above its target, and falls while it is below, or else is fixed
//!
//! An encoder that the critics read is trained by them alone, as in DrQ (Yarats et al. 2021). A memory is trained by
//! the policy too.

use anyhow::Result;
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::minimum;
use zpolicy_kernels::{Scalar, Stream, both, stateful};
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerEntry};
use crate::batches::TransitionBatch;
use crate::policy::{Inputs, ZPolicy};
use crate::update::{
    Gradients, Learner, OffPolicy, OffPolicyConfig, POLICY, QRule, Schedule, TwinQ, UpdateContext,
};

pub const ENTRY: LearnerEntry = LearnerEntry {
    settings: keys_of::<Settings>,
    ..LearnerEntry::new("sac", &["policy_loss", "q_loss", "q", "kl", "alpha"], build)
};

const FIRST_ALPHA: f64 = 0.1;
/// log α changes by at most this in a step, and stays within the range.
const ALPHA_RATE: f64 = 0.003;
const LOG_ALPHA_RANGE: [f64; 2] = [-12.0, 3.0];

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    #[serde(flatten)]
    off_policy: OffPolicyConfig,
    /// The KL divergence that the temperature aims at, in nats for each number of z. With `none`, the
    /// temperature is `learner.kl_weight`.
    #[schemars(range(min = 0.001, max = 1000), extend("unset" = "none"))]
    target_kl: Option<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { off_policy: OffPolicyConfig::default(), target_kl: Some(0.5) }
    }
}

struct Sac {
    target_kl: Option<f64>,
    q: TwinQ,
    log_alpha: Scalar,
}

stateful!(Sac, own => { "": own.q, "log_alpha": own.log_alpha });

fn build(Build { own, policy, seed, .. }: Build) -> Result<Box<dyn Learner>> {
    let Settings { off_policy, target_kl } = own.read()?;
    let sac = Sac {
        target_kl,
        q: TwinQ::new(&off_policy, policy, seed)?,
        log_alpha: Scalar::Host(FIRST_ALPHA.ln()),
    };
    OffPolicy::around(sac, off_policy, policy, seed)
}

/// Returns a reparameterised z [rows, latent], and the policy's KL [rows].
fn draw(policy: &ZPolicy, schedule: &Schedule, inputs: &Inputs, noise: &Tensor) -> Result<(Tensor, Tensor)> {
    let z = policy.forward(inputs, &mut [])?.z;
    let drawn = z.sample(noise)?;
    Ok((drawn.z.clone(), schedule.divergence(&z, &drawn, inputs)?))
}

/// Returns min Q − α KL, as [rows]. The policy raises its mean.
pub(super) fn soft_value([first, second]: &[Tensor; 2], kl: &Tensor, alpha: &Scalar) -> Result<Tensor> {
    Ok((minimum(first, second)? - alpha.times(kl)?)?)
}

impl QRule for Sac {
    fn gradients(
        &self,
        UpdateContext { policy, schedule, .. }: &UpdateContext,
        batch: &TransitionBatch,
        stream: &mut Stream,
    ) -> Result<(Gradients, Tensor)> {
        let q = &self.q;
        let alpha = self.target_kl.map_or(Ok(Scalar::Host(schedule.kl_weight)), |_| self.log_alpha.exp())?;
        let next_noise = stream.noise(batch.z.shape(), policy.device())?;
        let noise = stream.noise(batch.z.shape(), policy.device())?;

        let of_critics = || {
            let (z, kl) = draw(policy, schedule, &batch.next, &next_noise)?;
            let later = soft_value(&q.target_values(&batch.next, &z)?, &kl, &alpha)?;
            let predicted = q.values(&batch.now, &batch.z)?;
            let targets = batch.targets(&later)?;
            let through = policy.shares_encoder().then_some(*policy);
            Ok((q.gradients(&predicted, &targets, through)?, targets))
        };
        let of_policy = || {
            let now = if policy.shares_encoder() { &batch.now.detach_features() } else { &batch.now };
            let (z, kl) = draw(policy, schedule, now, &noise)?;
            let loss = soft_value(&q.values(now, &z)?, &kl, &alpha)?.mean_all()?.neg()?;
            let metrics = [("policy_loss", &loss), ("kl", &kl.detach().mean_all()?)];
            Gradients::new([(POLICY, policy.parameters.gradient(&loss)?)], &metrics)
        };
        let ((of_critics, targets), of_policy) = both(policy.device(), of_critics, of_policy)?;
        let mut gradients = of_policy.plus(of_critics)?;
        gradients.metrics.insert("alpha", alpha);
        Ok((gradients, targets))
    }

    fn step(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<()> {
        if let Some(target) = self.target_kl {
            let target = target * context.policy.latent.size() as f64;
            let excess = gradients.metrics["kl"].affine(target.recip(), -1.0)?.clamp(-1.0, 1.0)?;
            let [low, high] = LOG_ALPHA_RANGE;
            self.log_alpha = self.log_alpha.plus(&excess.affine(ALPHA_RATE, 0.0)?)?.clamp(low, high)?;
        }
        self.q.step(gradients)
    }
}

//! The `learner.*` settings, and the schedule that they describe.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::AdamStep;
use zpolicy_kernels::fused::{Gaussian, GaussianOutput};

use super::LEARNERS;
use crate::policy::Inputs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BaselineKind {
    Learned,
    Mean,
    Published,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KlTarget {
    Standard,
    Prior,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LearnerConfig {
    /// The learning rule. It also chooses the defaults of other keys.
    #[schemars(extend("names" = "learner", "fixed" = true))]
    pub name: String,
    /// Episodes in each update. They run side by side, in environments of about 0.2 MB each.
    #[schemars(range(min = 1, max = 4096))]
    pub batch: usize,
    /// Adam's first learning rate.
    #[schemars(range(min = 0, max = 1))]
    pub learning_rate: f64,
    /// The share of the learning rate that is left at the end of the decay.
    #[schemars(range(min = 0, max = 1))]
    pub final_rate_share: f64,
    /// A factor on z's deviation at the start.
    #[schemars(range(min = 0.001, max = 100))]
    pub exploration: f64,
    /// The same factor at the end of the decay.
    #[schemars(range(min = 0.001, max = 100))]
    pub final_exploration: f64,
    /// Episodes over which the learning rate and exploration fall. It does not follow
    /// `train.episodes`, so a run that is extended equals one that was planned longer.
    #[schemars(range(min = 1, max = 1_000_000_000_000_u64))]
    pub decay_episodes: u64,
    /// What a reward is worth for each skill of full length that it lies ahead.
    #[schemars(range(min = 0, max = 1))]
    pub discount: f64,
    /// Discount each step inside a skill too. `auto` does so for skills of variable length, which would
    /// otherwise be chosen for their length.
    pub discount_inside: Option<bool>,
    /// For `reinforce`: `mean` takes the other episodes' mean return at the same skill. `learned` adds a network's
    /// correction to it. `published` has a running mean for the stop and none for z.
    #[schemars(extend("fixed" = true))]
    pub baseline: BaselineKind,
    /// For `reinforce`: the weight of z's term in the loss.
    #[schemars(range(min = 0, max = 1000))]
    pub z_weight: f64,
    /// For `reinforce`: the weight of the stop's term.
    #[schemars(range(min = 0, max = 1000))]
    pub stop_weight: f64,
    /// For policy gradients, and `sac` with no `target_kl`: the weight of z's KL divergence to its target.
    #[schemars(range(min = 0, max = 1000))]
    pub kl_weight: f64,
    /// What z's KL divergence is measured to: `standard` is N(0, I), and `prior` the skills' own.
    #[schemars(extend("fixed" = true))]
    pub kl_target: KlTarget,
    /// A reward for an unlikely choice of stop, per nat, so that later skills get tried and learned.
    /// It falls to zero over the decay.
    #[schemars(range(min = 0, max = 1000))]
    pub stop_entropy: f64,
    /// A longer gradient is scaled down to this.
    #[schemars(range(min = 0.000_001, max = 1_000_000), extend("unset" = "none"))]
    pub max_gradient_norm: Option<f64>,
    /// For `ppo` and `appo`: passes over each batch.
    #[schemars(range(min = 1, max = 1000))]
    pub epochs: usize,
    /// For `ppo` and `appo`: the parts that a pass splits the batch's episodes into.
    #[schemars(range(min = 1, max = 4096))]
    pub minibatches: usize,
    /// For `ppo` and `appo`: how far from 1 the probability ratio may pay.
    #[schemars(range(min = 0.001, max = 10))]
    pub clip: f64,
    /// For `ppo`, `appo` and `a3c`: λ of generalised advantage estimation, for each skill.
    #[schemars(range(min = 0, max = 1))]
    pub gae_lambda: f64,
    /// Under MPI: once this share of the ranks should be done collecting, the others cut their
    /// episodes short. Such a run does not repeat bit for bit.
    #[schemars(range(min = 0.01, max = 1), extend("unset" = "none"))]
    pub cut_share: Option<f64>,
    /// For learners that replay (`sac`, `bc`, `dagger`, `planner`): the skills kept. Checkpoints hold them.
    #[schemars(range(min = 1, max = 2_000_000))]
    pub replay: usize,
    /// For learners that replay: the skills in a gradient step.
    #[schemars(range(min = 1, max = 65536))]
    pub replay_batch: usize,
    /// For learners that replay: gradient steps after each batch.
    #[schemars(range(min = 1, max = 100_000))]
    pub gradient_steps: usize,
    /// For learners that replay: the share of each gradient step that is drawn from the demonstrations,
    /// as skills that the task rewards. Checkpoints hold up to `learner.replay` of those too.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    pub demo_share: f64,
    /// The share of the training episodes that start from a demonstration's state: first near its end,
    /// and further back as the policy succeeds.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    pub demo_starts: f64,
    /// For `sac`: the KL divergence that its temperature aims at, in nats for each number of z. With
    /// `none`, the temperature is `learner.kl_weight`.
    #[schemars(range(min = 0.001, max = 1000), extend("unset" = "none"))]
    pub target_kl: Option<f64>,
    /// For `sac`: the return that its critics count as 1. `auto` is the root mean square of all so far.
    #[schemars(range(min = 0.000_001, max = 1_000_000_000), extend("fixed" = true))]
    pub reward_scale: Option<f32>,
    /// For `sac`: normalise the critics' layers, which keeps them from overrating skills that were never tried.
    #[schemars(extend("fixed" = true))]
    pub layer_norm: bool,
    /// For `planner`: sequences of skills that are imagined at once.
    #[schemars(range(min = 2, max = 4096))]
    pub candidates: usize,
    /// For `planner`: rounds of imagining before each choice.
    #[schemars(range(min = 1, max = 100))]
    pub iterations: usize,
    /// For `planner`: skills in each imagined sequence.
    #[schemars(range(min = 1, max = 1000))]
    pub lookahead: usize,
}

impl Default for LearnerConfig {
    fn default() -> Self {
        Self {
            name: LEARNERS[0].name.to_owned(),
            batch: 32,
            learning_rate: 0.004,
            final_rate_share: 0.04,
            exploration: 0.8,
            final_exploration: 0.2,
            decay_episodes: 12_800,
            discount: 0.6,
            discount_inside: None,
            baseline: BaselineKind::Learned,
            z_weight: 1.0,
            stop_weight: 1.0,
            kl_weight: 0.05,
            kl_target: KlTarget::Standard,
            stop_entropy: 0.4,
            max_gradient_norm: Some(1.0),
            epochs: 4,
            minibatches: 2,
            clip: 0.2,
            gae_lambda: 0.9,
            cut_share: None,
            replay: 50_000,
            replay_batch: 128,
            gradient_steps: 48,
            demo_share: 0.0,
            demo_starts: 0.0,
            target_kl: Some(0.5),
            reward_scale: None,
            layer_norm: false,
            candidates: 12,
            iterations: 1,
            lookahead: 2,
        }
    }
}

/// The values that change as training goes on.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// From 0 to 1 over the decay.
    pub progress: f64,
    pub adam: AdamStep,
    pub exploration: f64,
    pub stop_entropy: f64,
}

impl LearnerConfig {
    /// Whether it learns from demonstrations while it trains. It fails if this learner cannot.
    pub fn uses_demonstrations(&self) -> Result<bool> {
        let able: Vec<_> = LEARNERS.iter().filter(|entry| entry.replays).map(|entry| entry.name).collect();
        ensure!(
            self.demo_share == 0.0 || able.contains(&&*self.name),
            "{} has no replay buffer to mix demonstrations into. Set learner.demo_share=0, or use {}",
            self.name,
            able.join(" or ")
        );
        Ok(self.demo_share > 0.0 || self.demo_starts > 0.0)
    }

    /// The learning rate and exploration fall by a constant ratio: a step that suits a wide
    /// Gaussian throws a narrow one off. The entropy reward falls in a straight line.
    pub(crate) fn schedule(&self, episodes: u64) -> Schedule {
        let done = (episodes as f64 / self.decay_episodes as f64).min(1.0);
        Schedule {
            progress: done,
            adam: AdamStep {
                learning_rate: self.learning_rate * self.final_rate_share.powf(done),
                max_norm: self.max_gradient_norm,
            },
            exploration: self.exploration * (self.final_exploration / self.exploration).powf(done),
            stop_entropy: self.stop_entropy * (1.0 - done),
        }
    }

    /// The KL divergence of `z` to its target, as [rows]. `scored` is any of its outputs.
    pub(crate) fn divergence(
        &self,
        z: &Gaussian,
        scored: &GaussianOutput,
        inputs: &Inputs,
    ) -> Result<Tensor> {
        Ok(match (self.kl_target, &inputs.prior) {
            (KlTarget::Prior, Some(prior)) => z.divergence_from(prior)?,
            _ => scored.kl.clone(),
        })
    }
}

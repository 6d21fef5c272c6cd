//! The `learner.*` settings, and the schedule that they describe.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LEARNERS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BaselineKind {
    Learned,
    Mean,
    Published,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LearnerConfig {
    /// The learning rule.
    #[schemars(extend("enum" = LEARNERS.iter().map(|learner| learner.name).collect::<Vec<_>>(), "fixed" = true))]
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
    /// What a reward is worth for each skill that it lies ahead.
    #[schemars(range(min = 0, max = 1))]
    pub discount: f64,
    /// `mean` takes the other episodes' mean return at the same skill. `learned` adds a network's
    /// correction to it. `published` has a running mean for the stop and none for z.
    #[schemars(extend("fixed" = true))]
    pub baseline: BaselineKind,
    /// The weight of z's term in the loss.
    #[schemars(range(min = 0, max = 1000))]
    pub z_weight: f64,
    /// The weight of the stop's term.
    #[schemars(range(min = 0, max = 1000))]
    pub stop_weight: f64,
    /// The weight of z's KL divergence to N(0, I).
    #[schemars(range(min = 0, max = 1000))]
    pub kl_weight: f64,
    /// A reward for an unlikely choice of stop, per nat, so that later skills get tried and learned.
    /// It falls to zero over the decay.
    #[schemars(range(min = 0, max = 1000))]
    pub stop_entropy: f64,
    /// A longer gradient is scaled down to this.
    #[schemars(range(min = 0.000_001, max = 1_000_000), extend("unset" = "none"))]
    pub max_gradient_norm: Option<f64>,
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
            baseline: BaselineKind::Learned,
            z_weight: 1.0,
            stop_weight: 1.0,
            kl_weight: 0.05,
            stop_entropy: 0.4,
            max_gradient_norm: Some(1.0),
        }
    }
}

/// The values that change as training goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    pub learning_rate: f64,
    pub exploration: f64,
    pub stop_entropy: f64,
}

impl LearnerConfig {
    /// The learning rate and exploration fall by a constant ratio: a step that suits a wide
    /// Gaussian throws a narrow one off. The entropy reward falls in a straight line.
    pub(crate) fn schedule(&self, episodes: u64) -> Schedule {
        let done = (episodes as f64 / self.decay_episodes as f64).min(1.0);
        Schedule {
            learning_rate: self.learning_rate * self.final_rate_share.powf(done),
            exploration: self.exploration * (self.final_exploration / self.exploration).powf(done),
            stop_entropy: self.stop_entropy * (1.0 - done),
        }
    }
}

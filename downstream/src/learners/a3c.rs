//! Asynchronous advantage actor-critic (Mnih et al. 2016). Each actor works out one gradient of
//!
//! −A log p + w KL − c H(stop)
//!
//! on its own episodes, clips it, and sends it to the shared model. That is PPO's loss at a ratio of 1.

use super::ppo::{self, Ppo, on_policy};
use super::{LearnerConfig, LearnerEntry, Pace};

pub const ENTRY: LearnerEntry = LearnerEntry {
    name: "a3c",
    pace: Pace::Delegated,
    defaults: "train = { episodes = 19200, validate_every = 960 }
        [learner]
        batch = 16
        learning_rate = 0.002
        final_rate_share = 0.1
        decay_episodes = 19200
        discount = 0.6
        stop_entropy = 0.05",
    build: |config, policy, seed| {
        let one_step = LearnerConfig { epochs: 1, minibatches: 1, ..config.clone() };
        Ok(Box::new(Ppo::new(&one_step, policy, seed, on_policy)?))
    },
    ..ppo::ENTRY
};

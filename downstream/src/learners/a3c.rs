//! Asynchronous advantage actor-critic (Mnih et al. 2016). Each actor works out one gradient of
//!
//! −A log p + w KL − c H(stop)
//!
//! on its own episodes, clips it, and sends it to the shared model. That is PPO's loss at a ratio of 1.

use schemars::JsonSchema;
use zpolicy_skills::own_settings::keys_of;

use super::{LearnerEntry, Pace, ppo};
use crate::update::CriticConfig;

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
    settings: keys_of::<Settings>,
    build: |config, policy, seed| {
        let Settings { gae_lambda, critic } = config.own.read()?;
        let one_step = ppo::Settings { epochs: 1, minibatches: 1, gae_lambda, critic, ..Default::default() };
        ppo::build(config, one_step, policy, seed, None)
    },
    ..ppo::ENTRY
};

#[derive(serde::Deserialize, JsonSchema)]
struct Settings {
    gae_lambda: f64,
    #[serde(flatten)]
    critic: CriticConfig,
}

//! Asynchronous advantage actor-critic (Mnih et al. 2016). Each actor works out one gradient of
//!
//! −A log p + w KL − c H(stop)
//!
//! on its own episodes, clips it, and sends it to the shared model. That is PPO's loss at a ratio of 1.

use schemars::JsonSchema;
use zpolicy_skills::own_settings::keys_of;

use super::{LearnerEntry, Need, Pace, ppo};
use crate::update::CriticConfig;

pub const ENTRY: LearnerEntry = LearnerEntry {
    name: "a3c",
    pace: Pace::Delegated,
    needs: &[Need::OneProcess],
    settings: keys_of::<Settings>,
    build: |build| {
        let Settings { gae_lambda, critic } = build.own.read()?;
        let one_step = ppo::Settings { epochs: 1, minibatches: 1, gae_lambda, critic, ..Default::default() };
        ppo::build(build, one_step, None)
    },
    ..ppo::ENTRY
};

#[derive(serde::Deserialize, JsonSchema)]
struct Settings {
    gae_lambda: f64,
    #[serde(flatten)]
    critic: CriticConfig,
}

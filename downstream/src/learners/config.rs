//! The `learner.*` settings that every learner shares. Each declares its own in its file.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zpolicy_kernels::AdamStep;
use zpolicy_skills::Skills;
use zpolicy_skills::own_settings::{OwnSettings, declare};

use super::{LEARNERS, LearnerEntry, find_learner};
use crate::batches::ReplayConfig;
use crate::episode::Discount;
use crate::update::{KlTarget, Schedule};

const DEMO_SHARE: &str = "demo_share";
const USUAL_DEMO_SHARE: f64 = 0.25;
const HINDSIGHT: &str = "hindsight";
const OFFLINE: &str = "offline_episodes";
/// No run trains for more episodes than this.
const ALWAYS: u64 = 1_000_000_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = add_learners)]
pub struct LearnerConfig {
    /// The learning rule. It also chooses the defaults of other keys.
    #[schemars(extend("names" = "learner", "fixed" = true))]
    pub name: String,
    /// Episodes in each update. They run side by side, in environments of about 0.2 MB each.
    #[schemars(range(min = 1, max = 16_384))]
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
    /// What a reward is worth for each skill of full length, or of `skills.execute` steps, that it lies ahead.
    #[schemars(range(min = 0, max = 1))]
    pub discount: f64,
    /// Discount each step inside a skill too. `auto` does so for skills of variable length, which would
    /// otherwise be chosen for their length.
    pub discount_inside: Option<bool>,
    /// In learning, a success that ends an episode is worth its last reward for ever, times this. Where
    /// rewards are positive, a policy would otherwise learn to put success off. No score counts it.
    #[schemars(range(min = 0, max = 1000), extend("fixed" = true))]
    pub success_bonus: f64,
    /// The weight of z's KL divergence to its target, in policy gradients and in `sac` with no `target_kl`.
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
    /// Under MPI: once this share of the ranks should be done collecting, the others cut their
    /// episodes short. Such a run does not repeat bit for bit.
    #[schemars(range(min = 0.01, max = 1), extend("unset" = "none"))]
    pub cut_share: Option<f64>,
    /// The share of the training episodes that start from a demonstration's state: first near its end,
    /// and further back as the policy succeeds.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    pub demo_starts: f64,
    /// A bonus in learning, in units of the reward, for each skill that ends far from all that its episode has seen.
    /// No score counts it.
    #[schemars(range(min = 0, max = 1_000_000), extend("fixed" = true))]
    pub curiosity: f32,
    /// Far is more than this many skills, by a learned distance.
    #[schemars(range(min = 0.1, max = 10))]
    pub curiosity_skills: f32,
    /// The keys that learners declare for themselves.
    #[serde(flatten)]
    #[schemars(skip)]
    pub own: OwnSettings,
}

fn add_learners(schema: &mut schemars::Schema) {
    declare(schema, LEARNERS.iter().map(|entry| (entry.name, entry.settings)));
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
            success_bonus: 0.0,
            kl_weight: 0.05,
            kl_target: KlTarget::Standard,
            stop_entropy: 0.4,
            max_gradient_norm: Some(1.0),
            cut_share: None,
            demo_starts: 0.0,
            curiosity: 0.0,
            curiosity_skills: 2.0,
            own: OwnSettings::defaults(LEARNERS.iter().map(|entry| entry.settings)),
        }
    }
}

impl LearnerConfig {
    /// Whether it learns from demonstrations while it trains. It fails if this learner cannot.
    pub fn uses_demonstrations(&self) -> Result<bool> {
        let ReplayConfig { demo_share, .. } = self.own.read()?;
        let replays = find_learner(&self.name)?.replays();
        let demo_share = demo_share.unwrap_or(if replays { USUAL_DEMO_SHARE } else { 0.0 });
        let able: Vec<_> = LEARNERS.iter().filter(|entry| entry.replays()).map(|entry| entry.name).collect();
        ensure!(
            demo_share == 0.0 || replays,
            "{} has no replay buffer to mix demonstrations into. Set learner.demo_share=0, or use {}",
            self.name,
            able.join(" or ")
        );
        Ok(demo_share > 0.0 || self.offline_episodes() > 0 || self.demo_starts > 0.0)
    }

    /// Counts the episodes' worth of updates that learn from the demonstrations alone.
    pub fn offline_episodes(&self) -> u64 {
        let replays = find_learner(&self.name).is_ok_and(LearnerEntry::replays);
        self.own.0.get(OFFLINE).and_then(Value::as_u64).filter(|_| replays).unwrap_or(0)
    }

    pub fn uses_hindsight(&self) -> bool {
        find_learner(&self.name).is_ok_and(|entry| (entry.settings)().contains_key(HINDSIGHT))
            && self.own.0.get(HINDSIGHT).and_then(Value::as_f64) > Some(0.0)
    }

    pub fn is_always_offline(&self) -> bool {
        self.offline_episodes() == ALWAYS
    }

    /// Works out `learner.offline_episodes=auto` for a new run. A stored run that lacks the key is online.
    pub fn settle_offline(&mut self, has_users_demonstrations: bool) {
        let clones =
            has_users_demonstrations && find_learner(&self.name).is_ok_and(|entry| entry.clones_data);
        if let Some(auto @ Value::Null) = self.own.0.get_mut(OFFLINE) {
            *auto = if clones { ALWAYS } else { 0 }.into();
        }
    }

    /// Whether a replay buffer is to take demonstrations.
    pub fn replays_demonstrations(&self) -> bool {
        let share = self.own.0.get(DEMO_SHARE).and_then(Value::as_f64).unwrap_or(USUAL_DEMO_SHARE);
        find_learner(&self.name).is_ok_and(LearnerEntry::replays) && share > 0.0
            || self.offline_episodes() > 0
    }

    /// Works out `learner.demo_share=auto`, once it is known whether any demonstration can be replayed. Returns whether
    /// the learner can then have what it asks for.
    pub fn settle_demo_share(&mut self, can_be_replayed: bool) -> bool {
        if let Some(auto @ Value::Null) = self.own.0.get_mut(DEMO_SHARE) {
            *auto = if can_be_replayed { USUAL_DEMO_SHARE } else { 0.0 }.into();
        }
        can_be_replayed || !self.replays_demonstrations()
    }

    pub fn forgo_demonstrations(&mut self) {
        self.own.0.insert(DEMO_SHARE.to_owned(), 0.0.into());
        self.demo_starts = 0.0;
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
            kl_weight: self.kl_weight,
            kl_target: self.kl_target,
        }
    }

    /// `learner.discount` is for a skill of full length.
    pub(crate) fn discount(&self, skills: &Skills) -> Discount {
        let per_step = self.discount.powf((skills.description.architecture.stride() as f64).recip());
        Discount { per_step, success_steps: (self.success_bonus / (1.0 - per_step).max(1e-3)) as f32 }
    }

    pub(crate) fn discount_inside(&self, skills: &Skills) -> Discount {
        let lengths_vary = skills.description.architecture.min_length.is_some();
        if self.discount_inside.unwrap_or(lengths_vary) {
            self.discount(skills)
        } else {
            Discount { per_step: 1.0, ..self.discount(skills) }
        }
    }
}

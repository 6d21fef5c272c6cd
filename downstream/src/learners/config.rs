//! The `learner.*` settings that every learner shares. Each declares its own in its file.

use std::sync::Arc;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zpolicy_kernels::AdamStep;
use zpolicy_sim::Task;
use zpolicy_skills::Skills;
use zpolicy_skills::own_settings::{OwnSettings, declare};

use super::{LEARNERS, LearnerEntry, PPO, Search, declared_learners, find_learner};
use crate::agents::{Hierarchy, Reward, Wrapper};
use crate::batches::USUAL_GRADIENT_STEPS;
use crate::episode::{Counters, Discount};
use crate::python::Code;
use crate::update::{KlTarget, Schedule};

const DEMO_SHARE: &str = "demo_share";
const USUAL_DEMO_SHARE: f64 = 0.25;
const REFIT_SHARE: &str = "refit_share";
const USUAL_DISCOUNT: f64 = 0.6;
const OFFLINE: &str = "offline_steps";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = add_learners)]
pub struct LearnerConfig {
    /// The learning rule, or a class of your own in Python.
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
    /// The same in control steps, which then counts in its place. Offline, `iql` and `bc` count it in gradient steps,
    /// and take `learner.offline_steps` for `none`.
    #[schemars(range(min = 1, max = 1_000_000_000_000_000_u64), extend("unset" = "none"))]
    pub decay_steps: Option<u64>,
    /// What a reward is worth for each skill of full length, or of `skills.execute` steps, that it lies ahead.
    /// `auto` looks two thirds of a typical demonstration ahead.
    #[schemars(range(min = 0, max = 1))]
    pub discount: Option<f64>,
    /// Discount each step inside a skill too. `auto` does so for skills of variable length, which would
    /// otherwise be chosen for their length.
    pub discount_inside: Option<bool>,
    /// In learning, a success that ends an episode is worth its last reward for ever, times this. Where
    /// rewards are positive, a policy would otherwise learn to put success off. No score counts it.
    #[schemars(range(min = 0, max = 1000), extend("fixed" = true))]
    pub success_bonus: f64,
    /// Cut training episodes short after this many control steps, as at a time limit, or with 0 never. `auto` is twice
    /// the median of the demonstrations that succeed.
    #[schemars(range(min = 0, max = 100_000))]
    pub patience: Option<usize>,
    /// The weight of z's KL divergence to its target, in policy gradients and in `sac` with no `target_kl`.
    #[schemars(range(min = 0, max = 1000))]
    pub kl_weight: f64,
    /// What z's KL divergence is measured to: `standard` is N(0, I), and `prior` the skills' own.
    #[schemars(extend("fixed" = true))]
    pub kl_target: KlTarget,
    /// A reward for an unlikely choice of stop, per nat, so that later skills get tried and learned.
    /// It falls to zero over the decay.
    #[schemars(range(min = 0, max = 1000), extend("with" = "policy.variable_nseg"))]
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
    #[schemars(range(min = 0.1, max = 10), extend("with" = "learner.curiosity"))]
    pub curiosity_skills: f32,
    /// A function or a class in Python, as `FILE.py:NAME`, which gives each skill's reward in learning. No score counts it.
    #[schemars(extend("names" = "code", "fixed" = true, "unset" = "none"))]
    pub reward: Option<String>,
    /// Keywords for it, such as `weight=0.1`.
    #[schemars(extend("keywords" = true, "fixed" = true, "with" = "learner.reward"))]
    pub reward_arguments: Vec<String>,
    /// The keys that learners declare for themselves.
    #[serde(flatten)]
    #[schemars(skip)]
    pub own: OwnSettings,
}

fn add_learners(schema: &mut schemars::Schema) {
    declare(schema, declared_learners().map(|entry| (entry.name, entry.settings)));
}

impl Default for LearnerConfig {
    fn default() -> Self {
        Self {
            name: LEARNERS[0].name.to_owned(),
            batch: 32,
            learning_rate: 0.002,
            final_rate_share: 0.1,
            exploration: 0.8,
            final_exploration: 0.2,
            decay_episodes: 12_800,
            decay_steps: None,
            discount: Some(USUAL_DISCOUNT),
            discount_inside: None,
            success_bonus: 0.0,
            patience: Some(0),
            kl_weight: 0.05,
            kl_target: KlTarget::Standard,
            stop_entropy: 0.4,
            max_gradient_norm: Some(1.0),
            cut_share: None,
            demo_starts: 0.0,
            curiosity: 0.0,
            curiosity_skills: 2.0,
            reward: None,
            reward_arguments: Vec::new(),
            own: OwnSettings::defaults(declared_learners().map(|entry| entry.settings)),
        }
    }
}

impl LearnerConfig {
    pub fn entry(&self) -> &'static LearnerEntry {
        find_learner(&self.name).expect("a learner's name is checked as it is read")
    }

    pub fn is_in_python(&self) -> bool {
        Code::parse(&self.name).is_some()
    }

    /// Lists the Python code that it names.
    pub fn code(&self) -> impl Iterator<Item = Code<'_>> {
        self.reward.iter().chain([&self.name]).filter_map(|text| Code::parse(text))
    }

    pub(crate) fn open_reward(&self, hierarchy: &Hierarchy, seed: u64) -> Result<Option<Reward>> {
        let Some(code) = self.reward.as_deref().and_then(Code::parse) else { return Ok(None) };
        let reader = hierarchy.reader()?;
        let object = code.open("learner.reward", &self.reward_arguments, &reader, seed)?;
        Ok(Some(Reward { object, reader, discount: self.discount(&hierarchy.skills) }))
    }

    /// Whether a key is not 0, and this learner declares it.
    fn uses(&self, key: &str) -> bool {
        self.own.0[key] != 0.0 && self.entry().declares(key)
    }

    /// Whether it updates while a batch is being collected.
    pub fn updates_between_skills(&self) -> bool {
        !self.own.0["update_every"].is_null() && self.replays()
    }

    pub fn replays(&self) -> bool {
        self.uses("replay")
    }

    /// Whether it learns from demonstrations while it trains.
    pub fn uses_demonstrations(&self) -> bool {
        self.replays_demonstrations() || self.demo_starts > 0.0
    }

    /// Whether a replay buffer is to take demonstrations.
    pub fn replays_demonstrations(&self) -> bool {
        self.values_demonstrations() || self.uses(REFIT_SHARE)
    }

    /// Whether it is to take them for more than refitting the decoder.
    pub fn values_demonstrations(&self) -> bool {
        self.uses(DEMO_SHARE) || self.offline_steps() > 0
    }

    pub fn only_refits_demonstrations(&self) -> bool {
        self.uses(REFIT_SHARE) && !self.values_demonstrations()
    }

    pub fn offline_steps(&self) -> u64 {
        self.own.0[OFFLINE].as_u64().filter(|_| self.uses(OFFLINE)).unwrap_or(0)
    }

    pub fn steps_of_offline_update(&self) -> u64 {
        self.own.0["gradient_steps"].as_u64().unwrap_or(USUAL_GRADIENT_STEPS as u64)
    }

    /// Whether the next update learns from the demonstrations alone.
    pub fn is_offline(&self, counters: Counters) -> bool {
        counters.env_steps == 0 && counters.offline_steps < self.offline_steps()
    }

    /// Whether the learner is an offline one, and has its offline steps.
    pub fn is_mainly_offline(&self) -> bool {
        self.offline_steps() > 0 && self.entry().offline_steps > 0
    }

    /// Whether it only clones the demonstrations, and so never takes a simulator step.
    pub fn is_always_offline(&self) -> bool {
        self.is_mainly_offline() && self.entry().is_supervised
    }

    pub fn uses_hindsight(&self) -> bool {
        self.uses("hindsight")
    }

    /// Works out `learner.offline_steps=auto`. Without the user's demonstrations, cloning asks the scripted expert.
    pub fn settle_offline(&mut self, has_users_demonstrations: bool) {
        let entry = self.entry();
        if let Some(auto @ Value::Null) = self.own.0.get_mut(OFFLINE) {
            *auto =
                if entry.is_supervised && !has_users_demonstrations { 0 } else { entry.offline_steps }.into();
        }
    }

    /// Works out `learner.demo_share=auto`, once it is known whether any demonstration can be replayed. Returns whether
    /// the learner can then have what it asks for.
    pub fn settle_demo_share(&mut self, can_be_replayed: bool) -> bool {
        if let Some(auto @ Value::Null) = self.own.0.get_mut(DEMO_SHARE) {
            *auto = if can_be_replayed { USUAL_DEMO_SHARE } else { 0.0 }.into();
        }
        can_be_replayed || !self.values_demonstrations()
    }

    /// Leaves the demonstrations out of refitting, since they lack what the policy observes.
    pub fn refit_without_demonstrations(&mut self) {
        if self.uses(REFIT_SHARE) {
            self.own.0.insert(REFIT_SHARE.to_owned(), 0.0.into());
        }
    }

    /// Works out `learner.discount=auto` for skills of `stride` steps, where a demonstration has `typical_steps`.
    pub fn settle_discount(&mut self, stride: usize, typical_steps: usize) {
        let skills_ahead = (2.0 / 3.0 * typical_steps as f64 / stride as f64).max(2.0);
        self.discount.get_or_insert((1e4 * (1.0 - skills_ahead.recip())).round() / 1e4);
    }

    /// Adds the learner's own parts of the policy.
    pub fn equip(&self, hierarchy: &mut Hierarchy, seed: u64) -> Result<()> {
        (self.entry().equip)(self, hierarchy, seed)
    }

    pub fn forgo_demonstrations(&mut self) {
        self.own.0.insert(DEMO_SHARE.to_owned(), 0.0.into());
        self.refit_without_demonstrations();
        self.demo_starts = 0.0;
    }

    /// The learning rate and exploration fall by a constant ratio: a step that suits a wide
    /// Gaussian throws a narrow one off. The entropy reward falls in a straight line.
    pub(crate) fn schedule(&self, counters: Counters) -> Schedule {
        let (count, span) = match self.decay_steps {
            _ if counters.offline_steps > 0 && self.is_mainly_offline() => {
                (counters.offline_steps, self.decay_steps.unwrap_or(self.offline_steps()))
            }
            Some(steps) => (counters.env_steps, steps),
            None => (counters.episodes, self.decay_episodes),
        };
        let done = (count as f64 / span as f64).min(1.0);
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

    /// Gives the policies the exploration that is due at this point of training.
    pub fn set_exploration(&self, hierarchy: &mut Hierarchy, counters: Counters) {
        hierarchy.policy.exploration = self.schedule(counters).exploration as f32;
        if let Some(residual) = &mut hierarchy.residual {
            residual.policy.exploration = self.for_residual().schedule(counters).exploration as f32;
        }
    }

    /// A residual policy learns by PPO over single steps, with the run's batch and the length of its decay.
    pub(crate) fn for_residual(&self) -> Self {
        let mut config = Self {
            name: PPO.name.to_owned(),
            batch: self.batch.max(2),
            decay_episodes: self.decay_episodes,
            decay_steps: self.decay_steps,
            learning_rate: 5e-4,
            final_rate_share: 0.2,
            kl_weight: 0.001,
            ..Self::default()
        };
        config.own.0.insert("epochs".to_owned(), 2.into());
        config
    }

    /// Returns the wrapper that searches in copies of the simulator before each skill, as the planner does.
    pub fn planning(&self, task: &Arc<Task>, skills: &Skills, seed: u64) -> Result<Box<dyn Wrapper>> {
        task.check_has_model().context("a planner needs an environment whose state can be copied")?;
        Search::wrapper(task, &self.own, [self.discount(skills), self.discount_inside(skills)], seed)
    }

    /// `learner.discount` is for a skill of full length.
    pub(crate) fn discount(&self, skills: &Skills) -> Discount {
        let per_step = self
            .discount
            .unwrap_or(USUAL_DISCOUNT)
            .powf((skills.description.architecture.stride() as f64).recip());
        Discount { per_step, success_steps: (self.success_bonus / (1.0 - per_step).max(1e-3)) as f32 }
    }

    pub(crate) fn discount_inside(&self, skills: &Skills) -> Discount {
        let lengths_vary = skills.description.architecture.min_length.is_some();
        let discount = self.discount(skills);
        if self.discount_inside.unwrap_or(lengths_vary) {
            discount
        } else {
            Discount { per_step: 1.0, ..discount }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_counts_only_for_a_learner_that_declares_it() {
        let uses = |name: &str| {
            let mut config = LearnerConfig { name: name.into(), ..Default::default() };
            config.own.0.extend([("update_every".into(), 10.into()), (OFFLINE.into(), 5.into())]);
            (config.updates_between_skills(), config.offline_steps())
        };
        assert_eq!(["sac", "ppo"].map(uses), [(true, 5), (false, 0)]);
    }
}

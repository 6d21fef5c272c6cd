//! Proximal policy optimisation over skills (Schulman et al. 2017). It lowers the mean over skills of
//!
//! −min(r A, clip(r, 1 − ε, 1 + ε) A) + w KL − c H(stop)
//!
//! where r is the ratio of the new probability of z and the stop together to the old one.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::{Activation, minimum, stop_head};
use zpolicy_kernels::{Adam, Scalar, stateful, to_host};
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerEntry, Pace};
use crate::batches::PaddedBatch;
use crate::distributed::ProcessGroup;
use crate::policy::{Heads, Inputs, Normaliser};
use crate::update::{Critic, CriticConfig, Gradients, Learner, POLICY, Schedule, UpdateContext};

pub const ENTRY: LearnerEntry = LearnerEntry {
    pace: Pace::Shared,
    settings: keys_of::<Settings>,
    ..LearnerEntry::new("ppo", METRICS, |given| build(given, given.own.read()?, None))
};

const METRICS: &[&str] = &["policy_loss", "kl_loss", "value_loss", "approximate_kl", "clipped_share"];
/// This bound keeps the probability ratio finite after a large step.
const MAX_LOG_RATIO: f32 = 20.0;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Settings {
    /// Passes over each batch.
    #[schemars(range(min = 1, max = 1000))]
    pub epochs: usize,
    /// The parts that a pass splits the batch's episodes into.
    #[schemars(range(min = 1, max = 4096))]
    pub minibatches: usize,
    /// How far from 1 the probability ratio may move before it is clipped.
    #[schemars(range(min = 0.001, max = 10))]
    pub clip: f64,
    /// λ of generalised advantage estimation, for each skill.
    #[schemars(range(min = 0, max = 1))]
    pub gae_lambda: f64,
    #[serde(flatten)]
    pub critic: CriticConfig,
}

impl Default for Settings {
    fn default() -> Self {
        Self { epochs: 4, minibatches: 2, clip: 0.2, gae_lambda: 0.9, critic: CriticConfig::default() }
    }
}

/// Computes each skill's importance ratio, current over behaviour policy, as [skills × episodes].
pub(super) type Ratios = fn(&UpdateContext) -> Result<Vec<f32>>;

struct Ppo {
    settings: Settings,
    ratios: Option<Ratios>,
    adam: Adam,
    /// The critic predicts values in units of the scale of all `returns` so far.
    critic: Critic,
    returns: Normaliser,
    /// These hold, for this update, each episode's advantages and value targets, and each step's episodes.
    advantages: Vec<Vec<f32>>,
    targets: Vec<Vec<f32>>,
    minibatches: Vec<Vec<usize>>,
    /// The skills in each minibatch, over every rank.
    sizes: Vec<f64>,
}

stateful!(Ppo, own => { "adam": own.adam, "critic": own.critic, "returns": own.returns });

pub(super) fn build(
    Build { name, batch, policy, seed, .. }: Build,
    settings: Settings,
    ratios: Option<Ratios>,
) -> Result<Box<dyn Learner>> {
    ensure!(batch > 1, "{name} compares the episodes of a batch. Raise learner.batch");
    ensure!(
        batch >= settings.minibatches,
        "a minibatch holds whole episodes, and {batch} cannot fill {}. Raise learner.batch, or lower learner.minibatches",
        settings.minibatches
    );
    let critic = Critic::new(
        "critic",
        [policy.critic_features(), 1],
        Activation::Relu,
        &settings.critic,
        seed,
        policy.device(),
    )?;
    Ok(Box::new(Ppo {
        settings,
        ratios,
        adam: Adam::new(&policy.parameters)?,
        critic,
        returns: Normaliser::new(1),
        advantages: Vec::new(),
        targets: Vec::new(),
        minibatches: Vec::new(),
        sizes: Vec::new(),
    }))
}

impl Ppo {
    fn estimate_advantages(&mut self, context: &UpdateContext) -> Result<()> {
        let &UpdateContext { policy, batch, discount, group, .. } = context;
        let returns: Vec<_> = batch.episodes.iter().flat_map(|episode| discount.returns(episode)).collect();
        self.returns.add_shared(group, returns.chunks(1));
        let size = self.returns.root_mean_square();
        let lambda = self.settings.gae_lambda as f32;
        let inputs = policy.encode(
            batch.episodes.iter().flat_map(|episode| {
                (0..=episode.segments.len()).map(|skills| (skills, episode.observation(skills)))
            }),
            None,
        )?;
        let mut values =
            to_host(&self.critic.forward(&inputs.for_critic)?)?.into_iter().map(|value| value * size);
        let ratios = self.ratios.map(|ratios| ratios(context)).transpose()?;
        self.advantages.clear();
        self.targets.clear();
        for (index, episode) in batch.episodes.iter().enumerate() {
            let values: Vec<_> = values.by_ref().take(episode.segments.len() + 1).collect();
            let ratio =
                |skill: usize| ratios.as_ref().map_or(1.0, |all| all[skill * batch.episodes.len() + index]);
            let [advantages, changes] = discount.advantages(episode, &values, ratio, lambda);
            self.targets
                .push(changes.iter().zip(values).map(|(change, value)| (change + value) / size).collect());
            self.advantages.push(advantages);
        }
        standardise_by_skill(&mut self.advantages, group);
        Ok(())
    }
}

impl Learner for Ppo {
    fn prepare(&mut self, context @ &UpdateContext { batch, group, .. }: &UpdateContext) -> Result<usize> {
        self.estimate_advantages(context)?;
        // Every rank shuffles the whole batch in the same way, and keeps its own episodes.
        let whole = group.batch_or(batch.episodes.len());
        let count = self.settings.minibatches;
        let mut order = Vec::from_iter(0..whole);
        let own = group.share(whole);
        let mut stream = context.stream("minibatches");
        self.minibatches.clear();
        for _ in 0..self.settings.epochs {
            stream.shuffle(&mut order);
            let dealt =
                |first: usize| order.iter().skip(first).step_by(count).filter(|index| own.contains(index));
            self.minibatches
                .extend((0..count).map(|first| dealt(first).map(|index| index - own.start).collect()));
        }
        let size = |chosen: &Vec<usize>| {
            chosen.iter().map(|&index| batch.episodes[index].segments.len() as f64).sum()
        };
        self.sizes = self.minibatches.iter().map(size).collect();
        group.sum(&mut self.sizes);
        Ok(self.minibatches.len())
    }

    fn gradients(
        &mut self,
        context @ &UpdateContext { policy, batch, schedule, .. }: &UpdateContext,
        step: usize,
    ) -> Result<Gradients> {
        let chosen = &self.minibatches[step];
        let device = policy.device();
        if chosen.is_empty() {
            let zeros = |count| Tensor::zeros(count, candle_core::DType::F32, device);
            let networks = [
                (POLICY, zeros(policy.parameters.count())?),
                ("critic", zeros(self.critic.parameters.count())?),
            ];
            return Ok(Gradients {
                networks: networks.into(),
                metrics: METRICS.iter().map(|&name| (name, Scalar::default())).collect(),
            });
        }
        let padded = PaddedBatch::new(chosen.iter().map(|&index| &batch.episodes[index]), device);
        let (inputs, heads) = padded.forward(policy, Some(&mut context.augmenting(step)))?;
        let minibatch = Minibatch {
            z: padded.vectors(|choice| &choice.z)?,
            stops: policy.config.variable_nseg.then(|| padded.stops()).transpose()?,
            old_log_probability: padded.tensor(|segment| segment.choice.whole_log_probability())?,
            advantages: padded.per_cell(|episode, skill| self.advantages[chosen[episode]][skill])?,
            shares: padded.per_cell(|_, _| (self.sizes[step] as f32).recip())?,
        };
        let Losses { total, clipped, kl, log_ratio } =
            losses(self.settings.clip, &schedule, &heads, &inputs, &minibatch)?;
        let errors = self.critic.forward(&inputs.for_critic.detach())?.squeeze(1)?
            - padded.per_cell(|episode, skill| self.targets[chosen[episode]][skill])?;
        let value_loss = (errors?.sqr()? * &minibatch.shares)?.sum_all()?;

        let log_ratio = log_ratio.detach();
        let change = (log_ratio.exp()? - 1.0)?;
        let drift = ((&change - log_ratio)? * &minibatch.shares)?.sum_all()?;
        let is_clipped = (change.abs()? - self.settings.clip)?.relu()?.sign()?;
        let clipped_share = (is_clipped * &minibatch.shares)?.sum_all()?;
        let networks = [
            (POLICY, policy.parameters.gradient(&total)?),
            ("critic", self.critic.parameters.gradient(&value_loss)?),
        ];
        let metrics = [
            ("policy_loss", &clipped),
            ("kl_loss", &kl),
            ("value_loss", &value_loss),
            ("approximate_kl", &drift),
            ("clipped_share", &clipped_share),
        ];
        Gradients::new(networks, &metrics)
    }

    fn apply(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<Scalar> {
        self.critic.step(&gradients.networks["critic"])?;
        context.step_policy(&mut self.adam, gradients)
    }
}

/// Centres and scales each skill's advantages across episodes, so that an approach is learned as
/// fast as a lift, whose rewards are far larger. A skill that one episode alone reached gets 0.
fn standardise_by_skill(advantages: &mut [Vec<f32>], group: &ProcessGroup) {
    let skills = advantages.iter().map(Vec::len).max().unwrap_or(0);
    let means = |term: &dyn Fn(usize, f32) -> f32| {
        let total = |skill: usize| {
            let terms = advantages.iter().filter_map(|episode| Some(term(skill, *episode.get(skill)?)));
            [terms.clone().sum(), terms.count() as f32]
        };
        Vec::from_iter(
            group.sum_by_skill((0..skills).map(total).collect()).into_iter().map(|[sum, count]| sum / count),
        )
    };
    let centres = means(&|_, value| value);
    let variances = means(&|skill, value| (value - centres[skill]).powi(2));
    for (skill, value) in advantages.iter_mut().flat_map(|episode| episode.iter_mut().enumerate()) {
        *value = (*value - centres[skill]) / variances[skill].sqrt().max(1e-6);
    }
}

/// Each tensor has a row for every cell of a padded batch.
pub(super) struct Minibatch {
    pub z: Tensor,
    /// The result of [`PaddedBatch::stops`], if the stop head is in use.
    pub stops: Option<Tensor>,
    pub old_log_probability: Tensor,
    pub advantages: Tensor,
    pub shares: Tensor,
}

pub(super) struct Losses {
    pub total: Tensor,
    clipped: Tensor,
    kl: Tensor,
    /// [cells]
    log_ratio: Tensor,
}

pub(super) fn losses(
    clip: f64,
    schedule: &Schedule,
    heads: &Heads,
    inputs: &Inputs,
    minibatch: &Minibatch,
) -> Result<Losses> {
    let Minibatch { z, stops, old_log_probability, advantages, shares } = minibatch;
    let scored = heads.z.score(z)?;
    let mean = |values: Tensor| (values * shares)?.sum_all();
    let kl = mean(schedule.divergence(&heads.z, &scored, inputs)?)?;
    let mut log_probability = scored.log_probability;
    let mut penalty = (&kl * schedule.kl_weight)?;
    if let Some(stops) = stops {
        // 1 − threshold replays the other choice.
        let [made, other] =
            [stops.clone(), (1.0 - stops)?].map(|choices| stop_head(&heads.stop_logits, &choices));
        let made = made?.log_probability;
        let other = other?.log_probability;
        let negative_entropy = ((made.exp()? * &made)? + (other.exp()? * &other)?)?;
        log_probability = (log_probability + made)?;
        penalty = (penalty + mean(negative_entropy)? * schedule.stop_entropy)?;
    }
    let log_ratio = (log_probability - old_log_probability)?.minimum(MAX_LOG_RATIO)?;
    let ratio = log_ratio.exp()?;
    let bounded = ratio.clamp(1.0 - clip, 1.0 + clip)?;
    let clipped = mean(minimum(&(ratio * advantages)?, &(bounded * advantages)?)?)?.neg()?;
    Ok(Losses { total: (&clipped + penalty)?, clipped, kl, log_ratio })
}

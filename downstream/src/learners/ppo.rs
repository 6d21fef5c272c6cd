//! Proximal policy optimisation over skills (Schulman et al. 2017). It lowers the mean over skills of
//!
//! −min(r A, clip(r, 1 − ε, 1 + ε) A) + w KL − c H(stop)
//!
//! where r is the ratio of the new probability of z and the stop together to the old one.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::fused::stop_head;
use zpolicy_kernels::{Adam, State, Stream, to_host};

use super::network::Network;
use super::table::Table;
use super::{Gradients, Learner, LearnerConfig, LearnerEntry, Lesson, Pace, numbers};
use crate::policy::{Heads, Inputs, Normaliser, ZPolicy};
use crate::team::Team;

pub const ENTRY: LearnerEntry = LearnerEntry {
    name: "ppo",
    pace: Pace::Shared,
    learns_to_stop: true,
    replays: false,
    defaults: "train = { episodes = 4800, validate_every = 480 }
        [learner]
        learning_rate = 0.002
        final_rate_share = 0.1
        decay_episodes = 4800
        discount = 0.6
        stop_entropy = 0.05",
    flat_defaults: r#"policy = { recurrent = false, layers = 2 }
        train.episodes = 6400
        learner = { discount = 0.9, decay_episodes = 6400, kl_target = "standard", kl_weight = 0.0 }"#,
    metrics: &["policy_loss", "kl_loss", "value_loss", "approximate_kl", "clipped_share"],
    build: |config, policy, seed| Ok(Box::new(Ppo::new(config, policy, seed, on_policy)?)),
    advisor: None,
};

const CRITIC_WIDTH: usize = 64;
const CRITIC_RATE: f64 = 0.002;
/// Keeps the exponential finite after a step that went far.
const MAX_LOG_RATIO: f32 = 20.0;

/// From each episode's values, with one more than it has skills, to its advantages and to how far
/// each value should move. It also takes λ.
pub(super) type Estimator = fn(&Lesson, &[Vec<f32>], f32) -> Result<Vec<[Vec<f32>; 2]>>;

pub(super) fn on_policy(lesson: &Lesson, values: &[Vec<f32>], lambda: f32) -> Result<Vec<[Vec<f32>; 2]>> {
    let episodes = lesson.batch.episodes.iter().zip(values);
    let advantages = episodes.map(|(episode, values)| lesson.discount.advantages(episode, values, lambda));
    Ok(advantages.map(|advantages| [advantages.clone(), advantages]).collect())
}

pub(super) struct Ppo {
    estimator: Estimator,
    config: LearnerConfig,
    seed: u64,
    adam: Adam,
    /// It predicts values in units of the size of all `returns` so far.
    critic: Network,
    returns: Normaliser,
    /// For this update: each episode's advantages and value targets, and each step's episodes.
    advantages: Vec<Vec<f32>>,
    targets: Vec<Vec<f32>>,
    minibatches: Vec<Vec<usize>>,
    /// The skills in each minibatch, over every rank.
    sizes: Vec<f64>,
}

impl Ppo {
    pub fn new(config: &LearnerConfig, policy: &ZPolicy, seed: u64, estimator: Estimator) -> Result<Self> {
        ensure!(config.batch > 1, "{} compares the episodes of a batch. Raise learner.batch", config.name);
        ensure!(
            config.batch >= config.minibatches,
            "a minibatch holds whole episodes, and {} cannot fill {}. Raise learner.batch, or lower learner.minibatches",
            config.batch,
            config.minibatches
        );
        let critic =
            Network::new("critic", [policy.input_size(), CRITIC_WIDTH, 1], seed, policy.parameters.device())?;
        let (adam, (advantages, targets, minibatches, sizes)) =
            (Adam::new(&policy.parameters)?, Default::default());
        Ok(Self {
            config: config.clone(),
            seed,
            adam,
            critic,
            returns: Normaliser::new(1),
            advantages,
            targets,
            minibatches,
            sizes,
            estimator,
        })
    }
}

impl Learner for Ppo {
    fn prepare(&mut self, lesson @ &Lesson { policy, batch, discount, team, .. }: &Lesson) -> Result<usize> {
        let returns: Vec<_> = batch.episodes.iter().flat_map(|episode| discount.returns(episode)).collect();
        self.returns.add_shared(team, returns.chunks(1));
        let (size, lambda) = (self.returns.size(), self.config.gae_lambda as f32);
        let situations = batch.episodes.iter().flat_map(|episode| {
            (0..=episode.segments.len()).map(|skills| (skills, episode.situation(skills)))
        });
        let inputs = policy.inputs(situations.collect::<Vec<_>>().into_iter())?;
        let mut values =
            to_host(&self.critic.forward(&inputs.values)?)?.into_iter().map(|value| value * size);
        let values: Vec<Vec<_>> = batch
            .episodes
            .iter()
            .map(|episode| values.by_ref().take(episode.segments.len() + 1).collect())
            .collect();
        (self.advantages, self.targets) = Default::default();
        for ([advantages, changes], values) in
            (self.estimator)(lesson, &values, lambda)?.into_iter().zip(values)
        {
            self.targets
                .push(changes.iter().zip(values).map(|(change, value)| (change + value) / size).collect());
            self.advantages.push(advantages);
        }
        standardise_by_skill(&mut self.advantages, team);

        // Every rank deals the whole batch alike, and keeps its own episodes.
        let (whole, count) = (team.batch_or(batch.episodes.len()), self.config.minibatches);
        let (mut order, own) = (Vec::from_iter(0..whole), team.share(whole));
        let mut stream = Stream::new(self.seed, "minibatches", batch.version);
        self.minibatches.clear();
        for _ in 0..self.config.epochs {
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
        team.sum(&mut self.sizes);
        Ok(self.minibatches.len())
    }

    fn gradients(
        &mut self,
        &Lesson { policy, batch, schedule, .. }: &Lesson,
        step: usize,
    ) -> Result<Gradients> {
        let (chosen, device) = (&self.minibatches[step], policy.parameters.device());
        if chosen.is_empty() {
            let nothing =
                [&policy.parameters, &self.critic.parameters].map(|network| vec![0_f32; network.count()]);
            let vectors =
                nothing.into_iter().map(|zeros| Tensor::new(zeros, device)).collect::<Result<_, _>>()?;
            return Ok(Gradients { vectors, metrics: vec![0.0; ENTRY.metrics.len()] });
        }
        let table = Table::new(chosen.iter().map(|&index| &batch.episodes[index]), device);
        let (inputs, heads) = table.replay(policy)?;
        let minibatch = Minibatch {
            z: table.vectors(|choice| &choice.z)?,
            stops: policy.config.variable_nseg.then(|| table.stops()).transpose()?,
            old_log_probability: table
                .tensor(|segment| segment.choice.log_probability + segment.choice.stop_log_probability())?
                .flatten_all()?,
            advantages: table.gather(|episode, skill| self.advantages[chosen[episode]][skill])?,
            shares: table.gather(|_, _| (self.sizes[step] as f32).recip())?,
        };
        let Losses { total, clipped, kl, log_ratio } =
            losses(&self.config, schedule.stop_entropy, &heads, &inputs, &minibatch)?;
        let errors = self.critic.forward(&inputs.values)?.squeeze(1)?
            - table.gather(|episode, skill| self.targets[chosen[episode]][skill])?;
        let value_loss = (errors?.sqr()? * &minibatch.shares)?.sum_all()?;

        let (log_ratios, share) =
            (to_host(&log_ratio)?, table.cells.iter().flatten().count() as f64 / self.sizes[step]);
        let drift = table.mean(log_ratios.iter().map(|log| log.exp_m1() - log));
        let clipped_share =
            table.mean(log_ratios.iter().map(|log| f32::from(log.exp_m1().abs() > self.config.clip as f32)));
        Ok(Gradients {
            vectors: vec![policy.parameters.gradient(&total)?, self.critic.parameters.gradient(&value_loss)?],
            metrics: [numbers([&clipped, &kl, &value_loss])?, vec![share * drift, share * clipped_share]]
                .concat(),
        })
    }

    fn apply(&mut self, lesson: &Lesson, gradients: &Gradients) -> Result<f64> {
        self.critic.step(&gradients.vectors[1], CRITIC_RATE)?;
        self.adam.step(&lesson.policy.parameters, &gradients.vectors[0], lesson.schedule.adam)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.nest("adam", self.adam.save()?);
        state.nest("critic", self.critic.save()?);
        state.nest("returns", self.returns.save()?);
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.adam.load(&state.part("adam"))?;
        self.critic.load(&state.part("critic"))?;
        self.returns.load(&state.part("returns"))
    }
}

/// Centres and scales each skill's advantages across episodes, so that an approach is learned as
/// fast as a lift, whose rewards are far larger. A skill that one episode alone reached gets 0.
fn standardise_by_skill(advantages: &mut [Vec<f32>], team: &Team) {
    let skills = advantages.iter().map(Vec::len).max().unwrap_or(0);
    let means = |term: &dyn Fn(usize, f32) -> f32| {
        let total = |skill: usize| {
            let terms = advantages.iter().filter_map(|episode| Some(term(skill, *episode.get(skill)?)));
            [terms.clone().sum(), terms.count() as f32]
        };
        Vec::from_iter(
            team.sum_by_skill((0..skills).map(total).collect()).into_iter().map(|[sum, count]| sum / count),
        )
    };
    let centres = means(&|_, value| value);
    let variances = means(&|skill, value| (value - centres[skill]).powi(2));
    for (skill, value) in advantages.iter_mut().flat_map(|episode| episode.iter_mut().enumerate()) {
        *value = (*value - centres[skill]) / variances[skill].sqrt().max(1e-6);
    }
}

/// Each has a row for every cell of a table.
pub(super) struct Minibatch {
    pub z: Tensor,
    /// From [`Table::stops`], if the stop head is in use.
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
    config: &LearnerConfig,
    stop_entropy: f64,
    heads: &Heads,
    inputs: &Inputs,
    minibatch: &Minibatch,
) -> Result<Losses> {
    let Minibatch { z, stops, old_log_probability, advantages, shares } = minibatch;
    let (scored, mean) = (heads.z.score(z)?, |values: Tensor| (values * shares)?.sum_all());
    let kl = mean(config.divergence(&heads.z, &scored, inputs)?)?;
    let (mut log_probability, mut penalty) = (scored.log_probability, (&kl * config.kl_weight)?);
    if let Some(stops) = stops {
        // 1 − threshold replays the other choice.
        let [made, other] =
            [stops.clone(), (1.0 - stops)?].map(|choices| stop_head(&heads.stop_logits, &choices));
        let (made, other) = (made?.log_probability, other?.log_probability);
        let negative_entropy = ((made.exp()? * &made)? + (other.exp()? * &other)?)?;
        (log_probability, penalty) =
            ((log_probability + made)?, (penalty + mean(negative_entropy)? * stop_entropy)?);
    }
    let log_ratio = (log_probability - old_log_probability)?.minimum(MAX_LOG_RATIO)?;
    let ratio = log_ratio.exp()?;
    let bounded = ratio.clamp(1.0 - config.clip, 1.0 + config.clip)?;
    let clipped = mean((ratio * advantages)?.minimum(&(bounded * advantages)?)?)?.neg()?;
    Ok(Losses { total: (&clipped + penalty)?, clipped, kl, log_ratio })
}

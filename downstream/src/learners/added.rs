//! Learners that other programs add. Each only weighs skills, so it needs none of our tensors.

use std::sync::{PoisonError, RwLock};

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::{Adam, State, to_host};

use super::table::Table;
use super::{Gradients, LearnerConfig, LearnerEntry, Lesson, find_learner};
use crate::policy::ZPolicy;

/// A learning rule for the z-policy.
///
/// Each batch gets `learner.epochs` steps of Adam. A step raises the mean over skills of
/// weight × log p(z), less `learner.kl_weight` × the KL divergence. Policy gradients, clipped
/// ratios and weighted regression all have this form.
pub trait Learner {
    /// One weight for each skill of each episode. `step` counts the steps on this batch from 0.
    fn weigh(&mut self, episodes: &[Episode], step: usize) -> Result<Vec<Vec<f32>>>;

    /// All that later batches depend on. Checkpoints hold it, so that a run resumes exactly.
    fn save(&self) -> Vec<f64> {
        Vec::new()
    }

    /// Takes what [`Self::save`] returned, unless that was empty.
    fn load(&mut self, _saved: &[f64]) -> Result<()> {
        Ok(())
    }
}

/// One episode of training.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Episode {
    pub skills: Vec<Skill>,
    pub success: bool,
    /// Whether a limit of time or of skills ended it.
    pub is_cut_short: bool,
    pub last_observation: Vec<f32>,
}

/// One skill as it ran.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skill {
    /// At its start, and not normalised.
    pub observation: Vec<f32>,
    pub z: Vec<f32>,
    /// Control steps.
    pub steps: usize,
    /// The sum over those, under `learner.discount_inside`.
    pub reward: f32,
    /// What a reward after it is worth, by `learner.discount`.
    pub discount: f32,
    /// z's probability now, over its probability when it was chosen.
    pub ratio: f32,
}

/// Takes the run's seed.
type Maker = Box<dyn Fn(u64) -> Box<dyn Learner> + Send + Sync>;

static ADDED: RwLock<Vec<&'static (LearnerEntry, Maker)>> = RwLock::new(Vec::new());

fn all() -> Vec<&'static (LearnerEntry, Maker)> {
    ADDED.read().unwrap_or_else(PoisonError::into_inner).clone()
}

pub(super) fn entries() -> impl Iterator<Item = &'static LearnerEntry> {
    all().into_iter().map(|(entry, _)| entry)
}

pub fn add(name: &'static str, defaults: &'static str, maker: Maker) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    ensure!(
        !name.is_empty() && name.chars().all(is_plain) && find_learner(name).is_err(),
        "the learner name `{name}` is taken, or holds more than small letters, digits and -. Choose another"
    );
    let entry = LearnerEntry {
        name,
        pace: super::Pace::InTurn,
        learns_to_stop: false,
        replays: false,
        defaults,
        flat_defaults: "",
        metrics: &["policy_loss", "kl_loss"],
        build: |config, policy, seed| Ok(Box::new(Weighted::new(config, policy, seed)?)),
        advisor: None,
    };
    ADDED.write().unwrap_or_else(PoisonError::into_inner).push(Box::leak(Box::new((entry, maker))));
    Ok(())
}

struct Weighted {
    config: LearnerConfig,
    rule: Box<dyn Learner>,
    adam: Adam,
}

impl Weighted {
    fn new(config: &LearnerConfig, policy: &ZPolicy, seed: u64) -> Result<Self> {
        let (_, make) =
            all().into_iter().find(|(entry, _)| entry.name == config.name).context("it was not added")?;
        Ok(Self { config: config.clone(), rule: make(seed), adam: Adam::new(&policy.parameters)? })
    }

    /// `log_probabilities` is [skills × episodes], under the present weights.
    fn show(&Lesson { batch, discount, .. }: &Lesson, log_probabilities: &[f32]) -> Vec<Episode> {
        let shown = |(index, episode): (usize, &crate::Episode)| {
            let now = log_probabilities[index..].iter().step_by(batch.episodes.len());
            let skills = episode.segments.iter().zip(now).map(|(segment, now)| Skill {
                observation: segment.situation.observation.clone(),
                z: segment.choice.z.clone(),
                steps: segment.steps,
                reward: segment.reward,
                discount: discount.over(segment),
                ratio: (now - segment.choice.log_probability).exp(),
            });
            Episode {
                skills: skills.collect(),
                success: episode.success,
                is_cut_short: episode.ending.is_limit(),
                last_observation: episode.last.observation.clone(),
            }
        };
        batch.episodes.iter().enumerate().map(shown).collect()
    }
}

impl super::Learner for Weighted {
    fn prepare(&mut self, _: &Lesson) -> Result<usize> {
        Ok(self.config.epochs)
    }

    fn gradients(
        &mut self,
        lesson @ &Lesson { policy, batch, .. }: &Lesson,
        step: usize,
    ) -> Result<Gradients> {
        let table = Table::new(&batch.episodes, policy.parameters.device());
        let (inputs, heads) = table.replay(policy)?;
        let z = heads.z.score(&table.vectors(|choice| &choice.z)?)?;
        let weights = self.rule.weigh(&Self::show(lesson, &to_host(&z.log_probability)?), step)?;
        ensure!(
            weights.iter().map(Vec::len).eq(batch.episodes.iter().map(|episode| episode.segments.len())),
            "{} must give one weight for each skill of each episode",
            self.config.name
        );
        let (weights, shares) = (table.gather(|episode, skill| -weights[episode][skill])?, table.shares()?);
        let surprise = ((&z.log_probability * weights)? * &shares)?.sum_all()?;
        let kl = (self.config.divergence(&heads.z, &z, &inputs)? * shares)?.sum_all()?;
        let loss = (&surprise + (&kl * self.config.kl_weight)?)?;
        Ok(Gradients {
            metrics: super::numbers([&surprise, &kl])?,
            vectors: vec![policy.parameters.gradient(&loss)?],
        })
    }

    fn apply(&mut self, &Lesson { policy, schedule, .. }: &Lesson, gradients: &Gradients) -> Result<f64> {
        self.adam.step(&policy.parameters, &gradients.vectors[0], schedule.adam)
    }

    fn save(&self) -> Result<State> {
        let (mut state, own) = (State::default(), self.rule.save());
        state.nest("adam", self.adam.save()?);
        if !own.is_empty() {
            state.put_numbers("own", &own)?;
        }
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.adam.load(&state.part("adam"))?;
        state.0.get("own").map_or(Ok(()), |own| self.rule.load(&own.to_vec1()?))
    }
}

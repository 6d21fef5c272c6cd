//! Learners that other programs add. Each only weighs skills, so it needs none of our tensors.

use std::sync::{PoisonError, RwLock};

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::{Adam, Scalar, State, Stateful, to_host};
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerEntry};
use crate::batches::PaddedBatch;
use crate::update::{self, Gradients, UpdateContext};

/// A learning rule for the z-policy.
///
/// Each batch gets `learner.epochs` steps of Adam. A step raises the mean over skills of
/// weight × log p(z), less `learner.kl_weight` × the KL divergence. Policy gradients, clipped
/// ratios and weighted regression all have this form. With `policy.variable_nseg`, p is that of z and the stop together.
pub trait Learner {
    /// One weight for each skill of each episode. `step` counts the steps on this batch from 0.
    fn weigh(&mut self, episodes: &[EpisodeView], step: usize) -> Result<Vec<Vec<f32>>>;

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
pub struct EpisodeView {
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
    /// The observation's vectors at its start, not normalised.
    pub observation: Vec<f32>,
    pub z: Vec<f32>,
    /// The control steps that it took.
    pub steps: usize,
    /// The sum of their rewards, under `learner.discount_inside`.
    pub reward: f32,
    /// The discount on rewards that follow this skill, by `learner.discount`.
    pub discount: f32,
    /// z's probability now, over its probability when it was chosen.
    pub ratio: f32,
}

/// Builds a learner from the run's seed.
type Maker = Box<dyn Fn(u64) -> Box<dyn Learner> + Send + Sync>;

static ADDED: RwLock<Vec<&'static (LearnerEntry, Maker)>> = RwLock::new(Vec::new());

fn all() -> Vec<&'static (LearnerEntry, Maker)> {
    ADDED.read().unwrap_or_else(PoisonError::into_inner).clone()
}

pub(super) fn entries() -> impl Iterator<Item = &'static LearnerEntry> {
    all().into_iter().map(|(entry, _)| entry)
}

/// `name` must be no other learner's.
pub fn add(name: &'static str, words: &'static str, maker: Maker) {
    let entry = LearnerEntry {
        settings: keys_of::<Settings>,
        words,
        ..LearnerEntry::new(name, &["policy_loss", "kl_loss"], build)
    };
    ADDED.write().unwrap_or_else(PoisonError::into_inner).push(Box::leak(Box::new((entry, maker))));
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    epochs: usize,
}

struct Weighted {
    name: &'static str,
    epochs: usize,
    rule: Box<dyn Learner>,
    adam: Adam,
}

fn build(Build { name, own, policy, seed, .. }: Build) -> Result<Box<dyn update::Learner>> {
    let (entry, make) =
        all().into_iter().find(|(entry, _)| entry.name == name).context("it was not added")?;
    let Settings { epochs } = own.read()?;
    let adam = Adam::new(&policy.parameters)?;
    Ok(Box::new(Weighted { name: entry.name, epochs, rule: make(seed), adam }))
}

impl Weighted {
    /// `log_probabilities` is [skills × episodes], under the present weights.
    fn show(
        &UpdateContext { batch, discount, .. }: &UpdateContext,
        log_probabilities: &[f32],
    ) -> Vec<EpisodeView> {
        let shown = |(index, episode): (usize, &crate::episode::Episode)| {
            let now = log_probabilities[index..].iter().step_by(batch.episodes.len());
            let skills = episode.segments.iter().zip(now).map(|(segment, now)| Skill {
                observation: segment.observation.vector.clone(),
                z: segment.choice.z.clone(),
                steps: segment.steps,
                reward: segment.reward,
                discount: discount.for_steps(segment.steps),
                ratio: (now - segment.choice.log_probability).exp(),
            });
            EpisodeView {
                skills: skills.collect(),
                success: episode.success,
                is_cut_short: episode.ending.is_truncated(),
                last_observation: episode.last.vector.clone(),
            }
        };
        batch.episodes.iter().enumerate().map(shown).collect()
    }
}

impl update::Learner for Weighted {
    fn prepare(&mut self, _: &UpdateContext) -> Result<usize> {
        Ok(self.epochs)
    }

    fn gradients(
        &mut self,
        context @ &UpdateContext { policy, batch, .. }: &UpdateContext,
        step: usize,
    ) -> Result<Gradients> {
        let padded = PaddedBatch::new(&batch.episodes, policy.device());
        let (inputs, heads) = padded.forward(policy, Some(&mut context.augmenting(step)))?;
        let z = heads.z.score(&padded.vectors(|choice| &choice.z)?)?;
        let weights = self.rule.weigh(&Self::show(context, &to_host(&z.log_probability)?), step)?;
        ensure!(
            weights.iter().map(Vec::len).eq(batch.episodes.iter().map(|episode| episode.segments.len())),
            "{} must give one weight for each skill of each episode",
            self.name
        );
        let weights = padded.per_cell(|episode, skill| -weights[episode][skill])?;
        let shares = padded.mean_weights()?;
        let log_probability = padded.with_stops(&z.log_probability, policy, &heads)?;
        let surprise = ((log_probability * weights)? * &shares)?.sum_all()?;
        let kl = (context.schedule.divergence(&heads.z, &z, &inputs)? * shares)?.sum_all()?;
        let loss = (&surprise + (&kl * context.schedule.kl_weight)?)?;
        context.policy_gradients(&loss, &[("policy_loss", &surprise), ("kl_loss", &kl)])
    }

    fn apply(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<Scalar> {
        context.step_policy(&mut self.adam, gradients)
    }
}

impl Stateful for Weighted {
    fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        self.adam.save_as(&format!("{name}.adam"), state)?;
        let own = self.rule.save();
        if own.is_empty() { Ok(()) } else { own.save_as(&format!("{name}.own"), state) }
    }

    fn load_from(&mut self, name: &str, state: &State) -> Result<()> {
        self.adam.load_from(&format!("{name}.adam"), state)?;
        state.0.get(&format!("{name}.own")).map_or(Ok(()), |own| self.rule.load(&own.to_vec1()?))
    }
}

//! What the learners of Q share: replayed skills, whose rewards come out in units of the size of the returns, the
//! policy's optimiser, and the training of the stop head.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use itertools::chain;
use zpolicy_kernels::{Adam, Scalar, Stateful, Stream, stateful};

use super::stopping::Stopping;
use super::{Gradients, Learner, OffPolicyConfig, UpdateContext};
use crate::batches::{Drawing, Drawn, Hindsight, ReplayBuffer, TransitionBatch};
use crate::policy::{Normaliser, ZPolicy};

/// The losses and the critics of one learner of Q.
pub trait QRule: Stateful {
    /// Returns one step's gradients, and the targets [rows] of Q.
    fn gradients(
        &self,
        context: &UpdateContext,
        batch: &TransitionBatch,
        stream: &mut Stream,
    ) -> Result<(Gradients, Tensor)>;

    /// Steps all but the policy, which has just taken its step.
    fn step(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<()>;
}

pub struct OffPolicy {
    rule: Box<dyn QRule>,
    adam: Adam,
    replay: ReplayBuffer,
    returns: Normaliser,
    stopping: Option<Stopping>,
    config: OffPolicyConfig,
}

stateful!(OffPolicy, own => {
    "": *own.rule,
    "adam": own.adam,
    "replay": own.replay,
    "returns": own.returns,
    "stopping": own.stopping,
});

impl OffPolicy {
    pub fn around(
        rule: impl QRule + 'static,
        config: OffPolicyConfig,
        policy: &ZPolicy,
        seed: u64,
    ) -> Result<Box<dyn Learner>> {
        let mut replay = ReplayBuffer::new(config.replay);
        replay.hindsight =
            Hindsight::new(policy.space.goals.as_ref(), config.hindsight, config.hindsight_skills);
        ensure!(
            !(policy.remembers() && replay.hindsight.as_ref().is_some_and(|own| own.space.is_whole())),
            "each replayed skill gets a whole goal of its own, so the policy cannot remember. Set policy.recurrent=false and policy.memory=none"
        );
        Ok(Box::new(Self {
            rule: Box::new(rule),
            adam: Adam::new(&policy.parameters)?,
            replay,
            returns: Normaliser::new(1),
            stopping: policy
                .config
                .variable_nseg
                .then(|| Stopping::new(&config, policy, seed))
                .transpose()?,
            config,
        }))
    }

    /// A policy that remembers gets all the skills of each episode that is drawn, and any other gets one.
    fn sample(
        &self,
        &UpdateContext { policy, discount, .. }: &UpdateContext,
        stream: &mut Stream,
    ) -> Result<TransitionBatch> {
        let drawing = Drawing {
            whole_episodes: policy.remembers(),
            scale: self.config.reward_scale.unwrap_or(self.returns.root_mean_square()),
            ..self.replay.drawing(self.config.n_step, discount)
        };
        let Drawn { rows, for_policy, .. } = self.replay.draw(drawing, stream);
        let mut batch = TransitionBatch::new(&rows, policy, stream)?;
        if !for_policy.is_empty() {
            batch.for_policy =
                Some(policy.encode(for_policy.iter().map(|(skills, seen)| (*skills, seen)), None)?);
        }
        Ok(batch)
    }
}

impl Learner for OffPolicy {
    fn prepare(&mut self, &UpdateContext { batch, discount, group, .. }: &UpdateContext) -> Result<usize> {
        let Self { replay, returns, .. } = self;
        let is_early = returns.is_empty() && batch.episodes.is_empty();
        let mut count =
            |episode: &_| discount.returns(episode).chunks(1).for_each(|value| returns.add(value));
        // Before the first episode has ended, there are only these returns to go by.
        if is_early {
            chain(replay.demonstrations.episodes(), replay.running.episodes())
                .for_each(|episode| count(&episode.to_episode()));
        }
        batch.episodes.iter().for_each(count);
        replay.add(&batch.episodes);
        Ok(replay.config.steps_for(&batch.episodes, group))
    }

    fn gradients(&mut self, context: &UpdateContext, step: usize) -> Result<Gradients> {
        let stream = &mut context.stream(&format!("replay {step}"));
        let mut batch = self.sample(context, stream)?;
        let Some(stopping) = &self.stopping else {
            return Ok(self.rule.gradients(context, &batch, stream)?.0);
        };
        stopping.credit(&mut batch, context.policy)?;
        let (gradients, targets) = self.rule.gradients(context, &batch, stream)?;
        gradients.plus(stopping.gradients(context, &batch, &targets)?)
    }

    fn apply(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<Scalar> {
        let norm = context.step_policy(&mut self.adam, gradients)?;
        self.rule.step(context, gradients)?;
        self.stopping.iter_mut().try_for_each(|stopping| stopping.step(gradients))?;
        Ok(norm)
    }

    fn replay(&mut self) -> Option<&mut ReplayBuffer> {
        Some(&mut self.replay)
    }
}

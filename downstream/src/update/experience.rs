//! What an off-policy learner learns from: replayed skills, whose rewards come out in units of the size of the returns.

use anyhow::Result;
use zpolicy_kernels::Stream;

use super::stopping::Stopping;
use super::{OffPolicyConfig, UpdateContext};
use crate::batches::{Hindsight, ReplayBuffer, Sampled, TransitionBatch};
use crate::policy::{Normaliser, ZPolicy};

pub struct Experience {
    pub replay: ReplayBuffer,
    pub returns: Normaliser,
    pub stopping: Stopping,
    n_step: usize,
    reward_scale: Option<f32>,
}

impl Experience {
    pub fn new(config: &OffPolicyConfig, policy: &ZPolicy, seed: u64) -> Result<Self> {
        let &OffPolicyConfig { replay, n_step, reward_scale, hindsight: share, hindsight_skills, .. } =
            config;
        let mut replay = ReplayBuffer::new(replay);
        let reach = hindsight_skills.unwrap_or(usize::MAX);
        replay.hindsight =
            policy.space.goals.clone().filter(|_| share > 0.0).map(|space| Hindsight { space, share, reach });
        let stopping = Stopping::new(config, policy, seed)?;
        Ok(Self { replay, returns: Normaliser::new(1), stopping, n_step, reward_scale })
    }

    /// Takes in the new episodes, and returns how many gradient steps are due.
    pub fn add(&mut self, &UpdateContext { batch, discount, .. }: &UpdateContext) -> usize {
        // Before the first episode has ended, there are only these returns to go by.
        let is_early = self.returns.is_empty() && batch.episodes.is_empty();
        let early = self
            .replay
            .demonstrations
            .episodes()
            .chain(self.replay.running.episodes())
            .take_while(|_| is_early);
        let early = early.flat_map(|episode| discount.returns(&episode.to_episode()));
        let returns = early.chain(batch.episodes.iter().flat_map(|episode| discount.returns(episode)));
        returns.for_each(|value| self.returns.add(&[value]));
        self.replay.add(&batch.episodes);
        self.replay.config.gradient_steps
    }

    /// A policy that remembers gets all the skills of each episode that is drawn, and any other gets one.
    pub fn sample(
        &self,
        &UpdateContext { policy, discount, .. }: &UpdateContext,
        stream: &mut Stream,
    ) -> Result<TransitionBatch> {
        let scale = self.reward_scale.unwrap_or(self.returns.root_mean_square());
        let hindsight = self.replay.hindsight.as_ref();
        let mut rows = Vec::with_capacity(self.replay.config.replay_batch);
        while rows.len() < self.replay.config.replay_batch {
            let draw = |stream: &mut Stream| self.replay.sample_skill(rows.len(), stream);
            let (episode, drawn, goal) = match hindsight {
                Some(hindsight) => hindsight.draw(draw, stream),
                None => {
                    let (episode, drawn) = draw(stream);
                    (episode, drawn, &[][..])
                }
            };
            let skills = if policy.remembers() { 0..episode.skills() } else { drawn..drawn + 1 };
            rows.extend(skills.map(|skill| match hindsight {
                Some(hindsight) => hindsight.aim((episode, skill), goal, self.n_step, discount),
                None => Sampled::new((episode, skill), self.n_step, discount, scale),
            }));
        }
        self.stopping.credit(TransitionBatch::new(&rows, policy, stream)?, policy)
    }
}

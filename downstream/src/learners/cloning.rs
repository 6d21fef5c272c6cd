//! Three learners that fit the policy to an advisor's choices, and differ only in who advises and acts.
//!
//! - Behaviour cloning: the scripted expert acts.
//! - DAgger (Ross et al. 2011): the policy takes over, and the expert labels where it goes.
//! - The planner: the best of many imagined skills acts, and the next search starts from what was learned.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::fused::{Gaussian, UNIT_VARIANCE};
use zpolicy_kernels::{Adam, State, Stream};

use super::replay::Replay;
use super::table::Table;
use super::{Gradients, Learner, LearnerConfig, LearnerEntry, Lesson, numbers};
use crate::advisors::{Expert, Search};

pub const BC: LearnerEntry = LearnerEntry {
    name: "bc",
    pace: super::Pace::InTurn,
    learns_to_stop: false,
    replays: true,
    defaults: "train = { episodes = 960, validate_every = 160, checkpoint_seconds = 30 }
        learner = { batch = 16, learning_rate = 0.003, decay_episodes = 960, exploration = 0.1, final_exploration = 0.1 }",
    flat_defaults: r#"learner = { kl_target = "standard", replay_batch = 512 }"#,
    metrics: &["loss", "label_error"],
    build: |config, policy, seed| {
        let (adam, replay) = (Adam::new(&policy.parameters)?, Replay::new(config));
        Ok(Box::new(Cloning { config: config.clone(), seed, adam, replay }))
    },
    advisor: Some(|_, _, _, seed| Box::new(Expert { share: 1.0, seed })),
};

pub const DAGGER: LearnerEntry = LearnerEntry {
    name: "dagger",
    advisor: Some(|_, _, schedule, seed| {
        Box::new(Expert { share: 1.0 - schedule.progress / HANDOVER, seed })
    }),
    ..BC
};

pub const PLANNER: LearnerEntry = LearnerEntry {
    name: "planner",
    defaults: "train = { episodes = 800, validate_every = 80 }
        [learner]
        batch = 8
        learning_rate = 0.002
        final_rate_share = 0.2
        decay_episodes = 800
        exploration = 1.0
        final_exploration = 0.3
        discount = 0.6
        replay = 1500
        gradient_steps = 16",
    flat_defaults: r#"[learner]
        discount = 0.95
        kl_target = "standard"
        candidates = 8
        lookahead = 3
        replay = 4000
        replay_batch = 512"#,
    advisor: Some(|task, config, _, seed| Box::new(Search::new(task, config, seed))),
    ..BC
};

/// The share of the decay over which DAgger's expert hands over to the policy.
const HANDOVER: f64 = 0.25;

struct Cloning {
    config: LearnerConfig,
    seed: u64,
    adam: Adam,
    replay: Replay,
}

/// The mean of KL(N(label, σ²) ‖ policy), where σ is the schedule's exploration. The policy's
/// deviation then covers its own error and never falls below σ. Plain likelihood would let it
/// collapse on the labels that are easy, and starve the rest.
pub(super) fn loss(z: &Gaussian, labels: &Tensor, shares: &Tensor) -> Result<Tensor> {
    let spread = Tensor::full(UNIT_VARIANCE, labels.shape(), labels.device())?;
    let target = Gaussian { mean: labels.clone(), spread, scale: z.scale };
    Ok((target.divergence_from(z)? * shares)?.sum_all()?)
}

impl Learner for Cloning {
    fn prepare(&mut self, lesson: &Lesson) -> Result<usize> {
        self.replay.add(&lesson.batch.episodes);
        Ok(self.config.gradient_steps)
    }

    fn gradients(&mut self, &Lesson { policy, batch, .. }: &Lesson, step: usize) -> Result<Gradients> {
        let mut stream = Stream::new(self.seed, &format!("replay {step}"), batch.version);
        let episodes = self.replay.episodes(self.config.replay_batch, &mut stream);
        let table = Table::new(episodes, policy.parameters.device());
        let (z, labels, shares) =
            (table.replay(policy)?.1.z, table.vectors(|choice| &choice.label)?, table.shares()?);
        let loss = loss(&z, &labels, &shares)?;
        let error = ((z.mean.detach() - labels)?.sqr()?.mean(1)? * shares)?.sum_all()?.sqrt()?;
        Ok(Gradients {
            metrics: numbers([&loss, &error])?,
            vectors: vec![policy.parameters.gradient(&loss)?],
        })
    }

    fn apply(&mut self, &Lesson { policy, schedule, .. }: &Lesson, gradients: &Gradients) -> Result<f64> {
        self.adam.step(&policy.parameters, &gradients.vectors[0], schedule.adam)
    }

    fn replay(&mut self) -> Option<&mut Replay> {
        Some(&mut self.replay)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.nest("adam", self.adam.save()?);
        state.nest("replay", self.replay.save()?);
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.adam.load(&state.part("adam"))?;
        self.replay.load(&state.part("replay"))
    }
}

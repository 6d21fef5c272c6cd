//! The whole state of training, and the step that advances it. No file or signal reaches here.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use zpolicy_kernels::State;
use zpolicy_sim::{Placement, Split, Task};
use zpolicy_skills::{MotionPlanner, Skills, SkillsConfig};

use crate::agents::{Agent, Draws, SkilledAgent};
use crate::demonstrations::robot;
use crate::episode::{Batch, Episode};
use crate::evaluation::{Score, Tally, run_episodes};
use crate::learners::{Learner, LearnerConfig, find_learner};
use crate::policy::{PolicyConfig, ZPolicy};
use crate::rollout::Rollouts;

/// Bounds the memory of an update.
const MAX_BATCH_SKILLS: usize = 500_000;

pub struct Setup<'a> {
    pub task: &'a Arc<Task>,
    pub skills: &'a SkillsConfig,
    pub policy: &'a PolicyConfig,
    pub learner: &'a LearnerConfig,
    pub seed: u64,
}

/// Every random stream and schedule is a function of the seed and these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub updates: u64,
    pub episodes: u64,
    pub env_steps: u64,
}

pub struct Update {
    pub episodes: Vec<Episode>,
    /// In the order of [`Trainer::metric_names`].
    pub metrics: Vec<f64>,
}

pub struct Trainer {
    pub skills: Skills,
    pub rollouts: Rollouts,
    counters: Counters,
    planner: MotionPlanner,
    policy: ZPolicy,
    learner: Box<dyn Learner>,
    learner_metrics: &'static [&'static str],
    config: LearnerConfig,
    seed: u64,
}

impl Trainer {
    /// With an untrained policy, on the device that holds the skills.
    pub fn new(setup: &Setup, skills: Skills) -> Result<Self> {
        let (spec, entry) = (setup.task.spec(), find_learner(&setup.learner.name)?);
        let cells = setup.learner.batch * setup.policy.max_skills.unwrap_or(1);
        ensure!(
            cells <= MAX_BATCH_SKILLS,
            "an update holds up to {MAX_BATCH_SKILLS} skills, not {cells}. Lower learner.batch or policy.max_skills"
        );
        let planner =
            MotionPlanner::new(&skills, &robot(spec), setup.skills).context("cannot use these skills")?;
        let latent = skills.description.architecture.latent;
        let policy =
            ZPolicy::new(setup.policy, spec.observation_size(), latent, setup.seed, skills.device())?;
        let mut trainer = Self {
            learner: (entry.build)(setup.learner, &policy, setup.seed)?,
            learner_metrics: entry.metrics,
            rollouts: Rollouts::new(setup.task),
            counters: Counters::default(),
            config: setup.learner.clone(),
            seed: setup.seed,
            skills,
            planner,
            policy,
        };
        trainer.set_counters(Counters::default());
        Ok(trainer)
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    fn set_counters(&mut self, counters: Counters) {
        self.counters = counters;
        self.policy.exploration = self.config.schedule(counters.episodes).exploration as f32;
    }

    pub fn metric_names(&self) -> Vec<&'static str> {
        [self.learner_metrics, &["gradient_norm", "learning_rate"]].concat()
    }

    pub fn agent(&self, draws: Draws) -> impl Agent {
        SkilledAgent::new(&self.policy, &self.skills, &self.planner, draws)
    }

    /// Collects one batch and learns from it.
    pub fn update(&mut self) -> Result<Update> {
        let Counters { updates, episodes, env_steps } = self.counters;
        let (split, next) = (Split::Train { seed: self.seed }, episodes + self.config.batch as u64);
        let placements: Vec<_> = (episodes..next).map(|episode| Placement { split, episode }).collect();
        let mut agent =
            SkilledAgent::new(&self.policy, &self.skills, &self.planner, Draws::Sampled { seed: self.seed });
        let batch = Batch { version: updates, episodes: self.rollouts.run(&mut agent, &placements)? };

        let started = Instant::now();
        let metrics =
            self.learn(&batch).with_context(|| format!("training diverged in update {}", updates + 1))?;
        let steps: usize = batch.episodes.iter().map(Episode::steps).sum();
        self.set_counters(Counters {
            updates: updates + 1,
            episodes: next,
            env_steps: env_steps + steps as u64,
        });
        self.rollouts.time.learning += started.elapsed();
        Ok(Update { episodes: batch.episodes, metrics })
    }

    fn learn(&mut self, batch: &Batch) -> Result<Vec<f64>> {
        const FIX: &str = "Lower learner.learning_rate, or set learner.max_gradient_norm";
        ensure!(batch.version == self.counters.updates, "the batch was collected with other weights");
        let schedule = self.config.schedule(self.counters.episodes);
        let gradients = self.learner.gradients(&self.policy, batch, schedule)?;
        if let Some((name, value)) =
            self.learner_metrics.iter().zip(&gradients.metrics).find(|(_, value)| !value.is_finite())
        {
            bail!("{name} is {value}. {FIX}");
        }
        let norm = self
            .learner
            .apply(&self.policy, &gradients, schedule)
            .map_err(|error| anyhow::anyhow!("{error}. {FIX}"))?;
        self.policy.update_normaliser(&batch.episodes);
        Ok([gradients.metrics, vec![norm, schedule.learning_rate]].concat())
    }

    /// The greedy policy's score on the first `count` validation episodes. Stops if `go_on` fails.
    pub fn validate(&mut self, count: usize, go_on: impl Fn() -> Result<()>) -> Result<Score> {
        let (mut agent, mut tally) =
            (SkilledAgent::new(&self.policy, &self.skills, &self.planner, Draws::Greedy), Tally::default());
        run_episodes(&mut self.rollouts, &mut agent, Split::Val, count, |episode| {
            tally.add(&episode);
            go_on()
        })?;
        Ok(tally.score())
    }

    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.nest("policy", self.policy.save()?);
        state.nest("learner", self.learner.save()?);
        Ok(state)
    }

    /// Continues from what [`Self::save`] returned.
    pub fn load(&mut self, state: &State, counters: Counters) -> Result<()> {
        self.load_policy(state)?;
        self.set_counters(counters);
        self.learner.load(&state.part("learner"))
    }

    /// Takes only the policy's weights and its normaliser.
    pub fn load_policy(&mut self, state: &State) -> Result<()> {
        self.policy.load(&state.part("policy"))
    }
}

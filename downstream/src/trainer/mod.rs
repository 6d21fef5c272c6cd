//! The whole state of training, and the step that advances it. No file or signal reaches here.

mod collection;
mod crew;
mod curriculum;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use zpolicy_kernels::State;
use zpolicy_sim::{Split, Task};
use zpolicy_skills::demos::Demonstrations;
use zpolicy_skills::{Skills, SkillsConfig};

use crate::advisors::{Advised, Search};
use crate::agents::{Agent, Draws, Residual, SkilledAgent};
use crate::demonstrations::transitions;
use crate::episode::{Batch, Episode};
use crate::evaluation::{Score, Tally, evaluate};
use crate::hierarchy::Hierarchy;
use crate::learners::{
    Discount, Gradients, LEARNERS, Learner, LearnerConfig, LearnerEntry, Lesson, PPO, Pace, find_learner,
    learn,
};
use crate::policy::PolicyConfig;
use crate::rollout::Rollouts;
use crate::team::Team;
use collection::Collected;
use crew::Crew;
use curriculum::Curriculum;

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
    /// Those that a planner imagined are included.
    pub env_steps: u64,
}

pub struct Update {
    /// This rank's.
    pub episodes: Vec<Episode>,
    /// Of every rank's, but for those that started from a demonstration.
    pub score: Score,
    /// The means of the numbers that another simulator reported.
    pub info: BTreeMap<String, f64>,
    /// In the order of [`Trainer::metric_names`].
    pub metrics: Vec<f64>,
}

pub struct Trainer {
    pub rollouts: Rollouts,
    task: Arc<Task>,
    counters: Counters,
    hierarchy: Hierarchy,
    entry: &'static LearnerEntry,
    learner: Box<dyn Learner>,
    /// PPO over single steps, whatever trains the z-policy.
    residual_learner: Option<Box<dyn Learner>>,
    config: LearnerConfig,
    seed: u64,
    team: Team,
    /// Seconds after which this rank cuts its next collection short.
    time_allowed: Option<f64>,
    /// For an asynchronous learner.
    crew: Option<Crew>,
    curriculum: Curriculum,
}

impl Trainer {
    /// With an untrained policy, on the device that holds the skills.
    pub fn new(setup: &Setup, skills: Skills) -> Result<Self> {
        let entry = find_learner(&setup.learner.name)?;
        let cells = setup.learner.batch * setup.policy.max_skills.unwrap_or(1);
        ensure!(
            cells <= MAX_BATCH_SKILLS,
            "an update holds up to {MAX_BATCH_SKILLS} skills, not {cells}. Lower learner.batch or policy.max_skills"
        );
        check_learner(setup.learner, setup.policy, setup.task)?;
        let crew = (!entry.pace.is_exact()).then(|| Crew::new(setup, &skills)).transpose()?;
        let hierarchy = Hierarchy::new(setup, skills)?;
        let residual_learner =
            |residual: &Residual| (PPO.build)(&residual_config(setup.learner), &residual.policy, setup.seed);
        let mut trainer = Self {
            learner: (entry.build)(setup.learner, &hierarchy.policy, setup.seed)?,
            residual_learner: hierarchy.residual.as_ref().map(residual_learner).transpose()?,
            rollouts: Rollouts::new(setup.task),
            task: setup.task.clone(),
            counters: Counters::default(),
            config: setup.learner.clone(),
            seed: setup.seed,
            team: Team::default(),
            time_allowed: None,
            curriculum: Curriculum::new(setup.learner.demo_starts, setup.seed),
            crew,
            hierarchy,
            entry,
        };
        trainer.rollouts.discount = Discount::inside(setup.learner, &trainer.hierarchy.skills);
        trainer.set_counters(Counters::default());
        Ok(trainer)
    }

    /// Fills the replay buffer's share of demonstrations, and takes their states to start from.
    /// Returns any warning.
    pub fn take_demonstrations(&mut self, sources: &[Demonstrations]) -> Result<Option<&'static str>> {
        let mut warning = None;
        if let Some(replay) = self.learner.replay().filter(|_| self.config.demo_share > 0.0) {
            let episodes = transitions(
                &self.task,
                &self.hierarchy,
                sources,
                self.config.replay,
                self.rollouts.discount,
            )?;
            ensure!(!episodes.is_empty(), "no demonstration has a step to replay. Set learner.demo_share=0");
            let is_paid =
                episodes.iter().flat_map(|episode| &episode.segments).any(|skill| skill.reward > 0.0);
            warning = (self.task.has_goals() && !is_paid)
                .then_some("no demonstration meets any of task.goals, so replaying them shows no reward");
            replay.add_demonstrations(&episodes);
            self.hierarchy.policy.update_normaliser(&episodes, Team::alone());
        }
        if self.curriculum.is_in_use() {
            self.curriculum.take(&self.task, sources)?;
        }
        Ok(warning)
    }

    /// From now on it collects its share of each batch, and every rank must call [`Self::update`] alike.
    pub fn join(&mut self, ranks: Arc<dyn crate::Ranks>) -> Result<()> {
        let (name, batch, size) = (self.entry.name, self.config.batch, ranks.size());
        ensure!(
            self.entry.pace == Pace::Shared,
            "{name} runs in one process. Under MPI use reinforce or ppo"
        );
        ensure!(batch >= size, "{size} ranks cannot share {batch} episodes. Raise learner.batch");
        let most_skills = self.hierarchy.policy.config.max_skills.unwrap_or(1).max(self.task.spec().horizon);
        self.team = Team::new(ranks, batch, most_skills);
        Ok(())
    }

    pub fn task(&self) -> &Arc<Task> {
        &self.task
    }

    pub fn skills(&self) -> &Skills {
        &self.hierarchy.skills
    }

    pub fn warnings(&self) -> Vec<String> {
        self.hierarchy.warnings()
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    fn set_counters(&mut self, counters: Counters) {
        self.counters = counters;
        self.hierarchy.policy.exploration = self.config.schedule(counters.episodes).exploration as f32;
        if let Some(residual) = &mut self.hierarchy.residual {
            residual.policy.exploration =
                residual_config(&self.config).schedule(counters.episodes).exploration as f32;
        }
    }

    pub fn metric_names(&self) -> Vec<&'static str> {
        let imagined = self.entry.advisor.map(|_| "imagined_steps");
        let residual = self.residual_learner.as_ref().map(|_| "residual_size");
        self.entry
            .metrics
            .iter()
            .copied()
            .chain(["gradient_norm", "learning_rate"])
            .chain(imagined)
            .chain(self.crew.iter().flat_map(|_| crew::LAG_METRICS))
            .chain(residual)
            .chain(self.curriculum.is_in_use().then_some("demo_start_progress"))
            .collect()
    }

    /// With `plans`, it searches in copies of the simulator before each skill, as the planner does.
    pub fn agent(&self, draws: Draws, plans: bool) -> impl Agent {
        let advisor = plans.then(|| Box::new(Search::new(&self.task, &self.config, self.seed)) as _);
        Advised { agent: SkilledAgent::new(&self.hierarchy, draws), advisor }
    }

    /// Collects one batch and learns from it.
    pub fn update(&mut self) -> Result<Update> {
        let Collected { batch, imagined_steps, lags, gradients } = self.collect()?;
        let (started, Counters { updates, episodes, env_steps }) = (Instant::now(), self.counters);
        let diverged = || format!("training diverged in update {}", updates + 1);
        let mut metrics = self.teach_policy(&batch, gradients).with_context(diverged)?;
        metrics.extend(self.entry.advisor.map(|_| imagined_steps as f64).into_iter().chain(lags));
        metrics.extend(self.teach_residual(&batch).with_context(diverged)?);

        self.curriculum.advance(&batch.episodes, &self.team);
        metrics.extend(self.curriculum.is_in_use().then(|| self.curriculum.progress()));

        let tally = |counts: &dyn Fn(&Episode) -> bool| {
            let mut tally = Tally::default();
            batch.episodes.iter().filter(|episode| counts(episode)).for_each(|episode| tally.add(episode));
            tally.shared_by(&self.team)
        };
        let all = tally(&|_| true);
        let (score, info) = (all.score(), all.info());
        let unaided = self
            .curriculum
            .is_in_use()
            .then(|| tally(&|episode| !self.curriculum.chooses(episode.placement)).score());
        self.set_counters(Counters {
            updates: updates + 1,
            episodes: episodes + score.episodes as u64,
            env_steps: env_steps + imagined_steps + score.env_steps,
        });
        if let Some(crew) = &self.crew {
            crew.publish(self.save()?, self.counters);
        }
        self.rollouts.time.learning += started.elapsed();
        Ok(Update { episodes: batch.episodes, score: unaided.unwrap_or(score), info, metrics })
    }

    fn teach_policy(&mut self, batch: &Batch, given: Option<Gradients>) -> Result<Vec<f64>> {
        let (Hierarchy { policy, skills, .. }, schedule) =
            (&mut self.hierarchy, self.config.schedule(self.counters.episodes));
        let (discount, team) = (Discount::new(&self.config, skills), &self.team);
        let lesson = Lesson { policy, batch, schedule, discount, team };
        let metrics = learn(&mut *self.learner, self.entry.metrics, &lesson, given)?;
        policy.update_normaliser(&batch.episodes, team);
        Ok([metrics, vec![schedule.adam.learning_rate]].concat())
    }

    /// Returns the mean size of the corrections, as a share of the most allowed.
    fn teach_residual(&mut self, batch: &Batch) -> Result<Option<f64>> {
        let (Some(residual), Some(learner)) = (&mut self.hierarchy.residual, &mut self.residual_learner)
        else {
            return Ok(None);
        };
        let batch = &Batch {
            version: batch.version,
            episodes: batch.episodes.iter().map(Residual::own_episode).collect(),
        };
        let schedule = residual_config(&self.config).schedule(self.counters.episodes);
        let discount = Discount::new(&self.config, &self.hierarchy.skills);
        learn(
            &mut **learner,
            PPO.metrics,
            &Lesson { policy: &residual.policy, batch, schedule, discount, team: &self.team },
            None,
        )?;
        residual.policy.update_normaliser(&batch.episodes, &self.team);
        let changes =
            || batch.episodes.iter().flat_map(|episode| &episode.segments).flat_map(|step| &step.choice.z);
        Ok(Some(
            changes().map(|change| f64::from(change.tanh().abs())).sum::<f64>() / changes().count() as f64,
        ))
    }

    /// The score on the first `count` validation episodes. Stops if `go_on` fails.
    pub fn validate(&mut self, draws: Draws, count: usize, go_on: impl Fn() -> Result<()>) -> Result<Score> {
        evaluate(&mut self.rollouts, &mut SkilledAgent::new(&self.hierarchy, draws), Split::Val, count, go_on)
    }

    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.nest("policy", self.hierarchy.policy.save()?);
        state.nest("learner", self.learner.save()?);
        state.nest("curriculum", self.curriculum.save()?);
        if let (Some(residual), Some(learner)) = (&self.hierarchy.residual, &self.residual_learner) {
            state.nest("residual", residual.policy.save()?);
            state.nest("residual_learner", learner.save()?);
        }
        Ok(state)
    }

    /// Continues from what [`Self::save`] returned.
    pub fn load(&mut self, state: &State, counters: Counters) -> Result<()> {
        self.load_policy(state)?;
        self.set_counters(counters);
        self.curriculum.load(&state.part("curriculum"))?;
        self.residual_learner
            .iter_mut()
            .try_for_each(|learner| learner.load(&state.part("residual_learner")))?;
        self.learner.load(&state.part("learner"))
    }

    /// Takes only the policies' weights and normalisers. A residual that `state` lacks stays at zero.
    pub fn load_policy(&mut self, state: &State) -> Result<()> {
        let stored = state.part("residual");
        if let Some(residual) = self.hierarchy.residual.as_mut().filter(|_| !stored.0.is_empty()) {
            residual.policy.load(&stored)?;
        }
        self.hierarchy.policy.load(&state.part("policy"))
    }
}

/// Refuses a learner that cannot train this policy on this task.
pub fn check_learner(learner: &LearnerConfig, policy: &PolicyConfig, task: &Arc<Task>) -> Result<()> {
    let entry = find_learner(&learner.name)?;
    let able: Vec<_> = LEARNERS.iter().filter(|entry| entry.learns_to_stop).map(|entry| entry.name).collect();
    ensure!(
        entry.learns_to_stop || !policy.variable_nseg,
        "{} does not learn when to stop. Set policy.variable_nseg=false, or use {}",
        entry.name,
        able.join(" or ")
    );
    ensure!(
        entry.pace.is_exact() || policy.residual.is_none(),
        "{} cannot train a residual policy. Set policy.residual=none, or use ppo",
        entry.name
    );
    let advisor = entry.advisor.map(|build| build(task, learner, learner.schedule(0), 0));
    advisor
        .iter()
        .try_for_each(|advisor| advisor.check(task))
        .with_context(|| format!("cannot use {}", entry.name))
}

/// The residual shares the run's batch and the length of its decay.
fn residual_config(run: &LearnerConfig) -> LearnerConfig {
    LearnerConfig {
        name: PPO.name.to_owned(),
        batch: run.batch,
        minibatches: run.batch.min(2),
        decay_episodes: run.decay_episodes,
        epochs: 2,
        learning_rate: 5e-4,
        final_rate_share: 0.2,
        kl_weight: 0.001,
        ..LearnerConfig::default()
    }
}

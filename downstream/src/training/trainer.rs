//! Collects batches and learns from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use zpolicy_kernels::{State, Stateful, Stream};
use zpolicy_sim::{Diverged, Split, Task};
use zpolicy_skills::demos::Demonstrations;
use zpolicy_skills::{Skills, SkillsConfig};

use super::actor_pool::{ActorPool, LAG_METRICS};
use super::checks::{check_learner, replay_purpose};
use super::collection::Collected;
use super::curriculum::Curriculum;
use crate::agents::{Draws, Hierarchy, PolicyAgent, Residual};
use crate::batches::ReplayBuffer;
use crate::data::Transitions;
use crate::distributed::{ProcessGroup, Ranks};
use crate::episode::{Batch, Episode};
use crate::evaluation::{Score, Tally, evaluate};
use crate::exploration::{Curiosity, Explorer, Map};
use crate::learners::{LearnerConfig, LearnerEntry, PPO, Pace, find_learner, search};
use crate::policy::PolicyConfig;
use crate::rollout::seeing::as_seen;
use crate::rollout::{Agent, Rollouts, method};
use crate::update::{Gradients, KlTarget, Learner, Metrics, UpdateContext};

/// This limit bounds the memory of an update.
const MAX_BATCH_SKILLS: usize = 3_000_000;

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
    /// Environment steps, including those that a planner simulated.
    pub env_steps: u64,
}

pub struct Update {
    /// This rank's episodes only.
    pub episodes: Vec<Episode>,
    /// The score of every rank's episodes, but for those that started from a demonstration.
    pub score: Score,
    /// The means of the numbers that another simulator reported.
    pub info: BTreeMap<String, f64>,
    pub metrics: Metrics,
    /// The score of each member of a set that the batch had, by its name.
    pub members: Vec<(String, Score)>,
}

/// What a user should know of how the demonstrations were taken.
#[derive(Default)]
pub struct Taken {
    pub notes: Vec<String>,
    pub warning: Option<&'static str>,
}

pub struct Trainer {
    pub rollouts: Rollouts,
    pub(super) task: Arc<Task>,
    pub(super) counters: Counters,
    pub(super) hierarchy: Hierarchy,
    pub(super) entry: &'static LearnerEntry,
    pub(super) learner: Box<dyn Learner>,
    /// The residual policy's learner: PPO over single steps, whatever trains the z-policy.
    residual_learner: Option<Box<dyn Learner>>,
    pub(super) config: LearnerConfig,
    pub(super) seed: u64,
    offline_episodes: u64,
    pub(super) group: ProcessGroup,
    /// Seconds after which this rank cuts its next collection short.
    pub(super) time_allowed: Option<f64>,
    /// An asynchronous learner has them.
    pub(super) actors: Option<ActorPool>,
    pub(super) curriculum: Curriculum,
}

impl Trainer {
    /// Starts with an untrained policy, on the device that holds the skills.
    pub fn new(setup: &Setup, skills: Skills) -> Result<Self> {
        let entry = find_learner(&setup.learner.name)?;
        let cells = setup.learner.batch * setup.policy.max_skills.unwrap_or(1);
        ensure!(
            cells <= MAX_BATCH_SKILLS,
            "an update holds up to {MAX_BATCH_SKILLS} skills, not {cells}. Lower learner.batch or policy.max_skills"
        );
        check_learner(setup.learner, setup.policy, setup.task)?;
        ensure!(
            !setup.task.can().only_lockstep || skills.description.architecture.min_length.is_none(),
            "the worlds of a VectorEnv step together, so their skills need one length. Set skills.min_length=none, or task.worlds=none"
        );
        let actors = (!entry.pace.is_exact()).then(|| ActorPool::new(setup, &skills)).transpose()?;
        let task = setup.task.clone();
        let mut hierarchy = Hierarchy::new(
            &task,
            skills,
            setup.skills,
            setup.policy,
            setup.learner.kl_target == KlTarget::Prior,
            setup.seed,
        )?;
        let curiosity = Curiosity { bonus: setup.learner.curiosity, skills: setup.learner.curiosity_skills };
        hierarchy.explorer = Explorer::new(&hierarchy.policy, curiosity, setup.seed)?;
        if let Some(goals) = task.spec().goal_space().filter(|_| setup.learner.uses_hindsight()) {
            let description = &hierarchy.skills.description;
            let read = Vec::from_iter(
                description
                    .prior
                    .iter()
                    .flat_map(|prior| &prior.observations)
                    .chain(&description.architecture.observations),
            );
            ensure!(
                !task
                    .spec()
                    .observation_names()
                    .enumerate()
                    .any(|(column, name)| goals.shows_goal(column) && read.contains(&name)),
                "these skills read the desired goal, which learner.hindsight changes. Pretrain them with learner.hindsight set"
            );
        }
        let residual_learner =
            |residual: &Residual| (PPO.build)(&residual_config(setup.learner), &residual.policy, setup.seed);
        let mut trainer = Self {
            learner: (entry.build)(setup.learner, &hierarchy.policy, setup.seed)?,
            residual_learner: hierarchy.residual.as_ref().map(residual_learner).transpose()?,
            rollouts: Rollouts::new(&task),
            task,
            counters: Counters::default(),
            config: setup.learner.clone(),
            seed: setup.seed,
            offline_episodes: setup.learner.offline_episodes(),
            group: ProcessGroup::default(),
            time_allowed: None,
            curriculum: Curriculum::new(setup.learner.demo_starts, setup.seed),
            actors,
            hierarchy,
            entry,
        };
        trainer.rollouts.discount = setup.learner.discount_inside(&trainer.hierarchy.skills);
        trainer.set_counters(Counters::default());
        Ok(trainer)
    }

    /// Returns the replay buffer, if it is to hold demonstrations.
    pub(super) fn replay_of_demonstrations(&mut self) -> Option<&mut ReplayBuffer> {
        self.learner
            .replay()
            .filter(|replay| replay.config.demo_share > Some(0.0) || self.offline_episodes > 0)
    }

    /// Takes the demonstrations' states to start from, and puts all of them in the replay buffer. `go_on` hears how many
    /// are done, and of how many.
    pub fn take_demonstrations(
        &mut self,
        sources: Vec<Demonstrations>,
        go_on: &mut dyn FnMut(usize, usize) -> Result<()>,
    ) -> Result<Taken> {
        let mut taken = Taken::default();
        if self.curriculum.is_in_use() {
            taken.notes.push(self.curriculum.take(&self.task, &sources)?);
        }
        let Some(room) = self.replay_of_demonstrations().map(|replay| replay.config.replay) else {
            return Ok(taken);
        };
        let purpose = replay_purpose(&self.config)?;
        let mut transitions =
            Transitions::new(&self.task, &self.hierarchy, sources, room, self.rollouts.discount, purpose)?;
        let count = transitions.left();
        while transitions.left() > 0 {
            go_on(count - transitions.left(), count)?;
            let episodes = transitions.take_some(&self.task, &self.hierarchy)?;
            let observations = episodes.iter().flat_map(Episode::observations);
            self.hierarchy.policy.update_normaliser(observations, ProcessGroup::alone());
            if let Some(replay) = self.learner.replay() {
                episodes.iter().for_each(|episode| replay.demonstrations.add(episode));
            }
        }
        ensure!(
            self.learner.replay().is_some_and(|replay| !replay.demonstrations.is_empty()),
            "no demonstration has a step to replay. Set learner.demo_share=0"
        );
        taken.notes.push(transitions.tally.to_string());
        taken.warning = (self.task.has_goals() && !transitions.tally.is_paid)
            .then_some("no demonstration meets any of task.goals, so replaying them shows no reward");
        Ok(taken)
    }

    /// Joins a process group. Each rank then collects a share of each batch, and must call [`Self::update`].
    pub fn join(&mut self, ranks: Arc<dyn Ranks>) -> Result<()> {
        let name = self.entry.name;
        let batch = self.config.batch;
        let size = ranks.size();
        ensure!(
            self.entry.pace == Pace::Shared,
            "{name} runs in one process. Under MPI use reinforce or ppo"
        );
        ensure!(batch >= size, "{size} ranks cannot share {batch} episodes. Raise learner.batch");
        let most_skills = self.hierarchy.policy.config.max_skills.unwrap_or(1).max(self.task.spec().horizon);
        self.group = ProcessGroup::new(ranks, batch, most_skills);
        Ok(())
    }

    pub fn task(&self) -> &Arc<Task> {
        &self.task
    }

    pub fn skills(&self) -> &Skills {
        &self.hierarchy.skills
    }

    pub fn map(&self) -> Option<&Map> {
        self.hierarchy.map()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.hierarchy.warnings()
    }

    /// Whether the next update learns from the demonstrations alone.
    pub fn is_offline(&self) -> bool {
        self.counters.episodes < self.offline_episodes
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
        let imagined = self.entry.teacher.map(|_| "imagined_steps");
        let residual = self.residual_learner.as_ref().map(|_| "residual_size");
        self.entry
            .metrics
            .iter()
            .copied()
            .chain(["gradient_norm", "learning_rate"])
            .chain(BTreeSet::from_iter(self.hierarchy.policy.auxiliary_tasks().map(|task| task.metric)))
            .chain(self.hierarchy.explorer.iter().flat_map(Explorer::metric_names))
            .chain(imagined)
            .chain(self.actors.iter().flat_map(|_| LAG_METRICS))
            .chain(residual)
            .chain(self.curriculum.is_in_use().then_some("demo_start_progress"))
            .collect()
    }

    /// With `plans`, the agent searches in copies of the simulator before each skill, as the planner does.
    pub fn agent(&self, draws: Draws, plans: bool) -> Result<impl Agent> {
        let mut agent = PolicyAgent::new(&self.hierarchy, draws);
        agent.teacher = plans.then(|| search(&self.task, &self.config, self.seed)).transpose()?;
        Ok(agent)
    }

    /// Collects one batch and learns from it.
    pub fn update(&mut self) -> Result<Update> {
        let Collected { batch, imagined_steps, failed_edges, lags, gradients } = self.collect()?;
        let started = Instant::now();
        let Counters { updates, episodes, env_steps } = self.counters;
        let diverged = || Diverged(format!("training diverged in update {}", updates + 1));
        let mut metrics = self.update_policy(&batch, gradients).with_context(diverged)?;
        metrics.extend(self.entry.teacher.map(|_| ("imagined_steps", imagined_steps as f64)));
        metrics.extend(LAG_METRICS.into_iter().zip(lags));
        metrics
            .extend(self.update_residual(&batch).with_context(diverged)?.map(|size| ("residual_size", size)));
        if let Some(explorer) = &mut self.hierarchy.explorer {
            let stream = &mut Stream::new(self.seed, "distances", updates);
            metrics.extend(
                explorer.learn(&batch.episodes, &failed_edges, &self.group, stream).with_context(diverged)?,
            );
        }

        self.curriculum.advance(&batch.episodes, &self.group);
        metrics
            .extend(self.curriculum.is_in_use().then(|| ("demo_start_progress", self.curriculum.progress())));

        let tally = |counts: &dyn Fn(&Episode) -> bool| {
            let mut tally = Tally::default();
            batch.episodes.iter().filter(|episode| counts(episode)).for_each(|episode| tally.add(episode));
            tally.shared_by(&self.group)
        };
        let all = tally(&|_| true);
        let score = all.score();
        let info = all.info();
        let set = &self.task.spec().members;
        let of_member = |(member, name): (usize, &String)| {
            (name.clone(), tally(&|episode| set.of(episode.placement) == Some(member)).score())
        };
        let members = set.names[..set.trained]
            .iter()
            .enumerate()
            .map(of_member)
            .filter(|(_, score)| score.episodes > 0)
            .collect();
        let unaided = self
            .curriculum
            .is_in_use()
            .then(|| tally(&|episode| !self.curriculum.chooses(episode.placement)).score());
        self.set_counters(Counters {
            updates: updates + 1,
            episodes: episodes + if self.is_offline() { self.config.batch } else { score.episodes } as u64,
            env_steps: env_steps + imagined_steps + score.env_steps,
        });
        if let Some(actors) = &self.actors {
            actors.publish(self.save()?, self.counters);
        }
        self.rollouts.time.learning += started.elapsed();
        Ok(Update { episodes: batch.episodes, score: unaided.unwrap_or(score), info, metrics, members })
    }

    fn update_policy(&mut self, batch: &Batch, given: Option<Gradients>) -> Result<Metrics> {
        let (context, learner) = self.context(batch);
        let mut metrics = method::update(learner, &context, given)?;
        metrics.insert("learning_rate", context.schedule.adam.learning_rate);
        let policy = &mut self.hierarchy.policy;
        let episodes = batch.episodes.iter();
        match self.learner.replay().and_then(|replay| replay.hindsight.as_ref()) {
            // The goals that are learned from may vary far more than the task's own.
            Some(hindsight) => {
                let stream = &mut Stream::new(self.seed, "normalising", batch.version);
                let relabelled = hindsight.observations(&batch.episodes, stream);
                policy.update_normaliser(relabelled.iter(), &self.group);
            }
            None => policy.update_normaliser(episodes.flat_map(Episode::observations), &self.group),
        }
        Ok(metrics)
    }

    pub(super) fn context<'a>(&'a mut self, batch: &'a Batch) -> (UpdateContext<'a>, &'a mut dyn Learner) {
        let Self { hierarchy: Hierarchy { policy, skills, .. }, config, group, seed, .. } = self;
        let schedule = config.schedule(self.counters.episodes);
        let discount = config.discount(skills);
        (UpdateContext { policy, batch, schedule, discount, group, seed: *seed }, &mut *self.learner)
    }

    /// Returns the mean size of the corrections, as a share of the most allowed.
    fn update_residual(&mut self, batch: &Batch) -> Result<Option<f64>> {
        let (Some(residual), Some(learner)) = (&mut self.hierarchy.residual, &mut self.residual_learner)
        else {
            return Ok(None);
        };
        if batch.episodes.is_empty() {
            return Ok(None);
        }
        let batch = &Batch {
            version: batch.version,
            episodes: batch.episodes.iter().map(Residual::own_episode).collect(),
        };
        let schedule = residual_config(&self.config).schedule(self.counters.episodes);
        let policy = &residual.policy;
        let discount = self.config.discount(&self.hierarchy.skills);
        let context =
            UpdateContext { policy, batch, schedule, discount, group: &self.group, seed: self.seed };
        method::update(&mut **learner, &context, None)?;
        residual.policy.update_normaliser(batch.episodes.iter().flat_map(Episode::observations), &self.group);
        let changes =
            || batch.episodes.iter().flat_map(|episode| &episode.segments).flat_map(|step| &step.choice.z);
        Ok(Some(
            changes().map(|change| f64::from(change.tanh().abs())).sum::<f64>() / changes().count() as f64,
        ))
    }

    /// Scores the policy on the first `count` episodes of `split` of `task`, which may be a variant of its own.
    pub fn evaluate(
        &self,
        task: &Arc<Task>,
        draws: Draws,
        split: Split,
        count: usize,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<Score> {
        as_seen(task.spec(), self.skills())?;
        evaluate(&mut Rollouts::new(task), &mut PolicyAgent::new(&self.hierarchy, draws), split, count, go_on)
    }

    /// Returns the score on the first `count` validation episodes. Stops if `go_on` fails.
    pub fn validate(&mut self, draws: Draws, count: usize, go_on: impl Fn() -> Result<()>) -> Result<Score> {
        evaluate(&mut self.rollouts, &mut PolicyAgent::new(&self.hierarchy, draws), Split::Val, count, go_on)
    }

    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        self.hierarchy.policy.save_as("policy", &mut state)?;
        self.learner.save_as("learner", &mut state)?;
        self.hierarchy.explorer.iter().try_for_each(|explorer| explorer.save_as("explorer", &mut state))?;
        state.nest("curriculum", self.curriculum.save()?);
        if let (Some(residual), Some(learner)) = (&self.hierarchy.residual, &self.residual_learner) {
            residual.policy.save_as("residual", &mut state)?;
            learner.save_as("residual_learner", &mut state)?;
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
            .try_for_each(|learner| learner.load_from("residual_learner", state))?;
        self.learner.load_from("learner", state)
    }

    /// Takes only the policies' weights and normalisers, and any map. A residual or an explorer that `state` lacks stays new.
    pub fn load_policy(&mut self, state: &State) -> Result<()> {
        if let Some(residual) =
            self.hierarchy.residual.as_mut().filter(|_| !state.part("residual").0.is_empty())
        {
            residual.policy.load_from("residual", state)?;
        }
        if let Some(explorer) =
            self.hierarchy.explorer.as_mut().filter(|_| !state.part("explorer").0.is_empty())
        {
            explorer.load_from("explorer", state)?;
        }
        self.hierarchy.policy.load_from("policy", state)
    }
}

/// The residual shares the run's batch and the length of its decay.
fn residual_config(run: &LearnerConfig) -> LearnerConfig {
    let mut config = LearnerConfig {
        name: PPO.name.to_owned(),
        batch: run.batch,
        decay_episodes: run.decay_episodes,
        learning_rate: 5e-4,
        final_rate_share: 0.2,
        kl_weight: 0.001,
        ..LearnerConfig::default()
    };
    config
        .own
        .0
        .extend([("minibatches".to_owned(), run.batch.min(2).into()), ("epochs".to_owned(), 2.into())]);
    config
}

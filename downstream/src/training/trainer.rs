//! Collects batches and learns from them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use zpolicy_kernels::{State, Stream};
use zpolicy_sim::{Split, Task};
use zpolicy_skills::Skills;
use zpolicy_skills::demos::Demonstrations;

use super::Setup;
use super::actor::{Actor, in_update};
use super::actor_pool::{ActorPool, Budget, Collected};
use super::sharing::Sharing;
use super::wrappers::{Lesson, WRAPPERS, Wrapper};
use crate::agents::{Draws, Hierarchy, PolicyAgent};
use crate::data::fill_replay;
use crate::distributed::{ProcessGroup, Ranks};
use crate::episode::{Counters, Episode};
use crate::evaluation::{Score, Tally, evaluate};
use crate::learners::Pace;
use crate::python::Sampler;
use crate::rollout::method;
use crate::update::{Gradients, Learner, Metrics};

/// This limit bounds the memory of an update.
const MAX_BATCH_SKILLS: usize = 3_000_000;

#[derive(Default)]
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
    pub actor: Actor,
    wrappers: Vec<Box<dyn Wrapper>>,
    sharing: Sharing,
    /// An asynchronous learner starts them for its first update. A real robot has one, so that it waits for no update.
    actors: Option<ActorPool>,
    pub budget: Budget,
}

impl Trainer {
    /// Starts with an untrained policy, on the device that holds the skills.
    pub fn new(setup: Setup, skills: Skills) -> Result<Self> {
        let cells = setup.learner.batch * setup.policy.max_skills.unwrap_or(1);
        ensure!(
            cells <= MAX_BATCH_SKILLS,
            "an update holds up to {MAX_BATCH_SKILLS} skills, not {cells}. Lower learner.batch or policy.max_skills"
        );
        setup.check()?;
        let actor = Actor::new(setup, skills)?;
        let Actor { setup, hierarchy, .. } = &actor;
        let wrappers =
            WRAPPERS.iter().filter_map(|build| build(setup, hierarchy).transpose()).collect::<Result<_>>()?;
        ensure!(
            !(setup.learner.uses_hindsight() && hierarchy.skills_read_goal()),
            "these skills read the desired goal, which learner.hindsight changes. Pretrain them with learner.hindsight set"
        );
        Ok(Self { actor, wrappers, sharing: Sharing::default(), actors: None, budget: Budget::default() })
    }

    /// Takes the demonstrations' states to start from, and puts all of them in the replay buffer. `go_on` hears how many
    /// are done, and of how many.
    pub fn take_demonstrations(
        &mut self,
        sources: Vec<Demonstrations>,
        go_on: &mut dyn FnMut(usize, usize) -> Result<()>,
    ) -> Result<Taken> {
        let mut taken = Taken::default();
        let Actor { setup, hierarchy, learner, rollouts, reward, curriculum, .. } = &mut self.actor;
        if curriculum.is_in_use() {
            taken.notes.push(curriculum.take(&setup.task, &sources)?);
        }
        let Some(replay) = learner.replay().filter(|_| setup.learner.replays_demonstrations()) else {
            return Ok(taken);
        };
        let purpose = setup.replay_purpose();
        let tally = fill_replay(replay, sources, &setup.task, hierarchy, rollouts.discount, purpose, go_on)?;
        ensure!(
            !replay.demonstrations.is_empty(),
            "no demonstration has a step to replay. Set learner.demo_share=0"
        );
        if let Some(reward) = reward {
            reward.pay_demonstrations(
                &mut replay.demonstrations,
                hierarchy.policy.normaliser(),
                setup.seed,
            )?;
        }
        taken.notes.push(tally.to_string());
        taken.warning = (setup.task.has_goals() && !tally.is_paid && reward.is_none())
            .then_some("no demonstration meets any of task.goals, so replaying them shows no reward");
        Ok(taken)
    }

    /// Joins a process group. Each rank then collects a share of each batch, and must call [`Self::update`].
    pub fn join(&mut self, ranks: Arc<dyn Ranks>) -> Result<()> {
        let Setup { task, policy, learner, .. } = &self.actor.setup;
        let batch = learner.batch;
        ensure!(
            batch >= ranks.size(),
            "{} ranks cannot share {batch} episodes. Raise learner.batch",
            ranks.size()
        );
        self.sharing.group =
            ProcessGroup::new(ranks, batch, policy.max_skills.unwrap_or(1).max(task.spec().horizon));
        self.sharing.is_central = learner.entry().pace != Pace::Shared;
        Ok(())
    }

    /// Gives up its replay buffer, which it must have, for Python to draw from.
    pub fn into_sampler(mut self) -> Result<Sampler> {
        let Actor { setup, hierarchy, learner, .. } = &mut self.actor;
        Ok(Sampler {
            replay: learner.replay().map(std::mem::take).unwrap_or_default(),
            reader: hierarchy.reader()?,
            normaliser: hierarchy.policy.normaliser().clone(),
            discount: setup.learner.discount(&hierarchy.skills),
            n_step: setup.learner.own.0["n_step"].as_u64().unwrap_or(1) as usize,
            latest: 0,
            stream: Stream::new(setup.seed, "replay", 0),
        })
    }

    pub fn task(&self) -> &Arc<Task> {
        &self.actor.setup.task
    }

    pub fn hierarchy(&self) -> &Hierarchy {
        &self.actor.hierarchy
    }

    pub fn counters(&self) -> Counters {
        self.actor.counters
    }

    fn collect(&mut self) -> Result<Option<Collected>> {
        let Actor { setup: Setup { task, learner, .. }, counters, .. } = &self.actor;
        if learner.entry().pace.is_exact() && (!task.can().real || learner.is_offline(*counters)) {
            return self.sharing.collect(&mut self.actor);
        }
        let actors = self
            .actors
            .take()
            .map_or_else(|| ActorPool::start(&self.actor, self.save()?, self.budget), Ok)?;
        self.actors
            .insert(actors)
            .gather(self.actor.counters.updates, self.actor.hierarchy.skills.device())
            .map(Some)
    }

    /// Collects one batch and learns from it.
    pub fn update(&mut self) -> Result<Update> {
        self.set_editor_aside(false);
        let Some(Collected { mut batch, mut metrics, gradients }) = self.collect()? else {
            return Ok(Update::default());
        };
        let started = Instant::now();
        let group = self.sharing.learners();
        let Actor { setup, hierarchy, learner, curriculum, counters, .. } = &mut self.actor;
        let mut counters = *counters;
        counters.updates += 1;
        let lesson = Lesson { setup, hierarchy, batch: &mut batch, counters, group };
        let learned = teach(&mut self.wrappers, &mut **learner, lesson, gradients);
        metrics.extend(learned.map_err(|error| in_update(error, counters.updates))?);
        let episodes = batch.episodes;
        if curriculum.is_in_use() {
            curriculum.advance(&episodes, group);
            metrics.insert("demo_start_progress", curriculum.progress());
        }

        let tally = |counts: &dyn Fn(&&Episode) -> bool| {
            let mut tally = Tally::default();
            episodes.iter().filter(counts).for_each(|episode| tally.add(episode));
            tally.shared_by(group)
        };
        let all = tally(&|_| true);
        let set = &setup.task.spec().members;
        let mut members = Vec::new();
        for (member, name) in set.names[..set.trained].iter().enumerate() {
            let score = tally(&|episode| set.of(episode.placement) == Some(member)).score();
            members.extend((score.episodes > 0).then(|| (name.clone(), score)));
        }
        let score = tally(&|episode| !curriculum.chooses(episode.placement)).score();

        if all.imagined_steps > 0 {
            metrics.insert("imagined_steps", all.imagined_steps as f64);
        }
        counters.episodes += all.score().episodes as u64;
        counters.env_steps += all.score().env_steps + all.imagined_steps;
        if episodes.is_empty() && learner.replay().is_some() {
            counters.offline_steps += setup.learner.steps_of_offline_update();
            // A run that began before format 4 counts these as episodes too, and its files are named by that count.
            counters.episodes += if counters.episodes > 0 { setup.learner.batch as u64 } else { 0 };
        }
        self.actor.set_counters(counters);
        if let Some(actors) = &self.actors {
            actors.publish(self.save()?, counters);
        }
        self.actor.rollouts.time.learning += started.elapsed();
        Ok(Update { episodes, score, info: all.info(), metrics, members })
    }

    /// Has the clone act in place of any editor, until the next update. Returns whether there is one.
    pub fn set_editor_aside(&mut self, is_aside: bool) -> bool {
        let editor = self.actor.hierarchy.editor.as_mut();
        editor.map(|editor| editor.is_set_aside = is_aside.into()).is_some()
    }

    /// Returns the score on the first validation episodes, for each of `counts`. Stops if `go_on` fails.
    pub fn validate<const N: usize>(
        &mut self,
        draws: Draws,
        counts: [usize; N],
        go_on: impl Fn() -> Result<()>,
    ) -> Result<[Score; N]> {
        let Actor { hierarchy, rollouts, .. } = &mut self.actor;
        evaluate(rollouts, &mut PolicyAgent::new(hierarchy, draws), Split::Val, counts, go_on)
    }

    pub fn save(&self) -> Result<State> {
        let mut state = self.actor.save()?;
        self.actor.learner.save_as("learner", &mut state)?;
        self.wrappers.iter().try_for_each(|wrapper| wrapper.save(&mut state))?;
        Ok(state)
    }

    /// Continues from what [`Self::save`] returned.
    pub fn load(&mut self, state: &State, counters: Counters) -> Result<()> {
        self.actor.load(state, counters)?;
        self.wrappers.iter_mut().try_for_each(|wrapper| wrapper.load(state))?;
        self.actor.learner.load_from("learner", state)
    }
}

/// Gives the wrappers their turns, and updates the z-policy and then its normaliser.
fn teach(
    wrappers: &mut [Box<dyn Wrapper>],
    learner: &mut dyn Learner,
    mut lesson: Lesson,
    given: Option<Gradients>,
) -> Result<Metrics> {
    let mut metrics = Metrics::new();
    // An offline update has no episodes, which is all that wrappers learn from.
    if !lesson.batch.episodes.is_empty() {
        if lesson.setup.learner.reward.is_some() {
            let episodes = &lesson.batch.episodes;
            let bonuses =
                episodes.iter().flat_map(|episode| &episode.segments).map(|skill| f64::from(skill.bonus));
            metrics.insert("reward_bonus", bonuses.sum::<f64>() / episodes.len() as f64);
        }
        for wrapper in wrappers {
            metrics.extend(wrapper.learn(&mut lesson)?);
        }
    }
    let context = lesson.context();
    metrics.extend(method::update(learner, &context, given)?);
    if !learner.has_own_optimiser() {
        metrics.insert("learning_rate", context.schedule.adam.learning_rate);
    }
    let Lesson { setup, hierarchy: Hierarchy { policy, .. }, batch, group, .. } = lesson;
    match learner.replay().and_then(|replay| replay.hindsight.as_ref()) {
        // The goals that are learned from may vary far more than the task's own.
        Some(hindsight) => {
            let stream = &mut Stream::new(setup.seed, "normalising", batch.version);
            policy.update_normaliser(hindsight.observations(&batch.episodes, stream).iter(), group);
        }
        None => policy.update_normaliser(batch.episodes.iter().flat_map(Episode::observations), group),
    }
    Ok(metrics)
}

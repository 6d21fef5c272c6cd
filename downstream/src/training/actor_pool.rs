//! Actors that collect while the learner updates. Each has a thread of its own, takes the latest weights before each
//! round of episodes, and waits for nobody.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use candle_core::Device;
use zpolicy_kernels::{State, TensorFile};
use zpolicy_sim::{Task, halt_robots, on_one_thread, thread_count};
use zpolicy_skills::Skills;

use super::Setup;
use super::actor::Actor;
use super::wrappers::pay_curiosity;
use crate::distributed::ProcessGroup;
use crate::episode::{Batch, Counters};
use crate::learners::Pace;
use crate::update::{Gradients, Metrics, POLICY};

#[derive(Default)]
pub struct Collected {
    pub batch: Batch,
    /// Asynchronous actors give these: their lag, and any gradients that they worked out.
    pub metrics: Metrics,
    pub gradients: Option<Gradients>,
}

/// A real robot starts no episode once it has reached either count.
#[derive(Clone, Copy, Default)]
pub struct Budget {
    pub episodes: Option<u64>,
    pub env_steps: Option<u64>,
}

struct Shared {
    setup: Setup,
    skills: TensorFile,
    /// The weights' version is their count of updates.
    latest: Mutex<Arc<(State, Counters)>>,
    next_episode: AtomicU64,
    budget: Budget,
}

pub struct ActorPool {
    shared: Arc<Shared>,
    queue: Option<Receiver<Result<Collected>>>,
    actors: Vec<JoinHandle<()>>,
}

impl ActorPool {
    /// Starts a thread for each of the pool's, from the trainer's own actor and its whole `state`.
    pub fn start(own: &Actor, state: State, budget: Budget) -> Result<Self> {
        let shared = Arc::new(Shared {
            setup: own.setup.clone(),
            skills: own.hierarchy.skills.to_file()?,
            latest: Mutex::new(Arc::new((state, own.counters))),
            next_episode: own.counters.episodes.into(),
            budget,
        });
        let count = if own.setup.task.can().real { 1 } else { thread_count() };
        // An actor waits with its one delivery, which bounds the lag when the learner is the slower.
        let (sender, queue) = sync_channel(0);
        let spawn = |_| {
            let shared = shared.clone();
            let sender = sender.clone();
            std::thread::spawn(move || {
                if let Err(error) = on_one_thread(|| act(&shared, count, &sender)) {
                    let _ = sender.send(Err(error));
                }
            })
        };
        Ok(Self { actors: (0..count).map(spawn).collect(), queue: Some(queue), shared })
    }

    pub fn publish(&self, state: State, counters: Counters) {
        *self.shared.latest.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new((state, counters));
    }

    /// Returns at least a batch of episodes, from whichever actors have some first.
    pub fn gather(&self, version: u64, device: &Device) -> Result<Collected> {
        let mut episodes = Vec::new();
        // A lag counts updates, from the weights that collected an episode to those that learn from it.
        let mut lags = Vec::new();
        let mut gradients = None;
        while episodes.len() < self.shared.setup.learner.batch {
            let delivery = self.queue.iter().flatten().next().context("every actor has stopped")??;
            lags.extend(delivery.batch.episodes.iter().map(|_| (version - delivery.batch.version) as f64));
            episodes.extend(delivery.batch.episodes);
            gradients = delivery.gradients;
        }
        for vector in gradients.iter_mut().flat_map(|gradients| gradients.networks.values_mut()) {
            *vector = vector.to_device(device)?;
        }
        lags.sort_by(f64::total_cmp);
        let metrics = Metrics::from([
            ("policy_lag_min", lags[0]),
            ("policy_lag", lags.iter().sum::<f64>() / lags.len() as f64),
            ("policy_lag_max", lags[lags.len() - 1]),
        ]);
        Ok(Collected { batch: Batch { version, episodes }, metrics, gradients })
    }
}

impl Drop for ActorPool {
    fn drop(&mut self) {
        if self.shared.setup.task.can().real {
            halt_robots();
        }
        self.queue = None;
        self.actors.drain(..).for_each(|actor| _ = actor.join());
    }
}

/// Runs one actor, until nobody takes its episodes.
fn act(shared: &Shared, actors: usize, queue: &SyncSender<Result<Collected>>) -> Result<()> {
    let Setup { task, learner, .. } = &shared.setup;
    let setup = Setup { task: Task::new(task.config())?, ..shared.setup.clone() };
    let mut actor = Actor::new(setup, Skills::from_file(&shared.skills, &Device::Cpu)?)?;
    let delegated = learner.entry().pace == Pace::Delegated;
    let count = if delegated { learner.batch } else { learner.batch.div_ceil(actors) } as u64;
    let mut version = None;
    let mut done = shared.latest.lock().unwrap_or_else(PoisonError::into_inner).1;
    let Budget { episodes, env_steps } = shared.budget;
    while !task.can().real
        || episodes.is_none_or(|most| done.episodes < most)
            && env_steps.is_none_or(|most| done.env_steps < most)
    {
        let (state, counters) = &*shared.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if version.replace(counters.updates) != Some(counters.updates) {
            actor.load(state, *counters)?;
            if !learner.entry().pace.is_exact() {
                actor.learner.load_from("learner", state)?;
            }
        }
        let first = shared.next_episode.fetch_add(count, Ordering::Relaxed);
        let batch = actor.play(first..first + count, false)?;
        done.episodes += count;
        done.env_steps += batch.episodes.iter().map(|episode| episode.steps() as u64).sum::<u64>();
        let gradients = delegated.then(|| clipped_gradients(&mut actor, &batch)).transpose()?;
        if queue.send(Ok(Collected { batch, gradients, metrics: Metrics::new() })).is_err() {
            break;
        }
    }
    Ok(())
}

fn clipped_gradients(actor: &mut Actor, batch: &Batch) -> Result<Gradients> {
    // The trainer pays the bonuses again, into the episodes that it is sent.
    let mut batch = Batch { episodes: batch.episodes.clone(), ..*batch };
    pay_curiosity(&actor.setup, &actor.hierarchy, &mut batch.episodes)?;
    let context = actor.setup.context(&actor.hierarchy, &batch, actor.counters, ProcessGroup::alone());
    actor.learner.prepare(&context)?;
    let mut gradients = actor.learner.gradients(&context, 0)?;
    let norm = f64::from(gradients.networks[POLICY].sqr()?.sum_all()?.to_scalar::<f32>()?).sqrt();
    if let Some(most) = context.schedule.adam.max_norm.filter(|&most| norm > most) {
        gradients.networks.insert(POLICY, (&gradients.networks[POLICY] * (most / norm))?);
    }
    Ok(gradients)
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::to_host;
    use zpolicy_sim::TaskConfig;
    use zpolicy_skills::SkillsConfig;

    use super::*;
    use crate::{LearnerConfig, PolicyConfig};

    #[test]
    fn an_actors_gradient_counts_curiosity() -> Result<()> {
        let task =
            Task::new(&TaskConfig { name: "baxter-reach".into(), horizon: Some(8), ..Default::default() })?;
        let gradient = |curiosity| {
            let skills = Skills::none(
                task.spec().action_names().into_iter(),
                false,
                task.spec().rate_hz,
                &Device::Cpu,
            )?;
            let learner = LearnerConfig {
                name: "a3c".into(),
                batch: 4,
                curiosity,
                curiosity_skills: 0.1,
                ..Default::default()
            };
            let policy = PolicyConfig::default();
            let setup = Setup {
                task: task.clone(),
                skills: SkillsConfig::default(),
                policy,
                learner,
                seed: 0,
                ranks: 1,
            };
            let mut actor = Actor::new(setup, skills)?;
            let batch = actor.play(0..4, false)?;
            anyhow::Ok(to_host(&clipped_gradients(&mut actor, &batch)?.networks[POLICY])?)
        };
        assert!(gradient(0.0)? == gradient(0.0)? && gradient(0.0)? != gradient(1.0)?);
        Ok(())
    }
}

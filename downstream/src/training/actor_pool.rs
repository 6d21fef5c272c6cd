//! Actors that collect while the learner updates. Each is a trainer of its own on one thread, which
//! takes the latest weights before each round of episodes and waits for nobody.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use candle_core::Device;
use zpolicy_kernels::{State, TensorFile};
use zpolicy_sim::{Task, TaskConfig, on_one_thread, thread_count};
use zpolicy_skills::{Skills, SkillsConfig};

use super::collection::Collected;
use super::{Counters, Setup, Trainer};
use crate::episode::Batch;
use crate::learners::{LearnerConfig, Pace};
use crate::policy::PolicyConfig;
use crate::update::{Gradients, POLICY};

/// The lag counts updates, from the weights that collected an episode to those that learn from it.
pub const LAG_METRICS: [&str; 3] = ["policy_lag_min", "policy_lag", "policy_lag_max"];

struct Shared {
    task: TaskConfig,
    skills: (SkillsConfig, TensorFile),
    policy: PolicyConfig,
    learner: LearnerConfig,
    seed: u64,
    /// The weights' version is their count of updates.
    latest: Mutex<Arc<(State, Counters)>>,
    next_episode: AtomicU64,
}

pub struct ActorPool {
    shared: Arc<Shared>,
    queue: Option<Receiver<Result<Collected>>>,
    actors: Vec<JoinHandle<()>>,
}

impl ActorPool {
    /// Starts no thread, since most trainers are only evaluated.
    pub fn new(setup: &Setup, skills: &Skills) -> Result<Self> {
        let shared = Shared {
            task: setup.task.config().clone(),
            skills: (setup.skills.clone(), skills.to_file()?),
            policy: setup.policy.clone(),
            learner: setup.learner.clone(),
            seed: setup.seed,
            latest: Mutex::default(),
            next_episode: AtomicU64::default(),
        };
        Ok(Self { shared: Arc::new(shared), queue: None, actors: Vec::new() })
    }

    pub fn is_working(&self) -> bool {
        self.queue.is_some()
    }

    pub fn start(&mut self, state: State, counters: Counters) {
        self.publish(state, counters);
        self.shared.next_episode.store(counters.episodes, Ordering::Relaxed);
        // An actor waits with its one delivery, which bounds the lag when the learner is the slower.
        let count = thread_count();
        let (sender, queue) = sync_channel(0);
        let spawn = |_| {
            let shared = self.shared.clone();
            let sender = sender.clone();
            std::thread::spawn(move || {
                if let Err(error) = on_one_thread(|| act(&shared, count, &sender)) {
                    let _ = sender.send(Err(error));
                }
            })
        };
        (self.actors, self.queue) = ((0..count).map(spawn).collect(), Some(queue));
    }

    pub fn publish(&self, state: State, counters: Counters) {
        *self.shared.latest.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new((state, counters));
    }

    /// Returns at least a batch of episodes, from whichever actors have some first.
    pub fn gather(&self, version: u64, device: &Device) -> Result<Collected> {
        let mut episodes = Vec::new();
        let mut lags = Vec::new();
        let mut gradients = None;
        while episodes.len() < self.shared.learner.batch {
            let delivery = self.queue.iter().flatten().next().context("every actor has stopped")??;
            lags.extend(delivery.batch.episodes.iter().map(|_| (version - delivery.batch.version) as f64));
            episodes.extend(delivery.batch.episodes);
            gradients = delivery.gradients;
        }
        for vector in gradients.iter_mut().flat_map(|gradients| gradients.networks.values_mut()) {
            *vector = vector.to_device(device)?;
        }
        lags.sort_by(f64::total_cmp);
        let lags = vec![lags[0], lags.iter().sum::<f64>() / lags.len() as f64, lags[lags.len() - 1]];
        Ok(Collected { batch: Batch { version, episodes }, lags, gradients, ..Collected::default() })
    }
}

impl Drop for ActorPool {
    fn drop(&mut self) {
        self.queue = None;
        self.actors.drain(..).for_each(|actor| _ = actor.join());
    }
}

/// Runs one actor, until nobody takes its episodes.
fn act(shared: &Shared, actors: usize, queue: &SyncSender<Result<Collected>>) -> Result<()> {
    let Shared { task, skills: (skills, file), policy, learner, seed, .. } = shared;
    let setup = Setup { task: &Task::new(task)?, skills, policy, learner, seed: *seed };
    let mut trainer = Trainer::new(&setup, Skills::from_file(file, &Device::Cpu)?)?;
    let delegated = trainer.entry.pace == Pace::Delegated;
    let count = if delegated { learner.batch } else { learner.batch.div_ceil(actors) } as u64;
    let mut version = None;
    loop {
        let latest = shared.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if version.replace(latest.1.updates) != Some(latest.1.updates) {
            trainer.load(&latest.0, latest.1)?;
        }
        let first = shared.next_episode.fetch_add(count, Ordering::Relaxed);
        let mut collected = trainer.play(first..first + count)?;
        collected.gradients =
            delegated.then(|| clipped_gradients(&mut trainer, &collected.batch)).transpose()?;
        if queue.send(Ok(collected)).is_err() {
            return Ok(());
        }
    }
}

fn clipped_gradients(trainer: &mut Trainer, batch: &Batch) -> Result<Gradients> {
    let (context, learner) = trainer.context(batch);
    learner.prepare(&context)?;
    let mut gradients = learner.gradients(&context, 0)?;
    let norm = f64::from(gradients.networks[POLICY].sqr()?.sum_all()?.to_scalar::<f32>()?).sqrt();
    if let Some(most) = context.schedule.adam.max_norm.filter(|&most| norm > most) {
        gradients.networks.insert(POLICY, (&gradients.networks[POLICY] * (most / norm))?);
    }
    Ok(gradients)
}

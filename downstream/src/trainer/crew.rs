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
use crate::learners::{Discount, Gradients, LearnerConfig, Lesson, Pace};
use crate::policy::PolicyConfig;

/// In updates, from the weights that collected an episode to those that learn from it.
pub const LAG_METRICS: [&str; 3] = ["policy_lag_min", "policy_lag", "policy_lag_max"];

/// What all actors share.
struct Board {
    task: TaskConfig,
    skills: (SkillsConfig, TensorFile),
    policy: PolicyConfig,
    learner: LearnerConfig,
    seed: u64,
    /// The weights' version is their count of updates.
    latest: Mutex<Arc<(State, Counters)>>,
    next_episode: AtomicU64,
}

pub struct Crew {
    board: Arc<Board>,
    deliveries: Option<Receiver<Result<Collected>>>,
    actors: Vec<JoinHandle<()>>,
}

impl Crew {
    /// Starts no thread, since most trainers are only evaluated.
    pub fn new(setup: &Setup, skills: &Skills) -> Result<Self> {
        let board = Board {
            task: setup.task.config().clone(),
            skills: (setup.skills.clone(), skills.to_file()?),
            policy: setup.policy.clone(),
            learner: setup.learner.clone(),
            seed: setup.seed,
            latest: Mutex::default(),
            next_episode: AtomicU64::default(),
        };
        Ok(Self { board: Arc::new(board), deliveries: None, actors: Vec::new() })
    }

    pub fn is_working(&self) -> bool {
        self.deliveries.is_some()
    }

    pub fn start(&mut self, state: State, counters: Counters) {
        self.publish(state, counters);
        self.board.next_episode.store(counters.episodes, Ordering::Relaxed);
        // An actor waits with its one delivery, which bounds the lag when the learner is the slower.
        let (count, (sender, deliveries)) = (thread_count(), sync_channel(0));
        let spawn = |_| {
            let (board, sender) = (self.board.clone(), sender.clone());
            std::thread::spawn(move || {
                if let Err(error) = on_one_thread(|| act(&board, count, &sender)) {
                    let _ = sender.send(Err(error));
                }
            })
        };
        (self.actors, self.deliveries) = ((0..count).map(spawn).collect(), Some(deliveries));
    }

    pub fn publish(&self, state: State, counters: Counters) {
        *self.board.latest.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new((state, counters));
    }

    /// At least a batch of episodes, from whichever actors have some first.
    pub fn gather(&self, version: u64, device: &Device) -> Result<Collected> {
        let (mut episodes, mut lags, mut gradients) = (Vec::new(), Vec::new(), None);
        while episodes.len() < self.board.learner.batch {
            let delivery = self.deliveries.iter().flatten().next().context("every actor has stopped")??;
            lags.extend(delivery.batch.episodes.iter().map(|_| (version - delivery.batch.version) as f64));
            episodes.extend(delivery.batch.episodes);
            gradients = delivery.gradients;
        }
        for vector in gradients.iter_mut().flat_map(|gradients| &mut gradients.vectors) {
            *vector = vector.to_device(device)?;
        }
        lags.sort_by(f64::total_cmp);
        let lags = vec![lags[0], lags.iter().sum::<f64>() / lags.len() as f64, lags[lags.len() - 1]];
        Ok(Collected { batch: Batch { version, episodes }, imagined_steps: 0, lags, gradients })
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.deliveries = None;
        self.actors.drain(..).for_each(|actor| _ = actor.join());
    }
}

/// Until nobody takes its deliveries.
fn act(board: &Board, actors: usize, deliveries: &SyncSender<Result<Collected>>) -> Result<()> {
    let Board { task, skills: (skills, file), policy, learner, seed, .. } = board;
    let setup = Setup { task: &Task::new(task)?, skills, policy, learner, seed: *seed };
    let mut trainer = Trainer::new(&setup, Skills::from_file(file, &Device::Cpu)?)?;
    let delegated = trainer.entry.pace == Pace::Delegated;
    let (count, mut version) =
        (if delegated { learner.batch } else { learner.batch.div_ceil(actors) } as u64, None);
    loop {
        let latest = board.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if version.replace(latest.1.updates) != Some(latest.1.updates) {
            trainer.load(&latest.0, latest.1)?;
        }
        let first = board.next_episode.fetch_add(count, Ordering::Relaxed);
        let mut collected = trainer.play(first..first + count)?;
        collected.gradients =
            delegated.then(|| clipped_gradients(&mut trainer, &collected.batch)).transpose()?;
        if deliveries.send(Ok(collected)).is_err() {
            return Ok(());
        }
    }
}

fn clipped_gradients(trainer: &mut Trainer, batch: &Batch) -> Result<Gradients> {
    let Trainer { hierarchy, config, counters, learner, team, .. } = trainer;
    let (schedule, discount) = (config.schedule(counters.episodes), Discount::new(config, &hierarchy.skills));
    let lesson = Lesson { policy: &hierarchy.policy, batch, schedule, discount, team };
    learner.prepare(&lesson)?;
    let mut gradients = learner.gradients(&lesson, 0)?;
    let norm = f64::from(gradients.vectors[0].sqr()?.sum_all()?.to_scalar::<f32>()?).sqrt();
    if let Some(most) = config.max_gradient_norm.filter(|&most| norm > most) {
        gradients.vectors[0] = (&gradients.vectors[0] * (most / norm))?;
    }
    Ok(gradients)
}

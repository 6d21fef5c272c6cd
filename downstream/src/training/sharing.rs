//! How ranks share out the collection of a batch.
//!
//! On-policy learners keep their shares, and add up their gradients. For any other, rank 0 sends its policy before each
//! batch, and gets all the episodes. It learns alone, so its checkpoint holds the whole replay buffer.

use std::time::{Duration, Instant};

use anyhow::Result;
use zpolicy_kernels::{Format, TensorFile};

use super::actor::Actor;
use super::actor_pool::Collected;
use crate::distributed::ProcessGroup;
use crate::episode::{Batch, Ending, Episode};

const MESSAGE: Format = Format { name: "policy", version: 1 };

#[derive(Default)]
pub struct Sharing {
    pub group: ProcessGroup,
    /// Whether rank 0 alone learns.
    pub is_central: bool,
    /// Seconds after which this rank cuts its next collection short.
    time_allowed: Option<f64>,
}

impl Sharing {
    /// Returns the ranks that learn together.
    pub fn learners(&self) -> &ProcessGroup {
        if self.is_central { ProcessGroup::alone() } else { &self.group }
    }

    /// Returns the episodes that this rank is to learn from, if it learns. An offline update has none.
    pub fn collect(&mut self, actor: &mut Actor) -> Result<Option<Collected>> {
        let central = self.group.ranks.clone().filter(|_| self.is_central);
        let learns = central.as_ref().is_none_or(|ranks| ranks.rank() == 0);
        if let Some(ranks) = &central {
            let mut bytes = Vec::new();
            if learns {
                let header = serde_json::to_value(actor.counters)?;
                bytes = TensorFile { header, tensors: actor.save()? }.to_bytes(MESSAGE)?;
            }
            ranks.broadcast(&mut bytes);
            if !learns {
                let TensorFile { header, tensors } = TensorFile::from_bytes(&bytes, MESSAGE)?;
                actor.load(&tensors, serde_json::from_value(header)?)?;
            }
        }
        let mut batch = Batch { version: actor.counters.updates, episodes: Vec::new() };
        if !actor.setup.learner.is_offline(actor.counters) {
            batch = self.play_share(actor, learns)?;
            if let Some(ranks) = central {
                let own = if learns { Vec::new() } else { serde_json::to_vec(&batch.episodes)? };
                for bytes in ranks.collect(&own) {
                    batch.episodes.extend(serde_json::from_slice::<Vec<Episode>>(&bytes)?);
                }
            }
        }
        Ok(learns.then_some(Collected { batch, ..Collected::default() }))
    }

    fn play_share(&mut self, actor: &mut Actor, learns: bool) -> Result<Batch> {
        let started = Instant::now();
        let own = self.group.share(actor.setup.learner.batch);
        let first = actor.counters.episodes;
        actor.rollouts.deadline = self.time_allowed.map(|seconds| started + Duration::from_secs_f64(seconds));
        let batch = actor.play(first + own.start as u64..first + own.end as u64, learns);
        actor.rollouts.deadline = None;
        let batch = batch?;
        // The next batch gets the time by which `learner.cut_share` of the ranks would have finished this one uncut.
        // Looking one batch back needs no messages while the ranks collect.
        if let Some(share) = actor.setup.learner.cut_share.filter(|_| self.group.size() > 1) {
            let uncut = |episode: &Episode| match episode.ending {
                Ending::TimeLimit => actor.hierarchy.spec.horizon,
                _ => episode.steps(),
            };
            let due: usize = batch.episodes.iter().map(uncut).sum();
            let done: usize = batch.episodes.iter().map(Episode::steps).sum();
            let mut times =
                self.group.gather(started.elapsed().as_secs_f64() * due as f64 / done.max(1) as f64);
            times.sort_by(f64::total_cmp);
            self.time_allowed = Some(times[(share * times.len() as f64).ceil() as usize - 1]);
        }
        Ok(batch)
    }
}

//! Where an update's episodes come from: this process, its share of a group's batch, or asynchronous actors.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use zpolicy_sim::{Placement, Split};

use super::Trainer;
use crate::agents::{Draws, PolicyAgent};
use crate::episode::{Batch, Ending, Episode};
use crate::exploration::Link;
use crate::rollout::Agent;
use crate::update::Gradients;

#[derive(Default)]
pub struct Collected {
    pub batch: Batch,
    pub imagined_steps: u64,
    pub failed_edges: Vec<Link>,
    /// Asynchronous actors give the values of their lag metrics, and any gradients that they worked out.
    pub lags: Vec<f64>,
    pub gradients: Option<Gradients>,
}

impl Trainer {
    pub(super) fn collect(&mut self) -> Result<Collected> {
        if self.is_offline() {
            let batch = Batch { version: self.counters.updates, episodes: Vec::new() };
            return Ok(Collected { batch, ..Collected::default() });
        }
        if self.actors.as_ref().is_some_and(|actors| !actors.is_working()) {
            let state = self.save()?;
            self.actors.iter_mut().for_each(|actors| actors.start(state.clone(), self.counters));
        }
        if let Some(actors) = &self.actors {
            return actors.gather(self.counters.updates, self.hierarchy.skills.device());
        }
        let started = Instant::now();
        let own = self.group.share(self.config.batch);
        let first = self.counters.episodes;
        self.rollouts.deadline = self.time_allowed.map(|seconds| started + Duration::from_secs_f64(seconds));
        let collected = self.play(first + own.start as u64..first + own.end as u64);
        self.rollouts.deadline = None;
        let collected = collected?;
        self.time_allowed = self.next_allowance(started.elapsed().as_secs_f64(), &collected.batch.episodes);
        Ok(collected)
    }

    /// Runs the training episodes that have these numbers.
    pub(super) fn play(&mut self, numbers: Range<u64>) -> Result<Collected> {
        let split = Split::Train { seed: self.seed };
        let schedule = self.config.schedule(self.counters.episodes);
        let placements: Vec<_> = numbers.map(|episode| Placement { split, episode }).collect();
        let mut agent = PolicyAgent::new(&self.hierarchy, Draws::Sampled { seed: self.seed });
        agent.teacher = self
            .entry
            .teacher
            .map(|build| build(&self.task, &self.config, schedule, self.seed))
            .transpose()?;
        let starts = placements.iter().map(|&placement| self.curriculum.start(&self.task, placement));
        let starts = starts.collect::<Result<Vec<_>>>()?;
        let mut episodes = self.rollouts.run_from(
            &Vec::from_iter(starts.iter().map(Option::as_ref)),
            &mut agent,
            &placements,
        )?;
        self.hierarchy.explorer.iter().try_for_each(|explorer| explorer.add_bonuses(&mut episodes))?;
        let batch = Batch { version: self.counters.updates, episodes };
        let failed_edges = agent.navigators.iter().flat_map(|navigator| &navigator.failed).copied().collect();
        Ok(Collected { batch, imagined_steps: agent.imagined_steps(), failed_edges, ..Collected::default() })
    }

    /// Returns the time by which `learner.cut_share` of the ranks would have finished this batch uncut.
    /// Looking one batch back needs no messages while the ranks collect.
    fn next_allowance(&self, seconds: f64, episodes: &[Episode]) -> Option<f64> {
        let share = self.config.cut_share.filter(|_| self.group.size() > 1)?;
        let uncut = |episode: &Episode| match episode.ending {
            Ending::TimeLimit => self.task.spec().horizon,
            _ => episode.steps(),
        };
        let [due, done] =
            [episodes.iter().map(uncut).sum::<usize>(), episodes.iter().map(Episode::steps).sum()];
        let mut times = self.group.gather(seconds * due as f64 / done.max(1) as f64);
        times.sort_by(f64::total_cmp);
        Some(times[(share * times.len() as f64).ceil() as usize - 1])
    }
}

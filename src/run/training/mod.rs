//! The training loop, with its metrics, validations and checkpoints.

mod ending;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use zpolicy_downstream::checkpoint::{Checkpoint, Header, Retention, TrainingStatus, best};
use zpolicy_downstream::{Budget, Counters, Draws, Episode, Ranks, Trainer};
use zpolicy_plots::MetricsWriter;
use zpolicy_sim::WorkerFault;

use super::folder::{PRETRAINING, SUMMARY};
use super::rows;
use super::speed::Speedometer;
use super::summary::Summary;
use super::tracker::Tracker;
use super::writer::Writer;
use crate::config::{Config, Layer};
use crate::process::outcome;
use ending::film_policy;

/// An update cannot be saved until its validation has ended. A signal waits this long for that, and
/// then leaves the run at its last checkpoint.
const VALIDATION_GRACE: Duration = Duration::from_secs(5);
const OFFLINE_VALIDATIONS: u64 = 5;
/// A real robot is not validated, so its run reports this many of its latest episodes.
const LATEST_EPISODES: usize = 20;

/// What starting or resuming hands to the loop.
pub(super) struct Ready {
    pub config: Config,
    pub trainer: Trainer,
    pub header: Header,
    /// The checkpoints in the folder.
    pub saved: Vec<TrainingStatus>,
}

pub struct Run {
    pub config: Config,
    pub trainer: Trainer,
    /// Wall-clock time spent on checkpoints.
    pub saving: Duration,
    writer: Writer,
    header: Header,
    saved: Vec<TrainingStatus>,
    metrics: MetricsWriter,
    tracker: Option<Tracker>,
    speedometer: Speedometer,
    earlier_seconds: f64,
    last_save: Instant,
    /// The score of sampled episodes, or else their success or return, smoothed for the progress bar.
    recent: Option<f64>,
    /// Only a real robot keeps these.
    latest: VecDeque<Episode>,
    /// The MPI process group, if any. This process is its rank 0.
    ranks: Option<Arc<dyn Ranks>>,
}

impl Run {
    pub(super) fn new(
        mut writer: Writer,
        Ready { config, mut trainer, header, saved }: Ready,
    ) -> Result<Self> {
        trainer.budget = Budget { episodes: config.train.episodes, env_steps: config.train.env_steps };
        let TrainingStatus { counters, seconds, .. } = header.standing;
        let columns = rows::columns(&config.learner);
        let kept_rows = if saved.is_empty() { 0 } else { writer.folder.metric_rows(counters) };
        let metrics = MetricsWriter::open(&writer.folder.0, &columns, kept_rows)?;
        let mut run = Self {
            tracker: Tracker::start(&config, &writer.folder.0, metrics.rows(), &mut writer.log)?,
            metrics,
            speedometer: Speedometer::new(
                seconds + writer.started.elapsed().as_secs_f64(),
                counters.env_steps,
            ),
            earlier_seconds: seconds,
            last_save: Instant::now(),
            saving: Duration::ZERO,
            recent: None,
            latest: VecDeque::new(),
            ranks: None,
            config,
            trainer,
            writer,
            header,
            saved,
        };
        // A summary would pass an unfinished run off as finished.
        let _ = std::fs::remove_file(run.writer.folder.file(SUMMARY));
        if run.saved.is_empty() {
            run.write_row(&rows::first(&run.header, run.seconds()))?;
            run.save()?;
        }
        let _ = std::fs::remove_file(run.writer.folder.file(PRETRAINING));
        Ok(run)
    }

    /// Hands the run to the other ranks, which are in [`crate::run::ranks::follow`].
    pub fn lead(&mut self, ranks: Arc<dyn Ranks>) -> Result<()> {
        self.trainer.join(ranks.clone()).map_err(|error| self.writer.explain(error))?;
        let header = Header { config: Layer::of(&self.config)?.to_json(), ..self.header.clone() };
        ranks.broadcast(&mut Checkpoint::new(&header, &self.trainer)?.to_bytes()?);
        self.writer.log.say(&format!("training on {} ranks", ranks.size()));
        self.ranks = Some(ranks);
        Ok(())
    }

    pub fn train(&mut self) -> Result<Summary> {
        let mut train = || {
            let mut was_offline = None;
            while !self.is_finished() {
                if was_offline.replace(self.is_offline()) != Some(self.is_offline()) {
                    let (done, total) = self.progress();
                    self.writer.log.end_bar();
                    self.writer.log.start_bar("training", done, total);
                }
                self.update()?;
            }
            self.finish()
        };
        train().map_err(|error| self.writer.explain(error))
    }

    fn write_row(&mut self, row: &rows::Row) -> Result<()> {
        self.tracker.iter().for_each(|tracker| tracker.row(row));
        self.metrics.write_named(row)
    }

    fn is_simulated(&self) -> bool {
        self.trainer.task().can().is_simulated()
    }

    fn is_offline(&self) -> bool {
        self.config.learner.is_offline(self.header.standing.counters)
    }

    /// What is done and what is due, in the unit that ends this part of the run.
    fn progress(&self) -> (u64, u64) {
        let counters = self.header.standing.counters;
        match self.config.train.env_steps {
            _ if self.is_offline() => (counters.offline_steps, self.config.learner.offline_steps()),
            Some(steps) => (counters.env_steps, steps),
            None => (counters.episodes, self.config.train.episodes.unwrap_or(0)),
        }
    }

    fn is_finished(&self) -> bool {
        let TrainingStatus { counters, validation, .. } = self.header.standing;
        let train = &self.config.train;
        let has_collected = self.config.stays_offline()
            || train.episodes.is_some_and(|episodes| counters.episodes >= episodes)
            || train.env_steps.is_some_and(|steps| counters.env_steps >= steps);
        has_collected && !self.is_offline()
            || train.episodes == Some(0)
            || validation.zip(train.stop_at_success).is_some_and(|(score, goal)| score.success >= Some(goal))
            || train.seconds.is_some_and(|budget| self.seconds() >= budget)
    }

    /// Counts the periods of validation that have passed.
    fn periods(&self, counters: Counters) -> u64 {
        let Config { train, learner, .. } = &self.config;
        let online = train
            .validate_every_steps
            .map_or(counters.episodes / train.validate_every, |steps| counters.env_steps / steps);
        online + OFFLINE_VALIDATIONS * counters.offline_steps / learner.offline_steps().max(1)
    }

    fn seconds(&self) -> f64 {
        self.earlier_seconds + self.writer.started.elapsed().as_secs_f64()
    }

    /// One update, with its row of metrics and whatever falls due after it.
    pub fn update(&mut self) -> Result<Vec<Episode>> {
        if let Err(interrupted) = self.writer.stop.check() {
            self.save()?;
            return Err(interrupted.into());
        }
        self.ranks.iter().for_each(|ranks| ranks.broadcast(&mut vec![1]));
        let update = match self.trainer.update() {
            // Unless it learns or keeps a reward's state while it collects, the trainer stands where the last update left it.
            Err(error)
                if !self.config.learner.updates_between_skills() && self.config.learner.reward.is_none() =>
            {
                let error = self.save_after(error);
                // A signal halts a real robot in the middle of an episode.
                let signal = self.writer.stop.check().err().filter(|_| self.trainer.task().can().real);
                return Err(signal.map_or(error, Into::into));
            }
            update => update?,
        };
        let counters = self.trainer.counters();
        let is_due =
            self.is_simulated() && self.periods(counters) > self.periods(self.header.standing.counters);
        for episode in update.episodes.iter().filter(|_| self.trainer.task().can().real) {
            let verdict = if episode.success { "success" } else { "failure" };
            let held = episode.held().map(|reason| format!(". The pose was held, since {reason}"));
            self.writer.log.say(&format!(
                "episode {}: {verdict}{}",
                counters.episodes,
                held.unwrap_or_default()
            ));
            self.latest.push_front(episode.clone());
            self.latest.truncate(LATEST_EPISODES);
        }
        self.header.standing.counters = counters;
        self.header.standing.validation = None;
        // The update is whole even if a worker fails in its validation, so it still gets its row.
        let validated = match if is_due { self.validate() } else { Ok(()) } {
            Err(error) if !error.is::<WorkerFault>() => return Err(error),
            validated => validated,
        };

        let seconds = self.seconds();
        let rates = self.speedometer.read(seconds, counters.env_steps).map(f64::round);
        self.write_row(&rows::of_update(&self.header.standing, seconds, &update, rates))?;

        if update.score.episodes > 0 {
            let latest = update.score.headline();
            self.recent = Some(self.recent.map_or(latest, |recent| 0.8 * recent + 0.2 * latest));
        }
        let recent = match self.recent {
            None => "offline".to_owned(),
            Some(score) if self.header.before.score.is_some() => format!("score {score:.2}"),
            Some(success) if update.score.success.or(self.header.before.success).is_some() => {
                format!("success {:.0}%", 100.0 * success)
            }
            Some(mean_return) => format!("return {mean_return:.2}"),
        };
        let brief = format!("{recent}, {} steps/s,", rates[0]);
        let detail = format!(" {} over a minute, {} over five,", rates[1], rates[2]);
        let done = if counters.env_steps == 0 { counters.offline_steps } else { self.progress().0 };
        self.writer.log.advance_bar(done, brief, &detail);

        validated.map_err(|fault| self.save_after(fault))?;
        let standing = self.header.standing;
        let is_filmed = is_due && self.config.train.pictures && self.trainer.task().can().render;
        if let Some(tracker) = self.tracker.as_mut().filter(|tracker| is_filmed && tracker.is_film_due()) {
            tracker.film(|path| film_policy(&self.trainer, path));
        }
        let is_best = standing.validation.is_some()
            && best(&[&self.saved[..], &[standing]].concat()) == Some(self.saved.len());
        let times = [self.last_save.elapsed(), self.saving, self.writer.started.elapsed()];
        if is_best || self.config.train.is_time_to_save(times.map(|time| time.as_secs_f64())) {
            self.save()?;
        }
        Ok(update.episodes)
    }

    /// Saves the run if the error is only a worker's.
    fn save_after(&mut self, fault: anyhow::Error) -> anyhow::Error {
        if !fault.is::<WorkerFault>() {
            return fault;
        }
        let note = match self.save() {
            Ok(()) => {
                format!("the run is saved for `zpolicy train --resume {}`", self.writer.folder.0.display())
            }
            Err(error) => format!("the run could not be saved ({error:#})"),
        };
        fault.context(note)
    }

    fn validate(&mut self) -> Result<()> {
        let started = Instant::now();
        let go_on =
            || if started.elapsed() < VALIDATION_GRACE { Ok(()) } else { Ok(self.writer.stop.check()?) };
        let [score] = self.trainer.validate(Draws::Greedy, [self.config.train.validation_episodes], go_on)?;
        self.header.standing.validation = Some(score);
        self.header.standing.validation_steps += score.env_steps;
        let counters = self.trainer.counters();
        let seconds = self.seconds();
        self.writer.log.say(&format!(
            "after {}, {} steps and {seconds:.0} s: {}",
            counters.mark(),
            counters.env_steps,
            outcome(&score)
        ));
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        let started = Instant::now();
        let train = &self.config.train;
        let retention = Retention { latest: train.keep_latest, milestone_seconds: train.milestone_seconds };
        self.header.standing.seconds = self.seconds();
        self.writer.folder.check_is_still_ours(&self.writer.lock)?;
        self.metrics.sync()?;
        self.writer.folder.save_checkpoint(&self.header, &self.trainer, &retention, &mut self.saved)?;
        self.saving += started.elapsed();
        self.last_save = Instant::now();
        Ok(())
    }
}

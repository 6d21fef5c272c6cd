//! The training loop, with its metrics, validations and checkpoints.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use zpolicy_downstream::checkpoint::{Checkpoint, Header, Retention, TrainingStatus, best};
use zpolicy_downstream::{
    Counters, Draws, Episode, PolicyAgent, Ranks, Rollouts, Score, Trainer, run_episodes,
};
use zpolicy_kernels::write_atomically;
use zpolicy_plots::{MetricsWriter, draw_run_curve, write_video};
use zpolicy_sim::{Physics, Split, Task, TaskConfig, WorkerFault};

use super::folder::{PRETRAINING, SUMMARY};
use super::map::draw_map;
use super::rows;
use super::speed::Speedometer;
use super::writer::Writer;
use crate::config::{Config, Layer};
use crate::process::outcome;
use crate::run::film::{DEFAULT_SIZE, Film};

/// An update cannot be saved until its validation has ended. A signal waits this long for that, and
/// then leaves the run at its last checkpoint.
const VALIDATION_GRACE: Duration = Duration::from_secs(5);
const OFFLINE_VALIDATIONS: u64 = 5;

/// How a run ended. Scores, success and return are greedy, on `val`.
#[derive(Serialize)]
pub struct Summary {
    pub episodes: u64,
    pub env_steps: u64,
    /// Gradient steps on the demonstrations alone.
    pub offline_steps: u64,
    /// Control steps that it took to make the skills' demonstrations, here or when they were pretrained.
    pub preparation_steps: u64,
    pub validation_steps: u64,
    pub seconds: f64,
    pub score_prior: Option<f64>,
    pub score_before: Option<f64>,
    pub score: Option<f64>,
    pub score_error: Option<f64>,
    pub success_prior: Option<f64>,
    pub success_before: Option<f64>,
    pub success: Option<f64>,
    pub success_interval: Option<[f64; 2]>,
    pub distinct_starts: Option<usize>,
    pub return_prior: Option<f64>,
    pub return_before: f64,
    #[serde(rename = "return")]
    pub mean_return: f64,
    pub skills_used: f64,
    /// The same episodes under `exact` physics, after training on `fast`.
    pub exact: Option<Score>,
    #[serde(skip)]
    pub folder: PathBuf,
}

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
    speedometer: Speedometer,
    earlier_seconds: f64,
    last_save: Instant,
    /// The score of sampled episodes, or else their success or return, smoothed for the progress bar.
    recent: Option<f64>,
    /// The MPI process group, if any. This process is its rank 0.
    ranks: Option<Arc<dyn Ranks>>,
}

impl Run {
    pub(super) fn new(writer: Writer, Ready { config, trainer, header, saved }: Ready) -> Result<Self> {
        let TrainingStatus { counters, seconds, .. } = header.standing;
        let columns = rows::columns(&config.learner);
        let kept_rows = if saved.is_empty() { 0 } else { writer.folder.metric_rows(counters) };
        let mut run = Self {
            metrics: MetricsWriter::open(&writer.folder.0, &columns, kept_rows)?,
            speedometer: Speedometer::new(
                seconds + writer.started.elapsed().as_secs_f64(),
                counters.env_steps,
            ),
            earlier_seconds: seconds,
            last_save: Instant::now(),
            saving: Duration::ZERO,
            recent: None,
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
            run.metrics.write_named(&rows::first(&run.header, run.seconds()))?;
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
            // Unless it learns while it collects, the trainer stands where the last update left it.
            Err(error) if !self.config.learner.updates_between_skills() => return Err(self.save_after(error)),
            update => update?,
        };
        let counters = self.trainer.counters();
        let is_due = self.periods(counters) > self.periods(self.header.standing.counters);
        self.header.standing.counters = counters;
        self.header.standing.validation = None;
        // The update is whole even if a worker fails in its validation, so it still gets its row.
        let validated = match if is_due { self.validate() } else { Ok(()) } {
            Err(error) if !error.is::<WorkerFault>() => return Err(error),
            validated => validated,
        };

        let seconds = self.seconds();
        let rates = self.speedometer.read(seconds, counters.env_steps).map(f64::round);
        self.metrics.write_named(&rows::of_update(&self.header.standing, seconds, &update, rates))?;

        if update.score.episodes > 0 {
            let latest = update.score.headline();
            self.recent = Some(self.recent.map_or(latest, |recent| 0.8 * recent + 0.2 * latest));
        }
        let recent = match self.recent {
            None => "offline".to_owned(),
            Some(score) if self.header.before.score.is_some() => format!("score {score:.2}"),
            Some(success) if self.header.before.success.is_some() => {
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
        let score = self.trainer.validate(Draws::Greedy, self.config.train.validation_episodes, go_on)?;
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

    /// The last validation stays out of the metrics, whose rows must not depend on where a run stopped.
    fn finish(&mut self) -> Result<Summary> {
        self.writer.log.end_bar();
        if self.header.standing.validation.is_none() {
            self.validate().map_err(|error| self.save_after(error))?;
        }
        self.save()?;
        // A policy that was scored a moment ago, and has not changed, would only score the same.
        let is_unchanged = self.earlier_seconds == 0.0 && self.trainer.counters().updates == 0;
        let score = if is_unchanged { self.header.before } else { self.final_score()? };
        let final_steps = if is_unchanged { 0 } else { score.env_steps };
        if let Some(note) = score.repeated_starts() {
            self.writer.log.warn(&note);
        }
        let exact = self.score_on_exact()?;
        let Header { standing: TrainingStatus { counters, validation_steps, .. }, before, prior, .. } =
            self.header;
        let seconds = self.seconds();
        let folder = &self.writer.folder;
        let summary = Summary {
            episodes: counters.episodes,
            env_steps: counters.env_steps,
            offline_steps: counters.offline_steps,
            preparation_steps: self
                .trainer
                .hierarchy()
                .skills
                .description
                .sources
                .iter()
                .map(|source| source.simulated_steps)
                .sum(),
            validation_steps: validation_steps + final_steps + exact.map_or(0, |exact| exact.env_steps),
            exact,
            seconds,
            score_prior: prior.and_then(|prior| prior.score),
            score_before: before.score,
            score: score.score,
            score_error: score.score_error,
            success_prior: prior.and_then(|prior| prior.success),
            return_prior: prior.map(|prior| prior.mean_return),
            success_before: before.success,
            success: score.success,
            success_interval: score.success_interval,
            distinct_starts: score.distinct_starts,
            return_before: before.mean_return,
            mean_return: score.mean_return,
            skills_used: score.skills_used,
            folder: folder.0.clone(),
        };
        write_atomically(&folder.file(SUMMARY), format!("{:#}\n", serde_json::to_value(&summary)?))?;
        let saving = self.saving.as_secs_f64();
        let own = seconds - self.earlier_seconds;
        self.writer.log.record(&format!("saving took {saving:.3} s of {own:.1} s"));
        if self.config.train.pictures
            && let Err(error) = self.draw_pictures()
        {
            self.writer.log.warn(&format!("the run is saved, but not all its pictures: {error:#}"));
        }
        Ok(summary)
    }

    /// An editor that ends below the clone that it began as is set aside, so that the run ends no worse.
    fn final_score(&mut self) -> Result<Score> {
        let count = self.config.eval.episodes;
        let stop = self.writer.stop.clone();
        let mut score_of = |draws| self.trainer.validate(draws, count, || Ok(stop.check()?));
        let score = score_of(Draws::Greedy)?;
        let is_below = |clone: &Score| clone.headline() > score.headline();
        if !self.header.prior.as_ref().is_some_and(is_below) || !self.trainer.set_editor_aside(true) {
            return Ok(score);
        }
        // A resume may have changed the episodes since the clone was scored.
        let clone = self.trainer.validate(Draws::Greedy, count, || Ok(stop.check()?))?;
        self.trainer.set_editor_aside(is_below(&clone));
        if !is_below(&clone) {
            return Ok(score);
        }
        self.writer.log.warn(&format!(
            "the trained policy ({}) is below the clone, so the clone acts in its place. Train for longer with --resume",
            outcome(&score)
        ));
        self.header.standing.validation_steps += score.env_steps;
        self.save()?;
        Ok(clone)
    }

    /// A policy may exploit what the fast model gets wrong.
    fn score_on_exact(&self) -> Result<Option<Score>> {
        let task = self.trainer.task();
        let Config { train, eval, .. } = &self.config;
        if !(train.score_on_exact && task.can().fast_physics && task.config().physics == Physics::Fast) {
            return Ok(None);
        }
        let exact = Task::new(&TaskConfig { physics: Physics::Exact, ..task.config().clone() })?;
        self.trainer
            .hierarchy()
            .evaluate(&exact, Draws::Greedy, Split::Val, eval.episodes, || Ok(self.writer.stop.check()?))
            .map(Some)
    }

    fn draw_pictures(&self) -> Result<()> {
        let folder = &self.writer.folder;
        let task = self.trainer.task();
        if self.trainer.counters().updates > 0 {
            draw_run_curve(&folder.0, &folder.file("curve.png"))?;
        }
        if let Some(map) = self.trainer.hierarchy().map().filter(|map| !map.landmarks.is_empty()) {
            draw_map(map, task, &folder.file("map.png"))?;
        }
        if !task.can().render {
            return Ok(());
        }
        run_episodes(
            &mut Rollouts::traced(task),
            &mut PolicyAgent::new(self.trainer.hierarchy(), Draws::Greedy),
            Split::Val,
            1,
            |episode| {
                let frames = Film::of_episode(task, &episode, DEFAULT_SIZE)?.render(task)?;
                write_video(&folder.file("policy.gif"), &frames, task.spec().rate_hz)
            },
        )
    }
}

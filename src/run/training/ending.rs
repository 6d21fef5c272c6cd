//! How a run ends: its last scores, its summary and its pictures.

use std::path::Path;

use anyhow::Result;
use zpolicy_downstream::checkpoint::{Header, TrainingStatus};
use zpolicy_downstream::{Draws, PolicyAgent, Rollouts, Score, Tally, Trainer, run_episodes};
use zpolicy_kernels::write_atomically;
use zpolicy_plots::{draw_run_curve, write_video};
use zpolicy_sim::{Physics, Split, Task, TaskConfig};

use super::Run;
use crate::config::Config;
use crate::process::outcome;
use crate::run::film::{DEFAULT_SIZE, Film};
use crate::run::folder::SUMMARY;
use crate::run::forecast;
use crate::run::map::draw_map;
use crate::run::summary::Summary;

const FILM: &str = "policy.gif";

impl Run {
    /// The last validation stays out of the metrics, whose rows must not depend on where a run stopped.
    pub(super) fn finish(&mut self) -> Result<Summary> {
        self.writer.log.end_bar();
        if self.is_simulated() && self.header.standing.validation.is_none() {
            self.validate().map_err(|error| self.save_after(error))?;
        }
        self.save()?;
        // A policy that was scored a moment ago, and has not changed, would only score the same.
        let is_unchanged = self.earlier_seconds == 0.0 && self.trainer.counters().updates == 0;
        let mut final_steps = 0;
        let score = if !self.is_simulated() {
            let mut tally = Tally::default();
            self.latest.iter().for_each(|episode| tally.add(episode));
            if self.latest.is_empty() { Score::default() } else { tally.score() }
        } else if is_unchanged {
            self.header.before
        } else {
            self.final_score().inspect(|score| final_steps = score.env_steps)?
        };
        if let Some(note) = score.repeated_starts().filter(|_| self.is_simulated()) {
            self.writer.log.warn(&note);
        }
        let exact = self.score_on_exact()?;
        let Header { standing: TrainingStatus { counters, validation_steps, .. }, before, prior, .. } =
            self.header;
        let seconds = self.seconds();
        let folder = &self.writer.folder;
        let description = &self.trainer.hierarchy().skills.description;
        let forecast = description.forecast.as_ref().filter(|_| self.config.is_data_alone());
        if forecast.is_some_and(|own| own.error >= own.hold_error) {
            self.writer.log.warn(
                "the policy foretells held-out actions no better than repeating the last one, so do not run it on a robot. \
                 Record more episodes, or give it what the demonstrator saw",
            );
        }
        let segment_seconds = description.architecture.length as f64 / description.rate_hz;
        let if_scored = |score: &Score, value: f64| (score.episodes > 0).then_some(value);
        let summary = Summary {
            episodes: counters.episodes,
            env_steps: counters.env_steps,
            offline_steps: counters.offline_steps,
            preparation_steps: description.sources.iter().map(|source| source.simulated_steps).sum(),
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
            return_before: if_scored(&before, before.mean_return),
            mean_return: if_scored(&score, score.mean_return),
            skills_used: if_scored(&score, score.skills_used),
            last_validation: self.header.standing.validation,
            skill_cost: Some(self.trainer.task().spec().skill_cost).filter(|&cost| cost != 0.0),
            action_error: forecast.map(|own| own.error),
            action_error_hold: forecast.map(|own| own.hold_error),
            kept_step: forecast.and_then(|own| own.kept_step),
            latest_episodes: Some(self.latest.len()).filter(|&count| count > 0),
            forecast: forecast.map(|own| forecast::in_words(own, segment_seconds)),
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
        if let Some(mut tracker) = self.tracker.take() {
            let film = self.writer.folder.file(FILM);
            if self.config.train.pictures && film.is_file() {
                tracker.film(|path| Ok(std::fs::copy(&film, path).map(drop)?));
            }
            tracker.finish(serde_json::to_value(&summary)?);
        }
        Ok(summary)
    }

    /// An editor that ends below the clone that it began as is set aside, so that the run ends no worse.
    fn final_score(&mut self) -> Result<Score> {
        let count = self.config.eval.episodes;
        let stop = self.writer.stop.clone();
        let [score] = self.trainer.validate(Draws::Greedy, [count], || Ok(stop.check()?))?;
        let is_below = |clone: &Score| clone.headline() > score.headline();
        if !self.header.prior.as_ref().is_some_and(is_below) || !self.trainer.set_editor_aside(true) {
            return Ok(score);
        }
        // A resume may have changed the episodes since the clone was scored.
        let [clone] = self.trainer.validate(Draws::Greedy, [count], || Ok(stop.check()?))?;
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
        let skills = &self.trainer.hierarchy().skills;
        if let Some(errors) = skills.description.forecast.as_ref().filter(|_| task.can().only_data) {
            forecast::draw(skills, errors, &folder.file(forecast::FIGURE))?;
        }
        if task.can().render { film_policy(&self.trainer, &folder.file(FILM)) } else { Ok(()) }
    }
}

/// Films the first `val` episode.
pub(super) fn film_policy(trainer: &Trainer, path: &Path) -> Result<()> {
    let task = trainer.task();
    let agent = &mut PolicyAgent::new(trainer.hierarchy(), Draws::Greedy);
    run_episodes(&mut Rollouts::traced(task), agent, Split::Val, 1, |episode| {
        let frames = Film::of_episode(task, &episode, DEFAULT_SIZE)?.render(task)?;
        write_video(path, &frames, task.spec().rate_hz)
    })
}

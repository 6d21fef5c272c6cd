//! A sweep: its plan, and one job of it from pretraining to its score on `test`.

pub mod axes;
mod benchmark;
mod caveats;
mod interval;
mod ranking;
mod results;
mod scores;
mod script;
mod summary;
mod tables;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_files::read_text;
use zpolicy_kernels::{Device, Format};
use zpolicy_sim::Task;

pub use results::RESULTS;
pub use summary::summarise;

use crate::config::{Config, Key, Layer, lay_over, with_recipe_of_environment};
use crate::process::{Interrupted, StopRequest};
use crate::run::{RunFolder, resume, score_on_test, shared_skills, start};
use crate::search::paths::check_found;
use crate::search::plan_folder::{KeptTasks, PlanFolder};
use crate::search::suite::Benchmark;
use scores::Scores;

pub const FORMAT: Format = Format { name: "sweep", version: 2 };

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub base: Layer,
    pub points: Vec<Layer>,
    /// The number of seeds, which count up from the first.
    pub seeds: usize,
    /// The first seed if the base sets none, taken from a task file's settings.
    #[serde(default)]
    pub first_seed: u64,
    /// The same by point, for those that name a task of their own.
    #[serde(default)]
    pub first_seeds: BTreeMap<usize, u64>,
    /// `None` until the sweep begins.
    pub tasks: Option<KeptTasks>,
    /// It is set if the points are the rows of a suite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub benchmark: Option<Benchmark>,
}

/// Jobs are numbered seed by seed, so that more seeds can be added.
pub struct Sweep {
    pub folder: PlanFolder,
    pub plan: Plan,
}

impl Plan {
    pub fn check(&self) -> Result<()> {
        ensure!(self.jobs() <= axes::MAX_RUNS, "a sweep has up to {} runs. Lower --seeds", axes::MAX_RUNS);
        ensure!(
            self.benchmark.as_ref().is_none_or(|own| own.labels.len() == self.points.len()),
            "the plan's rows and their labels differ in number. Restore sweep.json from a copy"
        );
        for point in self.points.iter().filter(|_| self.tasks.is_none()) {
            Config::new(&lay_over(self.base.clone(), point)).with_context(|| point.to_words().join(" "))?;
        }
        Ok(())
    }

    /// Returns a warning for each point that will be refused, and each swept key that has no effect at any point.
    pub fn warnings(&self) -> Vec<String> {
        let mut refused = Vec::new();
        let mut idle = Vec::new();
        // Most points share a task, which may have to start Python.
        let mut last = None::<Arc<Task>>;
        // A suite's rows are alike, and each may take seconds to open.
        let points = &self.points[..if self.benchmark.is_some() { 1 } else { self.points.len() }];
        for point in points.iter().filter(|_| self.tasks.is_none()) {
            let Ok(config) = Config::new(&lay_over(self.base.clone(), point)) else { continue };
            last = last.filter(|task| *task.config() == config.task).or_else(|| Task::new(&config.task).ok());
            let Some(task) = last.clone() else { continue };
            idle.extend(config.idle_settings(&task, point).unwrap_or_default());
            if let Err(error) = config.settled_offline().setup(task).check()
                && self.base.text("skills.file").is_none()
            {
                refused.push(format!("{} will fail, since {error}", point.to_words().join(" ")));
            }
        }
        let at_every_point =
            idle.into_iter().sorted().dedup_with_count().filter(|(count, _)| *count == self.points.len());
        refused.into_iter().chain(at_every_point.map(|(_, warning)| warning)).collect()
    }

    pub fn jobs(&self) -> usize {
        self.points.len() * self.seeds
    }

    fn seed(&self, job: usize) -> u64 {
        let of_task = *self.first_seeds.get(&(job % self.points.len())).unwrap_or(&self.first_seed);
        self.base.0.get("seed").and_then(|seed| seed.as_u64()).unwrap_or(of_task)
            + (job / self.points.len()) as u64
    }

    /// A point's number and, as far as a folder's name can hold them, its label or its values.
    fn title(&self, point: usize) -> String {
        let label = self.benchmark.as_ref().map(|own| format!("_{}", own.labels[point]).replace(' ', "_"));
        let mut words = label.unwrap_or_default();
        for (key, value) in self.points[point].0.iter().filter(|_| self.benchmark.is_none()) {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            let [key, text] =
                [key.rsplit('.').next(), text.rsplit('/').next()].map(Option::unwrap_or_default);
            words += &format!("_{key}={text}").replace(' ', "_");
        }
        words.retain(|letter| letter.is_ascii_alphanumeric() || "._=-".contains(letter));
        format!("{point:03}{words:.100}")
    }
}

impl Sweep {
    /// Returns a job's run folder, relative to the sweep's folder.
    pub fn name(&self, job: usize) -> String {
        format!("runs/{}/seed-{}", self.plan.title(job % self.plan.points.len()), self.plan.seed(job))
    }

    /// Before there were recipes, a point's defaults followed from its other settings. Further seeds of such a point
    /// take them from the start of its first run.
    fn earlier_defaults(&self, job: usize) -> Option<Layer> {
        let first = self.run_folder(job % self.plan.points.len()).checkpoint_path(Default::default());
        let stored = Checkpoint::read(&first).ok()?.header.config;
        let is_method = |key: &Key| {
            ["skills.", "policy.", "learner.", "train."].iter().any(|section| key.name.starts_with(section))
        };
        Some(
            Layer::from_json(&stored)
                .ok()
                .filter(|_| stored["recipe"].is_null())?
                .only(|key| is_method(key) && !key.is_path()),
        )
    }

    fn run_folder(&self, job: usize) -> RunFolder {
        RunFolder(self.folder.path.join(self.name(job)))
    }

    pub fn log(&self, job: usize, extension: &str) -> PathBuf {
        self.folder.path.join(format!("logs/{job}.{extension}"))
    }

    pub fn failure(&self, job: usize) -> Option<String> {
        read_text(&self.log(job, "failed"), "a log").ok()
    }

    pub fn set_failure(&self, job: usize, cause: Option<&str>) {
        let path = self.log(job, "failed");
        let _ = cause.map_or_else(|| fs::remove_file(&path), |cause| fs::write(&path, cause));
    }

    /// The jobs that have yet to train, or to test what they last trained.
    pub fn unfinished(&self) -> Vec<usize> {
        let is_due =
            |&job: &usize| Scores::read(&self.run_folder(job)).is_none_or(|scores| scores.test.is_none());
        (0..self.plan.jobs()).filter(is_due).collect()
    }

    /// The settings that a job starts with.
    fn settings(&self, job: usize) -> Result<Layer> {
        let quiet = Layer::from_toml("train = { pictures = false, score_on_exact = false }")?;
        let asked = lay_over(self.plan.base.clone(), &self.plan.points[job % self.plan.points.len()]);
        let kept = self.plan.tasks.as_ref().context("the sweep has not begun")?;
        let mut chosen = self
            .earlier_defaults(job)
            .unwrap_or_default()
            .under(&quiet)
            .with_one_length(&self.folder.with_kept_tasks(kept, asked)?);
        chosen.set("seed", self.plan.seed(job))?;
        Ok(chosen)
    }

    pub fn run_job(&self, job: usize, device: &Device) -> Result<()> {
        ensure!(job < self.plan.jobs(), "the sweep has jobs 0 to {}", self.plan.jobs() - 1);
        let result = self.train_and_test(job, device);
        let fault = result.as_ref().err().filter(|error| !error.is::<Interrupted>());
        self.set_failure(job, fault.map(|error| format!("{error:#}")).as_deref());
        result
    }

    fn train_and_test(&self, job: usize, device: &Device) -> Result<()> {
        let folder = self.run_folder(job);
        let none = Layer::default();
        let mut run = if folder.holds_a_run() {
            resume(&folder.0, &none, device)?
        } else {
            let chosen = self.settings(job)?;
            check_found(&chosen)?;
            let chosen = with_recipe_of_environment(chosen)?;
            let shared = self.folder.path.join("skills");
            // A benchmark reports each run's whole time, so each pretrains for itself.
            let skills = match self.plan.benchmark {
                Some(_) => None,
                None => shared_skills(&Config::new(&chosen)?, &shared, device, &StopRequest::listen()?)?,
            };
            start(chosen, &none, Some(&folder.0), skills.as_deref(), device)?
        };
        run.train()?;
        Scores::write(&folder, score_on_test(&folder.0, device)?)
    }
}

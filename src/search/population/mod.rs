//! Population-based training (Jaderberg et al. 2017). Each member is an ordinary run, which is
//! resumed for one generation at a time.

pub mod evolution;
mod lineage;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use zpolicy_downstream::Score;
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_files::{cannot_read, read_json};
use zpolicy_kernels::{Device, Format, Stream};

use crate::config::{Config, Layer};
use crate::process::{Lock, Log, StopRequest, note, outcome, warn};
use crate::run::{RunFolder, find_checkpoint, shared_skills};
use crate::search::jobs::{Failure, Job, Packing};
use crate::search::paths::check_found;
use crate::search::plan_folder::{KeptTasks, PlanFolder};
use evolution::{Gene, Member, next_generation, ranked, settings};

pub const FORMAT: Format = Format { name: "population", version: 2 };

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// The base settings except the length, which may be raised later.
    pub base: Layer,
    pub genes: Vec<Gene>,
    pub members: usize,
    /// Whether members learn offline alone. Lengths then count gradient steps in place of episodes.
    #[serde(default)]
    pub is_offline: bool,
    /// Episodes in a generation.
    pub every: u64,
    /// The share of the members that is replaced after each.
    pub replace: f64,
}

impl Rules {
    /// Returns the key that sets a member's length.
    pub fn length_key(is_offline: bool) -> &'static str {
        if is_offline { "learner.offline_steps" } else { "train.episodes" }
    }

    pub fn unit(&self) -> &'static str {
        if self.is_offline { "offline_steps" } else { "episodes" }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Copying,
    Training,
    Scored,
}

#[derive(Serialize, Deserialize)]
pub struct History {
    pub rules: Rules,
    pub tasks: KeptTasks,
    /// The training episodes of each member, rounded up to whole generations.
    pub episodes: u64,
    pub generations: Vec<Vec<Member>>,
    /// The last generation's stage. Each stage can be redone, so a kill at any moment loses nothing.
    pub stage: Stage,
}

pub struct Population {
    pub folder: PlanFolder,
    pub claim: Lock,
    pub history: History,
}

impl Population {
    pub fn member(&self, index: usize) -> RunFolder {
        RunFolder(self.folder.path.join(format!("members/{index}")))
    }

    pub fn latest(&self) -> &[Member] {
        self.history.generations.last().map_or(&[], Vec::as_slice)
    }

    pub fn best(&self) -> usize {
        ranked(self.latest())[0]
    }

    pub fn episodes_done(&self) -> u64 {
        self.history.rules.every * self.history.generations.len() as u64
    }

    fn base(&self) -> Result<Layer> {
        self.folder.with_kept_tasks(&self.history.tasks, self.history.rules.base.clone())
    }

    pub fn evolve(&mut self, packing: &Packing, stop: &StopRequest) -> Result<()> {
        check_found(&self.base()?)?;
        let config = Config::new(&self.base()?)?;
        let skills = shared_skills(&config, &self.folder.path.join("skills"), &Device::Cpu, stop)?;
        loop {
            self.folder.write(&self.history)?;
            let best = self.latest()[self.best()].score;
            let has_arrived =
                best.zip(config.train.stop_at_success).is_some_and(|(score, goal)| score[0] >= goal);
            self.history.stage = match self.history.stage {
                Stage::Copying => self.copy_weights().map(|()| Stage::Training)?,
                Stage::Training => {
                    self.train(&config, skills.as_ref(), packing, stop).map(|()| Stage::Scored)?
                }
                Stage::Scored if has_arrived || self.episodes_done() >= self.history.episodes => {
                    return Ok(());
                }
                Stage::Scored => {
                    let Rules { genes, replace, .. } = &self.history.rules;
                    let mut stream =
                        Stream::new(config.seed, "generation", self.history.generations.len() as u64);
                    let next = next_generation(genes, self.latest(), *replace, &mut stream);
                    self.history.generations.push(next);
                    Stage::Copying
                }
            };
        }
    }

    /// A member takes its parent's weights, normalisers and optimiser, and keeps its own seed and counters.
    fn copy_weights(&self) -> Result<()> {
        let last = |index: usize| find_checkpoint(&self.member(index).0, None, &mut Log::default());
        for (index, member) in
            self.latest().iter().enumerate().filter(|(index, member)| member.parent != *index)
        {
            // One that failed before its first checkpoint has nothing to replace, and starts afresh.
            if self.member(index).checkpoint_marks()?.is_empty() {
                continue;
            }
            let (path, _) = last(index)?;
            let mut own = Checkpoint::read(&path)?;
            let (_, parent) = last(member.parent)?;
            own.take_state_of(parent);
            own.write(&path)?;
        }
        Ok(())
    }

    fn train(
        &mut self,
        config: &Config,
        skills: Option<&PathBuf>,
        packing: &Packing,
        stop: &StopRequest,
    ) -> Result<()> {
        ensure!(
            self.history.rules.is_offline || !config.clone().settled_offline().learner.is_always_offline(),
            "its generations count episodes, which cloning no longer takes. Start a new population from train.init_from"
        );
        let job = |(index, member): (usize, &Member)| {
            let folder = self.member(index);
            let rules = &self.history.rules;
            let mut chosen = settings(&rules.genes, &member.values, &config.task.weights)?;
            chosen.set(Rules::length_key(rules.is_offline), self.episodes_done())?;
            let flag = if folder.holds_a_run() {
                "--resume"
            } else {
                let fixed = Layer::from_toml(
                    "train = { pictures = false, score_on_exact = false, stop_at_success = 'none', seconds = 'none' }",
                )?;
                chosen = self.base()?.under(&fixed).under(&chosen);
                if rules.is_offline && config.learner.decay_steps.is_none() {
                    chosen.set("learner.decay_steps", self.history.episodes)?;
                }
                chosen.set("seed", config.seed + index as u64)?;
                chosen.set_if_given("skills.file", skills.map(|path| path.to_string_lossy()))?;
                "--out"
            };
            let words = ["train".into(), flag.into(), folder.0.into()].into_iter();
            let words = words.chain(chosen.to_words().into_iter().map(OsString::from)).collect();
            Ok(Job { words, log: self.folder.path.join(format!("logs/{index}.txt")) })
        };
        let jobs = self.latest().iter().enumerate().map(job).collect::<Result<Vec<_>>>()?;
        let mut failures = BTreeMap::new();
        packing.run(&jobs, &self.claim, stop, |index, failure| failures.extend(Some(index).zip(failure)))?;
        // A full disk or a kill says nothing of a member, and ranking it last would lose its weights.
        for (index, Failure { message, has_diverged }) in &failures {
            ensure!(
                *has_diverged,
                "member {index} stopped, so this generation is not ranked. Mend the cause and continue: {message}"
            );
        }
        ensure!(failures.len() < jobs.len(), "every member failed: {}", failures[&0].message);

        let generation = self.history.generations.len() - 1;
        for index in 0..jobs.len() {
            if let Some(Failure { message, .. }) = failures.get(&index) {
                warn(format!("member {index} failed, and ranks last: {message}"));
                continue;
            }
            let Score { score, success, mean_return, .. } = self.summary(index)?;
            let member = &mut self.history.generations[generation][index];
            member.score = Some([success.unwrap_or(0.0), mean_return]);
            member.task_score = score;
        }
        let best = self.best();
        note(&format!(
            "after {} {} each: member {best} leads with {}",
            self.episodes_done(),
            self.history.rules.unit().replace('_', " "),
            outcome(&self.summary(best)?)
        ));
        Ok(())
    }

    /// Returns the member's score on `val` at the end of its last generation.
    pub fn summary(&self, index: usize) -> Result<Score> {
        let path = self.member(index).file("summary.json");
        read_json(&path).with_context(|| cannot_read(&path))
    }
}

//! One evaluation, and the files that it leaves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use zpolicy_downstream::recording::Recorder;
use zpolicy_downstream::{Counters, Episode, Rollouts, Score, Tally, run_episodes};
use zpolicy_files::{counted, create_folder, without_folders};
use zpolicy_kernels::{sha256, write_atomically};
use zpolicy_plots::{EventWriter, Table, our_event_files, write_video};
use zpolicy_sim::{Origin, Physics};

use crate::commands::actor::Actor;
use crate::config::Layer;
use crate::process::{Log, note, outcome, outcome_with_interval, success_with_interval, warn};
use crate::run::{DEFAULT_SIZE, Film};

/// Only a set's table has the last.
const COLUMNS: [&str; 8] =
    ["episode", "success", "return", "skills_used", "env_steps", "ending", "score", "member"];

fn row(episode: &Episode, member: &str) -> [String; COLUMNS.len()] {
    [
        episode.placement.episode.to_string(),
        if episode.is_unjudged { String::new() } else { u8::from(episode.success).to_string() },
        episode.total_reward().to_string(),
        episode.segments.len().to_string(),
        episode.steps().to_string(),
        episode.ending.name().to_owned(),
        episode.score.map_or(String::new(), |score| score.to_string()),
        member.to_owned(),
    ]
}

#[derive(Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    score: Score,
    /// Control steps that were simulated on the side, with `eval.plan`.
    imagined_steps: u64,
    /// The means of the numbers that a Gymnasium environment reported at the last step.
    info: BTreeMap<String, f64>,
    /// The score of each task or order of a set.
    set: BTreeMap<String, Score>,
    /// Otherwise any members are a benchmark's own goals.
    #[serde(skip)]
    is_set: bool,
    held_out: bool,
    shuffled: bool,
    /// The goals that every episode was scored on, if they were one order out of a set's goals.
    goals: Option<Vec<String>>,
    task: String,
    split: &'static str,
    /// `None` if the task runs in an external simulator.
    physics: Option<Physics>,
    agent: &'static str,
    checkpoint: Option<String>,
    trained_episodes: Option<u64>,
    trained_env_steps: Option<u64>,
    trained_offline_steps: Option<u64>,
    /// Settings that differ from the checkpoint's.
    changes: Vec<String>,
    /// The file with a row for each episode.
    rows: Option<String>,
    #[serde(skip)]
    label: String,
    #[serde(skip)]
    trained: Counters,
    #[serde(skip)]
    folder: PathBuf,
}

fn is_of_environment(change: &str) -> bool {
    ["task.arguments", "task.reset_options", "task.horizon"].iter().any(|key| change.starts_with(key))
}

impl Verdict {
    pub fn line(&self) -> String {
        format!("{:>9}: {}", self.trained.mark(), outcome_with_interval(&self.score))
    }

    /// Returns its place in TensorBoard: the environment steps, or before the first episode the offline steps.
    fn step(&self) -> u64 {
        self.trained.env_steps + self.trained.mark().offline_steps
    }

    pub fn text(&self) -> String {
        let Score { episodes, score, score_error, mean_return, skills_used, .. } = self.score;
        let Self { task, split, agent, .. } = self;
        let error = score_error.map_or(String::new(), |error| format!(" (standard error {error:.2})"));
        let whose = if !self.is_set { "" } else { "'s set" };
        let physics = self.physics.map_or("its own".to_owned(), physics_name);
        let mut lines = vec![
            ("score", score.map(|score| format!("{score:.2}{error}"))),
            ("success", success_with_interval(&self.score)),
            ("return", Some(format!("{mean_return:.2}"))),
            ("skills", Some(format!("{skills_used:.2} an episode"))),
            ("episodes", Some(format!("{episodes} of {task}{whose}: {split}, {physics} physics, {agent}"))),
            (
                "changed",
                Some(self.changes.iter().filter(|change| is_of_environment(change)).join("; "))
                    .filter(|text| !text.is_empty()),
            ),
            ("told", self.shuffled.then(|| "other orders than those scored".to_owned())),
            ("scored on", self.goals.as_ref().map(|goals| goals.join(", "))),
        ];
        for (name, score) in &self.set {
            let kind = match (self.is_set, self.held_out) {
                (false, _) => "goal",
                (true, true) => "held out",
                (true, false) => "trained",
            };
            lines.push((kind, Some(format!("{name}, {} of them: {}", score.episodes, outcome(score)))));
        }
        lines.extend([
            ("imagined", (self.imagined_steps > 0).then(|| format!("{} steps", self.imagined_steps))),
            ("checkpoint", self.checkpoint.clone()),
            ("rows", self.rows.clone()),
        ]);
        Table::labelled(lines.into_iter().filter_map(|(label, text)| Some((label, text?)))).text()
    }

    fn write(&mut self, stem: &str, rows: &[u8]) -> Result<()> {
        create_folder(&self.folder)?;
        let path = self.folder.join(format!("{stem}.csv"));
        write_atomically(&path, rows)?;
        self.rows = Some(path.display().to_string());
        // The file may be shared.
        let text = without_folders(&format!("{:#}\n", json!(self)));
        write_atomically(&path.with_extension("json"), text)
    }

    fn film(&self, actor: &Actor, extremes: &[Episode], stem: &str) -> Result<()> {
        let task = &actor.task;
        let count = actor.config.eval.videos;
        if count == 0 {
            return Ok(());
        }
        let mut events = fresh_events(&self.folder.join(format!("{stem}-videos")))?;
        let named = |side| (1..=count).map(move |rank| format!("{side}-{rank}"));
        for (episode, name) in
            extremes.iter().zip(named("best")).chain(extremes.iter().rev().zip(named("worst")))
        {
            let frames = Film::of_episode(task, episode, DEFAULT_SIZE)?.render(task)?;
            let rate = task.spec().rate_hz;
            let path = self.folder.join(format!("{stem}-{name}.gif"));
            write_video(&path, &frames, rate)?;
            events.video(&name, self.step(), &frames, rate)?;
            note(&format!("wrote {}", path.display()));
        }
        Ok(())
    }
}

fn physics_name(physics: Physics) -> String {
    format!("{physics:?}").to_lowercase()
}

pub struct Judge {
    /// The folder that the user named. Failing to write in the usual one is only a warning.
    pub out: Option<PathBuf>,
    pub record: Option<PathBuf>,
    pub events: Option<EventWriter>,
}

/// Returns the folder of a checkpoint's run, or for a lone file its own.
fn run_of(checkpoint: &Path) -> &Path {
    let folder = checkpoint.parent().unwrap_or(checkpoint);
    folder.parent().filter(|_| folder.ends_with("checkpoints")).unwrap_or(folder)
}

impl Judge {
    pub fn judge(&self, actor: &Actor) -> Result<Verdict> {
        let (file, trained) = actor.checkpoint.clone().unzip();
        let usual = file.as_deref().map_or(Path::new("runs"), run_of).join("eval");
        let eval = &actor.config.eval;
        let task = &actor.task;
        if eval.videos > 0 {
            task.check_can_render()?;
        }
        let mut recorder =
            self.record.as_ref().map(|_| Recorder::new(task, eval.episodes, "--episodes")).transpose()?;
        let mut rollouts = Rollouts::new(task);
        let mut agent = actor.agent()?;
        rollouts.traced = recorder.is_some() || eval.videos > 0;
        let mut tally = Tally::default();
        let mut extremes = Vec::new();
        let mut out_of_reach = BTreeMap::<String, usize>::new();
        let mut holds = Vec::new();
        let set = &task.spec().members;
        let mut by_member = BTreeMap::<usize, Tally>::new();
        let width = COLUMNS.len() - usize::from(set.names.is_empty());
        let mut rows = Table::new([COLUMNS.map(str::to_owned)[..width].to_vec()]);
        let mut log = Log::default();
        log.start_bar("evaluating", 0, eval.episodes as u64);
        run_episodes(&mut rollouts, &mut *agent, eval.split(), eval.episodes, |episode| {
            let number = episode.placement.episode;
            let member = set.of(episode.placement);
            rows.rows.push(row(&episode, member.map_or("", |member| &set.names[member]))[..width].to_vec());
            tally.add(&episode);
            holds.extend(episode.held().map(str::to_owned));
            let stuck =
                episode.observations().flat_map(|seen| &seen.out_of_reach).filter(|_| !episode.success);
            stuck.unique().for_each(|name| *out_of_reach.entry(name.clone()).or_default() += 1);
            member.into_iter().for_each(|member| by_member.entry(member).or_default().add(&episode));
            recorder.iter_mut().try_for_each(|recorder| recorder.add(&episode))?;
            keep_extremes(&mut extremes, episode, eval.videos);
            log.advance_bar(number + 1, String::new(), "");
            Ok(())
        })?;
        log.end_bar();
        if let Some(first) = holds.first() {
            warn(format!("the pose was held in {}, first since {first}", counted(holds.len(), "episode")));
        }
        for (name, count) in out_of_reach {
            warn(format!(
                "in {}, no plan took {name} to its goal. Give play that does",
                counted(count, "failed episode")
            ));
        }
        recorder.zip(self.record.as_ref()).map_or(Ok(()), |(recorder, path)| recorder.write(path))?;

        let mut verdict = Verdict {
            score: tally.score(),
            info: tally.info(),
            set: by_member
                .iter()
                .map(|(&member, tally)| (set.names[member].clone(), tally.score()))
                .collect(),
            is_set: set.is_set(),
            held_out: by_member.keys().any(|&member| member >= set.trained),
            shuffled: task.orders().is_some() && task.config().shuffle,
            goals: task
                .orders()
                .filter(|orders| orders.fixed.is_some())
                .map(|_| task.goal_names(Default::default())),
            imagined_steps: tally.imagined_steps,
            task: task.spec().name.clone(),
            split: eval.split().name(),
            physics: (task.can().model || task.can().fast_physics).then_some(task.config().physics),
            agent: actor.name(),
            checkpoint: file.as_ref().map(|path| path.display().to_string()),
            trained_episodes: trained.map(|counters| counters.episodes),
            trained_env_steps: trained.map(|counters| counters.env_steps),
            trained_offline_steps: trained.map(|counters| counters.offline_steps),
            changes: actor.changes.iter().map(|change| format!("{}={}", change.key, change.to)).collect(),
            rows: None,
            label: label(actor)?,
            trained: trained.unwrap_or_default(),
            folder: self.out.clone().unwrap_or(usual),
        };
        verdict.score.repeated_starts().iter().for_each(warn);
        let subject = file
            .as_deref()
            .and_then(Path::file_stem)
            .map_or(Origin::of(&task.config().name)?.short_name(), |stem| stem.display().to_string());
        let stem = format!("{subject}-{}", verdict.label);
        self.tolerate(verdict.write(&stem, &rows.csv()?))?;
        verdict.film(actor, &extremes, &stem)?;
        Ok(verdict)
    }

    /// Adds a point to TensorBoard's curves.
    pub fn chart(&mut self, verdict: &Verdict) -> Result<()> {
        let Score { success, mean_return, score, .. } = verdict.score;
        let mut write = || {
            let events =
                self.events.take().map_or_else(|| fresh_events(&verdict.folder.join(&verdict.label)), Ok)?;
            let events = self.events.insert(events);
            for (name, value) in [("success", success), ("return", Some(mean_return)), ("score", score)] {
                value.map_or(Ok(()), |value| events.scalar(name, verdict.step(), value))?;
            }
            Ok(())
        };
        let written = write();
        self.tolerate(written)
    }

    fn tolerate(&self, written: Result<()>) -> Result<()> {
        match written {
            Err(error) if self.out.is_none() => {
                warn(format!("{error:#}. To keep the results, choose a folder with --out"));
                Ok(())
            }
            other => other,
        }
    }
}

/// Names a run and the conditions of its evaluation, so that only a repeat replaces its files.
fn label(actor: &Actor) -> Result<String> {
    let eval = &actor.config.eval;
    let physics = physics_name(actor.config.task.physics);
    let conditions =
        Layer::of(&actor.config)?.only(|key| !key.name.starts_with("train.") && key.name != "eval.videos");
    let mark = sha256(format!("{}{}", conditions.to_json(), actor.origin).as_bytes());
    Ok(format!("{}-{physics}-{}-{}", eval.split().name(), actor.name(), &mark[..6]))
}

/// Starts the folder's only event file, since TensorBoard would show a repeat's points twice.
fn fresh_events(folder: &Path) -> Result<EventWriter> {
    for path in our_event_files(folder) {
        std::fs::remove_file(&path).with_context(|| format!("cannot replace {}", path.display()))?;
    }
    EventWriter::create(folder)
}

/// Keeps the `count` best and the `count` worst episodes, best first: by score, success and then by return.
fn keep_extremes(kept: &mut Vec<Episode>, episode: Episode, count: usize) {
    let rank = |episode: &Episode| (episode.score, episode.success, episode.total_reward());
    kept.insert(kept.partition_point(|other| rank(other) >= rank(&episode)), episode);
    if kept.len() > 2 * count {
        kept.remove(count);
    }
}

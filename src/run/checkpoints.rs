//! A run's checkpoint files: finding, reading, saving and pruning them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use zpolicy_downstream::checkpoint::{Checkpoint, Header, Retention, TrainingStatus, best};
use zpolicy_downstream::{Mark, Trainer};
use zpolicy_files::create_folder;
use zpolicy_kernels::Damaged;

use super::folder::{CHECKPOINTS, RunFolder, names_in};
use super::watchers::awaited_from;
use crate::config::Layer;
use crate::process::Log;

/// With this between its counts, a checkpoint's name sorts in the order of training.
const OFFLINE: &str = "_offline-";

#[derive(Clone, Copy, Default)]
pub enum Which {
    #[default]
    Last,
    Best,
    /// Its episodes, or before the first of those its offline gradient steps.
    Count(u64),
}

impl std::str::FromStr for Which {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.to_lowercase() {
            "last" | "latest" => Ok(Self::Last),
            "best" => Ok(Self::Best),
            number => number.parse().map(Self::Count).map_err(|_| "give last, best, or a number of episodes"),
        }
    }
}

/// Finds the archives of task files too: beside the checkpoint, or in the run that holds it.
pub fn open_checkpoint(path: &Path) -> Result<Checkpoint> {
    let mut checkpoint = Checkpoint::read(path)?;
    let find = |archive: &Path| {
        let whole = path.canonicalize()?;
        let found =
            whole.ancestors().skip(1).take(2).map(|folder| folder.join(archive)).find(|path| path.is_file());
        let found = found.with_context(|| {
            format!("{} needs its run's {}. Copy that beside it", path.display(), archive.display())
        })?;
        Ok(found.canonicalize()?)
    };
    Layer::change_task_files(&mut checkpoint.header.config, find)?;
    Ok(checkpoint)
}

/// Reads `path` if it is a file, and otherwise that run's chosen checkpoint.
pub fn find_checkpoint(path: &Path, which: Option<Which>, log: &mut Log) -> Result<(PathBuf, Checkpoint)> {
    if path.is_file() {
        ensure!(
            which.is_none(),
            "--checkpoint chooses within a run folder, and {} is a file. Leave it out",
            path.display()
        );
        return Ok((path.to_owned(), open_checkpoint(path)?));
    }
    let folder = RunFolder::open(path)?;
    let mut marks = folder.checkpoint_marks()?;
    match which.unwrap_or_default() {
        Which::Last => {}
        Which::Best => {
            let standings = folder.standings(log)?;
            marks = Vec::from_iter(best(&standings).map(|index| standings[index].counters.mark()));
        }
        Which::Count(count) => {
            let counts = Vec::from_iter(marks.iter().map(|mark| mark.episodes + mark.offline_steps));
            let index = counts.iter().rposition(|&known| known == count).with_context(|| {
                format!(
                    "{} has no checkpoint at {count} episodes or offline steps. It has {counts:?}",
                    path.display()
                )
            })?;
            return find_checkpoint(&folder.checkpoint_path(marks[index]), None, log);
        }
    }
    for &mark in marks.iter().rev() {
        if let Some(checkpoint) = folder.read_checkpoint(mark, log)? {
            return Ok((folder.checkpoint_path(mark), checkpoint));
        }
    }
    bail!(
        "{0} has no whole checkpoint. If it was stopped early, continue it with `zpolicy train --resume {0}`",
        path.display()
    )
}

/// Tells a run or a checkpoint from a task or demonstrations.
pub fn holds_policy(path: &Path) -> bool {
    path.extension().is_some_and(|kind| kind == "safetensors") || RunFolder::looks_like_one(path)
}

impl RunFolder {
    pub fn checkpoint_path(&self, Mark { episodes, offline_steps }: Mark) -> PathBuf {
        let offline = if offline_steps > 0 { format!("{OFFLINE}{offline_steps:09}") } else { String::new() };
        self.file(CHECKPOINTS).join(format!("episode-{episodes:09}{offline}.safetensors"))
    }

    /// Lists the checkpoints, in the order of training.
    pub fn checkpoint_marks(&self) -> Result<Vec<Mark>> {
        let mark = |name: &String| {
            let counts = name.strip_prefix("episode-")?.strip_suffix(".safetensors")?;
            let (episodes, offline_steps) = counts.split_once(OFFLINE).unwrap_or((counts, "0"));
            Some(Mark { episodes: episodes.parse().ok()?, offline_steps: offline_steps.parse().ok()? })
        };
        let mut marks: Vec<_> = names_in(&self.file(CHECKPOINTS))?.iter().filter_map(mark).collect();
        marks.sort_unstable();
        Ok(marks)
    }

    /// Returns `None` if the checkpoint was just pruned or, with a warning, if it is damaged.
    pub fn read_checkpoint(&self, mark: Mark, log: &mut Log) -> Result<Option<Checkpoint>> {
        let path = self.checkpoint_path(mark);
        match open_checkpoint(&path) {
            Err(error) if error.is::<Damaged>() => {
                log.warn(&format!("{} is damaged or cut off, so it is passed over", path.display()));
                Ok(None)
            }
            Err(_) if !path.exists() => Ok(None),
            read => read.map(Some),
        }
    }

    /// Returns the standing of every intact checkpoint.
    pub fn standings(&self, log: &mut Log) -> Result<Vec<TrainingStatus>> {
        let standing =
            |mark| Ok(self.read_checkpoint(mark, log)?.map(|checkpoint| checkpoint.header.standing));
        self.checkpoint_marks()?.into_iter().map(standing).filter_map(Result::transpose).collect()
    }

    /// Keeps damaged checkpoints for inspection, under names that no later save will take.
    pub fn set_aside_all_but(&self, whole: &[TrainingStatus]) -> Result<()> {
        for mark in self.checkpoint_marks()? {
            if !whole.iter().any(|standing| standing.counters.mark() == mark) {
                let path = self.checkpoint_path(mark);
                fs::rename(&path, path.with_extension("damaged"))
                    .with_context(|| format!("cannot rename {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// Adds a checkpoint to the folder and to `saved`, and only then prunes both.
    pub fn save_checkpoint(
        &self,
        header: &Header,
        trainer: &Trainer,
        retention: &Retention,
        saved: &mut Vec<TrainingStatus>,
    ) -> Result<()> {
        let folder = self.file(CHECKPOINTS);
        let mark = header.standing.counters.mark();
        create_folder(&folder)?;
        Checkpoint::new(header, trainer)?.write(&self.checkpoint_path(mark))?;
        saved.retain(|standing| standing.counters.mark() != mark);
        saved.push(header.standing);
        for expired in retention.expired(saved, awaited_from(self)?) {
            let path = self.checkpoint_path(expired);
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    bail!("cannot remove {}: {error}", path.display())
                }
                _ => saved.retain(|standing| standing.counters.mark() != expired),
            }
        }
        Ok(())
    }
}

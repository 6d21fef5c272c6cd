//! A run's checkpoint files: finding, reading, saving and pruning them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use zpolicy_downstream::Trainer;
use zpolicy_downstream::checkpoint::{Checkpoint, Header, Retention, TrainingStatus, best};
use zpolicy_kernels::Damaged;

use super::folder::{CHECKPOINTS, RunFolder, names_in};
use super::watchers::awaited_from;
use crate::config::Layer;
use crate::process::console::Log;

#[derive(Clone, Copy, Default)]
pub enum Which {
    #[default]
    Last,
    Best,
    Episodes(u64),
}

impl std::str::FromStr for Which {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.to_lowercase() {
            "last" | "latest" => Ok(Self::Last),
            "best" => Ok(Self::Best),
            number => {
                number.parse().map(Self::Episodes).map_err(|_| "give last, best, or a number of episodes")
            }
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
    let mut counts = folder.checkpoint_counts()?;
    match which.unwrap_or_default() {
        Which::Last => {}
        Which::Best => {
            let standings = folder.standings(log)?;
            counts = Vec::from_iter(best(&standings).map(|index| standings[index].counters.episodes));
        }
        Which::Episodes(count) => {
            ensure!(
                counts.contains(&count),
                "{} has no checkpoint at {count} episodes. It has {counts:?}",
                path.display()
            );
            return find_checkpoint(&folder.checkpoint_path(count), None, log);
        }
    }
    for &count in counts.iter().rev() {
        if let Some(checkpoint) = folder.read_checkpoint(count, log)? {
            return Ok((folder.checkpoint_path(count), checkpoint));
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
    pub fn checkpoint_path(&self, episodes: u64) -> PathBuf {
        self.file(CHECKPOINTS).join(format!("episode-{episodes:09}.safetensors"))
    }

    /// The episodes of training behind each checkpoint, rising.
    pub fn checkpoint_counts(&self) -> Result<Vec<u64>> {
        let count = |name: &String| name.strip_prefix("episode-")?.strip_suffix(".safetensors")?.parse().ok();
        let mut counts: Vec<_> = names_in(&self.file(CHECKPOINTS))?.iter().filter_map(count).collect();
        counts.sort_unstable();
        Ok(counts)
    }

    /// Returns `None` if the checkpoint was just pruned or, with a warning, if it is damaged.
    pub fn read_checkpoint(&self, episodes: u64, log: &mut Log) -> Result<Option<Checkpoint>> {
        let path = self.checkpoint_path(episodes);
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
            |count| Ok(self.read_checkpoint(count, log)?.map(|checkpoint| checkpoint.header.standing));
        self.checkpoint_counts()?.into_iter().map(standing).filter_map(Result::transpose).collect()
    }

    /// Keeps damaged checkpoints for inspection, under names that no later save will take.
    pub fn set_aside_all_but(&self, whole: &[TrainingStatus]) -> Result<()> {
        for count in self.checkpoint_counts()? {
            if !whole.iter().any(|standing| standing.counters.episodes == count) {
                let path = self.checkpoint_path(count);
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
        let episodes = header.standing.counters.episodes;
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Checkpoint::new(header, trainer)?.write(&self.checkpoint_path(episodes))?;
        saved.retain(|standing| standing.counters.episodes != episodes);
        saved.push(header.standing);
        for expired in retention.expired(saved, awaited_from(self)?) {
            let path = self.checkpoint_path(expired);
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    bail!("cannot remove {}: {error}", path.display())
                }
                _ => saved.retain(|standing| standing.counters.episodes != expired),
            }
        }
        Ok(())
    }
}

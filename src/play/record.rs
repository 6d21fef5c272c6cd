//! Holds the kept episodes on disk, whatever becomes of their file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zpolicy_downstream::recording::Recorder;
use zpolicy_files::fingerprint;
use zpolicy_sim::{End, Task};

use super::episode::Episode;
use crate::process::{note, warn};

pub struct Record {
    task: Arc<Task>,
    recorder: Recorder,
    pub path: PathBuf,
    /// The file holds this many of the recorder's episodes.
    pub saved: usize,
    /// This is the fingerprint of what the file last held, if it was there.
    on_disk: Option<String>,
    has_written: bool,
    /// This says why the file differs from what is kept, for as long as it does.
    pub failure: Option<String>,
    /// While the file cannot be written, the kept episodes go to this one in the temporary folder.
    spare: Option<PathBuf>,
}

/// Tells what a game has left on disk.
#[derive(Default)]
pub struct Outcome {
    pub episodes: usize,
    pub steps: usize,
    pub out: Option<PathBuf>,
    /// This holds the user's episodes that were neither kept nor discarded.
    pub unkept: Option<PathBuf>,
    /// This says why the file could not be written, and where its episodes are instead.
    pub failure: Option<String>,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { episodes, steps, .. } = self;
        match (&self.failure, &self.out) {
            (Some(failure), _) => write!(formatter, "{failure}")?,
            (_, Some(out)) => {
                write!(formatter, "wrote {}: {episodes} episodes, {steps} steps", out.display())?
            }
            _ => write!(formatter, "kept no episode")?,
        }
        self.unkept.iter().try_for_each(|path| {
            let path = path.display();
            write!(
                formatter,
                "\nWhat was neither kept nor discarded is in {path}. To use it, rename it to end in .hdf5"
            )
        })
    }
}

fn new_recorder(task: &Arc<Task>) -> Result<Recorder> {
    let mut recorder = Recorder::new(task, 1, "task.horizon")?;
    recorder.credit = Some(format!("played in {} with zpolicy play", task.spec().name));
    Ok(recorder)
}

fn add(recorder: &mut Recorder, episode: &Episode) -> Result<()> {
    let is_terminal = episode.latest.end == Some(End::Terminal);
    recorder.add_trace(
        episode.placement,
        &episode.trace,
        &episode.observation,
        episode.success(),
        is_terminal,
    )
}

/// Returns the first name that is free beside `path`: its stem with no suffix, `-2`, `-3` and so on.
fn free_beside(path: &Path, extension: &str) -> PathBuf {
    let stem = path.file_stem().unwrap_or_default().display();
    let mut free = path.with_extension(extension);
    let mut number = 1;
    while free.exists() {
        number += 1;
        free.set_file_name(format!("{stem}-{number}.{extension}"));
    }
    free
}

/// Writes a spare for `path` over an `earlier` one, or else in a new folder within the temporary one.
fn save_spare(recorder: &Recorder, path: &Path, earlier: Option<&Path>) -> Result<PathBuf> {
    if let Some(earlier) = earlier.filter(|earlier| earlier.is_file()) {
        return recorder.save(earlier).map(|()| earlier.to_owned());
    }
    let folder = tempfile::Builder::new().prefix("zpolicy-play-").tempdir()?;
    let name = path.file_name().unwrap_or_default();
    recorder.save(&folder.path().join(name))?;
    Ok(folder.keep().join(name))
}

impl Record {
    pub fn new(task: &Arc<Task>, path: PathBuf) -> Result<Self> {
        Ok(Self {
            task: task.clone(),
            recorder: new_recorder(task)?,
            on_disk: fingerprint(&path),
            path,
            saved: 0,
            has_written: false,
            failure: None,
            spare: None,
        })
    }

    /// An episode that cannot be written is added all the same, and `failure` says so.
    pub fn add(&mut self, episode: &Episode) -> Result<()> {
        add(&mut self.recorder, episode)?;
        self.save();
        Ok(())
    }

    pub fn remove_last(&mut self) {
        self.recorder.remove_last();
        self.saved = self.saved.min(self.recorder.episodes());
        self.save();
    }

    /// Writes the file, or else a spare. Returns whether the kept episodes are in either.
    pub fn save(&mut self) -> bool {
        self.failure = self.write().err().map(|error| format!("NOT SAVED: {error:#}"));
        let mut is_on_disk = true;
        if let Some(failure) = self.failure.as_mut().filter(|_| self.recorder.episodes() > 0) {
            if let Ok(spare) = save_spare(&self.recorder, &self.path, self.spare.as_deref()) {
                *failure += &format!(". The kept episodes are in {} instead", spare.display());
                self.spare = Some(spare);
            } else {
                *failure += ". The kept episodes are held in memory";
                is_on_disk = false;
            }
        } else if let Some(spare) = self.spare.take() {
            _ = std::fs::remove_file(&spare);
            _ = std::fs::remove_dir(spare.with_file_name(""));
        }
        self.failure.iter().for_each(|failure| note(failure));
        is_on_disk
    }

    fn write(&mut self) -> Result<()> {
        let is_foreign = self.path.is_file() && fingerprint(&self.path) != self.on_disk;
        if self.recorder.episodes() == 0 {
            if self.has_written && !is_foreign && self.path.is_file() {
                std::fs::remove_file(&self.path)
                    .with_context(|| format!("cannot take the episode out of {}", self.path.display()))?;
            }
            return Ok(());
        }
        if is_foreign {
            warn(format!("another program has written {}, so it is left as it is", self.path.display()));
            self.path = free_beside(&self.path, "hdf5");
        }
        self.recorder.save(&self.path)?;
        self.saved = self.recorder.episodes();
        self.on_disk = fingerprint(&self.path);
        self.has_written = true;
        Ok(())
    }

    /// Sees that the kept episodes and the `undecided` ones are all on disk. After an error some are not.
    pub fn close(&mut self, undecided: &[&Episode]) -> Result<Outcome> {
        let is_stale = self.failure.is_some() || fingerprint(&self.path) != self.on_disk;
        ensure!(!is_stale || self.save(), self.failure.clone().unwrap_or_default());
        let episodes = self.recorder.episodes();
        let unkept = (!undecided.is_empty()).then(|| self.set_aside(undecided)).transpose();
        Ok(Outcome {
            episodes,
            steps: self.recorder.steps(),
            out: (episodes > 0).then(|| self.path.clone()),
            unkept: unkept.context("cannot save what is neither kept nor discarded")?,
            failure: self.failure.clone(),
        })
    }

    /// The name has another ending, so that training on the folder passes it over.
    fn set_aside(&self, episodes: &[&Episode]) -> Result<PathBuf> {
        let mut recorder = new_recorder(&self.task)?;
        episodes.iter().try_for_each(|episode| add(&mut recorder, episode))?;
        let path = free_beside(&self.path, "unkept");
        match recorder.save(&path) {
            Ok(()) => Ok(path),
            Err(error) => save_spare(&recorder, &path, None).or(Err(error)),
        }
    }
}

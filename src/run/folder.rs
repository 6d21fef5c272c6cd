//! The files of a run folder, and the lock that admits one writer.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use zpolicy_downstream::Counters;
use zpolicy_files::read_json;
use zpolicy_kernels::{Format, write_atomically};
use zpolicy_sim::Task;

use super::software::Software;
use crate::config::{Config, applying_toml};
use crate::process::{Lock, command_line};

const FORMAT: Format = Format { name: "run", version: 1 };
const LOCK: &str = ".lock";
/// Names the SLURM job that began the run.
pub const JOB: &str = ".slurm-job";
pub const CONFIG: &str = "config.toml";
pub const MANIFEST: &str = "run.json";
pub const SKILLS: &str = "skills.safetensors";
/// The progress of pretraining, until the first checkpoint.
pub const PRETRAINING: &str = "skills.pretraining";
pub const INITIAL: &str = "initial.safetensors";
pub const LOG: &str = "log.txt";
pub const METRICS: &str = "metrics.csv";
pub const SUMMARY: &str = "summary.json";
pub const CHECKPOINTS: &str = "checkpoints";
pub const DEMONSTRATIONS: &str = "demonstrations";

#[derive(Clone)]
pub struct RunFolder(pub PathBuf);

/// The right to write a run.
pub struct WriterLock(Lock);

impl RunFolder {
    /// Makes `out`, or takes it if it is empty. Without `out`, takes the next free number in `runs`.
    pub fn create(out: Option<&Path>, task: &str) -> Result<(Self, WriterLock)> {
        let parent = out.unwrap_or(Path::new("runs"));
        let cannot = || format!("cannot create a run in {}. Choose another --out", parent.display());
        fs::create_dir_all(parent).with_context(cannot)?;
        let folder =
            Self(if out.is_some() { parent.into() } else { numbered(parent, task).with_context(cannot)? });
        // The first check leaves no lock file in a stranger's folder, and the second settles a race.
        folder.check_is_vacant()?;
        let lock = folder.lock()?;
        folder.check_is_vacant()?;
        Ok((folder, lock))
    }

    /// Whether [`super::resume`] can go on with it.
    pub fn holds_a_run(&self) -> bool {
        self.file(CONFIG).exists() && self.was_started()
    }

    fn check_is_vacant(&self) -> Result<()> {
        let path = self.0.display();
        ensure!(
            !self.holds_a_run(),
            "{path} already holds a run. Continue it with --resume {path}, or choose another --out"
        );
        // A start that was killed may have left what comes before the settings.
        let is_early = |name: &String| self.file(LOCK).exists() && (name == JOB || name.ends_with(".zip"));
        let is_ours = |name: &String| name == LOCK || is_partial(name) || is_early(name);
        ensure!(
            names_in(&self.0)?.iter().all(is_ours),
            "{path} already exists and is not empty. Choose another --out"
        );
        Ok(())
    }

    pub fn looks_like_one(path: &Path) -> bool {
        path.join(CONFIG).is_file() || path.join(CHECKPOINTS).is_dir()
    }

    pub fn open(path: &Path) -> Result<Self> {
        let folder = Self(path.to_owned());
        ensure!(path.exists(), "there is no run at {}. Check the path", path.display());
        ensure!(
            Self::looks_like_one(path),
            "{} is not a run folder: it has no {CONFIG} and no {CHECKPOINTS}. Give the folder that `zpolicy train` made",
            path.display()
        );
        // Checkpoints carry their own version, so a run whose manifest is lost still opens.
        let manifest = folder.manifest();
        let version =
            manifest["format_version"].as_u64().map_or(0, |version| version.try_into().unwrap_or(u32::MAX));
        FORMAT
            .check_version(version)
            .with_context(|| format!("cannot open {}", folder.file(MANIFEST).display()))?;
        Ok(folder)
    }

    /// Whether zpolicy has written here. A folder that only holds a `config.toml` is somebody's own.
    pub fn was_started(&self) -> bool {
        [LOCK, MANIFEST, CHECKPOINTS].iter().any(|name| self.file(name).exists())
    }

    /// Null if it is missing or unreadable.
    pub fn manifest(&self) -> Value {
        read_json(&self.file(MANIFEST)).unwrap_or_default()
    }

    /// Counts the rows of the metrics that lead up to these counters: one for the start, and one for each update.
    pub fn metric_rows(&self, Counters { episodes, updates, .. }: Counters) -> usize {
        let Ok(file) = File::open(self.file(METRICS)) else { return 0 };
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        let counts = lines.filter_map(|line| line.split_once(',')?.0.parse::<u64>().ok());
        counts.take_while(|&count| count <= episodes).take(updates as usize + 1).count()
    }

    /// Files are written by path, so after a rename they would land in another folder.
    pub fn check_is_still_ours(&self, lock: &WriterLock) -> Result<()> {
        ensure!(
            lock.0.is_in_place(),
            "{} was moved or removed during training. Continue with --resume at its new place",
            self.0.display()
        );
        Ok(())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn lock(&self) -> Result<WriterLock> {
        let path = self.file(LOCK);
        let lock = Lock::take(path.clone()).with_context(|| format!("cannot write {}", path.display()))?;
        lock.map(WriterLock).with_context(|| {
            format!(
                "{} is locked: another zpolicy is training in it. Stop that one, or wait for it to end",
                self.0.display()
            )
        })
    }

    pub fn is_being_written(&self) -> bool {
        is_locked(&self.file(LOCK))
    }

    /// Removes what a killed writer left half written.
    pub fn remove_partial_files(&self, _: &WriterLock) -> Result<()> {
        for folder in [self.0.clone(), self.file(CHECKPOINTS), self.file(DEMONSTRATIONS)] {
            names_in(&folder)?
                .iter()
                .filter(|name| is_partial(name))
                .try_for_each(|name| fs::remove_file(folder.join(name)))?;
        }
        Ok(())
    }

    /// Takes back a run that failed before it had done any work, so that the command can be retried.
    pub fn discard(&self, _: &WriterLock, tasks: &[&str]) {
        let own = [CONFIG, MANIFEST, SKILLS, INITIAL, LOG, LOCK, JOB].map(str::to_owned);
        for name in own.into_iter().chain(tasks.iter().copied().map(archive_name)) {
            let _ = fs::remove_file(self.file(&name));
        }
        let _ = fs::remove_dir_all(self.file(DEMONSTRATIONS));
        let _ = fs::remove_dir(self.file(CHECKPOINTS));
        let _ = fs::remove_dir(&self.0);
    }

    /// Stores a task file's archive, and returns the `task.name` that stands for it.
    pub fn keep_task(&self, task: &str, archive: &[u8]) -> Result<String> {
        let path = self.file(&archive_name(task));
        write_atomically(&path, archive)?;
        let whole = path.canonicalize()?.into_os_string().into_string();
        whole.ok().context("the run's path is not Unicode text. Choose another --out")
    }

    pub fn write_config(&self, config: &Config, task: Option<&Task>) -> Result<()> {
        write_atomically(&self.file(CONFIG), applying_toml(config, task)?)
    }

    pub fn write_manifest(&self, inputs: Vec<Value>, software: &Software) -> Result<()> {
        let manifest = json!({
            "format_version": FORMAT.version,
            "program_version": env!("CARGO_PKG_VERSION"),
            "command": command_line(),
            "mujoco_version": software.get("mujoco"),
            "software": software,
            "platform": format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH),
            "inputs": inputs,
        });
        write_atomically(&self.file(MANIFEST), format!("{manifest:#}\n"))
    }

    /// Puts this in place of the manifest's software, which joins its `earlier_software`.
    pub fn note_software(&self, software: &Software) -> Result<()> {
        let Value::Object(mut manifest) = self.manifest() else { return Ok(()) };
        let before = manifest.insert("software".into(), json!(software));
        if let Value::Array(earlier) = manifest.entry("earlier_software").or_insert(json!([])) {
            earlier.extend(before);
        }
        write_atomically(&self.file(MANIFEST), format!("{:#}\n", Value::Object(manifest)))
    }
}

fn archive_name(task: &str) -> String {
    format!("{task}.zip")
}

fn numbered(parent: &Path, task: &str) -> std::io::Result<PathBuf> {
    let mut number = 1;
    loop {
        let path = parent.join(format!("{task}-{number}"));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            made => return made.map(|()| path),
        }
    }
}

/// Lists a folder's entries. A missing folder has none.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let list = || match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<std::io::Result<_>>(),
    };
    list().with_context(|| format!("cannot list {}", folder.display()))
}

pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn is_partial(name: &str) -> bool {
    name.starts_with('.') && name.ends_with(".partial")
}

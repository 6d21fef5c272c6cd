//! OGBench's names of data sets, and the files that stand in for them.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use zpolicy_files::{cannot_read, create_folder, fingerprint};

use crate::package::{CACHE, cache_folder};
use crate::threads::thread_count;
use crate::worker::{Program, Worker};

const OGBENCH: &str = "gym:ogbench/";
/// Each goal-conditioned environment is scored on this many.
const GOALS: usize = 5;
const STYLES: [&str; 5] = ["play", "noisy", "navigate", "stitch", "explore"];
const WITH_ORACLES: [&str; 3] = ["cube", "scene", "puzzle"];
const MODULES: &[[&str; 2]] = &[
    ["zpolicy_ogbench", include_str!("python/zpolicy_ogbench.py")],
    ["zpolicy_ogbench_data", include_str!("python/zpolicy_ogbench_data.py")],
];

/// The parts of a name such as `cube-triple-play-singletask-task5-v0`.
#[derive(Debug, PartialEq)]
pub struct OgBench {
    environment: String,
    style: String,
    /// The name's end from `singletask` on, or nothing if the task is goal-conditioned.
    single_task: String,
}

/// Makes this folder within the benchmark's part of the cache. Workers need a path that holds wherever they run.
fn own_folder(name: &str) -> Result<PathBuf> {
    let folder = std::path::absolute(cache_folder()?.join("ogbench").join(name))?;
    create_folder(&folder).with_context(|| format!("{CACHE} must be a writable folder"))?;
    Ok(folder)
}

impl OgBench {
    /// Takes a task's name. The style of the data and the version may be left out.
    pub fn named(task: &str) -> Option<Self> {
        let name = task.to_lowercase().replace('_', "-");
        let name = name.strip_prefix(OGBENCH)?.trim_end_matches("-v0");
        let (data, single_task) = name.split_at(name.find("-singletask").unwrap_or(name.len()));
        let styled = data.rsplit_once('-').filter(|(_, last)| STYLES.contains(last));
        let (environment, style) = styled.unwrap_or((data, STYLES[0]));
        Some(Self { environment: environment.into(), style: style.into(), single_task: single_task.into() })
    }

    /// Tells whether it is one of the arms, which have objects, and oracles to play with them.
    pub fn has_oracles(&self) -> bool {
        WITH_ORACLES.iter().any(|start| self.environment.starts_with(start))
    }

    pub fn is_single_task(&self) -> bool {
        !self.single_task.is_empty()
    }

    pub(super) fn goals(&self) -> Vec<String> {
        (1..=GOALS).filter(|_| !self.is_single_task()).map(|goal| format!("task{goal}")).collect()
    }

    pub(super) fn recipe(&self) -> Result<Value> {
        let Self { environment, style, single_task } = self;
        ensure!(
            !["visual", "powderworld", "oraclerep"].iter().any(|word| environment.contains(word)),
            "zpolicy takes OGBench's tasks of states, with their whole goals. Name one such as {OGBENCH}cube-double-play-v0"
        );
        Ok(json!({
            "id": format!("{environment}{single_task}-v0"), "goals": self.goals().len(),
            "environment": environment, "style": style, "threads": 1,
        }))
    }

    fn worker(&self, class: &'static str, timeout: f64) -> Result<Worker> {
        Worker::start(&Program {
            modules: MODULES,
            class,
            package: "ogbench",
            recipe: self.recipe()?,
            timeout,
        })
    }

    /// Returns a file of the oracles' play, which is made if the cache lacks it. It stops if `go_on` fails, and
    /// later continues from the episodes that it has.
    pub fn play(&self, episodes: usize, timeout: f64, go_on: &dyn Fn() -> Result<()>) -> Result<PathBuf> {
        let folder = own_folder("")?;
        let stem = format!("scripted-{}-{}-{episodes}", self.environment, self.style);
        let path = folder.join(format!("{stem}.npz"));
        if path.exists() {
            return Ok(path);
        }
        // Runs that start together take turns, and all but the first find the file made.
        let lock = File::create(path.with_extension("lock"))?;
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            go_on()?;
            std::thread::sleep(Duration::from_millis(200));
        }
        if path.exists() {
            return Ok(path);
        }
        eprintln!(
            "OGBench's oracles play {episodes} scripted episodes, once, for {}. Each takes a core about 3 s",
            path.display()
        );
        let parts = folder.join(stem);
        create_folder(&parts)?;
        let files = Vec::from_iter((0..episodes).map(|seed| parts.join(format!("{seed}.npz"))));
        let due = Vec::from_iter(files.iter().enumerate().filter(|(_, file)| !file.exists()));
        let workers = (0..thread_count().min(episodes)).map(|_| self.worker("Play", timeout));
        let mut workers = workers.collect::<Result<Vec<_>>>()?;
        for round in due.chunks(workers.len()) {
            go_on()?;
            for (worker, job) in workers.iter_mut().zip(round) {
                worker.queue(0, "episode", json!(job));
                worker.send();
            }
            workers.iter_mut().try_for_each(|worker| worker.answer(0).map(drop))?;
        }
        workers[0].queue(0, "join", json!([files, path]));
        workers[0].answer(0)?;
        let _ = std::fs::remove_dir_all(parts);
        Ok(path)
    }

    /// Returns the file to read for `path`. The benchmark's files have no rewards, which a single task's own
    /// code works out from their states.
    pub fn rewarded(&self, path: &Path, timeout: f64) -> Result<PathBuf> {
        if !self.is_single_task() || path.extension().is_none_or(|end| !end.eq_ignore_ascii_case("npz")) {
            return Ok(path.to_owned());
        }
        let mark = fingerprint(path).with_context(|| cannot_read(path))?;
        let folder = own_folder(&format!("{}{}-{}", self.environment, self.single_task, &mark[..12]))?;
        let copy = folder.join(path.file_name().unwrap_or_default());
        if !copy.exists() {
            let mut worker = self.worker("Rewards", timeout)?;
            worker.queue(0, "add", json!([std::path::absolute(path)?, copy]));
            worker.answer(0).with_context(|| format!("cannot work out the rewards of {}", path.display()))?;
        }
        Ok(if copy.exists() { copy } else { path.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_data_set_s_name_gives_its_environment() {
        let id = |name: &str| {
            let recipe = OgBench::named(&format!("{OGBENCH}{name}")).unwrap().recipe().ok()?;
            Some(format!("{} {} {}", recipe["id"].as_str()?, recipe["style"].as_str()?, recipe["goals"]))
        };
        for (name, wanted) in [
            ("cube-double-play-v0", "cube-double-v0 play 5"),
            ("Cube_Double", "cube-double-v0 play 5"),
            ("scene-noisy-singletask-v0", "scene-singletask-v0 noisy 0"),
            ("cube-triple-play-singletask-task5-v0", "cube-triple-singletask-task5-v0 play 0"),
            ("antmaze-large-stitch-v0", "antmaze-large-v0 stitch 5"),
        ] {
            assert_eq!(id(name).as_deref(), Some(wanted));
        }
        assert_eq!(id("visual-scene-play-v0"), None);
    }
}

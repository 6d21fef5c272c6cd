//! Reads a recording back, and plays it again.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hdf5_reader::{H5Type, Hdf5File};
use serde_json::Value;
use zpolicy_sim::{Progress, Snapshot, Spec, Task, TaskConfig};

use super::layout::{FORMAT, PROGRESS, SEED, archive_entry, flat_states, from_archives, parts_of};
use crate::episode::{Start, Trace};
use crate::rollout::Playback;

/// A file that [`Recorder`](super::Recorder) wrote.
pub struct Recording {
    task: TaskConfig,
    file: Hdf5File,
}

impl Recording {
    /// Returns `None` if [`Recorder`](super::Recorder) did not write the file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let Ok(file) = Hdf5File::open(path) else { return Ok(None) };
        let text = file.group("data").and_then(|data| data.attribute("env_args")?.read_string());
        let arguments: Value = serde_json::from_str(&text.unwrap_or_default()).unwrap_or_default();
        let Some(version) = arguments["zpolicy_format"].as_u64() else { return Ok(None) };
        let read = || {
            FORMAT.check_version(version.try_into()?)?;
            anyhow::Ok(Some(Self { task: serde_json::from_value(arguments["env_kwargs"].clone())?, file }))
        };
        read().with_context(|| format!("cannot read the recording {}", path.display()))
    }

    /// The task that it was recorded in, to be filmed through `camera`.
    pub fn task(&self, camera: Option<String>) -> Result<Arc<Task>> {
        let config = TaskConfig { camera, ..self.task.clone() };
        let mut archives = BTreeMap::new();
        for name in self.task.clone().tasks_mut() {
            if let Ok(archive) = self.file.dataset(&archive_entry(&config, name)) {
                archives.insert(name.clone(), Vec::from_iter(archive.read_array::<u8>()?));
            }
        }
        from_archives(&config, &archives)
    }

    fn start(&self, episode: &str) -> Result<Snapshot> {
        let progress = match self.array::<u64>(episode, PROGRESS).as_deref() {
            // Earlier formats have no key of an order.
            Ok(&[goals_met, noise_key, ref rest @ ..]) => Progress {
                goals_met: goals_met as usize,
                noise_key,
                order_key: rest.first().copied().unwrap_or(0),
            },
            _ => Progress::default(),
        };
        Ok(Snapshot { steps: 0, state: self.array(episode, "initial_state")?, progress })
    }

    /// Returns the stored state before each step, and whether the task succeeds in it. The last has the
    /// episode's own success.
    pub fn states(&self, task: &Task, episode: &str) -> Result<Vec<(Snapshot, bool)>> {
        let start = self.start(episode)?;
        let states = self.array::<f64>(episode, "states")?;
        // The time comes before the positions.
        let positions = |state: &[f64]| Vec::from_iter(state[1..].iter().map(|&value| value as f32));
        let rows = Vec::from_iter(states.chunks_exact(task.flat_state_size()).map(positions));
        let mut posed = task.pose_recording(&rows, Some(&start))?;

        posed.last_mut().context("the episode has no states")?.1 =
            self.number(episode, "success").is_ok_and(|success| success == 1);
        Ok(posed)
    }

    /// Steps the stored actions from the stored start, and checks every state bit for bit.
    pub fn replay(&self, task: &Arc<Task>, episode: &str) -> Result<Playback> {
        let start = Start::State(self.start(episode)?);
        let playback = Playback::new(task, &start, &self.array(episode, "actions")?)?;
        let is_exact = flat_states(task, &playback.snapshots[..playback.steps.len()])
            == self.array::<f64>(episode, "states")?;
        ensure!(
            is_exact,
            "its actions lead to other states here, as they may on another platform or MuJoCo version"
        );
        Ok(playback)
    }

    /// Reads an episode of a task without snapshots, as far as a replay needs it.
    pub fn trace(&self, spec: &Spec, episode: &str) -> Result<Trace> {
        let seed =
            self.number(episode, SEED).with_context(|| format!("cannot read the seed of {episode}"))?;
        let start = Start::Seed(seed.try_into()?);
        let stored = self.array(episode, "actions")?;
        let rewards = self.array::<f32>(episode, "rewards")?;
        let rows = rewards.len();
        let size = spec.observation_size();
        let has_changed = |name: &str| {
            format!(
                "{name} of {episode} does not fit {}. Use the version of the task that made it",
                spec.name
            )
        };
        ensure!(rows > 0 && stored.len() == rows * spec.own_action_size(), has_changed("`actions`"));
        let actions =
            stored.chunks(spec.own_action_size()).flat_map(|own| spec.action_from_own(own)).collect();
        let mut observations = vec![0.0; rows * size];
        for (name, columns) in parts_of(spec).into_iter().filter(|(_, columns)| !columns.is_empty()) {
            let values = self.array::<f32>(episode, &format!("obs/{name}"))?;
            ensure!(values.len() == rows * columns.len(), has_changed(&format!("`obs/{name}`")));
            for (row, part) in observations.chunks_mut(size).zip(values.chunks(columns.len())) {
                row[columns.clone()].copy_from_slice(part);
            }
        }
        Ok(Trace { actions, observations, rewards, ..Trace::new(start, None) })
    }

    fn number(&self, episode: &str, attribute: &str) -> Result<i64> {
        Ok(self.file.group(&format!("data/{episode}"))?.attribute(attribute)?.read_scalar()?)
    }

    fn array<T: H5Type>(&self, episode: &str, name: &str) -> Result<Vec<T>> {
        let path = format!("data/{episode}/{name}");
        let values = self.file.dataset(&path).and_then(|dataset| dataset.read_array::<T>());
        Ok(values.with_context(|| format!("cannot read {path}"))?.into_iter().collect())
    }
}

//! Episodes in robomimic's HDF5 layout, with all that is needed to play them again exactly.

mod layout;
mod stored;

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::slice::Chunks;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hdf5_pure::{AttrValue, FileBuilder, FinishedGroup, GroupBuilder};
use itertools::Itertools;
use serde_json::json;
use zpolicy_files::without_folders;
use zpolicy_kernels::write_atomically;
use zpolicy_sim::{Actuation, MUJOCO_VERSION, Placement, Progress, Task, TaskConfig};

use crate::episode::{Ending, Episode, Start, Trace};
use crate::rollout::Playback;
pub use layout::FIXTURES;
use layout::{FORMAT, LAST_STATE, PROGRESS, SEED, archive_entry, flat_states, from_archives, parts_of};
pub use stored::Recording;

/// A file is built in memory, at about 130 kB an episode and 3 kB a step.
const MAX_EPISODES: usize = 10_000;
const MAX_STEPS: usize = 1_000_000;
const MAX_PICTURE_BYTES: usize = 2 << 30;
/// robomimic's number for an environment with Gym's interface.
const GYM_TYPE: u32 = 2;

pub struct Recorder {
    /// Who made the data that the episodes derive from, and under which licence.
    pub credit: Option<String>,
    task: Arc<Task>,
    /// `config` and `xml` hold none of the user's paths.
    config: TaskConfig,
    xml: Option<String>,
    archives: BTreeMap<String, Vec<u8>>,
    takes: Vec<Take>,
    steps: usize,
}

/// Holds one episode's arrays, as they will be written.
struct Take {
    placement: Placement,
    success: Option<bool>,
    is_done: bool,
    /// Its observations end with the one after the last step, and its actions are as the file has them.
    trace: Trace,
    /// The state before each step, and after the last.
    states: Vec<f64>,
    fixtures: Vec<f64>,
}

impl Recorder {
    /// Refuses up front what would not fit. `flag` is where the user asked for `episodes`.
    pub fn new(task: &Arc<Task>, episodes: usize, flag: &str) -> Result<Self> {
        ensure!(
            episodes <= MAX_EPISODES && episodes * task.spec().horizon <= MAX_STEPS,
            "a recording holds up to {MAX_EPISODES} episodes and {MAX_STEPS} steps. Lower {flag}"
        );
        let frame: usize =
            task.images().iter().filter(|_| !task.can().snapshot).map(|image| image.bytes()).sum();
        ensure!(
            episodes * task.spec().horizon * frame <= MAX_PICTURE_BYTES,
            "a recording holds up to 2 GiB of pictures. Lower {flag}, task.horizon or task.image_size"
        );
        let mut config = task.config().clone();
        let mut xml = task.can().model.then(|| task.xml()).transpose()?;
        config.arguments.iter_mut().for_each(|word| *word = without_folders(word));
        let files = task.config().archives()?;
        let mut archives = BTreeMap::new();
        for name in config.tasks_mut() {
            if let Some((stem, archive)) = files.get(name) {
                *name = format!("{stem}.zip");
                archives.insert(name.clone(), archive.clone());
            }
        }
        if xml.is_some() && !archives.is_empty() {
            xml = Some(from_archives(&config, &archives)?.xml()?);
        }
        Ok(Self { credit: None, task: task.clone(), config, xml, archives, takes: Vec::new(), steps: 0 })
    }

    pub fn episodes(&self) -> usize {
        self.takes.len()
    }

    pub fn steps(&self) -> usize {
        self.steps
    }

    pub fn add(&mut self, episode: &Episode) -> Result<()> {
        let trace = episode.trace.as_ref().context("the episode was not traced")?;
        let success = (!episode.is_unjudged).then_some(episode.success);
        self.add_trace(
            episode.placement,
            trace,
            &episode.last.vector[..self.task.spec().observation_size()],
            success,
            episode.ending == Ending::Terminal,
        )
    }

    /// `last` is the observation after the trace's last step.
    pub fn add_trace(
        &mut self,
        placement: Placement,
        trace: &Trace,
        last: &[f32],
        success: Option<bool>,
        is_terminal: bool,
    ) -> Result<()> {
        ensure!(
            self.episodes() < MAX_EPISODES && self.steps + trace.rewards.len() <= MAX_STEPS,
            "a recording holds up to {MAX_EPISODES} episodes and {MAX_STEPS} steps. Start another"
        );
        let observations = [&trace.observations, last].concat();
        let kept = Trace { observations, poses: Vec::new(), ..trace.clone() };
        let mut take = Take {
            placement,
            success,
            is_done: is_terminal,
            trace: kept,
            states: Vec::new(),
            fixtures: Vec::new(),
        };
        match &trace.start {
            Start::State(start) => {
                let playback = Playback::new(&self.task, &trace.start, &trace.actions)?;
                ensure!(
                    playback.observations.starts_with(&trace.observations),
                    "{placement} took another course when it was repeated, so its states cannot be recorded. Set task.simulator=mujoco"
                );
                take.states = flat_states(&self.task, &playback.snapshots);
                if !self.archives.is_empty() {
                    take.fixtures = self.task.fixtures(start)?;
                }
                // robomimic counts success as done. That misleads no learner here, since states are judged anew.
                take.is_done |= success == Some(true);
            }
            Start::Seed(_) => {
                let spec = self.task.spec();
                take.trace.actions = trace
                    .actions
                    .chunks(spec.actions.len())
                    .flat_map(|action| spec.own_action(action))
                    .collect();
            }
        }
        self.steps += trace.rewards.len();
        self.takes.push(take);
        Ok(())
    }

    /// Takes back the episode that was added last.
    pub fn remove_last(&mut self) {
        self.steps -= self.takes.pop().map_or(0, |take| take.trace.rewards.len());
    }

    /// Writes all the episodes so far, and consumes them one by one to save memory.
    pub fn write(mut self, path: &Path) -> Result<()> {
        let takes = std::mem::take(&mut self.takes);
        self.write_takes(path, takes.into_iter())
    }

    /// Writes all the episodes so far, and can go on. The file is replaced in one step.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.write_takes(path, self.takes.iter())
    }

    fn write_takes(&self, path: &Path, takes: impl Iterator<Item = impl Borrow<Take>>) -> Result<()> {
        let mut file = FileBuilder::new();
        let spec = self.task.spec();
        let mut arguments = json!({
            "env_name": spec.name,
            "type": GYM_TYPE,
            "env_kwargs": self.config,
            "rate_hz": spec.rate_hz,
            "zpolicy_format": FORMAT.version,
            "mujoco_version": MUJOCO_VERSION,
        });
        for (name, archive) in &self.archives {
            file.create_dataset(&archive_entry(&self.config, name)).with_u8_data(archive);
        }
        if self.archives.contains_key(&self.config.name) {
            // A reader cannot tell a user's gripper by its joints' names.
            let grippers = spec.actions.iter().filter(|action| action.actuation == Actuation::Gripper);
            arguments["actions"] = spec.action_names().into();
            arguments["grippers"] = grippers.map(|action| &*action.name).collect();
        }
        let mut data = file.create_group("data");
        for (number, take) in takes.enumerate() {
            let demo = self.with_take(data.create_group(&format!("demo_{number}")), take.borrow());
            data.add_group(demo);
        }
        data.set_attr("total", AttrValue::I64(self.steps as i64));
        data.set_attr("env_args", AttrValue::VarLenString(arguments.to_string()));
        if let Some(credit) = &self.credit {
            data.set_attr("credit", AttrValue::VarLenString(credit.clone()));
        }
        file.add_group(data.finish());
        write_atomically(path, &file.finish()?)
    }

    fn with_take(&self, mut demo: GroupBuilder, take: &Take) -> FinishedGroup {
        let spec = self.task.spec();
        let Trace { start, actions, observations, rewards, frames, instruction, .. } = &take.trace;
        let rows = rewards.len();
        demo.set_attr("num_samples", AttrValue::I64(rows as i64));
        if let Some(xml) = &self.xml {
            demo.set_attr("model_file", AttrValue::VarLenString(xml.clone()));
        }
        demo.set_attr("placement", AttrValue::VarLenString(take.placement.to_string()));
        if let Some(instruction) = instruction {
            demo.set_attr("instruction", AttrValue::VarLenString(instruction.clone()));
        }
        if let Some(success) = take.success {
            demo.set_attr("success", AttrValue::I64(success.into()));
        }
        match start {
            Start::State(start) => {
                let (states, last) = take.states.split_at(rows * self.task.flat_state_size());
                demo.create_dataset("states").with_f64_data(states).with_shape(&shape(rows, states));
                demo.create_dataset(LAST_STATE).with_f64_data(last);
                demo.create_dataset("initial_state").with_f64_data(&start.state);
                if start.progress != Progress::default() {
                    let Progress { goals_met, noise_key, order_key } = start.progress;
                    demo.create_dataset(PROGRESS).with_u64_data(&[goals_met as u64, noise_key, order_key]);
                }
            }
            Start::Seed(seed) => demo.set_attr(SEED, AttrValue::I64((*seed).into())),
        }
        if !take.fixtures.is_empty() {
            let fixtures = take.fixtures.repeat(rows);
            demo.create_dataset(FIXTURES).with_f64_data(&fixtures).with_shape(&shape(rows, &fixtures));
        }
        let mut dones = vec![0; rows];
        dones[rows - 1] = i64::from(take.is_done);
        demo.create_dataset("actions").with_f32_data(actions).with_shape(&shape(rows, actions));
        demo.create_dataset("rewards").with_f32_data(rewards);
        demo.create_dataset("dones").with_i64_data(&dones);
        let size = spec.observation_size();

        for (name, values) in [("obs", &observations[..rows * size]), ("next_obs", &observations[size..])] {
            let mut group = demo.create_group(name);
            let mut first = 0;
            for image in self.task.images().iter().filter(|_| name == "obs" && !frames.is_empty()) {
                let pixels = frames
                    .chunks(frames.len() / rows)
                    .flat_map(|frame| &frame[first..][..image.bytes()])
                    .copied()
                    .collect_vec();
                let [height, width, channels] = image.shape;
                group
                    .create_dataset(&image.name.replace('/', "."))
                    .with_u8_data(&pixels)
                    .with_shape(&[rows, height, width, channels].map(|size| size as u64));
                first += image.bytes();
            }
            let group = with_parts(group, &parts_of(spec), &values.chunks(size.max(1)));
            demo.add_group(group);
        }
        demo.finish()
    }
}

/// Adds each part as an array of its columns. A name with a slash goes into a group within the group.
fn with_parts(mut group: GroupBuilder, parts: &[(&str, Range<usize>)], rows: &Chunks<f32>) -> FinishedGroup {
    let mut nested: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, columns) in parts {
        if let Some((outer, inner)) = name.split_once('/') {
            nested.entry(outer).or_default().push((inner, columns.clone()));
        } else {
            let cut = rows.clone().flat_map(|row| &row[columns.clone()]).copied().collect_vec();
            group.create_dataset(name).with_f32_data(&cut).with_shape(&shape(rows.len(), &cut));
        }
    }
    for (name, parts) in nested {
        let inner = with_parts(group.create_group(name), &parts, rows);
        group.add_group(inner);
    }
    group.finish()
}

fn shape<T>(rows: usize, values: &[T]) -> [u64; 2] {
    [rows as u64, (values.len() / rows) as u64]
}

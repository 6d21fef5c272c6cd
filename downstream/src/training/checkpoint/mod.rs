//! The one checkpoint format: a tensor file that holds all that a run needs to go on.

mod demonstrations;
mod header;
mod retention;

use std::path::Path;

use anyhow::{Context, Result};
use candle_core::Device;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use zpolicy_kernels::{Format, State, TensorFile};
use zpolicy_sim::Spec;
use zpolicy_skills::Skills;

pub use header::{Header, TrainingStatus};
pub use retention::{Retention, best};

use super::Trainer;

/// Formats 1 and 2 hold skills of those formats, and lack some of the fields that have defaults. Before format 4,
/// a checkpoint holds the replay buffer's demonstrations too.
const FORMAT: Format = Format { name: "checkpoint", version: 4 };

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(flatten)]
    pub header: Header,
    /// The header of the skills' own file.
    skills: Value,
    /// What the policy observes and controls, so that it loads with no task. Formats before 4 lack it.
    pub spec: Option<Spec>,
    /// The tensors of [`Trainer::save`], and the skills' under `skills`.
    #[serde(skip)]
    pub tensors: State,
}

/// Before format 3, a Gymnasium task observed no goal from `info`, flattened its text, and might be taken to run at
/// another rate. Their policies and skills need all that as it was.
fn migrate_gym_task(task: &mut Map<String, Value>, skills: &Value) {
    let is_gym = task.get("name").and_then(Value::as_str).is_some_and(|name| name.starts_with("gym:"));
    if is_gym && !task.contains_key("goal_key") {
        task.extend([("goal_key".into(), "none".into()), ("rate_hz".into(), skills["rate_hz"].clone())]);
        task.insert("read_text".into(), false.into());
    }
    // Only a new run takes its environment from its demonstrations.
    task.entry("env_args").or_insert(Value::Null);
}

/// Before format 4, an offline update counted as a batch of episodes. Those stay in the count, which names the file.
fn migrate_offline_episodes(header: &mut Value) {
    let setting = |key: &str| header["config"]["learner"][key].as_u64();
    if let [Some(episodes), Some(batch @ 1..), Some(steps)] =
        ["offline_episodes", "batch", "gradient_steps"].map(setting)
    {
        header["offline_steps"] =
            (episodes.div_ceil(batch).min(header["updates"].as_u64().unwrap_or(0)) * steps).into();
    }
}

impl Checkpoint {
    pub fn new(header: &Header, trainer: &Trainer) -> Result<Self> {
        let skills = trainer.hierarchy().skills.to_file()?;
        let mut tensors = trainer.save()?;
        tensors.nest("skills", skills.tensors);
        Ok(Self {
            header: header.clone(),
            tensors,
            spec: Some(trainer.task().spec().clone()),
            skills: skills.header,
        })
    }

    fn to_file(&self) -> Result<TensorFile> {
        Ok(TensorFile { header: serde_json::to_value(self)?, tensors: self.tensors.clone() })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.to_file()?.to_bytes(FORMAT)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        self.to_file()?.write(path, FORMAT)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_file(TensorFile::from_bytes(bytes, FORMAT)?)
    }

    fn from_file(TensorFile { mut header, tensors }: TensorFile) -> Result<Self> {
        let skills = header["skills"].clone();
        if let Some(task) = header.pointer_mut("/config/task").and_then(Value::as_object_mut) {
            migrate_gym_task(task, &skills);
        }
        migrate_offline_episodes(&mut header);
        Ok(Self { tensors, ..serde_json::from_value(header)? })
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::from_file(TensorFile::read(path, FORMAT)?)
            .with_context(|| format!("cannot read the header of {}", path.display()))
    }

    /// Takes another's weights and optimisers, and keeps any demonstrations of its own.
    pub fn take_state_of(&mut self, other: Self) {
        self.tensors.0.retain(|name, _| name.contains(".replay.demonstrations."));
        self.tensors.0.extend(
            other.tensors.0.into_iter().filter(|(name, _)| !name.contains(".replay.demonstrations.")),
        );
        self.header.standing.validation = other.header.standing.validation;
    }

    pub fn skills(&self, device: &Device) -> Result<Skills> {
        Skills::from_file(
            &TensorFile { header: self.skills.clone(), tensors: self.tensors.part("skills") },
            device,
        )
    }
}

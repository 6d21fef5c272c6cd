//! The one checkpoint format: a tensor file that holds all that a run needs to go on.

mod demonstrations;
mod retention;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use candle_core::Device;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use zpolicy_kernels::{Format, State, TensorFile};
use zpolicy_skills::Skills;

pub use retention::{Retention, best};

use super::{Counters, Trainer};
use crate::evaluation::Score;

/// Formats 1 and 2 hold skills of those formats, and lack some of the fields that have defaults. Before format 4,
/// a checkpoint holds the replay buffer's demonstrations too.
const FORMAT: Format = Format { name: "checkpoint", version: 4 };

/// A run's progress at the time of a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrainingStatus {
    #[serde(flatten)]
    pub counters: Counters,
    /// The seconds of work, with pretraining and without pauses.
    pub seconds: f64,
    /// The validation of these very weights, if there was one.
    pub validation: Option<Score>,
    /// Rises when a resume changes what validation measures. Only scores by one yardstick compare.
    #[serde(default)]
    pub yardstick: u32,
    /// Control steps spent on validation so far.
    #[serde(default)]
    pub validation_steps: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    #[serde(flatten)]
    pub standing: TrainingStatus,
    /// The validation before any training.
    pub before: Score,
    /// The validation of the skills' prior alone. Flat control has none.
    #[serde(default)]
    pub prior: Option<Score>,
    /// Every resolved setting.
    pub config: Value,
    /// The keys that were set on the command line.
    pub overridden: Vec<String>,
    /// [`Task::software`](zpolicy_sim::Task::software) as the weights were last trained.
    #[serde(default)]
    pub software: BTreeMap<String, String>,
}

pub struct Checkpoint {
    pub header: Header,
    /// The tensors of [`Trainer::save`], and the skills' under `skills`.
    pub tensors: State,
    skills_header: Value,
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

impl Checkpoint {
    pub fn new(header: &Header, trainer: &Trainer) -> Result<Self> {
        let skills = trainer.skills().to_file()?;
        let mut tensors = trainer.save()?;
        tensors.nest("skills", skills.tensors);
        Ok(Self { header: header.clone(), tensors, skills_header: skills.header })
    }

    fn to_file(&self) -> Result<TensorFile> {
        let mut header = serde_json::to_value(&self.header)?;
        header["skills"] = self.skills_header.clone();
        Ok(TensorFile { header, tensors: self.tensors.clone() })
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
        let skills_header = header["skills"].clone();
        if let Some(task) = header.pointer_mut("/config/task").and_then(Value::as_object_mut) {
            migrate_gym_task(task, &skills_header);
        }
        Ok(Self { header: serde_json::from_value(header)?, tensors, skills_header })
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
            &TensorFile { header: self.skills_header.clone(), tensors: self.tensors.part("skills") },
            device,
        )
    }
}

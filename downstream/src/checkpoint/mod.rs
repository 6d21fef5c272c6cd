//! The one checkpoint format: a tensor file that holds all that a run needs to go on.

mod retention;

use std::path::Path;

use anyhow::{Context, Result};
use candle_core::Device;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zpolicy_kernels::{Format, State, TensorFile, write_atomically};
use zpolicy_skills::Skills;

pub use retention::{Retention, best};

use crate::{Counters, Score, Trainer};

/// Format 1 holds skills of format 1, and lacks the fields that have defaults.
const FORMAT: Format = Format { name: "checkpoint", version: 2 };

/// Where a run stood.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    #[serde(flatten)]
    pub counters: Counters,
    /// Of work, pretraining included and pauses not.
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
    pub standing: Standing,
    /// The validation before any training.
    pub before: Score,
    /// Every resolved setting.
    pub config: Value,
    /// The keys that were set on the command line.
    pub overridden: Vec<String>,
}

pub struct Checkpoint {
    pub header: Header,
    /// The tensors of [`Trainer::save`], and the skills' under `skills`.
    pub tensors: State,
    skills_header: Value,
}

impl Checkpoint {
    pub fn new(header: &Header, trainer: &Trainer) -> Result<Self> {
        let (skills, mut tensors) = (trainer.skills().to_file()?, trainer.save()?);
        tensors.nest("skills", skills.tensors);
        Ok(Self { header: header.clone(), tensors, skills_header: skills.header })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut header = serde_json::to_value(&self.header)?;
        header["skills"] = self.skills_header.clone();
        TensorFile { header, tensors: self.tensors.clone() }.to_bytes(FORMAT)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_atomically(path, &self.to_bytes()?)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_file(TensorFile::from_bytes(bytes, FORMAT)?)
    }

    fn from_file(TensorFile { header, tensors }: TensorFile) -> Result<Self> {
        let skills_header = header["skills"].clone();
        Ok(Self { header: serde_json::from_value(header)?, tensors, skills_header })
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::from_file(TensorFile::read(path, FORMAT)?)
            .with_context(|| format!("cannot read the header of {}", path.display()))
    }

    pub fn skills(&self, device: &Device) -> Result<Skills> {
        Skills::from_file(
            &TensorFile { header: self.skills_header.clone(), tensors: self.tensors.part("skills") },
            device,
        )
    }
}

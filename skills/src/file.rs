//! Pretrained skills, and the file that holds them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use serde::{Deserialize, Serialize};
use zpolicy_kernels::{Format, Parameters, TensorFile};

use crate::SkillsConfig;
use crate::demos::Column;
use crate::model::{Architecture, Model};

pub const SKILLS_FORMAT: Format = Format { name: "skill", version: 1 };

/// All of a skill file but its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub architecture: Architecture,
    pub columns: Vec<Column>,
    pub rate_hz: f64,
    /// For each column, a pose is `mean` + `scale` × the decoder's output.
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
    /// The median length of a demonstration before trimming, in control steps.
    pub typical_steps: usize,
    pub sources: Vec<Source>,
}

/// What was pretrained on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub credit: Option<String>,
    pub episodes: usize,
    /// Of the resampled poses, as little-endian `f32`.
    pub sha256: String,
    pub training_segments: usize,
    pub held_out_segments: usize,
    /// The root mean square error of the joints on held-out segments.
    pub held_out_error_rad: Option<f64>,
}

pub struct Skills {
    pub description: Description,
    pub(crate) model: Model,
    /// [2, length × columns]: the means, and the scales.
    normalisation: Tensor,
}

impl Skills {
    /// With untrained weights.
    pub(crate) fn new(description: Description, seed: u64, device: &Device) -> Result<Self> {
        let Description { architecture, columns, mean, scale, .. } = &description;
        ensure!(
            mean.len() == columns.len() && scale.len() == columns.len(),
            "the normalisation does not fit the columns"
        );
        let normalisation =
            Tensor::new(vec![mean.repeat(architecture.length), scale.repeat(architecture.length)], device)?;
        let model = Model::new(Parameters::new(seed, device), *architecture, columns.len())?;
        Ok(Self { description, model, normalisation })
    }

    pub fn read(path: &Path, device: &Device) -> Result<Self> {
        let file = TensorFile::read(path, SKILLS_FORMAT)?;
        Self::from_file(&file, device)
            .with_context(|| format!("cannot read the skill file {}", path.display()))
    }

    pub fn from_file(file: &TensorFile, device: &Device) -> Result<Self> {
        let skills = Self::new(serde_json::from_value(file.header.clone())?, 0, device)?;
        skills.model.parameters.load(&file.tensors)?;
        Ok(skills)
    }

    pub fn to_file(&self) -> Result<TensorFile> {
        Ok(TensorFile {
            header: serde_json::to_value(&self.description)?,
            tensors: self.model.parameters.save()?,
        })
    }

    /// Makes `config` tell the truth about this decoder.
    pub fn describe_in(&self, config: &mut SkillsConfig) {
        let Architecture { decoder, length, latent, width, layers } = self.description.architecture;
        *config = SkillsConfig { decoder, length, latent, width, layers, ..config.clone() };
    }

    pub fn device(&self) -> &Device {
        self.model.parameters.device()
    }

    /// `z` [segments, latent] to poses [segments, length, columns].
    pub fn decode(&self, z: &Tensor) -> Result<Tensor> {
        let normalised = self.model.decoder.forward(&z.detach())?.detach();
        let poses = normalised
            .broadcast_mul(&self.normalisation.get(1)?)?
            .broadcast_add(&self.normalisation.get(0)?)?;
        Ok(poses.reshape((z.dim(0)?, self.description.architecture.length, ()))?)
    }
}

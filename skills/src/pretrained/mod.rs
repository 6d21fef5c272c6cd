//! Pretrained skills, and the file that holds them.

mod boundaries;
mod coder;
mod coding;
mod prior;
mod stretch;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};
use zpolicy_kernels::{Format, Latent, Parameters, TensorFile, to_host};

pub use boundaries::Lattice;
pub use coding::{Decoded, Reconstruction};
pub use prior::{Prior, PriorDescription};
pub use stretch::{Stretch, StretchReader};

use coder::Coder;

use crate::demos::{Adapter, Column, Demonstrations, Role};
use crate::model::{Architecture, FLAT};
use crate::vision::{Estimator, EstimatorDescription};
use crate::{Condition, FrozenEncoder, SkillsConfig, Space};

/// Earlier formats lack some of the fields below that have defaults, and the tensors that go with them.
pub const SKILLS_FORMAT: Format = Format { name: "skill", version: 4 };
const KEPT: &str = "held_out";
const KEPT_CONTEXTS: &str = "held_out_before";
const CUTTER_LATENT: usize = 8;

/// All of a skill file but its tensors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub architecture: Architecture,
    pub columns: Vec<Column>,
    pub rate_hz: f64,
    /// For each column, a pose is `mean` + `scale` × the decoder's output.
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
    /// The same for each column of the observation that the decoder reads.
    #[serde(default)]
    pub observation_mean: Vec<f32>,
    #[serde(default)]
    pub observation_scale: Vec<f32>,
    /// The median length of a demonstration before trimming, in control steps.
    pub typical_steps: usize,
    pub sources: Vec<Source>,
    /// The KL weight of the training loss. It sets the noise level that boundary inference assumes.
    #[serde(default)]
    pub kl_weight: f64,
    #[serde(default)]
    pub prior: Option<PriorDescription>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimator: Option<EstimatorDescription>,
    /// The rows in each held-out stretch that the file keeps.
    #[serde(default)]
    pub kept_stretches: Vec<usize>,
    /// How each data set that a user brought was mapped to the task.
    #[serde(default)]
    pub adapters: Vec<Adapter>,
    /// The pose of direct actions is the last action, and an episode begins without one. This mean of the
    /// demonstrations' first actions stands in for it, as each of those did in pretraining.
    #[serde(default)]
    pub first_pose: Option<Vec<f32>>,
    /// The lowest and the highest value of each column, if all were read from the user's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranges: Option<Vec<[f32; 2]>>,
}

/// What was pretrained on. Errors are root mean squares on held-out segments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub name: String,
    pub credit: Option<String>,
    pub episodes: usize,
    /// The hash of the resampled poses, as little-endian `f32`.
    pub sha256: String,
    /// Control steps of a simulator that it took to make them.
    pub simulated_steps: u64,
    pub training_segments: usize,
    pub held_out_segments: usize,
    /// The error over all joints.
    pub held_out_error_rad: Option<f64>,
    /// The error over the joints that move, or without joints over the columns that do, in their own units.
    pub moving_error: Option<f64>,
    pub moving_columns: usize,
    /// The same for PCA with as many components as z has.
    pub pca_error: Option<f64>,
}

pub struct Skills {
    pub description: Description,
    pub(crate) coder: Coder,
    /// A model that is not variational cannot compare cuts. This VAE learns beside it, and finds its skills of
    /// variable length.
    pub(crate) cutter: Option<Coder>,
    pub(crate) parameters: Parameters,
    pub(crate) prior: Option<Prior>,
    pub estimator: Option<Estimator>,
    /// [rows × columns]: some normalised held-out poses.
    pub(crate) kept: Vec<f32>,
    /// [rows × context] for those, or nothing if each context is the row before.
    pub(crate) kept_contexts: Vec<f32>,
    /// [2, length × columns]: the means, and the scales.
    pub(crate) normalisation: Tensor,
}

impl Description {
    /// Describes a decoder that was trained elsewhere and outputs its columns without normalisation.
    pub(crate) fn unnormalised(architecture: Architecture, columns: Vec<Column>, rate_hz: f64) -> Self {
        Self {
            mean: vec![0.0; columns.len()],
            scale: vec![1.0; columns.len()],
            architecture,
            columns,
            rate_hz,
            observation_mean: Vec::new(),
            observation_scale: Vec::new(),
            typical_steps: 0,
            sources: Vec::new(),
            kl_weight: 0.0,
            prior: None,
            estimator: None,
            kept_stretches: Vec::new(),
            adapters: Vec::new(),
            first_pose: None,
            ranges: None,
        }
    }

    /// The mean of each column of a context.
    pub fn usual_context(&self) -> Vec<f32> {
        [&self.mean[..], &self.observation_mean].concat()
    }

    /// The observation's columns that the decoder or the prior reads, to be given a task's names.
    pub fn observations_mut(&mut self) -> [&mut [String]; 2] {
        let of_prior = self.prior.as_mut().map(|prior| &mut prior.observations[..]);
        [&mut self.architecture.observations, of_prior.unwrap_or_default()]
    }

    /// Returns a reader of the poses and contexts in `source`.
    pub fn reader(&self, source: &Demonstrations) -> Result<StretchReader> {
        let mut reader = StretchReader::new(source, &self.columns, &self.architecture.observations)?;
        reader.derived.clone_from(&self.architecture.derived);
        Ok(reader)
    }

    pub fn space(&self) -> Space {
        if self.columns.iter().any(|column| column.role == Role::Hand) { Space::Hands } else { Space::Joints }
    }
}

impl Skills {
    /// Builds the model with untrained weights.
    pub(crate) fn new(mut description: Description, seed: u64, device: &Device) -> Result<Self> {
        let Description { architecture, columns, mean, scale, prior, .. } = &description;
        let seen = [description.observation_mean.len(), description.observation_scale.len()];
        ensure!(
            [mean.len(), scale.len()] == [columns.len(); 2]
                && seen == [architecture.context(0); 2]
                && architecture
                    .derived
                    .iter()
                    .all(|derived| derived.column() < architecture.observations.len()),
            "the normalisation does not fit the columns"
        );
        let normalisation =
            Tensor::new(vec![mean.repeat(architecture.length), scale.repeat(architecture.length)], device)?;
        let (parameters, (coder, cutter)) = Parameters::build(seed, device, |vb| {
            let coder = Coder::new(architecture, columns.len(), vb.clone())?;
            let vae = Architecture { decoder: "mlp".into(), latent: CUTTER_LATENT, ..architecture.clone() };
            let needs_cutter = coder.stop.is_some() && !coder.model.is_variational();
            let cutter = needs_cutter.then(|| Coder::new(&vae, columns.len(), vb.pp("cutter")));
            Ok((coder, cutter.transpose()?))
        })?;
        let latent = coder.model.latent();
        let prior =
            prior.as_ref().map(|own| Prior::new(&description, own, latent, seed, device)).transpose()?;
        description.architecture.latent = latent.size();
        Ok(Self {
            estimator: description
                .estimator
                .as_ref()
                .map(|own| Estimator::new(own, seed, device))
                .transpose()?,
            description,
            coder,
            cutter,
            parameters,
            prior,
            kept: Vec::new(),
            kept_contexts: Vec::new(),
            normalisation,
        })
    }

    /// Flat control: each skill is one step long, and its z is the action. With `is_choice`, that is one-hot.
    pub fn none(
        actions: impl Iterator<Item = String>,
        is_choice: bool,
        rate_hz: f64,
        device: &Device,
    ) -> Result<Self> {
        let columns: Vec<_> = actions.map(|name| Column { name, role: Role::Action }).collect();
        let SkillsConfig { width, layers, .. } = SkillsConfig::default();
        let architecture =
            Architecture { is_choice, ..Architecture::new(FLAT, 1, columns.len(), width, layers) };
        Self::new(Description::unnormalised(architecture, columns, rate_hz), 0, device)
    }

    pub fn read(path: &Path, device: &Device) -> Result<Self> {
        let file = TensorFile::read(path, SKILLS_FORMAT)?;
        Self::from_file(&file, device)
            .with_context(|| format!("cannot read the skill file {}", path.display()))
    }

    /// Names the decoder of a skill file, if that can be read.
    pub fn decoder_in(path: &Path) -> Option<String> {
        Some(
            TensorFile::read(path, SKILLS_FORMAT).ok()?.header["architecture"]["decoder"]
                .as_str()?
                .to_owned(),
        )
    }

    pub fn from_file(file: &TensorFile, device: &Device) -> Result<Self> {
        let mut skills = Self::new(serde_json::from_value(file.header.clone())?, 0, device)?;
        // Earlier releases stored whole paths, some of them after a word such as `multiplied`.
        for Source { name, .. } in &mut skills.description.sources {
            let start = name.find(" /").filter(|_| !name.starts_with('/')).map_or(0, |space| space + 1);
            *name = format!("{}{}", &name[..start], zpolicy_files::without_folder(&name[start..]));
        }
        let mut weights = file.tensors.clone();
        weights
            .0
            .retain(|name, _| ![KEPT, "prior.", "estimator."].iter().any(|start| name.starts_with(start)));
        skills.estimator.iter().try_for_each(|own| own.parameters.load(&file.tensors.part("estimator")))?;
        skills.parameters.load(&weights)?;
        skills.prior.iter().try_for_each(|prior| prior.parameters.load(&file.tensors.part("prior")))?;
        let (rows, columns) =
            (skills.description.kept_stretches.iter().sum(), skills.description.columns.len());
        let read = |name: &str, width: usize| {
            anyhow::Ok(to_host(
                &file.tensors.get_like(name, &Tensor::zeros((rows, width), DType::F32, &Device::Cpu)?)?,
            )?)
        };
        if rows > 0 {
            skills.kept = read(KEPT, columns)?;
        }
        if file.tensors.0.contains_key(KEPT_CONTEXTS) {
            skills.kept_contexts = read(KEPT_CONTEXTS, skills.description.architecture.context(columns))?;
        }
        Ok(skills)
    }

    pub fn to_file(&self) -> Result<TensorFile> {
        let mut tensors = self.parameters.save()?;
        if let Some(prior) = &self.prior {
            tensors.nest("prior", prior.parameters.save()?);
        }
        if let Some(estimator) = &self.estimator {
            tensors.nest("estimator", estimator.parameters.save()?);
        }
        let rows: usize = self.description.kept_stretches.iter().sum();
        for (name, values) in [(KEPT, &self.kept), (KEPT_CONTEXTS, &self.kept_contexts)] {
            if !values.is_empty() {
                tensors.put(name, &Tensor::from_slice(values, (rows, ()), &Device::Cpu)?)?;
            }
        }
        Ok(TensorFile { header: serde_json::to_value(&self.description)?, tensors })
    }

    /// Adds the estimator whose estimates were among the observations of pretraining.
    pub fn seeing_with(mut self, estimator: Estimator) -> Self {
        (self.description.estimator, self.estimator) = (Some(estimator.description.clone()), Some(estimator));
        self
    }

    /// Makes `config` tell the truth about this decoder.
    pub fn describe_in(&self, config: &mut SkillsConfig) {
        let space = self.description.space();
        let architecture = &self.description.architecture;
        let &Architecture { length, latent, width, layers, min_length, .. } = architecture;
        config.encoder =
            Some(FrozenEncoder::of(self.description.estimator.as_ref().map(|estimator| estimator.form)));
        config.execute = config.execute.or(architecture.execute);
        config.decoder.clone_from(&architecture.decoder);
        config.own.0.extend(architecture.settings.0.clone());
        let reads = match (&architecture.observations[..], &architecture.derived[..]) {
            ([], _) => Condition::Pose,
            (_, []) => Condition::Observation,
            _ => Condition::History,
        };
        config.condition = architecture.conditioned.then_some(reads);
        *config = SkillsConfig { length, latent, width, layers, min_length, space, ..config.clone() };
    }

    pub fn device(&self) -> &Device {
        self.parameters.device()
    }

    pub fn has_prior(&self) -> bool {
        self.prior.is_some() || self.coder.model.has_standard_prior()
    }

    pub fn latent(&self) -> Latent {
        self.coder.model.latent()
    }
}

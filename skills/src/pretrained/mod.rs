//! Pretrained skills, and the file that holds them.

mod boundaries;
mod coder;
mod coding;
mod description;
mod found;
mod outline;
mod prior;
mod stretch;
mod traced;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use zpolicy_kernels::{Format, Latent, Parameters, TensorFile, to_host};

pub use boundaries::Lattice;
pub use coding::Decoded;
pub use description::{Description, Forecast, Reach, Source};
pub use outline::OUTLINE_PARTS;
pub use prior::{Prior, PriorDescription};
pub use stretch::{Stretch, StretchReader};

use coder::Coder;

use crate::demos::{Column, Role};
use crate::events::Events;
use crate::model::{Architecture, EVENTS, FLAT};
use crate::vision::Estimator;
use crate::{Condition, FrozenEncoder, SkillsConfig};

pub const SKILLS_FORMAT: Format = Format { name: "skill", version: 4 };
const KEPT: &str = "held_out";
const KEPT_CONTEXTS: &str = "held_out_before";
const CUTTER_LATENT: usize = 8;

pub struct Skills {
    pub description: Description,
    pub(crate) coder: Coder,
    /// A model that is not variational cannot compare cuts. This VAE learns beside it, and finds its skills of
    /// variable length.
    pub(crate) cutter: Option<Coder>,
    pub parameters: Parameters,
    pub(crate) prior: Option<Prior>,
    pub estimator: Option<Estimator>,
    pub events: Option<Events>,
    /// [rows × columns]: some normalised held-out poses.
    pub(crate) kept: Vec<f32>,
    /// [rows × context] for those, or nothing if each context is the row before.
    pub(crate) kept_contexts: Vec<f32>,
    /// [2, length × columns]: the means, and the scales.
    pub(crate) normalisation: Tensor,
}

impl Skills {
    /// Builds the model with untrained weights.
    pub(crate) fn new(mut description: Description, seed: u64, device: &Device) -> Result<Self> {
        let Description { architecture, columns, mean, scale, prior, .. } = &description;
        let seen = [description.observation_mean.len(), description.observation_scale.len()];
        ensure!(
            [mean.len(), scale.len()] == [columns.len(); 2]
                && seen == [architecture.context(0); 2]
                && description.reaches.iter().all(|reach| reach.anchor < Some(description.context()))
                && [0, columns.len()].contains(&architecture.anchors.len())
                && architecture.anchors.iter().all(|anchor| *anchor < Some(architecture.observations.len()))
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
        let prior = prior
            .as_ref()
            .map(|own| Prior::new(own, columns.len(), architecture.width, latent, seed, device));
        let estimator = description.estimator.as_ref().map(|own| Estimator::new(own, seed, device));
        let world = description.events.as_ref();
        let events =
            world.map(|world| Events::new(world, architecture, columns.len(), seed, device)).transpose()?;
        ensure!(
            world.map(|world| world.codes()) == (architecture.decoder == EVENTS).then_some(latent.size()),
            "the events do not fit the decoder"
        );
        description.architecture.latent = latent.size();
        Ok(Self {
            events,
            estimator: estimator.transpose()?,
            description,
            coder,
            cutter,
            parameters,
            prior: prior.transpose()?,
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
        Self::from_file(&TensorFile::read(path, SKILLS_FORMAT)?, device)
            .with_context(|| format!("cannot read the skill file {}", path.display()))
    }

    pub fn from_file(file: &TensorFile, device: &Device) -> Result<Self> {
        let mut skills = Self::new(serde_json::from_value(file.header.clone())?, 0, device)?;
        // Earlier releases stored whole paths, some of them after a word such as `multiplied`.
        for Source { name, .. } in &mut skills.description.sources {
            let start = name.find(" /").filter(|_| !name.starts_with('/')).map_or(0, |space| space + 1);
            *name = format!("{}{}", &name[..start], zpolicy_files::without_folder(&name[start..]));
        }
        let mut weights = file.tensors.clone();
        weights.0.retain(|name, _| {
            ![KEPT, "prior.", "estimator.", "events."].iter().any(|start| name.starts_with(start))
        });
        skills.parameters.load(&weights)?;
        skills.parts().try_for_each(|(name, parameters)| parameters.load(&file.tensors.part(name)))?;
        let rows = skills.description.kept_stretches.iter().sum();
        let read = |name: &str, width: usize| {
            to_host(&file.tensors.get_like(name, &Tensor::zeros((rows, width), DType::F32, &Device::Cpu)?)?)
        };
        if rows > 0 {
            skills.kept = read(KEPT, skills.description.columns.len())?;
        }
        if file.tensors.0.contains_key(KEPT_CONTEXTS) {
            skills.kept_contexts = read(KEPT_CONTEXTS, skills.description.context())?;
        }
        Ok(skills)
    }

    /// Names the networks that were trained apart from the model.
    fn parts(&self) -> impl Iterator<Item = (&str, &Parameters)> {
        let prior = self.prior.iter().map(|prior| ("prior", &prior.parameters));
        let estimator = self.estimator.iter().map(|estimator| ("estimator", &estimator.parameters));
        prior.chain(estimator).chain(self.events.iter().flat_map(Events::parts))
    }

    pub fn to_file(&self) -> Result<TensorFile> {
        let mut tensors = self.parameters.save()?;
        for (name, parameters) in self.parts() {
            tensors.nest(name, parameters.save()?);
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
        self.description.estimator = Some(estimator.description.clone());
        self.estimator = Some(estimator);
        self
    }

    /// Makes `config` tell the truth about this decoder.
    pub fn describe_in(&self, config: &mut SkillsConfig) {
        config.space = self.description.space();
        let architecture = &self.description.architecture;
        config.length = Some(architecture.length);
        config.min_length = architecture.min_length;
        config.latent = Some(architecture.latent);
        config.width = architecture.width;
        config.layers = architecture.layers;
        config.encoder =
            Some(FrozenEncoder::of(self.description.estimator.as_ref().map(|estimator| estimator.form)));
        config.execute = config.execute.or(architecture.execute);
        config.decoder.clone_from(&architecture.decoder);
        config.own.0.extend(architecture.settings.0.clone());
        let reads = match (&architecture.observations[..], &architecture.derived[..]) {
            ([], _) => Condition::Pose,
            (_, []) if architecture.ignores_pose && self.events.is_none() => Condition::Senses,
            (_, []) => Condition::Observation,
            _ => Condition::History,
        };
        config.condition = architecture.conditioned.then_some(reads);
    }

    /// Returns a copy with weights of its own.
    pub fn copy_on(&self, device: &Device) -> Result<Self> {
        Self::from_file(&self.to_file()?, device)
    }

    /// Tells whether its z stays N(0, I) as it learns, so that the decoder can go on learning alone.
    pub fn can_be_refitted(&self) -> bool {
        self.coder.model.has_standard_prior()
    }

    pub fn device(&self) -> &Device {
        self.parameters.device()
    }

    pub fn has_prior(&self) -> bool {
        self.prior.is_some() || self.events.is_some() || self.coder.model.has_standard_prior()
    }

    pub fn latent(&self) -> Latent {
        self.coder.model.latent()
    }
}

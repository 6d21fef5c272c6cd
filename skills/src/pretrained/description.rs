//! What a skill file says beside its tensors, and the normalisation that follows from it.

use anyhow::Result;
use itertools::izip;
use serde::{Deserialize, Serialize};

use super::{PriorDescription, StretchReader};
use crate::demos::{Adapter, Column, Demonstrations, Role};
use crate::events::World;
use crate::model::Architecture;
use crate::vision::EstimatorDescription;
use crate::{Envelope, Space};

/// All of a skill file but its tensors. Earlier formats lack some of the fields that have defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The noise on the contexts in pretraining, in their deviations.
    #[serde(default)]
    pub jitter: f32,
    /// Each column has one, unless the decoder was imported or is of an earlier format.
    #[serde(default)]
    pub reaches: Vec<Reach>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<World>,
    /// Skills of direct actions have one, unless they are of an earlier format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub envelope: Option<Envelope>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    /// The decoder reads which of these [phrases](crate::phrases) its instruction has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phrases: Vec<String>,
}

/// Root mean square errors over whole held-out segments, in the columns' units. The prior's mode foretells them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    pub error: f64,
    /// It is over the held-out episodes.
    pub standard_error: f64,
    /// The error of repeating the last action.
    pub hold_error: f64,
    /// Those two for each column.
    pub by_column: Vec<[f64; 2]>,
    pub episodes: usize,
    /// With `skills.keep_best`: each check's step and error, and the step whose weights were kept.
    pub checks: Vec<[f64; 2]>,
    pub kept_step: Option<usize>,
}

/// Says how far a column's poses lie from their anchor in a usual skill.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    /// This number of the context tells where the column starts from. Without one, it is measured from its mean.
    pub anchor: Option<usize>,
    /// The root mean square of that distance, in the column's units.
    pub distance: f32,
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

impl Description {
    /// Describes a decoder that was trained elsewhere and outputs its columns without normalisation.
    pub(crate) fn unnormalised(architecture: Architecture, columns: Vec<Column>, rate_hz: f64) -> Self {
        Self {
            mean: vec![0.0; columns.len()],
            scale: vec![1.0; columns.len()],
            architecture,
            columns,
            rate_hz,
            ..Self::default()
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

    /// Returns what the data called one of the task's columns.
    pub fn recorded_name<'a>(&'a self, name: &'a str) -> &'a str {
        let mut wires = self.adapters.iter().flat_map(|own| own.observations.iter().chain(&own.actions));
        let recorded = wires.find(|wire| wire.task == name).map_or(name, |wire| &wire.data);
        // The reader puts this before a joint's name, to tell its action from its state.
        recorded.strip_prefix("action.").filter(|joint| joint.parse::<usize>().is_err()).unwrap_or(recorded)
    }

    /// Names the columns that the skills add to a task's observation: any encoder's, and then any phrases'.
    pub fn added_columns(&self) -> Vec<String> {
        let seen = self.estimator.iter().flat_map(EstimatorDescription::observed_columns);
        seen.chain(crate::phrases::columns(&self.phrases)).collect()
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

    /// Counts the numbers in a context.
    pub fn context(&self) -> usize {
        self.architecture.context(self.columns.len())
    }

    /// Each row of `width` numbers is a pose, or a whole context.
    pub(crate) fn denormalised(&self, rows: &[f32], width: usize) -> Vec<f32> {
        let scales = self.scale.iter().chain(&self.observation_scale);
        let columns = self.mean.iter().chain(&self.observation_mean).zip(scales).take(width).cycle();
        rows.iter().zip(columns).map(|(value, (mean, scale))| value * scale + mean).collect()
    }

    /// Each row of `width` numbers is a context, or only its pose.
    pub(crate) fn normalised_contexts(&self, rows: &[f32], width: usize) -> Vec<f32> {
        let mut rows = rows.to_vec();
        rows.chunks_mut(width).for_each(|context| self.normalise_context(context));
        rows
    }

    pub(crate) fn normalise_context(&self, context: &mut [f32]) {
        let (pose, seen) = context.split_at_mut(self.columns.len());
        if self.architecture.ignores_pose {
            pose.copy_from_slice(&self.mean);
        }
        for (value, anchor) in pose.iter_mut().zip(&self.architecture.anchors) {
            *value = anchor.and_then(|at| seen.get(at).copied()).unwrap_or(*value);
        }
        self.normalise_pose(pose);
        normalise(seen, &self.observation_mean, &self.observation_scale);
        seen.iter_mut().for_each(|value| *value = self.architecture.clipped(*value));
    }

    pub(crate) fn normalise_pose(&self, pose: &mut [f32]) {
        normalise(pose, &self.mean, &self.scale);
    }
}

fn normalise(values: &mut [f32], means: &[f32], scales: &[f32]) {
    for (value, mean, scale) in izip!(values, means, scales) {
        *value = (*value - mean) / scale;
    }
}

//! The sizes and settings of a skill model, as a skill file stores them.

use serde::{Deserialize, Serialize};

use super::Derived;
use crate::own_settings::OwnSettings;

/// The decoder's name for flat control, where z is the action itself.
pub const FLAT: &str = "none";
/// And this is its name for skills between events.
pub const EVENTS: &str = "events";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    pub decoder: String,
    /// The most poses in a segment.
    pub length: usize,
    pub latent: usize,
    pub width: usize,
    pub layers: usize,
    /// The fewest poses in a segment, if the decoder chooses their number.
    #[serde(default)]
    pub min_length: Option<usize>,
    #[serde(default)]
    pub imported: Option<Imported>,
    /// Whether it reads the pose before the segment, whichever decoder it has.
    #[serde(default)]
    pub conditioned: bool,
    /// The observation's columns that it reads beside that.
    #[serde(default)]
    pub observations: Vec<String>,
    /// What it reads after those, from how they changed over the last step.
    #[serde(default)]
    pub derived: Vec<Derived>,
    /// Whether it is blind to the pose in its context.
    #[serde(default)]
    pub ignores_pose: bool,
    /// Where a column has a number here, that observation stands in for its pose, so segments start from what is measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub anchors: Vec<Option<usize>>,
    /// It reads each observation clipped to this many deviations. A column that hardly moved in the demonstrations,
    /// such as the turn of an object that nobody knocked, would otherwise swamp the rest.
    #[serde(default)]
    pub clip: Option<f32>,
    /// The steps of a segment that are executed before the next choice, if not all.
    #[serde(default)]
    pub execute: Option<usize>,
    /// Whether flat control chooses one of its columns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_choice: bool,
    /// The keys that this decoder declares.
    #[serde(default)]
    pub settings: OwnSettings,
}

/// How a decoder from PyTorch differs from ours. It comes with no encoder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Imported {
    Mlp { hidden: Vec<usize>, nonlinearity: Nonlinearity },
    Lstm { z_at_every_step: bool },
}

/// Each activation has PyTorch's default settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Nonlinearity {
    Tanh,
    Relu,
    LeakyRelu,
    Elu,
    Gelu,
    Silu,
}

impl Architecture {
    /// Describes a model of fixed length that reads nothing that its decoder does not need.
    pub fn new(decoder: &str, length: usize, latent: usize, width: usize, layers: usize) -> Self {
        Self { decoder: decoder.to_owned(), length, latent, width, layers, ..Self::default() }
    }

    pub fn context(&self, columns: usize) -> usize {
        columns + self.observations.len() + self.derived.len()
    }

    /// Counts the most steps from one choice to the next.
    pub fn stride(&self) -> usize {
        self.execute.map_or(self.length, |steps| steps.min(self.length))
    }

    pub fn clipped(&self, deviations: f32) -> f32 {
        self.clip.map_or(deviations, |clip| deviations.min(clip).max(-clip))
    }

    pub fn is_flat(&self) -> bool {
        self.decoder == FLAT
    }
}

//! The skill models that `skills.decoder` chooses from. A new one is a file, its `mod` line
//! and an entry in [`DECODERS`].

mod closed_loop;
mod dmp;
mod flat;
mod flow;
mod lstm;
mod mlp;
#[cfg(test)]
mod pytorch;
mod vq;

use anyhow::{Context, Result};
use candle_nn::VarBuilder;

pub use crate::model::FLAT;
use crate::model::{Architecture, SkillModel};
use crate::own_settings::Keys;

/// The first is the default.
pub static DECODERS: &[DecoderEntry] =
    &[mlp::ENTRY, lstm::ENTRY, closed_loop::ENTRY, dmp::ENTRY, flow::ENTRY, vq::ENTRY, flat::ENTRY];

/// Builds a model for poses of a number of columns.
type Builder = fn(&Architecture, usize, VarBuilder) -> Result<Box<dyn SkillModel>>;

pub struct DecoderEntry {
    pub name: &'static str,
    /// The `skills.*` keys that it declares.
    pub settings: Keys,
    /// Whether its z is discrete.
    pub has_codes: bool,
    /// Whether `skills.condition=auto` resolves to `history`, where the demonstrations have observations.
    pub reads_history: bool,
    /// Whether `skills.execute=auto` is half of a segment, and not all of it.
    pub(crate) executes_half: bool,
    /// The shared `skills.*` keys that it has no use for.
    pub ignores: &'static [&'static str],
    /// A layer of width w has this many times w² weights, which bounds the sizes that are allowed.
    pub weights_per_layer: usize,
    pub(crate) build: Builder,
}

impl DecoderEntry {
    const fn new(name: &'static str, build: Builder) -> Self {
        Self {
            name,
            settings: serde_json::Map::new,
            has_codes: false,
            reads_history: false,
            executes_half: false,
            ignores: &[],
            weights_per_layer: 1,
            build,
        }
    }
}

pub fn find_decoder(name: &str) -> Result<&'static DecoderEntry> {
    DECODERS.iter().find(|entry| entry.name == name).with_context(|| format!("there is no decoder `{name}`"))
}

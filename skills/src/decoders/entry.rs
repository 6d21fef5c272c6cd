//! What a decoder declares of itself.

use anyhow::Result;
use candle_nn::VarBuilder;

use crate::model::{Architecture, SkillModel};
use crate::own_settings::Keys;

/// Builds a model for poses of a number of columns.
type Builder = fn(&Architecture, usize, VarBuilder) -> Result<Box<dyn SkillModel>>;

pub struct DecoderEntry {
    pub name: &'static str,
    /// The `skills.*` keys that it declares.
    pub settings: Keys,
    /// Values of any keys that suit it, as TOML.
    pub defaults: &'static str,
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
    pub(super) const fn new(name: &'static str, build: Builder) -> Self {
        Self {
            name,
            settings: serde_json::Map::new,
            defaults: "",
            has_codes: false,
            reads_history: false,
            executes_half: false,
            ignores: &[],
            weights_per_layer: 1,
            build,
        }
    }
}

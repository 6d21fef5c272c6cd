//! Skills between events, whose z is a code for which object goes where. Their networks are in [`crate::events`].

use anyhow::{Result, bail};
use candle_core::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::{Distribution, Latent, Stream};

use super::DecoderEntry;
use crate::model::{EVENTS, SegmentBatch, Segments, SkillModel};
use crate::own_settings::keys_of;

pub const ENTRY: DecoderEntry = DecoderEntry {
    settings: keys_of::<Settings>,
    has_codes: true,
    reads_history: true,
    ignores: &["length", "min_length", "latent", "condition", "prior_steps", "kl_weight", "held_out"],
    ..DecoderEntry::new(EVENTS, |architecture, _, _| Ok(Box::new(Codes(architecture.latent))))
};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Objects' columns, as `cube=observation[19:28]`, with `+` between several parts. The rest are found. Those named `robot` are no object.
    #[schemars(extend("fixed" = true))]
    pub objects: Vec<String>,
}

struct Codes(usize);

const NO_SEGMENTS: &str =
    "skills between events follow a goal until they stop, so they have no segments to encode or decode";

impl SkillModel for Codes {
    fn latent(&self) -> Latent {
        Latent::Code(self.0)
    }

    fn loss(&self, _: &SegmentBatch, _: &mut Stream) -> Result<(Tensor, Tensor)> {
        bail!(NO_SEGMENTS)
    }

    fn encode(&self, _: &Segments) -> Result<Distribution> {
        bail!(
            "{NO_SEGMENTS}. Learn from the task's own episodes, with learner.demo_share=0, or choose another skills.decoder"
        )
    }

    fn decode(&self, _: &Tensor, _: &Tensor) -> Result<Tensor> {
        bail!("{NO_SEGMENTS}. Run them as a policy, or choose another skills.decoder")
    }
}

//! Flat control: z is the action itself, and there is nothing to pretrain.

use anyhow::{Result, bail};
use candle_core::Tensor;
use zpolicy_kernels::{Distribution, Latent, Stream};

use super::DecoderEntry;
use crate::model::{FLAT, SegmentBatch, Segments, SkillModel};

pub const ENTRY: DecoderEntry = DecoderEntry::new(FLAT, |architecture, actions, _| {
    Ok(Box::new(Flat(if architecture.is_choice {
        Latent::Code(actions)
    } else {
        Latent::Continuous(actions)
    })))
});

struct Flat(Latent);

impl SkillModel for Flat {
    fn latent(&self) -> Latent {
        self.0
    }

    fn loss(&self, _: &SegmentBatch, _: &mut Stream) -> Result<(Tensor, Tensor)> {
        bail!("flat control has nothing to pretrain")
    }

    fn encode(&self, _: &Segments) -> Result<Distribution> {
        bail!("flat control has no encoder. Make skills with `zpolicy skills pretrain`")
    }

    fn decode(&self, z: &Tensor, _: &Tensor) -> Result<Tensor> {
        Ok(z.clone())
    }
}

//! What a skill model is, and the parts that models share.
//!
//! Models work on normalised poses, with a segment laid flat as [segments, length × columns]. Its
//! `context` is [segments, context]: the pose before it, and then any observation that the model reads.

mod architecture;
mod encoder;
mod history;
mod segments;
mod stop;
mod vae;

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::{Distribution, Latent, Stream};

pub use architecture::{Architecture, FLAT, Imported, Nonlinearity};
pub use encoder::Encoder;
pub use history::{Derived, derived_from};
pub use segments::{Contexts, Poses, Segments, at_every_step, pose_at_every_step};
pub use stop::StopHead;
pub use vae::{Decoder, Vae};

/// What one step of pretraining learns from.
pub struct SegmentBatch<'a> {
    pub segments: Segments,
    /// The segments are these rows of `poses`.
    pub spans: &'a [Range<usize>],
    pub poses: &'a Poses<'a>,
    /// Only the first `found_count` segments end at an inferred skill boundary.
    pub found_count: usize,
    pub kl_weight: f64,
}

pub trait SkillModel: Send + Sync {
    fn latent(&self) -> Latent;

    /// Whether a segment depends on its context, so that z need not say where it begins.
    fn reads_context(&self) -> bool;

    /// Whether the demonstrations' z are N(0, I) in every context, so that no prior needs to be learned.
    fn has_standard_prior(&self) -> bool {
        false
    }

    /// Returns the scalar that pretraining lowers.
    fn loss(&self, batch: &SegmentBatch, stream: &mut Stream) -> Result<Tensor>;

    /// Returns the posterior over each segment's z.
    fn encode(&self, segments: &Segments) -> Result<Distribution>;

    /// Maps `z` [segments, latent] to segments.
    fn decode(&self, z: &Tensor, context: &Tensor) -> Result<Tensor>;

    /// Returns a warning if the trained model cannot be trusted on segments like these.
    fn caveat(&self, _: &Segments) -> Result<Option<String>> {
        Ok(None)
    }

    /// Skills of variable length have one.
    fn stop_head(&self) -> Option<&StopHead> {
        None
    }

    fn feedback(&self) -> Option<&dyn Feedback> {
        None
    }
}

/// A decoder that is asked again at every control step.
pub trait Feedback {
    /// Returns the pose [rows, columns] to go to at `step` of the skill, from the present context.
    fn next_pose(&self, z: &Tensor, context: &Tensor, step: usize) -> Result<Tensor>;
}

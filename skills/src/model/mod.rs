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

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::{Distribution, Latent, Stream};

pub use architecture::{Architecture, EVENTS, FLAT, Imported, Nonlinearity};
pub use encoder::Encoder;
pub use history::{Derived, derived_from};
pub use segments::{Contexts, Poses, SegmentBatch, Segments, at_every_step, pose_at_every_step};
pub use stop::StopHead;
pub use vae::{Decoder, Vae};

pub trait SkillModel: Send + Sync {
    fn latent(&self) -> Latent;

    /// Whether a segment depends on its context, so that z need not say where it begins.
    fn reads_context(&self) -> bool {
        true
    }

    /// Whether the demonstrations' z are N(0, I) in every context, so that no prior needs to be learned.
    fn has_standard_prior(&self) -> bool {
        false
    }

    /// Whether its loss is an evidence lower bound, by which cuts of a demonstration can be compared.
    fn is_variational(&self) -> bool {
        false
    }

    /// Returns the scalar that pretraining lowers, and each segment's [summary](Self::summary).
    fn loss(&self, batch: &SegmentBatch, stream: &mut Stream) -> Result<(Tensor, Tensor)>;

    /// Returns the scalar that lowers its error on further segments, if its z then stays N(0, I).
    fn refit_loss(&self, _: &Segments, _: &mut Stream) -> Result<Option<Tensor>> {
        Ok(None)
    }

    /// Returns the posterior over each segment's z.
    fn encode(&self, segments: &Segments) -> Result<Distribution>;

    /// Maps `z` [segments, latent] to segments.
    fn decode(&self, z: &Tensor, context: &Tensor) -> Result<Tensor>;

    /// Returns a warning if the trained model cannot be trusted on segments like these.
    fn caveat(&self, _: &Segments) -> Result<Option<String>> {
        Ok(None)
    }

    /// Returns the [segments, latent] from which a [`StopHead`] tells the length of the `poses` that `z` decodes to.
    fn summary(&self, z: &Tensor, _poses: &Tensor, _context: &Tensor) -> Result<Tensor> {
        Ok(z.clone())
    }

    fn feedback(&self) -> Option<&dyn Feedback> {
        None
    }
}

/// A decoder that is asked again at every control step.
pub trait Feedback {
    /// Returns the pose [rows, columns] to go to from the present context. `clock` [rows, length] marks the skill's step.
    fn next_pose(&self, z: &Tensor, context: &Tensor, clock: &Tensor) -> Result<Tensor>;
}

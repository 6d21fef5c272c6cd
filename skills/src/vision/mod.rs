//! Networks that read images, and the frozen one that skills can be pretrained with.

mod encoder;
mod estimator;
mod pixels;

pub use encoder::{EncoderForm, FrameEncoder};
pub(crate) use estimator::Layers;
pub use estimator::{Estimator, EstimatorDescription};
pub use pixels::Augmentation;

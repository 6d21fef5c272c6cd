//! Networks that read images, and the frozen one that skills can be pretrained with.

mod encoder;
mod estimator;
mod pixels;
mod training;

pub use encoder::{EncoderForm, FrameEncoder};
pub use estimator::{Estimator, EstimatorDescription};
pub use pixels::Augmentation;
pub use training::{Frames, Targets};

//! Networks that read images, and the frozen one that skills can be pretrained with.

mod backbone;
mod encoder;
mod estimator;
mod pixels;
mod points;

pub use backbone::{BackboneDescription, WEIGHTS_FILE};
pub(crate) use backbone::{maps_shape, read_backbone};
pub use encoder::{EncoderForm, FrameEncoder};
pub(crate) use estimator::Layers;
pub use estimator::{Estimator, EstimatorDescription, SEEN};
pub use pixels::Augmentation;
pub(crate) use points::to_byte;

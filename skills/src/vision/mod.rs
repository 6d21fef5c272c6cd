//! Networks that read images, and the estimator of a scene's state that skills can be pretrained with.

mod encoder;
mod estimator;
mod pixels;

pub use encoder::{EncoderForm, ImageEncoder};
pub use estimator::{Estimator, EstimatorDescription, Frames};
pub use pixels::{Augmentation, Shape, to_tensor};

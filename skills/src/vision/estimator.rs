//! An encoder that is pretrained and then frozen. It gives an estimate of the scene's state, or features of its own,
//! which the decoder, the prior, the z-policy and its critics all read as part of the observation.

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use candle_nn::{Module, VarBuilder};
use ndarray::{Array2, aview1};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use zpolicy_files::picture::Shape;
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::trace::{Traced, cat};
use zpolicy_kernels::{Linear, Parameters, Stream, to_host};

use super::backbone::Backbone;
use super::pixels::to_tensors;
use super::points::Points;
use super::{Augmentation, BackboneDescription, EncoderForm, FrameEncoder};

/// The group of its columns in an observation.
pub const SEEN: &str = "seen";
/// Each image gives this many numbers to the last layer.
const WIDTH: usize = 128;
/// This bounds the memory of a pass.
const FRAMES_AT_ONCE: usize = 256;
const FRAMES_FOR_A_THREAD: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EstimatorDescription {
    pub form: EncoderForm,
    /// A frame has these images, end to end.
    pub images: Vec<(String, Shape)>,
    pub columns: Vec<String>,
    /// For each column, an estimate is `mean` + `scale` × the network's output.
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
    /// This names each target, with its root mean square error on frames that were held out.
    pub errors: Vec<(String, f32)>,
    /// With one, the columns are keypoints in its maps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backbone: Option<BackboneDescription>,
}

impl EstimatorDescription {
    /// Names the observed columns that hold the estimates.
    pub fn observed_columns(&self) -> Vec<String> {
        self.columns.iter().map(|name| format!("{SEEN}.{name}")).collect()
    }
}

pub struct Estimator {
    pub description: EstimatorDescription,
    pub(crate) parameters: Parameters,
    backbone: Option<Backbone>,
    pub(crate) network: Layers,
}

/// The part that learns from the demonstrations.
pub(crate) enum Layers {
    OnPixels { encoder: FrameEncoder, head: Linear },
    OnBackbone(Points),
}

impl Layers {
    pub fn new(description: &EstimatorDescription, vb: &VarBuilder) -> Result<Self> {
        let EstimatorDescription { form, images, columns, backbone, .. } = description;
        if backbone.is_some() {
            let each = columns.len() / (2 * images.len()).max(1);
            ensure!(2 * each * images.len() == columns.len(), "the estimator's columns are not whole points");
            return Ok(Self::OnBackbone(Points::new(images, each, vb.pp("points"))?));
        }
        let shapes = images.iter().map(|image| image.1);
        Ok(Self::OnPixels {
            encoder: FrameEncoder::new(*form, shapes, WIDTH, Activation::LayerNormRelu, vb.pp("image"))?,
            head: Linear::new(WIDTH * images.len(), columns.len(), vb.pp("head"))?,
        })
    }

    /// Returns [frames, columns], normalised. On a backbone, a frame holds the bytes of its maps.
    pub fn forward(
        &self,
        frames: &[Vec<u8>],
        augmentation: Option<(Augmentation, &mut Stream)>,
    ) -> Result<Tensor> {
        match self {
            Self::OnPixels { encoder, head } => {
                Ok(head.forward(&Tensor::cat(&encoder.forward(frames, augmentation)?, 1)?)?)
            }
            Self::OnBackbone(points) => points.of_bytes(frames, augmentation.map(|(_, stream)| stream)),
        }
    }
}

impl Estimator {
    pub(crate) fn new(description: &EstimatorDescription, seed: u64, device: &Device) -> Result<Self> {
        let EstimatorDescription { columns, mean, scale, backbone, .. } = description;
        ensure!(
            [mean.len(), scale.len()] == [columns.len(); 2],
            "the estimator's normalisation does not fit it"
        );
        let (parameters, (backbone, network)) = Parameters::build(seed, device, |vb| {
            let backbone = backbone.as_ref().map(|own| Backbone::new(own.blocks, vb.pp("backbone")));
            Ok((backbone.transpose()?, Layers::new(description, &vb)?))
        })?;
        Ok(Self { description: description.clone(), parameters, backbone, network })
    }

    /// Returns a copy for the threads that step the physics.
    pub fn on_cpu(&self) -> Result<Self> {
        let copy = Self::new(&self.description, 0, &Device::Cpu)?;
        copy.parameters.load(&self.parameters.save()?)?;
        Ok(copy)
    }

    pub(crate) fn pixels(&self, frames: &[Vec<u8>]) -> Result<Vec<Tensor>> {
        let shapes = self.description.images.iter().map(|image| image.1);
        to_tensors(frames, shapes, None, self.parameters.device())
    }

    /// Maps each image's pixels to the backbone's maps, in units of its level.
    pub(crate) fn maps(&self, images: &[Tensor]) -> Result<Vec<Tensor>> {
        let (backbone, own) =
            self.backbone.as_ref().zip(self.description.backbone.as_ref()).context("no backbone")?;
        images
            .iter()
            .map(|pixels| Ok(backbone.forward(pixels)?.scaled(f64::from(own.level).recip(), 0.0)?))
            .collect()
    }

    /// Maps each image's [frames, height, width, channels], from −0.5 to 0.5, to [frames, columns], normalised.
    pub fn of_pixels(&self, images: Vec<Tensor>) -> Result<Tensor> {
        match &self.network {
            Layers::OnPixels { encoder, head } => Ok(head.forward(&cat(&encoder.of_pixels(images)?, 1)?)?),
            Layers::OnBackbone(points) => points.of_maps(&self.maps(&images)?),
        }
    }

    /// Does `work` on a few frames at a time. A backbone's maps are large, and on the CPU each thread takes its own.
    pub(crate) fn in_batches<F: Sync, T: Send>(
        &self,
        frames: &[F],
        work: impl Fn(&[F]) -> Result<T> + Send + Sync,
    ) -> Result<Vec<T>> {
        match (&self.backbone, self.parameters.device()) {
            (Some(_), Device::Cpu) => frames.par_chunks(FRAMES_FOR_A_THREAD).map(work).collect(),
            _ => frames.chunks(FRAMES_AT_ONCE).map(work).collect(),
        }
    }

    /// Returns [frames, columns], in the columns' own units.
    pub fn estimate(&self, frames: &[Vec<u8>]) -> Result<Array2<f32>> {
        let EstimatorDescription { mean, scale, .. } = &self.description;
        let outputs =
            self.in_batches(frames, |batch| to_host(&self.of_pixels(self.pixels(batch)?)?))?.concat();
        Ok(Array2::from_shape_vec((frames.len(), mean.len()), outputs)? * aview1(scale) + aview1(mean))
    }
}

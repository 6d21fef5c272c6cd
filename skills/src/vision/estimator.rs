//! An encoder that is pretrained and then frozen. It gives an estimate of the scene's state, or features of its own,
//! which the decoder, the prior, the z-policy and its critics all read as part of the observation.

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use candle_nn::{Module, VarBuilder};
use ndarray::{Array2, aview1};
use serde::{Deserialize, Serialize};
use zpolicy_files::picture::Shape;
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::{Linear, Parameters, Stream, to_host};

use super::{Augmentation, EncoderForm, FrameEncoder};

/// Each image gives this many numbers to the last layer.
const WIDTH: usize = 128;
/// This bounds the memory of a pass.
const FRAMES_AT_ONCE: usize = 256;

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
}

pub struct Estimator {
    pub description: EstimatorDescription,
    pub(crate) parameters: Parameters,
    network: Layers,
}

pub(crate) struct Layers {
    encoder: FrameEncoder,
    head: Linear,
}

impl Layers {
    pub fn new(
        EstimatorDescription { form, images, columns, .. }: &EstimatorDescription,
        vb: &VarBuilder,
    ) -> Result<Self> {
        let shapes = images.iter().map(|image| image.1);
        Ok(Self {
            encoder: FrameEncoder::new(*form, shapes, WIDTH, Activation::LayerNormRelu, vb.pp("image"))?,
            head: Linear::new(WIDTH * images.len(), columns.len(), vb.pp("head"))?,
        })
    }

    /// Returns [frames, columns], normalised.
    pub fn forward(
        &self,
        frames: &[Vec<u8>],
        augmentation: Option<(Augmentation, &mut Stream)>,
    ) -> Result<Tensor> {
        Ok(self.head.forward(&Tensor::cat(&self.encoder.forward(frames, augmentation)?, 1)?)?)
    }
}

impl Estimator {
    pub(crate) fn new(description: &EstimatorDescription, seed: u64, device: &Device) -> Result<Self> {
        let EstimatorDescription { columns, mean, scale, .. } = description;
        ensure!(
            [mean.len(), scale.len()] == [columns.len(); 2],
            "the estimator's normalisation does not fit it"
        );
        let (parameters, network) = Parameters::build(seed, device, |vb| Layers::new(description, &vb))?;
        Ok(Self { description: description.clone(), parameters, network })
    }

    /// Returns a copy for the threads that step the physics.
    pub fn on_cpu(&self) -> Result<Self> {
        let copy = Self::new(&self.description, 0, &Device::Cpu)?;
        copy.parameters.load(&self.parameters.save()?)?;
        Ok(copy)
    }

    /// Returns [frames, columns], in the columns' own units.
    pub fn estimate(&self, frames: &[Vec<u8>]) -> Result<Array2<f32>> {
        let EstimatorDescription { mean, scale, .. } = &self.description;
        let mut outputs = Vec::new();
        for batch in frames.chunks(FRAMES_AT_ONCE) {
            outputs.extend(to_host(&self.network.forward(batch, None)?)?);
        }
        Ok(Array2::from_shape_vec((frames.len(), mean.len()), outputs)? * aview1(scale) + aview1(mean))
    }
}

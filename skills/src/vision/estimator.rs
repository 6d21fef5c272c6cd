//! An encoder that is pretrained to tell a scene's state from its cameras, and then frozen. The decoder, the
//! prior, the z-policy and its critics all read its estimate as part of the observation.

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use candle_nn::Module;
use ndarray::{Array2, Axis};
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::{Activation, mean_squared_error};
use zpolicy_kernels::{Linear, Parameters, Stream, to_host};

use super::{Augmentation, EncoderForm, ImageEncoder, Shape, to_tensor};
use crate::SkillsConfig;
use crate::pretrain::descend;

/// Each image gives this many features.
const FEATURES: usize = 128;
const BATCH: usize = 64;
const LEARNING_RATE: f64 = 2e-3;
/// A column that varies less than this is not scaled up further, so that its noise does not fill the loss.
const MIN_SCALE: f32 = 0.02;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EstimatorDescription {
    pub form: EncoderForm,
    /// A frame has these images, end to end.
    pub images: Vec<(String, Shape)>,
    pub columns: Vec<String>,
    /// For each column, an estimate is `mean` + `scale` × the network's output.
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
    /// This is each column's root mean square error on frames that were held out.
    pub errors: Vec<f32>,
}

/// Holds what an estimator learns from.
pub struct Frames {
    pub images: Vec<(String, Shape)>,
    pub columns: Vec<String>,
    pub bytes: Vec<Vec<u8>>,
    /// [frames, columns]
    pub states: Array2<f32>,
    /// This many of the last frames are only measured on.
    pub held_out: usize,
}

pub struct Estimator {
    pub description: EstimatorDescription,
    pub(crate) parameters: Parameters,
    encoders: Vec<ImageEncoder>,
    head: Linear,
}

impl Estimator {
    pub(crate) fn new(description: &EstimatorDescription, seed: u64, device: &Device) -> Result<Self> {
        let EstimatorDescription { form, images, columns, mean, scale, .. } = description;
        ensure!(
            [mean.len(), scale.len()] == [columns.len(); 2],
            "the estimator's normalisation does not fit it"
        );
        let (parameters, (encoders, head)) = Parameters::build(seed, device, |vb| {
            let encoder = |(index, (_, shape)): (usize, &(String, Shape))| {
                ImageEncoder::new(
                    *form,
                    *shape,
                    FEATURES,
                    Activation::LayerNormRelu,
                    vb.pp("image").pp(index),
                )
            };
            let encoders = images.iter().enumerate().map(encoder).collect::<Result<_>>()?;
            Ok((encoders, Linear::new(FEATURES * images.len(), columns.len(), vb.pp("head"))?))
        })?;
        Ok(Self { description: description.clone(), parameters, encoders, head })
    }

    /// Calls `after_step` after each of `skills.encoder_steps`, and stops if that fails.
    pub fn train(
        frames: &Frames,
        form: EncoderForm,
        config: &SkillsConfig,
        (seed, device): (u64, &Device),
        after_step: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Self> {
        let Frames { images, columns, bytes, states, held_out } = frames;
        let (mean, scale) = (states.mean_axis(Axis(0)).unwrap_or_default(), states.std_axis(Axis(0), 0.0));
        let scale = scale.mapv(|scale| scale.max(MIN_SCALE));
        let (targets, training) = ((states - &mean) / &scale, bytes.len() - held_out);
        let (images, columns, mean, scale) = (images.clone(), columns.clone(), mean.to_vec(), scale.to_vec());
        let mut estimator = Self::new(
            &EstimatorDescription { form, images, columns, mean, scale, errors: Vec::new() },
            seed,
            device,
        )?;

        let augmentation =
            Augmentation { shift: config.shift, colour_jitter: config.colour_jitter, grey: config.grey };
        let mut stream = Stream::new(seed, "estimator", 0);
        descend(&estimator.parameters, config.encoder_steps, LEARNING_RATE, after_step, |_| {
            let drawn = Vec::from_iter((0..BATCH).map(|_| stream.below(training)));
            let wanted = Tensor::from_iter(drawn.iter().flat_map(|&row| targets.row(row)).copied(), device)?;
            let batch = Vec::from_iter(drawn.iter().map(|&row| &bytes[row][..]));
            let found = estimator.forward(&batch, Some((augmentation, &mut stream)))?;
            Ok(mean_squared_error(&found, &wanted.reshape(found.shape())?)?)
        })?;

        let found =
            bytes[training..].iter().map(|frame| estimator.estimate(frame)).collect::<Result<Vec<_>>>()?;
        let errors = Array2::from_shape_vec((*held_out, states.ncols()), found.concat())?
            - states.slice(ndarray::s![training.., ..]);
        estimator.description.errors = errors.pow2().mean_axis(Axis(0)).unwrap_or_default().sqrt().to_vec();
        Ok(estimator)
    }

    /// Returns a copy for the threads that step the physics.
    pub fn on_cpu(&self) -> Result<Self> {
        let copy = Self::new(&self.description, 0, &Device::Cpu)?;
        copy.parameters.load(&self.parameters.save()?)?;
        Ok(copy)
    }

    fn forward(
        &self,
        frames: &[&[u8]],
        mut augmentation: Option<(Augmentation, &mut Stream)>,
    ) -> Result<Tensor> {
        let (mut features, mut first) = (Vec::new(), 0);
        for ((_, shape), encoder) in self.description.images.iter().zip(&self.encoders) {
            let size = shape.iter().product();
            let images = Vec::from_iter(frames.iter().map(|frame| &frame[first..][..size]));
            let augmentation = augmentation.as_mut().map(|(chosen, stream)| (*chosen, &mut **stream));
            features.push(encoder.forward(&to_tensor(
                &images,
                *shape,
                augmentation,
                self.parameters.device(),
            )?)?);
            first += size;
        }
        Ok(self.head.forward(&Tensor::cat(&features, 1)?)?)
    }

    /// Returns a value for each column, in its own units.
    pub fn estimate(&self, frame: &[u8]) -> Result<Vec<f32>> {
        let EstimatorDescription { mean, scale, .. } = &self.description;
        let outputs = to_host(&self.forward(&[frame], None)?)?;
        Ok(outputs.iter().zip(mean).zip(scale).map(|((output, mean), scale)| mean + scale * output).collect())
    }
}

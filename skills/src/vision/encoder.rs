//! Convolutional encoders.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::{Module, VarBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_files::picture::Shape;
use zpolicy_kernels::fused::{Activation, Window, max_pool, softmax};
use zpolicy_kernels::{Convolution, Linear, Stream};

use super::pixels::{Augmentation, to_tensor};

/// Each stage has this many channels.
const CHANNELS: [usize; 3] = [16, 32, 32];
const KEYPOINTS: usize = 16;
const HALVING: Window = Window { side: 4, stride: 2 };
const KEEPING: Window = Window { side: 3, stride: 1 };
const POINTWISE: Window = Window { side: 1, stride: 1 };
const POOLING: Window = Window { side: 3, stride: 2 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EncoderForm {
    Small,
    Impala,
    Keypoints,
}

/// Has an encoder for each image of a frame.
pub struct FrameEncoder {
    encoders: Vec<(Shape, ImageEncoder)>,
    device: Device,
}

impl FrameEncoder {
    /// Each image gives `features` numbers, which end in `activation`.
    pub fn new(
        form: EncoderForm,
        shapes: impl Iterator<Item = Shape>,
        (features, activation): (usize, Activation),
        vb: VarBuilder,
    ) -> Result<Self> {
        let encoder =
            |(index, shape)| Ok((shape, ImageEncoder::new(form, shape, features, activation, vb.pp(index))?));
        Ok(Self {
            encoders: shapes.enumerate().map(encoder).collect::<Result<_>>()?,
            device: vb.device().clone(),
        })
    }

    /// Returns [frames, features] for each image.
    pub fn forward(
        &self,
        frames: &[impl AsRef<[u8]>],
        mut augmentation: Option<(Augmentation, &mut Stream)>,
    ) -> Result<Vec<Tensor>> {
        let mut features = Vec::new();
        let mut first = 0;
        for (shape, encoder) in &self.encoders {
            let size = shape.iter().product();
            let images = Vec::from_iter(frames.iter().map(|frame| &frame.as_ref()[first..][..size]));
            let augmentation = augmentation.as_mut().map(|(chosen, stream)| (*chosen, &mut **stream));
            features.push(encoder.forward(&to_tensor(&images, *shape, augmentation, &self.device)?)?);
            first += size;
        }
        Ok(features)
    }
}

enum Stage {
    Plain(Convolution),
    /// As in IMPALA (Espeholt et al. 2018): a convolution, max pooling and two residual blocks.
    Residual(Convolution, Vec<[Convolution; 2]>),
    /// A spatial softmax (Levine et al. 2016) gives each channel's mean place. The tensor is [cells, 2], within ±1.
    Keypoints(Convolution, Tensor),
}

/// Maps [images, height, width, channels] to [images, features].
struct ImageEncoder {
    stages: Vec<Stage>,
    output: Linear,
}

impl ImageEncoder {
    fn new(
        form: EncoderForm,
        shape: Shape,
        features: usize,
        activation: Activation,
        vb: VarBuilder,
    ) -> Result<Self> {
        let stage = |(index, (from, to)): (usize, (usize, usize))| {
            let vb = vb.pp(index);
            if form != EncoderForm::Impala {
                // Keypoints need a finer grid.
                let window = if form == EncoderForm::Keypoints && index == 2 { KEEPING } else { HALVING };
                return Ok(Stage::Plain(Convolution::new(from, to, window, Activation::Relu, vb)?));
            }
            let layer = |name: &str, activation| Convolution::new(to, to, KEEPING, activation, vb.pp(name));
            let block = |name| {
                anyhow::Ok([
                    layer(&format!("{name}.0"), Activation::Relu)?,
                    layer(&format!("{name}.1"), Activation::None)?,
                ])
            };
            let first = Convolution::new(from, to, KEEPING, Activation::None, vb.pp("input"))?;
            Ok(Stage::Residual(first, vec![block("first")?, block("second")?]))
        };
        let [height, width, channels] = shape;
        let last = CHANNELS[CHANNELS.len() - 1];
        let pairs = [channels].into_iter().chain(CHANNELS).zip(CHANNELS);
        let mut stages = pairs.enumerate().map(stage).collect::<Result<Vec<_>>>()?;
        let mut inputs = height.div_ceil(8) * width.div_ceil(8) * last;
        if form == EncoderForm::Keypoints {
            let along = |pixels: usize| {
                let cells = pixels.div_ceil(4);
                (0..cells).map(move |cell| (2 * cell + 1) as f32 / cells as f32 - 1.0)
            };
            let places = along(height).flat_map(|y| along(width).flat_map(move |x| [x, y]));
            let layer = Convolution::new(last, KEYPOINTS, POINTWISE, Activation::None, vb.pp("keypoints"))?;
            stages.push(Stage::Keypoints(layer, Tensor::from_iter(places, vb.device())?.reshape(((), 2))?));
            inputs = 2 * KEYPOINTS;
        }
        Ok(Self { stages, output: Linear::new(inputs, features, vb.pp("output"))?.then(activation) })
    }
}

impl Module for ImageEncoder {
    fn forward(&self, images: &Tensor) -> candle_core::Result<Tensor> {
        let through = |maps: Tensor, stage: &Stage| match stage {
            Stage::Plain(layer) => layer.forward(&maps),
            Stage::Keypoints(layer, places) => {
                let logits = layer.forward(&maps)?.flatten(1, 2)?.transpose(1, 2)?.contiguous()?;
                softmax(&logits.flatten_to(1)?)?.matmul(places)?.reshape((maps.dim(0)?, 2 * KEYPOINTS))
            }
            Stage::Residual(first, blocks) => {
                let add =
                    |maps: Tensor, [a, b]: &[Convolution; 2]| b.forward(&a.forward(&maps.relu()?)?)? + maps;
                blocks.iter().try_fold(max_pool(&first.forward(&maps)?, POOLING)?, add)
            }
        };
        let maps = self.stages.iter().try_fold(images.clone(), through)?;
        let maps = if matches!(self.stages[0], Stage::Residual(..)) { maps.relu()? } else { maps };
        self.output.forward(&maps.flatten_from(1)?)
    }
}

//! Convolutional encoders.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::{Module, VarBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_files::picture::Shape;
use zpolicy_kernels::fused::{Activation, Window, max_pool};
use zpolicy_kernels::{Convolution, Linear, Stream};

use super::pixels::{Augmentation, to_tensor};

/// Each stage has this many channels, and halves the height and the width.
const CHANNELS: [usize; 3] = [16, 32, 32];
const HALVING: Window = Window { side: 4, stride: 2 };
const KEEPING: Window = Window { side: 3, stride: 1 };
const POOLING: Window = Window { side: 3, stride: 2 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EncoderForm {
    Small,
    Impala,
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
        frames: &[&[u8]],
        mut augmentation: Option<(Augmentation, &mut Stream)>,
    ) -> Result<Vec<Tensor>> {
        let (mut features, mut first) = (Vec::new(), 0);
        for (shape, encoder) in &self.encoders {
            let size = shape.iter().product();
            let images = Vec::from_iter(frames.iter().map(|frame| &frame[first..][..size]));
            let augmentation = augmentation.as_mut().map(|(chosen, stream)| (*chosen, &mut **stream));
            features.push(encoder.forward(&to_tensor(&images, *shape, augmentation, &self.device)?)?);
            first += size;
        }
        Ok(features)
    }
}

enum Stage {
    Strided(Convolution),
    /// As in IMPALA (Espeholt et al. 2018): a convolution, max pooling and two residual blocks.
    Residual(Convolution, Vec<[Convolution; 2]>),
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
            if form == EncoderForm::Small {
                return Ok(Stage::Strided(Convolution::new(from, to, HALVING, Activation::Relu, vb)?));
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
        let ([height, width, channels], shrinking) = (shape, 1 << CHANNELS.len());
        let stages = [channels]
            .into_iter()
            .chain(CHANNELS)
            .zip(CHANNELS)
            .enumerate()
            .map(stage)
            .collect::<Result<_>>()?;
        let cells = height.div_ceil(shrinking) * width.div_ceil(shrinking) * CHANNELS[CHANNELS.len() - 1];
        Ok(Self { stages, output: Linear::new(cells, features, vb.pp("output"))?.then(activation) })
    }
}

impl Module for ImageEncoder {
    fn forward(&self, images: &Tensor) -> candle_core::Result<Tensor> {
        let through = |maps: Tensor, stage: &Stage| match stage {
            Stage::Strided(layer) => layer.forward(&maps),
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

//! Convolutional encoders.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::{Module, VarBuilder};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_files::picture::Shape;
use zpolicy_kernels::fused::{Activation, Window, max_pool, softmax};
use zpolicy_kernels::trace::Traced;
use zpolicy_kernels::{Convolution, Linear, Stream};

use super::pixels::{Augmentation, to_tensors};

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
    encoders: Vec<(Shape, Vec<Layer>)>,
    device: Device,
}

impl FrameEncoder {
    /// Each image gives `features` numbers, which end in `activation`.
    pub fn new(
        form: EncoderForm,
        shapes: impl Iterator<Item = Shape>,
        features: usize,
        activation: Activation,
        vb: VarBuilder,
    ) -> Result<Self> {
        let encoder =
            |(index, shape)| anyhow::Ok((shape, layers(form, shape, features, activation, vb.pp(index))?));
        Ok(Self { encoders: shapes.enumerate().map(encoder).try_collect()?, device: vb.device().clone() })
    }

    /// Returns [frames, features] for each image.
    pub fn forward(
        &self,
        frames: &[impl AsRef<[u8]>],
        augmentation: Option<(Augmentation, &mut Stream)>,
    ) -> Result<Vec<Tensor>> {
        let shapes = self.encoders.iter().map(|(shape, _)| *shape);
        self.of_pixels(to_tensors(frames, shapes, augmentation, &self.device)?)
    }

    /// The same for each image's [frames, height, width, channels], from −0.5 to 0.5.
    pub fn of_pixels(&self, images: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let encode = |((_, layers), pixels): (&(_, Vec<Layer>), _)| {
            layers.iter().try_fold(pixels, |maps, layer| layer.forward(&maps))
        };
        Ok(self.encoders.iter().zip(images).map(encode).try_collect()?)
    }
}

pub(super) type Layer = Box<dyn Module + Send + Sync>;

/// In turn, they map [images, height, width, channels] to [images, features].
fn layers(
    form: EncoderForm,
    shape: Shape,
    features: usize,
    activation: Activation,
    vb: VarBuilder,
) -> Result<Vec<Layer>> {
    let [height, width, mut channels] = shape;
    let mut layers: Vec<Layer> = Vec::new();
    for (index, outputs) in CHANNELS.into_iter().enumerate() {
        // Keypoints need a finer grid.
        let window = if form == EncoderForm::Keypoints && index == 2 { KEEPING } else { HALVING };
        layers.push(match form {
            EncoderForm::Impala => residual_stage(channels, outputs, vb.pp(index))?,
            _ => Box::new(Convolution::new(channels, outputs, window, Activation::Relu, vb.pp(index))?),
        });
        channels = outputs;
    }
    let mut inputs = height.div_ceil(8) * width.div_ceil(8) * channels;
    match form {
        EncoderForm::Small => {}
        EncoderForm::Impala => layers.push(Box::new(relu)),
        EncoderForm::Keypoints => {
            let maps = [height.div_ceil(4), width.div_ceil(4), channels];
            layers.push(keypoints(maps, KEYPOINTS, vb.pp("keypoints"))?);
            inputs = 2 * KEYPOINTS;
        }
    }
    let output = Linear::new(inputs, features, vb.pp("output"))?.then(activation);
    layers.push(Box::new(move |maps: &Tensor| output.forward(&maps.reshaped((maps.dim(0)?, ()))?)));
    Ok(layers)
}

pub(super) fn relu(maps: &Tensor) -> candle_core::Result<Tensor> {
    maps.each("Relu", Tensor::relu)
}

/// As in IMPALA (Espeholt et al. 2018): a convolution, max pooling and two residual blocks.
fn residual_stage(inputs: usize, outputs: usize, vb: VarBuilder) -> Result<Layer> {
    let first = Convolution::new(inputs, outputs, KEEPING, Activation::None, vb.pp("input"))?;
    let layer = |name, activation| Convolution::new(outputs, outputs, KEEPING, activation, vb.pp(name));
    let blocks = [
        [layer("first.0", Activation::Relu)?, layer("first.1", Activation::None)?],
        [layer("second.0", Activation::Relu)?, layer("second.1", Activation::None)?],
    ];
    Ok(Box::new(move |maps: &Tensor| {
        let pooled = max_pool(&first.forward(maps)?, POOLING)?;
        blocks.iter().try_fold(pooled, |maps, [a, b]| b.forward(&a.forward(&relu(&maps)?)?)?.plus(&maps))
    }))
}

/// A spatial softmax (Levine et al. 2016) gives each point's mean place in the maps, within ±1.
pub(super) fn keypoints([height, width, channels]: Shape, count: usize, vb: VarBuilder) -> Result<Layer> {
    let along = |cells: usize| (0..cells).map(move |cell| (2 * cell + 1) as f32 / cells as f32 - 1.0);
    let places = along(height).flat_map(|y| along(width).flat_map(move |x| [x, y]));
    let places = Tensor::from_iter(places, vb.device())?.reshape(((), 2))?;
    let layer = Convolution::new(channels, count, POINTWISE, Activation::None, vb)?;
    Ok(Box::new(move |maps: &Tensor| {
        let logits =
            layer.forward(maps)?.reshaped(((), height * width, count))?.transposed(1, 2)?.contiguous()?;
        softmax(&logits.reshaped(((), height * width))?)?.product(&places)?.reshaped(((), 2 * count))
    }))
}

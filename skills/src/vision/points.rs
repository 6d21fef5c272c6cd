//! Keypoints in a frozen backbone's maps. They are few, so that a few demonstrations are enough to learn from.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use zpolicy_files::picture::Shape;
use zpolicy_kernels::Stream;
use zpolicy_kernels::bytes::squares;
use zpolicy_kernels::trace::cat;

use super::backbone::maps_shape;
use super::encoder::{Layer, keypoints};

/// This share of the channels is dropped in each picture that is learned from. With all of them, a point would learn
/// the demonstrations by heart.
const DROPPED: f32 = 0.5;
/// A byte of 255 stands for this many times the maps' root mean square.
const BRIGHTEST: f32 = 32.0;

pub struct Points {
    cameras: Vec<(Shape, Layer)>,
    device: Device,
}

/// Stores a number of a map in a byte, with finer steps near zero, where most are.
pub fn to_byte(value: f32) -> u8 {
    (255.0 * (value / BRIGHTEST).sqrt() + 0.5) as u8
}

impl Points {
    pub fn new(images: &[(String, Shape)], each: usize, vb: VarBuilder) -> Result<Self> {
        let camera = |(index, (_, image)): (usize, &(String, Shape))| {
            let shape = maps_shape(*image);
            anyhow::Ok((shape, keypoints(shape, each, vb.pp(index))?))
        };
        Ok(Self {
            cameras: images.iter().enumerate().map(camera).collect::<Result<_>>()?,
            device: vb.device().clone(),
        })
    }

    /// Maps each camera's [frames, height, width, channels] to [frames, cameras × points × 2].
    pub fn of_maps(&self, maps: &[Tensor]) -> Result<Tensor> {
        let each = self.cameras.iter().zip(maps).map(|((_, layer), maps)| layer.forward(maps));
        Ok(cat(&each.collect::<Result<Vec<_>, _>>()?, 1)?)
    }

    /// The same for frames whose maps lie end to end, [as bytes](to_byte). With a stream, channels are dropped.
    pub fn of_bytes(&self, frames: &[Vec<u8>], mut stream: Option<&mut Stream>) -> Result<Tensor> {
        let mut maps = Vec::new();
        let mut first = 0;
        for &(shape @ [height, width, channels], _) in &self.cameras {
            let size = height * width * channels;
            let mut factors = vec![BRIGHTEST / (255.0 * 255.0); frames.len() * channels];
            if let Some(stream) = &mut stream {
                factors
                    .iter_mut()
                    .for_each(|own| *own *= f32::from(stream.uniform() >= DROPPED) / (1.0 - DROPPED));
            }
            let own = Vec::from_iter(frames.iter().map(|frame| &frame[first..][..size]));
            maps.push(squares(&own, shape, &factors, &self.device)?);
            first += size;
        }
        self.of_maps(&maps)
    }
}

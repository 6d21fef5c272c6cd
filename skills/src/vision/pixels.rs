//! Turns images of bytes into a network's input, and augments them on the way.

use anyhow::Result;
use candle_core::{Device, Tensor};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_files::picture::Shape;
use zpolicy_kernels::Stream;

/// These are the shares of red, green and blue in a pixel's brightness, by ITU-R BT.601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Augmentation {
    /// While an encoder learns, in pretraining or with the policy, shift each image at random by up to this many pixels.
    #[schemars(range(min = 0, max = 64), extend("fixed" = true))]
    pub shift: usize,
    /// Also change its brightness, contrast and saturation at random, by up to this share.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    pub colour_jitter: f32,
    /// Also turn this share of the images grey.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    pub grey: f32,
}

/// Holds what was drawn for one image.
struct Change {
    shift: [isize; 2],
    brightness: f32,
    contrast: f32,
    saturation: f32,
}

impl Augmentation {
    fn draw(self, stream: &mut Stream) -> Change {
        let shift = [(); 2].map(|()| stream.below(2 * self.shift + 1) as isize - self.shift as isize);
        let [brightness, contrast, saturation] = [(); 3].map(|()| 1.0 + stream.symmetric(self.colour_jitter));
        Change {
            shift,
            brightness,
            contrast,
            saturation: if stream.uniform() < self.grey { 0.0 } else { saturation },
        }
    }
}

impl Change {
    /// Writes values from 0 to 1.
    fn apply(&self, bytes: &[u8], [height, width, channels]: Shape, out: &mut [f32]) {
        let moved = |place: usize, by: isize, size: usize| place.saturating_add_signed(by).min(size - 1);
        for (index, pixel) in out.chunks_exact_mut(channels).enumerate() {
            let from = moved(index / width, self.shift[0], height) * width
                + moved(index % width, self.shift[1], width);
            pixel
                .iter_mut()
                .zip(&bytes[from * channels..])
                .for_each(|(value, &byte)| *value = f32::from(byte) / 255.0);
        }
        if channels == LUMA.len() {
            let luma =
                |pixel: &[f32]| pixel.iter().zip(LUMA).map(|(value, share)| value * share).sum::<f32>();
            let mean = out.chunks_exact(channels).map(luma).sum::<f32>() / (height * width) as f32;
            for pixel in out.chunks_exact_mut(channels) {
                let grey = luma(pixel);
                for value in pixel {
                    let saturated = grey + self.saturation * (*value - grey);
                    *value = (self.brightness * (mean + self.contrast * (saturated - mean))).clamp(0.0, 1.0);
                }
            }
        }
    }
}

/// Returns [such a tensor](to_tensor) for each image of the frames, which hold theirs end to end.
pub(super) fn to_tensors(
    frames: &[impl AsRef<[u8]>],
    shapes: impl Iterator<Item = Shape>,
    mut augmentation: Option<(Augmentation, &mut Stream)>,
    device: &Device,
) -> Result<Vec<Tensor>> {
    let mut first = 0;
    let of_shape = |shape: Shape| {
        let size = shape.iter().product();
        let images = Vec::from_iter(frames.iter().map(|frame| &frame.as_ref()[first..][..size]));
        first += size;
        to_tensor(
            &images,
            shape,
            augmentation.as_mut().map(|(chosen, stream)| (*chosen, &mut **stream)),
            device,
        )
    };
    shapes.map(of_shape).collect()
}

/// Returns [images, height, width, channels], from −0.5 to 0.5.
fn to_tensor(
    images: &[&[u8]],
    shape @ [height, width, channels]: Shape,
    augmentation: Option<(Augmentation, &mut Stream)>,
    device: &Device,
) -> Result<Tensor> {
    let changes = match augmentation.filter(|(chosen, _)| *chosen != Augmentation::default()) {
        Some((chosen, stream)) => images.iter().map(|_| chosen.draw(stream)).collect(),
        None => Vec::new(),
    };
    let mut values = vec![0.0; images.len() * height * width * channels];
    values.par_chunks_exact_mut(height * width * channels).zip(images).enumerate().for_each(
        |(index, (out, bytes))| {
            match changes.get(index) {
                Some(change) => change.apply(bytes, shape, out),
                None => {
                    out.iter_mut().zip(*bytes).for_each(|(value, &byte)| *value = f32::from(byte) / 255.0)
                }
            }
            out.iter_mut().for_each(|value| *value -= 0.5);
        },
    );
    Ok(Tensor::from_vec(values, (images.len(), height, width, channels), device)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use zpolicy_kernels::to_host;

    use super::*;

    fn augmented(bytes: &[u8], shape: Shape, chosen: Augmentation) -> Vec<Vec<u8>> {
        let stream = &mut Stream::new(0, "augmenting", 0);
        let values =
            to_host(&to_tensor(&[bytes; 200], shape, Some((chosen, stream)), &Device::Cpu).unwrap()).unwrap();
        values
            .chunks(bytes.len())
            .map(|image| image.iter().map(|value| (255.0 * (value + 0.5)).round() as u8).collect())
            .collect()
    }

    #[test]
    fn a_shift_repeats_the_edges_and_depth_keeps_its_values() {
        let images =
            augmented(&[10, 20, 30], [1, 3, 1], Augmentation { shift: 1, colour_jitter: 0.5, grey: 0.5 });
        assert_eq!(
            BTreeSet::from_iter(images),
            [vec![10, 10, 20], vec![10, 20, 30], vec![20, 30, 30]].into()
        );
    }

    #[test]
    fn the_chosen_share_turns_grey_and_jitter_stays_within_its_bound() {
        let images = augmented(&[200, 100, 0], [1, 1, 3], Augmentation { grey: 0.25, ..Default::default() });
        let greys = images.iter().filter(|image| **image == [118; 3] || **image == [119; 3]).count();
        assert!(
            (35..65).contains(&greys)
                && images.iter().filter(|image| **image == [200, 100, 0]).count() == 200 - greys
        );
        let images =
            augmented(&[100; 3], [1, 1, 3], Augmentation { colour_jitter: 0.2, ..Default::default() });
        let shades = BTreeSet::from_iter(images.iter().map(|image| image[0]));
        assert!(shades.len() > 30 && shades.iter().all(|shade| (80..=120).contains(shade)), "{shades:?}");
    }
}

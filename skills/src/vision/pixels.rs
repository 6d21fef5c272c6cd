//! Turns images of bytes into a network's input, and augments them on the way.

use anyhow::Result;
use candle_core::{Device, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_files::picture::Shape;
use zpolicy_kernels::Stream;
use zpolicy_kernels::bytes::{Change, pixels};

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

impl Augmentation {
    fn draw(self, stream: &mut Stream) -> Change {
        let shift = [(); 2].map(|()| stream.below(2 * self.shift + 1) as i32 - self.shift as i32);
        let [brightness, contrast, saturation] = [(); 3].map(|()| 1.0 + stream.symmetric(self.colour_jitter));
        Change {
            shift,
            brightness,
            contrast,
            saturation: if stream.uniform() < self.grey { 0.0 } else { saturation },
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
    shape: Shape,
    augmentation: Option<(Augmentation, &mut Stream)>,
    device: &Device,
) -> Result<Tensor> {
    let changes = match augmentation.filter(|(chosen, _)| *chosen != Augmentation::default()) {
        Some((chosen, stream)) => images.iter().map(|_| chosen.draw(stream)).collect(),
        None => Vec::new(),
    };
    Ok(pixels(images, shape, &changes, device)?)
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

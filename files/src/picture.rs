//! Crops and resizes pictures. Cameras, data sets and callers of a policy share it, so that all look alike.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// A picture is [height × width × channels] bytes.
pub type Shape = [usize; 3];

/// A shorter side than this is a table's, and no picture's.
const MIN_SIDE: usize = 8;
const MAX_BYTES: usize = 1 << 27;
/// A mean is rounded down after adding this. It is a little over a half, so that the order of a sum decides no tie.
pub const ROUNDING: f32 = 0.501;

/// Returns the shape of an array of pixels, and whether its channels come first. It may have no axis of channels,
/// or be a stack of frames, whose channels then lie side by side.
fn layout(axes: &[usize]) -> Option<(Shape, bool)> {
    let (shape, channels_first) = match *axes {
        [height, width] => ([height, width, 1], false),
        [channels, height, width] if channels < width.min(height) => ([height, width, channels], true),
        [height, width, channels] => ([height, width, channels], false),
        [frames, a, b, c] => layout(&[a, b, c])
            .map(|([height, width, own], first)| ([height, width, frames.saturating_mul(own)], first))?,
        _ => return None,
    };
    let bytes = shape.iter().try_fold(1_usize, |bytes, &size| bytes.checked_mul(size))?;
    (shape[0].min(shape[1]) >= MIN_SIDE && (1..=MAX_BYTES).contains(&bytes))
        .then_some((shape, channels_first))
}

/// Returns the shape of the picture in an array with these axes, if it can be one.
pub fn shape_of(axes: &[usize]) -> Option<Shape> {
    layout(axes).map(|(shape, _)| shape)
}

/// Turns an array of pixels into a picture of the `wanted` shape. It drops an alpha channel that is not wanted.
pub fn adapt(pixels: &[u8], axes: &[usize], crop: Crop, wanted: Shape) -> Result<Vec<u8>> {
    let (shape @ [height, width, channels], channels_first) = layout(axes)
        .filter(|(shape, _)| pixels.len() == shape.iter().product::<usize>())
        .with_context(|| {
            format!(
                "{} bytes of the shape {axes:?} are no picture. Give height × width × channels",
                pixels.len()
            )
        })?;
    ensure!(
        channels == wanted[2] || [channels, wanted[2]] == [4, 3],
        "it has {channels} channels, and the task's picture has {}. Give the same kind of picture",
        wanted[2]
    );
    let area = height * width;
    let mut pixels = Cow::from(pixels);
    if channels_first || axes.len() == 4 {
        let together = if channels_first { 1 } else { axes[3] };
        let at = |pixel: usize, channel: usize| {
            (channel / together * area + pixel) * together + channel % together
        };
        pixels = (0..area * channels).map(|index| pixels[at(index / channels, index % channels)]).collect();
    }
    let fitted = crop.fit(&pixels, shape, [wanted[0], wanted[1]]);
    Ok(if channels == wanted[2] {
        fitted
    } else {
        fitted.chunks(channels).flat_map(|pixel| &pixel[..3]).copied().collect()
    })
}

/// The values that a picture's bytes 0 and 255 stand for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub low: f32,
    pub high: f32,
    /// Whether they are metres from a camera that zpolicy draws, which gives 255 where it sees nothing.
    pub is_drawn_depth: bool,
}

impl Span {
    pub fn new(low: f32, high: f32) -> Self {
        Self { low, high, is_drawn_depth: false }
    }

    pub fn of_depth(metres: f32) -> Self {
        Self { low: 0.0, high: metres, is_drawn_depth: true }
    }

    /// A value outside the span takes its nearer end.
    pub fn byte(self, value: f32) -> u8 {
        ((value - self.low) * (255.0 / (self.high - self.low)) + 0.5) as u8
    }
}

/// The part of a picture that is kept, in shares of its width and height from the top left.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crop {
    pub across: [f32; 2],
    pub down: [f32; 2],
}

impl Crop {
    pub const WHOLE: Self = Self { across: [0.0, 1.0], down: [0.0, 1.0] };

    /// Reads `LEFT:TOP:RIGHT:BOTTOM`.
    pub fn parse(text: &str) -> Result<Self> {
        let shares: Option<Vec<f32>> = text.split(':').map(|share| share.trim().parse().ok()).collect();
        let [left, top, right, bottom] = shares
            .and_then(|shares| shares.try_into().ok())
            .context("write LEFT:TOP:RIGHT:BOTTOM, such as 0.125:0:0.875:1")?;
        let crop = Self { across: [left, right], down: [top, bottom] };
        ensure!(
            [crop.across, crop.down]
                .iter()
                .all(|&[from, to]| 0.0 <= from && from + 0.1 <= to + 1e-6 && to <= 1.0),
            "its edges are shares from 0 to 1, and must keep a tenth of each side"
        );
        Ok(crop)
    }

    /// Returns the share that is kept of the side that loses more.
    pub fn least_share(self) -> f32 {
        (self.across[1] - self.across[0]).min(self.down[1] - self.down[0])
    }

    /// Stretches the kept part to `[height, width]`. A new pixel is the mean of the area that it covers.
    fn fit(self, pixels: &[u8], from: Shape, [height, width]: [usize; 2]) -> Vec<u8> {
        let [old_height, old_width, channels] = from;
        if self == Self::WHOLE && [old_height, old_width] == [height, width] {
            return pixels.to_vec();
        }
        let columns = coverage(self.across, old_width, width);
        let mut line = vec![0.0; old_width * channels];
        let mut fitted = Vec::with_capacity(height * width * channels);
        for rows in coverage(self.down, old_height, height) {
            line.fill(0.0);
            for (row, weight) in rows {
                let old = &pixels[row * line.len()..];
                line.iter_mut().zip(old).for_each(|(sum, &value)| *sum += weight * f32::from(value));
            }
            for covered in &columns {
                let mean = |channel| {
                    covered.iter().map(|(at, weight)| weight * line[at * channels + channel]).sum::<f32>()
                };
                fitted.extend((0..channels).map(|channel| (mean(channel) + ROUNDING) as u8));
            }
        }
        fitted
    }
}

/// For each new pixel along one side, lists the old ones that it covers, with weights that sum to 1.
fn coverage([from, to]: [f32; 2], old: usize, new: usize) -> Vec<Vec<(usize, f32)>> {
    let first = f64::from(from) * old as f64;
    let step = f64::from(to - from) * old as f64 / new as f64;
    let covered = |pixel: usize| {
        let start = first + step * pixel as f64;
        let end = first + step * (pixel + 1) as f64;
        let share = |at: usize| (at, ((end.min(at as f64 + 1.0) - start.max(at as f64)) / step) as f32);
        (start as usize..old.min(end.ceil() as usize)).map(share).collect()
    };
    (0..new).map(covered).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_order_of_axes_gives_the_same_picture() {
        // Two frames of three channels, where a byte names its channel and its row.
        let adapted = |axes: &[usize], value: fn(usize) -> usize| {
            let pixels = Vec::from_iter((0..6 * 64).map(|index| value(index) as u8));
            adapt(&pixels, axes, Crop::WHOLE, [8, 8, 6]).unwrap()
        };
        let wanted = adapted(&[8, 8, 6], |at| at % 6 * 10 + at / 48);
        assert_eq!(wanted[48..54], [1, 11, 21, 31, 41, 51]);
        assert_eq!(adapted(&[6, 8, 8], |at| at / 64 * 10 + at % 64 / 8), wanted);
        assert_eq!(adapted(&[2, 3, 8, 8], |at| at / 64 * 10 + at % 64 / 8), wanted);
        assert_eq!(adapted(&[2, 8, 8, 3], |at| (at / 192 * 3 + at % 3) * 10 + at % 192 / 24), wanted);
        assert_eq!(adapt(&[1, 2, 3, 255].repeat(64), &[8, 8, 4], Crop::WHOLE, [1, 1, 3]).unwrap(), [1, 2, 3]);
        assert!(adapt(&[0; 64], &[8, 8], Crop::WHOLE, [8, 8, 3]).is_err() && shape_of(&[7, 7, 3]).is_none());
    }

    #[test]
    fn a_pixel_is_the_mean_of_the_area_that_it_covers() {
        assert_eq!(Crop::WHOLE.fit(&[0, 1, 30, 2, 90, 3], [1, 3, 2], [1, 2]), [10, 1, 70, 3]);
        assert_eq!(Crop::WHOLE.fit(&[10, 255], [2, 1, 1], [4, 2]), [10, 10, 10, 10, 255, 255, 255, 255]);
        let bottom_right = Crop::parse("0.5: 0.5:1:1").unwrap();
        assert_eq!(bottom_right.fit(&[1, 2, 3, 4, 5, 6, 7, 9], [2, 4, 1], [1, 1]), [8]);
        assert!(
            ["0:0:1", "0:0:64:64", "0.5:0:0.5:1", "0:0:nan:1"].iter().all(|text| Crop::parse(text).is_err())
        );
    }
}

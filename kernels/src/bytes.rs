//! Turns images of bytes into tensors [images, height, width, channels]. A GPU is sent the bytes, which are a quarter of
//! the size, and does the rest itself, in `cuda/bytes.cu`.

use candle_core::{DType, Device, Result, Tensor, bail};
use rayon::prelude::*;

use crate::gpu::{self, Grid};

/// Height, width and channels.
type Shape = [usize; 3];

/// These are the shares of red, green and blue in a pixel's brightness, by ITU-R BT.601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
/// A block of a GPU's threads takes up to this many of one image's numbers.
const PART: usize = 1 << 14;

/// One image's augmentation. The three factors apply only to red, green and blue.
pub struct Change {
    /// Down and across, in pixels. The edges repeat.
    pub shift: [i32; 2],
    pub brightness: f32,
    pub contrast: f32,
    pub saturation: f32,
}

/// Returns values from −0.5 to 0.5. There is a change for each image, or for none.
pub fn pixels(images: &[&[u8]], shape: Shape, changes: &[Change], device: &Device) -> Result<Tensor> {
    check(images, shape, changes.is_empty() || changes.len() == images.len())?;
    if !device.is_cpu() {
        return pixels_on_gpu(images, shape, changes, device);
    }
    on_cpu(images, shape, |index, out| {
        match changes.get(index) {
            Some(change) => change.apply(images[index], shape, out),
            None => {
                out.iter_mut().zip(images[index]).for_each(|(value, &byte)| *value = f32::from(byte) / 255.0)
            }
        }
        out.iter_mut().for_each(|value| *value -= 0.5);
    })
}

/// Returns each byte's square, times its one of `factors` [images × channels].
pub fn squares(
    images: &[&[u8]],
    shape @ [.., channels]: Shape,
    factors: &[f32],
    device: &Device,
) -> Result<Tensor> {
    check(images, shape, factors.len() == images.len() * channels)?;
    if !device.is_cpu() {
        return on_gpu("squared_bytes", images, shape, factors, device);
    }
    on_cpu(images, shape, |index, out| {
        for (cell, bytes) in out.chunks_exact_mut(channels).zip(images[index].chunks_exact(channels)) {
            for ((value, &byte), factor) in cell.iter_mut().zip(bytes).zip(&factors[index * channels..]) {
                *value = factor * f32::from(byte) * f32::from(byte);
            }
        }
    })
}

impl Change {
    /// Writes values from 0 to 1.
    fn apply(&self, bytes: &[u8], [height, width, channels]: Shape, out: &mut [f32]) {
        let moved =
            |place: usize, by: i32, size: usize| place.saturating_add_signed(by as isize).min(size - 1);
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

fn check(images: &[&[u8]], shape: Shape, settings_fit: bool) -> Result<()> {
    let size = shape.iter().product::<usize>();
    if !settings_fit || size == 0 || images.iter().any(|image| image.len() != size) {
        bail!("these bytes or their settings are not those of {} images of {shape:?}", images.len());
    }
    Ok(())
}

fn on_cpu(
    images: &[&[u8]],
    [height, width, channels]: Shape,
    write: impl Fn(usize, &mut [f32]) + Sync,
) -> Result<Tensor> {
    let mut values = vec![0.0; images.len() * height * width * channels];
    values
        .par_chunks_exact_mut(height * width * channels)
        .enumerate()
        .for_each(|(index, out)| write(index, out));
    Tensor::from_vec(values, (images.len(), height, width, channels), &Device::Cpu)
}

fn pixels_on_gpu(images: &[&[u8]], shape: Shape, changes: &[Change], device: &Device) -> Result<Tensor> {
    let numbers = |own: &Change| {
        [own.shift[0] as f32, own.shift[1] as f32, own.brightness, own.contrast, own.saturation]
    };
    on_gpu("pixels", images, shape, &Vec::from_iter(changes.iter().flat_map(numbers)), device)
}

/// `Images` in the source.
#[repr(C)]
#[derive(Clone, Copy)]
struct Images {
    bytes: u64,
    /// It is zero if there are none.
    settings: u64,
    out: u64,
    shape: [u32; 3],
    parts: u32,
}

#[allow(unsafe_code)]
fn on_gpu(kernel: &str, images: &[&[u8]], shape: Shape, settings: &[f32], device: &Device) -> Result<Tensor> {
    let [height, width, channels] = shape;
    // SAFETY: the kernel writes all of it.
    let out = unsafe { Tensor::empty((images.len(), height, width, channels), DType::F32, device) }?;
    let bytes = Tensor::from_vec(images.concat(), out.elem_count(), device)?;
    let given = Tensor::new(settings, device)?;
    let parts = (height * width * channels).div_ceil(PART);
    let arguments = Images {
        bytes: gpu::address(&bytes, device)?,
        settings: if settings.is_empty() { 0 } else { gpu::address(&given, device)? },
        out: gpu::address(&out, device)?,
        shape: shape.map(|size| size as u32),
        parts: parts as u32,
    };
    if !images.is_empty() {
        // SAFETY: the caller has checked the sizes.
        unsafe { gpu::launch(device, kernel, Grid::of_blocks(images.len() * parts), &arguments) }?;
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, device};
    use crate::{Stream, to_host};

    #[test]
    fn the_forms_for_a_gpu_match_those_for_the_cpu() -> anyhow::Result<()> {
        let stream = &mut Stream::new(0, "images", 0);
        for shape in [[1, 1, 1], [5, 7, 3], [90, 70, 3], [3, 4, 17]] {
            let bytes =
                Vec::from_iter((0..2 * shape.iter().product::<usize>()).map(|_| stream.below(256) as u8));
            let images = &Vec::from_iter(bytes.chunks(bytes.len() / 2));
            let changes = [[2, -1], [-3, 0]].map(|shift| Change {
                shift,
                brightness: 1.3,
                contrast: 0.8,
                saturation: 1.4,
            });
            for changes in [&changes[..], &[]] {
                let found = pixels_on_gpu(images, shape, changes, device())?;
                assert_close(
                    "pixels",
                    &to_host(&found)?,
                    &to_host(&pixels(images, shape, changes, &Device::Cpu)?)?,
                );
            }
            let factors = &stream.normals(2 * shape[2]);
            let found = on_gpu("squared_bytes", images, shape, factors, device())?;
            assert_close(
                "squares",
                &to_host(&found)?,
                &to_host(&squares(images, shape, factors, &Device::Cpu)?)?,
            );
            assert!(squares(images, shape, &factors[1..], device()).is_err());
        }
        Ok(())
    }
}

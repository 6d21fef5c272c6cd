//! Convolution and max pooling of images laid out as [images, height, width, channels].
//!
//! A convolution is a matrix product with the image's patches. A GPU unfolds a whole batch at once. The CPU
//! takes one image at a time, whose patches then stay in the cache.

use candle_core::{Result, Shape, Tensor, bail};
use rayon::prelude::*;

use super::{Activation, add_column_sums, expect_shape, linear, undo_activation};
use crate::launch::{Call, Held, Kernel, kernel, mix, route_gradient, with_gradient};
use crate::math::relu;
use crate::product::{Matrix, Start, multiply_add};
use crate::trace::layers as traced;

/// A weight's gradient is summed over this many images at a time, and then over those sums in order. So it does
/// not depend on the threads.
const GROUP: usize = 8;

/// A square window slides over an image. Its output is the image's size over the stride, rounded up.
#[derive(Clone, Copy)]
pub struct Window {
    pub side: usize,
    pub stride: usize,
}

/// An output's window begins `padding` pixels before its place times the stride.
#[derive(Clone, Copy)]
struct Geometry {
    height: usize,
    width: usize,
    channels: usize,
    side: usize,
    stride: usize,
    padding: usize,
    rows: usize,
    columns: usize,
}

impl Geometry {
    #[inline(always)]
    fn new([height, width, channels, side]: [usize; 4], stride: usize) -> Self {
        let rows = height.div_ceil(stride);
        let columns = width.div_ceil(stride);
        Self { height, width, channels, side, stride, padding: (side - 1) / 2, rows, columns }
    }

    fn of(images: &Tensor, window: Window) -> Result<(usize, Self)> {
        let (count, height, width, channels) = images.dims4()?;
        if count * height * width * channels * window.side * window.stride == 0 {
            bail!("cannot slide a window over {:?}", images.shape());
        }
        Ok((count, Self::new([height, width, channels, window.side], window.stride)))
    }

    #[inline(always)]
    fn in_call(call: &Call) -> Self {
        Self::new(call.sizes, call.scalars[0] as usize)
    }

    fn sizes(self) -> [usize; 4] {
        [self.height, self.width, self.channels, self.side]
    }

    fn launch(
        self,
        kernel: Kernel,
        threads: usize,
        inputs: &[&Tensor],
        shape: impl Into<Shape>,
    ) -> Result<Tensor> {
        kernel.on(threads, inputs).sizes(&self.sizes()).scalars(&[self.stride as f32]).output(shape)
    }

    fn on_slice(self, kernel: Kernel, input: &[f32], out: &mut [f32]) {
        kernel.on_slices(&[input], &self.sizes(), &[self.stride as f32], out);
    }

    /// These count the numbers in an image and in a patch, and the patches in an image.
    #[inline(always)]
    fn counts(self) -> [usize; 3] {
        [
            self.height * self.width * self.channels,
            self.side * self.side * self.channels,
            self.rows * self.columns,
        ]
    }

    /// Calls `visit` with each run of numbers that an image and its patches share: its start in each, and its length.
    #[inline(always)]
    fn for_each_run(self, mut visit: impl FnMut(usize, usize, usize)) {
        let Self { height, width, channels, side, stride, padding, rows, columns } = self;
        let inside = |place: usize, size: usize| {
            padding.saturating_sub(place * stride)..side.min(size + padding - place * stride)
        };
        for row in 0..rows {
            for column in 0..columns {
                let across = inside(column, width);
                for down in inside(row, height) {
                    let pixel =
                        (row * stride + down - padding) * width + column * stride + across.start - padding;
                    let cell = ((row * columns + column) * side + down) * side + across.start;
                    visit(pixel * channels, cell * channels, across.len() * channels);
                }
            }
        }
    }
}

/// `weight` is [outputs, side × side × channels]. The activation is none or a ReLU.
pub fn convolution(
    images: &Tensor,
    weight: &Tensor,
    bias: &Tensor,
    window: Window,
    activation: Activation,
) -> Result<Tensor> {
    let (count, geometry) = Geometry::of(images, window)?;
    let outputs = weight.dim(0)?;
    expect_shape("a convolution's weight", weight, (outputs, geometry.counts()[1]))?;
    expect_shape("a bias", bias, outputs)?;
    if !matches!(activation, Activation::None | Activation::Relu) {
        bail!("a convolution cannot end in {activation:?}");
    }
    let run = if images.device().is_cpu() { image_by_image } else { all_at_once };
    let maps = run(images, weight, bias, window, activation)?.reshape((
        count,
        geometry.rows,
        geometry.columns,
        outputs,
    ))?;
    traced::convolution(maps, [images, weight, bias], window, activation)
}

pub(super) fn all_at_once(
    images: &Tensor,
    weight: &Tensor,
    bias: &Tensor,
    window: Window,
    activation: Activation,
) -> Result<Tensor> {
    let (count, geometry) = Geometry::of(images, window)?;
    let [size, patch, places] = geometry.counts();
    let shape = images.shape().clone();
    let patches = geometry.launch(unfold(), count * places * patch, &[images], (count * places, patch))?;
    let patches = with_gradient(patches, [images], move |gradient| {
        Ok([Some(geometry.launch(fold(), count * size, &[gradient], &shape)?)])
    })?;
    linear(&patches, weight, bias, activation)
}

fn image_by_image(
    images: &Tensor,
    weight: &Tensor,
    bias: &Tensor,
    window: Window,
    activation: Activation,
) -> Result<Tensor> {
    let (count, geometry) = Geometry::of(images, window)?;
    let outputs = weight.dim(0)?;
    let [size, patch, places] = geometry.counts();
    let x = images.detach().contiguous()?;
    let w = weight.detach().contiguous()?;
    let turned = w.t()?.flatten_all()?.to_vec1::<f32>()?;
    let offsets = bias.to_vec1::<f32>()?;
    let mut y = vec![0.0; count * places * outputs];
    let held = Held::new(&x);
    y.par_chunks_mut(GROUP * places * outputs).zip(held.values()?.par_chunks(GROUP * size)).for_each(
        |(y, x)| {
            let mut patches = vec![0.0; places * patch];
            for (y, x) in y.chunks_mut(places * outputs).zip(x.chunks(size)) {
                geometry.on_slice(unfold(), x, &mut patches);
                multiply_add(
                    y,
                    Start::Row(&offsets),
                    Matrix::new(&patches, patch),
                    Matrix::new(&turned, outputs),
                );
                if activation == Activation::Relu {
                    y.iter_mut().for_each(|value| *value = relu(*value));
                }
            }
        },
    );
    drop(held);
    let y = Tensor::from_vec(y, (count * places, outputs), images.device())?;

    let tracked = [images, weight, bias].map(Tensor::clone);
    with_gradient(y.clone(), [images, weight, bias], move |gradient| {
        let gradient = gradient.contiguous()?;
        let [images, weight, bias] = &tracked;
        let is_needed = images.track_op();
        let held = [&x, &y, &gradient, &w].map(Held::new);
        let x = held[0].values()?;
        let y = held[1].values()?;
        let gradient = held[2].values()?;
        let w = held[3].values()?;
        let mut d_x = vec![0.0; if is_needed { x.len() } else { 0 }];
        let mut groups = Vec::from_iter(d_x.chunks_mut(GROUP * size));
        groups.resize_with(count.div_ceil(GROUP), Default::default);
        // Each group sums the gradient of the weights [patch × outputs], and then that of the bias.
        let sum_group = |(group, d_x): (usize, &mut [f32])| {
            let mut sums = vec![0.0; (patch + 1) * outputs];
            let mut d_sum = vec![0.0; places * outputs];
            let mut patches = vec![0.0; places * patch];
            let mut d_patches = vec![0.0; places * patch * usize::from(is_needed)];
            for (index, image) in (group * GROUP..count).take(GROUP).enumerate() {
                let own = image * d_sum.len()..(image + 1) * d_sum.len();
                d_sum.copy_from_slice(&gradient[own.clone()]);
                if activation == Activation::Relu {
                    undo_activation(activation, outputs, &y[own], &mut d_sum);
                }
                geometry.on_slice(unfold(), &x[image * size..][..size], &mut patches);
                let (d_w, d_bias) = sums.split_at_mut(patch * outputs);
                let d_rows = Matrix::new(&d_sum, outputs);
                multiply_add(d_w, Start::Output, Matrix::new(&patches, patch).t(), d_rows);
                add_column_sums(d_bias, &d_sum);
                if is_needed {
                    multiply_add(&mut d_patches, Start::Zero, d_rows, Matrix::new(w, patch));
                    geometry.on_slice(fold(), &d_patches, &mut d_x[index * size..][..size]);
                }
            }
            sums
        };
        let mut sums = vec![0.0; (patch + 1) * outputs];
        let parts: Vec<_> = groups.into_par_iter().enumerate().map(sum_group).collect();
        parts.iter().for_each(|part| add_column_sums(&mut sums, part));
        let sums = Tensor::from_vec(sums, (patch + 1, outputs), images.device())?;
        Ok([
            is_needed.then(|| Tensor::from_vec(d_x, images.shape(), images.device())).transpose()?,
            route_gradient(weight, |out| mix(out, 1.0, &sums.narrow(0, 0, patch)?.t()?, 1.0))?,
            route_gradient(bias, |out| mix(out, 1.0, &sums.get(patch)?, 1.0))?,
        ])
    })
}

/// Of equal values in a window, the first gets the gradient.
pub fn max_pool(images: &Tensor, window: Window) -> Result<Tensor> {
    let (count, geometry) = Geometry::of(images, window)?;
    let shape = images.shape().clone();
    let Geometry { rows, columns, channels, .. } = geometry;
    let threads = count * rows * columns * channels;
    let found = geometry.launch(window_maxima(), threads, &[images], (2, count, rows, columns, channels))?;
    let winners = found.get(1)?;
    let maxima = with_gradient(found.get(0)?.force_contiguous()?, [images], move |gradient| {
        Ok([Some(geometry.launch(
            window_maxima_backward(),
            shape.elem_count(),
            &[gradient, &winners],
            &shape,
        )?)])
    })?;
    traced::max_pool(maxima, images, window)
}

kernel! {
    /// Leaves the padding as it is, which must be zeros.
    fn unfold(call, out) {
        let geometry = Geometry::in_call(call);
        let [size, patch, places] = geometry.counts();
        for (patches, image) in out.chunks_exact_mut(places * patch).zip(call.inputs[0].chunks_exact(size)) {
            geometry.for_each_run(|pixel, cell, length| patches[cell..][..length].copy_from_slice(&image[pixel..][..length]));
        }
    }
}

kernel! {
    fn fold(call, out) {
        let geometry = Geometry::in_call(call);
        let [size, patch, places] = geometry.counts();
        for (image, patches) in out.chunks_exact_mut(size).zip(call.inputs[0].chunks_exact(places * patch)) {
            geometry.for_each_run(|pixel, cell, length| {
                for (sum, value) in image[pixel..][..length].iter_mut().zip(&patches[cell..]) {
                    *sum += value;
                }
            });
        }
    }
}

kernel! {
    /// Writes the maxima, and then the pixel of its image that holds each.
    fn window_maxima(call, out) {
        let geometry @ Geometry { channels, .. } = Geometry::in_call(call);
        let [size, patch, places] = geometry.counts();
        let (maxima, winners) = out.split_at_mut(out.len() / 2);
        maxima.fill(f32::NEG_INFINITY);
        let pooled = maxima.chunks_exact_mut(places * channels).zip(winners.chunks_exact_mut(places * channels));
        for ((maxima, winners), image) in pooled.zip(call.inputs[0].chunks_exact(size)) {
            geometry.for_each_run(|start, cell, length| {
                let place = cell / patch * channels;
                let maxima = &mut maxima[place..][..channels];
                let winners = &mut winners[place..][..channels];
                for (values, pixel) in image[start..][..length].chunks_exact(channels).zip(start / channels..) {
                    for ((most, winner), &value) in maxima.iter_mut().zip(&mut *winners).zip(values) {
                        (*most, *winner) = if value > *most { (value, pixel as f32) } else { (*most, *winner) };
                    }
                }
            });
        }
    }
}

kernel! {
    fn window_maxima_backward(call, out) {
        let geometry @ Geometry { channels, .. } = Geometry::in_call(call);
        let [size, _, places] = geometry.counts();
        let [gradients, winners] = [0, 1].map(|index| call.inputs[index].chunks_exact(places * channels));
        for ((image, gradient), winners) in out.chunks_exact_mut(size).zip(gradients).zip(winners) {
            for (gradient, winners) in gradient.chunks_exact(channels).zip(winners.chunks_exact(channels)) {
                for (channel, (value, &pixel)) in gradient.iter().zip(winners).enumerate() {
                    image[pixel as usize * channels + channel] += value;
                }
            }
        }
    }
}

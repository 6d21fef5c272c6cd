//! Takes a worker's row apart: the vector, the true state, and then the bytes of any text and pictures, four to a float.

use std::sync::Arc;

use anyhow::Result;

use crate::environment::ImageSpec;
use crate::external::{Backend, Report};

/// Says what a row holds.
pub struct RowLayout {
    pub vector: usize,
    pub true_state: usize,
    /// An instruction has this many floats. It is UTF-8, padded with spaces.
    pub text: usize,
    /// Each image is made from a picture that has these axes.
    pub pictures: Vec<(ImageSpec, Vec<usize>)>,
    pub is_blank: bool,
}

impl RowLayout {
    pub fn floats(&self) -> usize {
        let bytes: usize = self.pictures.iter().map(|(_, axes)| axes.iter().product::<usize>()).sum();
        self.vector + self.true_state + self.text + bytes.div_ceil(4)
    }

    pub fn over(self: &Arc<Self>, inner: impl Backend + 'static) -> Box<dyn Backend> {
        Box::new(Parted { inner, layout: self.clone(), rest: Vec::new() })
    }
}

struct Parted<B> {
    inner: B,
    layout: Arc<RowLayout>,
    /// This is all that follows the vector in the latest row.
    rest: Vec<f32>,
}

impl<B> Parted<B> {
    fn keep_rest(&mut self, mut row: Vec<f32>) -> Vec<f32> {
        self.rest = row.split_off(self.layout.vector);
        row
    }
}

impl<B: Backend> Backend for Parted<B> {
    fn reset(&mut self, seed: u32) -> Result<Vec<f32>> {
        self.inner.reset(seed).map(|row| self.keep_rest(row))
    }

    fn step(&mut self, action: &[f32]) -> Result<Report> {
        let Report { observation, step } = self.inner.step(action)?;
        Ok(Report { observation: self.keep_rest(observation), step })
    }

    fn images(&self) -> Result<Vec<u8>> {
        let packed = Vec::from_iter(
            self.rest[self.layout.true_state + self.layout.text..].iter().map(|four| four.to_le_bytes()),
        );
        let mut bytes = packed.as_flattened();
        let mut images = Vec::new();
        for (image, axes) in &self.layout.pictures {
            let pixels;
            (pixels, bytes) = bytes.split_at(axes.iter().product());
            images.extend(if self.layout.is_blank { image.blank() } else { image.adapt(pixels, axes)? });
        }
        Ok(images)
    }

    fn instruction(&self) -> Option<String> {
        let packed = self.rest[self.layout.true_state..][..self.layout.text]
            .iter()
            .flat_map(|four| four.to_le_bytes());
        (self.layout.text > 0).then(|| String::from_utf8_lossy(&Vec::from_iter(packed)).trim().to_owned())
    }

    fn true_state(&self) -> Vec<f32> {
        self.rest[..self.layout.true_state].to_vec()
    }

    fn info(&self) -> Vec<(String, f64)> {
        self.inner.info()
    }

    fn enable_drawing(&mut self) -> Result<()> {
        self.inner.enable_drawing()
    }

    fn draw(&mut self, width: usize, height: usize) -> Result<Vec<u8>> {
        self.inner.draw(width, height)
    }

    fn expect_reset(&mut self, seed: u32) {
        self.inner.expect_reset(seed);
    }

    fn expect_steps(&mut self, actions: Vec<Vec<f32>>) {
        self.inner.expect_steps(actions);
    }
}

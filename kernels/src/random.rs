//! Random numbers that depend on a seed, a purpose and an index, and on nothing else.

use candle_core::{Device, Shape, Tensor};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::{State, Stateful};

/// More noise than this is drawn in pieces that threads share, each from a stream of its own.
const NOISE_PIECE: usize = 2048;

#[derive(Clone)]
pub struct Stream(ChaCha8Rng);

impl Stream {
    /// `index` counts episodes or updates, so a counter is all that a checkpoint needs to hold.
    pub fn new(seed: u64, purpose: &str, index: u64) -> Self {
        let key = Sha256::new().chain_update(seed.to_le_bytes()).chain_update(index.to_le_bytes());
        Self(ChaCha8Rng::from_seed(key.chain_update(purpose).finalize().into()))
    }

    /// Draws uniformly from [0, 1).
    pub fn uniform(&mut self) -> f32 {
        self.0.random()
    }

    /// Draws uniformly from [−bound, bound).
    pub fn symmetric(&mut self, bound: f32) -> f32 {
        bound * (2.0 * self.uniform() - 1.0)
    }

    #[inline]
    pub fn normal(&mut self) -> f32 {
        self.0.sample(StandardNormal)
    }

    pub fn normals(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.normal()).collect()
    }

    /// Draws a standard normal tensor.
    pub fn noise(&mut self, shape: impl Into<Shape>, device: &Device) -> candle_core::Result<Tensor> {
        let shape = shape.into();
        if shape.elem_count() <= NOISE_PIECE {
            return Tensor::from_vec(self.normals(shape.elem_count()), shape, device);
        }
        let mut values = vec![0.0; shape.elem_count()];
        let pieces =
            values.chunks_mut(NOISE_PIECE).map(|piece| (piece, Self(ChaCha8Rng::from_rng(&mut self.0))));
        Vec::from_iter(pieces).into_par_iter().for_each(|(piece, mut own)| piece.fill_with(|| own.normal()));
        Tensor::from_vec(values, shape, device)
    }

    /// Draws a seed for another generator.
    pub fn seed(&mut self) -> u32 {
        self.0.random()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound as u64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.0);
    }
}

/// Only its position is stored, so it must be loaded into a stream of the same key.
impl Stateful for Stream {
    fn save_as(&self, name: &str, state: &mut State) -> anyhow::Result<()> {
        (self.0.get_word_pos() as f64).save_as(name, state)
    }

    fn load_from(&mut self, name: &str, state: &State) -> anyhow::Result<()> {
        let mut position = 0.0;
        position.load_from(name, state)?;
        self.0.set_word_pos(position as u128);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_the_key_changes_the_stream() {
        let draw = |seed, purpose, index| Stream::new(seed, purpose, index).normals(4);
        assert_eq!(draw(1, "z", 2), draw(1, "z", 2));
        for other in [draw(2, "z", 1), draw(0, "z", 2), draw(1, "stop", 2), draw(1, "z", 3)] {
            assert_ne!(draw(1, "z", 2), other);
        }
    }
}

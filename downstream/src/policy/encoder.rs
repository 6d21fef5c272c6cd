//! Encodes an observation's typed parts as one row of features.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use candle_nn::{Embedding, Module, VarBuilder};
use zpolicy_kernels::fused::Activation;
use zpolicy_sim::{ImageSpec, Spec, TokenSpec};
use zpolicy_skills::vision::{ImageEncoder, to_tensor};

use super::{Normaliser, PolicyConfig};
use crate::episode::Observation;

/// Each image and each sequence of tokens gives this many features.
const FEATURES: usize = 32;

/// The parts that an encoder reads.
#[derive(Clone, Default)]
pub struct ObservationSpace {
    pub vector: usize,
    pub images: Vec<ImageSpec>,
    pub tokens: Vec<TokenSpec>,
}

impl ObservationSpace {
    pub fn of(spec: &Spec) -> Self {
        Self { vector: spec.observation_size(), images: spec.images.clone(), tokens: spec.tokens.clone() }
    }
}

/// The features are the normalised vector, a one-hot count of the skills used, and then each other part's.
pub struct Encoder {
    pub normaliser: Normaliser,
    vector: usize,
    clock: usize,
    octaves: usize,
    images: Vec<(ImageSpec, ImageEncoder)>,
    tokens: Vec<(TokenSpec, Embedding)>,
    device: Device,
}

impl Encoder {
    pub fn new(space: &ObservationSpace, config: &PolicyConfig, vb: VarBuilder) -> Result<Self> {
        let image = |(index, part): (usize, &ImageSpec)| {
            let shape = [part.height, part.width, part.channels];
            Ok((
                part.clone(),
                ImageEncoder::new(
                    config.encoder,
                    shape,
                    FEATURES,
                    Activation::Tanh,
                    vb.pp("image").pp(index),
                )?,
            ))
        };
        let tokens = |(index, part): (usize, &TokenSpec)| {
            Ok((part.clone(), candle_nn::embedding(part.vocabulary, FEATURES, vb.pp("tokens").pp(index))?))
        };
        Ok(Self {
            normaliser: Normaliser::new(space.vector),
            vector: space.vector,
            clock: config.clock.unwrap_or(0),
            octaves: config.octaves,
            images: space.images.iter().enumerate().map(image).collect::<Result<_>>()?,
            tokens: space.tokens.iter().enumerate().map(tokens).collect::<Result<_>>()?,
            device: vb.device().clone(),
        })
    }

    pub fn features(&self) -> usize {
        self.vector * (1 + 2 * self.octaves) + self.clock + FEATURES * (self.images.len() + self.tokens.len())
    }

    /// Maps each row's count of skills used, and its observation, to [rows, features].
    pub fn forward(&self, rows: &[(usize, &Observation)]) -> Result<Tensor> {
        let (width, normalise) =
            (self.vector * (1 + 2 * self.octaves) + self.clock, self.normaliser.scaler());
        let mut values = vec![0.0; rows.len() * width];
        for (row, (skills_used, observation)) in values.chunks_exact_mut(width).zip(rows) {
            let (vector, rest) = row.split_at_mut(self.vector);
            let (clock, waves) = rest.split_at_mut(self.clock);
            vector.copy_from_slice(&observation.vector);
            normalise(vector);
            // Each octave follows from the one below by the double-angle formulas.
            let waves = waves.as_chunks_mut::<2>().0;
            for index in 0..waves.len() {
                waves[index] = match index.checked_sub(self.vector).map(|below| waves[below]) {
                    Some([sin, cos]) => [2.0 * sin * cos, 1.0 - 2.0 * sin * sin],
                    None => (2.0 * vector[index]).sin_cos().into(),
                };
            }
            if let Some(hand) = clock.iter_mut().take(skills_used + 1).next_back() {
                *hand = 1.0;
            }
        }
        let (mut parts, mut first) = (vec![Tensor::from_vec(values, (rows.len(), width), &self.device)?], 0);
        for (part, encoder) in &self.images {
            let images = Vec::from_iter(
                rows.iter().map(|(_, observation)| &observation.images[first..][..part.bytes()]),
            );
            let shape = [part.height, part.width, part.channels];
            parts.push(encoder.forward(&to_tensor(&images, shape, None, &self.device)?)?);
            first += part.bytes();
        }
        first = 0;
        for (part, embedding) in &self.tokens {
            let ids = rows.iter().flat_map(|(_, observation)| &observation.tokens[first..][..part.length]);
            let ids = Tensor::from_vec(ids.copied().collect(), (rows.len(), part.length), &self.device)?;
            let is_word = ids.ne(0_u32)?.to_dtype(DType::F32)?.unsqueeze(2)?;
            let sums = embedding.forward(&ids)?.broadcast_mul(&is_word)?.sum(1)?;
            parts.push(sums.broadcast_div(&is_word.sum(1)?.maximum(1.0)?)?);
            first += part.length;
        }
        Ok(Tensor::cat(&parts, 1)?)
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::{Adam, AdamStep, Parameters, to_host};

    use super::*;

    #[test]
    fn an_image_and_a_token_each_teach_their_own_features() -> Result<()> {
        let images = [ImageSpec { name: "camera".into(), height: 5, width: 11, channels: 3 }];
        let tokens = [TokenSpec { name: "words".into(), length: 2, vocabulary: 3 }];
        let space = ObservationSpace { vector: 1, images: images.into(), tokens: tokens.into() };
        let (parameters, encoder) =
            Parameters::build(0, &Device::Cpu, |vb| Encoder::new(&space, &PolicyConfig::default(), vb))?;
        let seen = [(0, 1), (0, 2), (255, 1), (255, 2)].map(|(shade, word)| Observation {
            vector: vec![7.0],
            images: vec![shade; 165],
            tokens: vec![word, 0],
            ..Observation::default()
        });
        let wanted = Tensor::new(&[[-0.5_f32, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]], &Device::Cpu)?;
        let (mut adam, columns) =
            (Adam::new(&parameters)?, Tensor::new(&[1, 1 + FEATURES as u32], &Device::Cpu)?);
        let loss = || {
            let features = encoder.forward(&Vec::from_iter(seen.iter().map(|seen| (0, seen))))?;
            anyhow::Ok((features.index_select(&columns, 1)? - &wanted)?.sqr()?.mean_all()?)
        };
        for _ in 0..400 {
            adam.step(
                &parameters,
                &parameters.gradient(&loss()?)?,
                AdamStep { learning_rate: 0.01, max_norm: None },
            )?;
        }
        assert!(to_host(&loss()?)?[0] < 0.01);
        Ok(())
    }
}

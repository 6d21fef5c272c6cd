//! Encodes an observation's typed parts as one row of features.

use std::ops::Range;

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use zpolicy_kernels::Stream;
use zpolicy_kernels::fused::Activation;
use zpolicy_kernels::trace::{Traced, cat, row};
use zpolicy_sim::{GoalSpace, ImageSpec, Spec, TokenSpec};
use zpolicy_skills::vision::{Augmentation, FrameEncoder};

use super::language::{self, LanguageEncoder};
use super::{Normaliser, PolicyConfig};
use crate::episode::Observation;

/// Each image gives this many features.
const FEATURES: usize = 32;

/// The parts of a task's observation.
#[derive(Clone, Default)]
pub struct ObservationSpace {
    pub vector: usize,
    pub images: Vec<ImageSpec>,
    /// The images are changed by this while they are learned from.
    pub augmentation: Augmentation,
    pub tokens: Vec<TokenSpec>,
    /// These two are as in [`Spec`].
    pub true_state: usize,
    pub next_goal: Range<usize>,
    pub goals: Option<GoalSpace>,
    /// The caller adds this many features of its own to those of the encoder.
    pub given: usize,
}

impl ObservationSpace {
    pub fn of(spec: &Spec, augmentation: Augmentation) -> Self {
        let Spec { images, tokens, true_state, next_goal, .. } = spec.clone();
        Self {
            vector: spec.observation_size(),
            images,
            augmentation,
            tokens,
            true_state,
            next_goal,
            goals: spec.goal_space(),
            given: 0,
        }
    }
}

/// The features are the normalised vector, a one-hot count of the skills used, and then each other part's.
pub struct Encoder {
    pub normaliser: Normaliser,
    vector: usize,
    clock: usize,
    images: FrameEncoder,
    augmentation: Augmentation,
    /// Each reads this many tokens.
    tokens: Vec<(usize, LanguageEncoder)>,
    /// These count the features that have no weights, and those of the images and the tokens.
    pub plain: usize,
    pub learned: usize,
    device: Device,
}

impl Encoder {
    pub fn new(space: &ObservationSpace, config: &PolicyConfig, vb: VarBuilder) -> Result<Self> {
        let shapes = space.images.iter().map(|image| image.shape);
        let clock = config.clock.unwrap_or(0);
        let plain = space.vector * (1 + 2 * config.octaves) + clock;
        let seen = FEATURES * space.images.len();
        let images = FrameEncoder::new(config.encoder, shapes, FEATURES, Activation::Tanh, vb.pp("image"))?;
        let reader = |(index, part): (usize, &TokenSpec)| {
            let vb = vb.pp("tokens").pp(index);
            Ok((part.length, LanguageEncoder::new(config.language, part.vocabulary, plain + seen, vb)?))
        };
        Ok(Self {
            normaliser: Normaliser::new(space.vector),
            vector: space.vector,
            clock,
            images,
            augmentation: space.augmentation,
            tokens: space.tokens.iter().enumerate().map(reader).collect::<Result<_>>()?,
            plain,
            learned: seen + language::FEATURES * space.tokens.len(),
            device: vb.device().clone(),
        })
    }

    pub fn features(&self) -> usize {
        self.plain + self.learned
    }

    /// Blanks the count of skills, which would give away the answers of auxiliary tasks.
    pub fn without_clock(&self, features: &Tensor) -> Result<Tensor> {
        let kept = (0..self.features())
            .map(|column| f32::from(!(self.vector..self.vector + self.clock).contains(&column)));
        Ok(features.broadcast_mul(&Tensor::from_iter(kept, &self.device)?)?)
    }

    /// Maps each row's count of skills used, and its observation, to [rows, features]. With a stream, images are augmented.
    pub fn forward(&self, rows: &[(usize, &Observation)], stream: Option<&mut Stream>) -> Result<Tensor> {
        let plain = (self.plain > 0).then(|| self.plain(rows)).transpose()?;
        let frames = Vec::from_iter(rows.iter().map(|(_, observation)| &observation.images[..]));
        let images = self.images.forward(&frames, stream.map(|stream| (self.augmentation, stream)))?;
        self.joined(
            plain,
            images,
            &Vec::from_iter(rows.iter().map(|(_, observation)| &observation.tokens[..])),
        )
    }

    /// The same for an export's one row. `images` are from −0.5 to 0.5, and `skills_used` is [1, 1].
    pub fn traced(
        &self,
        vector: &Tensor,
        skills_used: &Tensor,
        images: Vec<Tensor>,
        tokens: &[u32],
    ) -> Result<Tensor> {
        let mut parts = vec![self.normaliser.traced(vector)?];
        if self.clock > 0 {
            let hand = skills_used.clipped(0.0, (self.clock - 1) as f32)?;
            parts.push(hand.equals(&row((0..self.clock).map(|count| count as f32))?)?);
        }
        let octaves = (self.plain - self.vector - self.clock) / (2 * self.vector).max(1);
        for octave in 1..=octaves {
            let angles = parts[0].scaled(f64::from(1 << octave), 0.0)?.reshaped(((), 1))?;
            parts.push(
                cat(&[angles.each("Sin", Tensor::sin)?, angles.each("Cos", Tensor::cos)?], 1)?
                    .reshaped((1, ()))?,
            );
        }
        let plain = (self.plain > 0).then(|| cat(&parts, 1)).transpose()?;
        self.joined(plain, self.images.of_pixels(images)?, &[tokens])
    }

    fn joined(&self, plain: Option<Tensor>, images: Vec<Tensor>, tokens: &[&[u32]]) -> Result<Tensor> {
        let mut parts = vec![cat(&Vec::from_iter(plain.into_iter().chain(images)), 1)?];
        let mut first = 0;
        for (length, reader) in &self.tokens {
            let tokens = Vec::from_iter(tokens.iter().map(|all| &all[first..][..*length]));
            parts.push(reader.forward(&tokens, &parts[0])?);
            first += length;
        }
        Ok(cat(&parts, 1)?)
    }

    /// Returns the features that have no weights.
    fn plain(&self, rows: &[(usize, &Observation)]) -> Result<Tensor> {
        let normalise = self.normaliser.scaler();
        let mut values = vec![0.0; rows.len() * self.plain];
        for (row, (skills_used, observation)) in values.chunks_exact_mut(self.plain).zip(rows) {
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
        Ok(Tensor::from_vec(values, (rows.len(), self.plain), &self.device)?)
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::{Adam, AdamStep, Parameters, to_host};

    use super::*;

    #[test]
    fn an_image_and_a_token_each_teach_their_own_features() -> Result<()> {
        let images = [ImageSpec {
            name: "camera".into(),
            shape: [5, 11, 3],
            crop: zpolicy_files::picture::Crop::WHOLE,
            span: None,
        }];
        let tokens = [TokenSpec { name: "words".into(), length: 2, vocabulary: 3 }];
        let space = ObservationSpace {
            vector: 1,
            images: images.into(),
            tokens: tokens.into(),
            ..Default::default()
        };
        let (parameters, encoder) =
            Parameters::build(0, &Device::Cpu, |vb| Encoder::new(&space, &PolicyConfig::default(), vb))?;
        let seen = [(0, 1), (0, 2), (255, 1), (255, 2)].map(|(shade, word)| Observation {
            vector: vec![7.0],
            images: vec![shade; 165],
            tokens: vec![word, 0],
            ..Observation::default()
        });
        let wanted = Tensor::new(&[[-0.5_f32, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]], &Device::Cpu)?;
        let mut adam = Adam::new(&parameters)?;
        let columns = Tensor::new(&[1, 1 + FEATURES as u32], &Device::Cpu)?;
        let loss = || {
            let features = encoder.forward(&Vec::from_iter(seen.iter().map(|seen| (0, seen))), None)?;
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

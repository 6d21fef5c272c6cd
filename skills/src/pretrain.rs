//! Trains the variational encoder and decoder on segments of demonstrations.

use std::f64::consts::PI;

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use zpolicy_kernels::fused::mean_squared_error;
use zpolicy_kernels::{Adam, AdamStep, Stream, to_host};

use crate::demos::{Demonstrations, Role};
use crate::model::Architecture;
use crate::segments::Segments;
use crate::{Description, Skills, SkillsConfig};

pub struct Pretraining<'a> {
    /// Already resampled to `rate_hz`.
    pub sources: &'a [Demonstrations],
    pub rate_hz: f64,
    pub typical_steps: usize,
    pub config: &'a SkillsConfig,
    pub seed: u64,
    pub device: &'a Device,
}

/// Calls `after_step` after each step, and stops if that fails. Returns the skills and warnings.
pub fn pretrain(
    job: &Pretraining,
    after_step: &mut dyn FnMut() -> Result<()>,
) -> Result<(Skills, Vec<String>)> {
    let &Pretraining { sources, rate_hz, typical_steps, config, seed, device } = job;
    let &SkillsConfig { decoder, length, latent, width, layers, batch, .. } = config;
    let segments = Segments::new(sources, config, seed)?;
    let description = Description {
        architecture: Architecture { decoder, length, latent, width, layers },
        columns: segments.columns.clone(),
        rate_hz,
        mean: segments.mean.to_vec(),
        scale: segments.scale.to_vec(),
        typical_steps,
        sources: segments.sources.clone(),
    };
    let mut skills = Skills::new(description, seed, device)?;
    let (model, mut stream) = (&skills.model, Stream::new(seed, "pretraining", 0));
    let mut adam = Adam::new(&model.parameters)?;
    for step in 0..config.steps {
        let starts = (0..batch).map(|_| segments.training[stream.below(segments.training.len())]);
        let targets = Tensor::from_vec(segments.gather(starts), (batch, ()), device)?;
        let noise = Tensor::from_vec(stream.normals(batch * latent), (batch, latent), device)?;
        let posterior = model.encode(&targets)?.sample(&noise)?;
        let error = mean_squared_error(&model.decoder.forward(&posterior.z)?, &targets)?;
        let loss = (error + (posterior.kl.mean_all()? * (config.kl_weight / latent as f64))?)?;

        let learning_rate =
            config.learning_rate * 0.5 * (1.0 + (PI * step as f64 / config.steps as f64).cos());
        let settings = AdamStep { learning_rate, max_norm: Some(1.0) };
        adam.step(&model.parameters, &model.parameters.gradient(&loss)?, settings).with_context(|| {
            format!("pretraining diverged at step {}; lower skills.learning_rate", step + 1)
        })?;
        after_step()?;
    }
    for (index, starts) in segments.held_out.iter().enumerate() {
        skills.description.sources[index].held_out_error_rad = joint_error(&skills, &segments, starts)?;
    }
    let short = format!(
        "{} episodes are shorter than a segment of {length} rows, and were left out",
        segments.too_short
    );
    Ok((skills, Vec::from_iter((segments.too_short > 0).then_some(short))))
}

/// The root mean square error of the joints, in radians, when decoding the encoder's mean.
fn joint_error(skills: &Skills, segments: &Segments, starts: &[usize]) -> Result<Option<f64>> {
    let (mut sum, mut count) = (0.0, 0u64);
    for starts in starts.chunks(512) {
        let targets =
            Tensor::from_vec(segments.gather(starts.iter().copied()), (starts.len(), ()), skills.device())?;
        let decoded = skills.model.decoder.forward(&skills.model.encode(&targets)?.mean)?;
        let columns = segments.columns.iter().zip(&segments.scale).cycle();
        for (error, (column, scale)) in to_host(&(decoded - targets)?)?.into_iter().zip(columns) {
            if column.role == Role::Joint {
                sum += f64::from(error * scale).powi(2);
                count += 1;
            }
        }
    }
    Ok((count > 0).then(|| (sum / count as f64).sqrt()))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::segments::tests::swings;
    use crate::{DecoderKind, SKILLS_FORMAT};

    pub fn pretrained(decoder: DecoderKind, steps: usize) -> Skills {
        let config = SkillsConfig {
            decoder,
            steps,
            latent: 3,
            width: 32,
            batch: 32,
            learning_rate: 0.01,
            ..Default::default()
        };
        let job = Pretraining {
            sources: &[swings(20, 40)],
            rate_hz: 10.0,
            typical_steps: 40,
            config: &config,
            seed: 1,
            device: &Device::Cpu,
        };
        pretrain(&job, &mut || Ok(())).unwrap().0
    }

    #[test]
    fn both_decoders_learn_with_every_weight_and_survive_their_file() {
        for decoder in [DecoderKind::Mlp, DecoderKind::Lstm] {
            let (before, after) = (pretrained(decoder, 0), pretrained(decoder, 500));
            let error = |skills: &Skills| skills.description.sources[0].held_out_error_rad.unwrap();
            assert!(
                error(&before) > 0.5 && error(&after) < 0.08,
                "{decoder:?}: {} to {}",
                error(&before),
                error(&after)
            );
            for ((name, old), (_, new)) in before.model.parameters.iter().zip(after.model.parameters.iter()) {
                assert_ne!(to_host(old).unwrap(), to_host(new).unwrap(), "{name} got no gradient");
            }

            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("skills.safetensors");
            after.to_file().unwrap().write(&path, SKILLS_FORMAT).unwrap();
            let read = Skills::read(&path, &Device::Cpu).unwrap();
            let poses = |skills: &Skills| {
                to_host(&skills.decode(&Tensor::new(&[[0.3f32, -1.0, 0.5]], &Device::Cpu).unwrap()).unwrap())
                    .unwrap()
            };
            assert_eq!((poses(&read), &read.description), (poses(&after), &after.description));
            assert!(poses(&read).iter().all(|pose| (0.7..3.3).contains(pose)), "poses are not in radians");
        }
    }
}

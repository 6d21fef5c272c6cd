//! Skills in use: from z to poses and back, in the columns' own units.

use std::ops::Range;

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use zpolicy_kernels::fused::{Gaussian, UNIT_VARIANCE};
use zpolicy_kernels::{Distribution, to_host};

use crate::model::Poses;
use crate::pretrained::Lattice;
use crate::{Description, Skills, Stretch};

pub struct Decoded {
    /// [segments, length, columns]
    pub poses: Tensor,
    /// How many of each segment's poses to perform.
    pub lengths: Vec<usize>,
    /// [segments × context]: what each was decoded from, beside its z.
    pub contexts: Vec<f32>,
}

/// A stretch of a demonstration, cut into skills, encoded and decoded again.
pub struct Reconstruction {
    pub spans: Vec<Range<usize>>,
    /// [spans × latent]
    pub z: Vec<f32>,
    /// [rows of the spans × columns]
    pub poses: Vec<f32>,
}

impl Description {
    /// `poses` is [rows × columns].
    fn normalised(&self, poses: &[f32]) -> Vec<f32> {
        let columns = self.mean.iter().zip(&self.scale).cycle();
        poses.iter().zip(columns).map(|(value, (mean, scale))| (value - mean) / scale).collect()
    }

    fn denormalised(&self, poses: &[f32]) -> Vec<f32> {
        let columns = self.mean.iter().zip(&self.scale).cycle();
        poses.iter().zip(columns).map(|(value, (mean, scale))| value * scale + mean).collect()
    }

    /// The mean and scale of each column of a context, over and over.
    fn context_scales(&self) -> impl Iterator<Item = (&f32, &f32)> {
        self.mean
            .iter()
            .chain(&self.observation_mean)
            .zip(self.scale.iter().chain(&self.observation_scale))
            .cycle()
    }

    /// `contexts` is [rows × context].
    pub(crate) fn normalised_contexts(&self, contexts: &[f32]) -> Vec<f32> {
        let mut contexts = contexts.to_vec();
        let width = self.architecture.context(self.columns.len());
        contexts.chunks_mut(width).for_each(|context| self.normalise_context(context));
        contexts
    }

    pub(crate) fn normalise_context(&self, context: &mut [f32]) {
        let (pose, seen) = context.split_at_mut(self.columns.len());
        for (values, means, scales) in
            [(&mut *pose, &self.mean, &self.scale), (seen, &self.observation_mean, &self.observation_scale)]
        {
            for ((value, mean), scale) in values.iter_mut().zip(means).zip(scales) {
                *value = (*value - mean) / scale;
            }
        }
        if self.architecture.ignores_pose {
            pose.fill(0.0);
        }
    }

    /// Each row of `width` numbers begins with a normalised pose.
    fn without_ignored_pose(&self, mut rows: Vec<f32>, width: usize) -> Vec<f32> {
        if self.architecture.ignores_pose {
            rows.chunks_mut(width).for_each(|row| row[..self.columns.len()].fill(0.0));
        }
        rows
    }
}

impl Skills {
    /// `z` is [segments, latent], and `before` [segments × context] is where the robot is, followed
    /// by any observation that the decoder reads.
    pub fn decode(&self, z: &Tensor, before: &[f32]) -> Result<Decoded> {
        let z = z.detach();
        let segments = z.dim(0)?;
        let length = self.description.architecture.length;
        let context =
            Tensor::from_vec(self.description.normalised_contexts(before), (segments, ()), self.device())?;
        let normalised = self.coder.model.decode(&z, &context)?.detach();
        let poses = normalised
            .broadcast_mul(&self.normalisation.get(1)?)?
            .broadcast_add(&self.normalisation.get(0)?)?;
        let lengths = match &self.coder.stop {
            Some(stop) => stop.lengths(&self.coder.model.summary(&z, &normalised, &context)?, &context)?,
            None => vec![length; segments],
        };
        Ok(Decoded { poses: poses.reshape((segments, length, ()))?, lengths, contexts: before.to_vec() })
    }

    /// The mean z [segments, latent] of `poses` [segments × length × columns]. `before` is as for [`Self::decode`].
    pub fn encode(&self, poses: &[f32], before: &[f32]) -> Result<Tensor> {
        let length = self.description.architecture.length;
        let context = self.description.usual_context().len();
        let spans: Vec<_> =
            (0..before.len() / context).map(|index| index * length..(index + 1) * length).collect();
        let before = before.chunks(context).flat_map(|row| row.repeat(length)).collect();
        self.encode_spans(&Stretch { poses: poses.to_vec(), before }, &spans)
    }

    /// The mean z [spans, latent] of some spans of a stretch.
    pub fn encode_spans(&self, stretch: &Stretch, spans: &[Range<usize>]) -> Result<Tensor> {
        let segments =
            self.normalised(stretch).cut(spans, self.description.architecture.length, self.device())?;
        Ok(self.coder.model.encode(&segments)?.mode()?.detach())
    }

    /// The skills that a stretch is made of, from `first` on. Those of one length begin every
    /// `stride` rows, and the last may be short.
    pub fn cut(&self, stretch: &Stretch, first: usize, stride: usize) -> Result<Vec<Range<usize>>> {
        let architecture = &self.description.architecture;
        let rows = stretch.poses.len() / self.description.columns.len();
        Ok(match architecture.min_length {
            Some(shortest) if rows >= first + shortest => {
                Lattice::new(self, &self.normalised(stretch), first..rows)?.best()
            }
            _ => (first..rows)
                .step_by(stride)
                .map(|start| start..rows.min(start + architecture.length))
                .collect(),
        })
    }

    /// The stretch must hold one of the longest skills.
    pub fn reconstruct(&self, stretch: &Stretch) -> Result<Reconstruction> {
        let architecture = &self.description.architecture;
        let width = self.description.columns.len();
        let length = architecture.length;
        let context = architecture.context(width);
        let mut spans = self.cut(stretch, 0, architecture.length)?;
        spans.retain(|span| span.len() >= architecture.min_length.unwrap_or(length));
        let before = spans.iter().map(|span| &stretch.before[span.start * context..][..context]);
        let z = self.encode_spans(stretch, &spans)?;
        let decoded = to_host(&self.decode(&z, &before.collect::<Vec<_>>().concat())?.poses)?;
        let used =
            decoded.chunks(length * width).zip(&spans).map(|(poses, span)| &poses[..span.len() * width]);
        Ok(Reconstruction { poses: used.collect::<Vec<_>>().concat(), z: to_host(&z)?, spans })
    }

    fn normalised(&self, stretch: &Stretch) -> Poses<'static> {
        let contexts = self.description.normalised_contexts(&stretch.before);
        let width = self.description.architecture.context(self.description.columns.len());
        Poses {
            values: self.description.normalised(&stretch.poses),
            contexts: Some(Box::new(move |row, context| context.extend(&contexts[row * width..][..width]))),
            columns: self.description.columns.len(),
            first_rows: vec![0],
        }
    }

    /// The held-out stretches that the file keeps.
    pub fn held_out(&self) -> Vec<Stretch> {
        let description = &self.description;
        let width = self.description.columns.len();
        let mut poses = &self.kept[..];
        let mut contexts = &self.kept_contexts[..];
        let take = |rows: &usize| {
            let poses = description.denormalised(poses.split_off(..rows * width)?);
            let before = match contexts.split_off(..rows * description.architecture.context(width)) {
                Some(own) => own
                    .iter()
                    .zip(description.context_scales())
                    .map(|(value, (mean, scale))| value * scale + mean)
                    .collect(),
                None => [poses.get(..width)?, &poses[..poses.len() - width]].concat(),
            };
            Some(Stretch { poses, before })
        };
        description.kept_stretches.iter().filter_map(take).collect()
    }

    /// The prior at each of `poses` [rows × columns]. `observations`, if given, holds the prior's
    /// own columns for each row.
    pub fn prior(&self, poses: &[f32], observations: Option<&[f32]>) -> Result<Distribution> {
        if self.coder.model.has_standard_prior() {
            let mean = Tensor::zeros(
                (poses.len() / self.description.columns.len(), self.latent().size()),
                DType::F32,
                self.device(),
            )?;
            return Ok(Distribution::Gaussian(Gaussian {
                spread: (&mean + f64::from(UNIT_VARIANCE))?,
                mean,
                scale: 1.0,
            }));
        }
        let (prior, own) =
            self.prior.as_ref().zip(self.description.prior.as_ref()).context("these skills have no prior")?;
        let width = self.description.columns.len();
        let seen = own.observations.len();
        let mut inputs = Vec::new();
        for (row, pose) in self
            .description
            .without_ignored_pose(self.description.normalised(poses), width)
            .chunks(width)
            .enumerate()
        {
            own.write_input(pose, observations.map(|all| &all[row * seen..][..seen]), &mut inputs);
        }
        Ok(prior.forward(inputs, poses.len() / width)?.detach())
    }

    /// For a closed-loop decoder, returns a copy on the CPU that physics threads can ask at every step.
    pub fn closed_loop(&self) -> Result<Option<Self>> {
        self.coder.model.feedback().map(|_| Self::from_file(&self.to_file()?, &Device::Cpu)).transpose()
    }

    /// Returns the pose to go to at `step` of the skill `z`, from the present `context`.
    pub fn next_pose(&self, z: &[f32], context: &[f32], step: usize) -> Result<Vec<f32>> {
        let row = |values: &[f32]| Tensor::from_slice(values, (1, values.len()), self.device());
        let decoder = self.coder.model.feedback().context("these skills are open-loop")?;
        let next =
            decoder.next_pose(&row(z)?, &row(&self.description.normalised_contexts(context))?, step)?;
        Ok(self.description.denormalised(&to_host(&next)?))
    }
}

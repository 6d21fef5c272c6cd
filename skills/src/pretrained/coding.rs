//! Skills in use: from z to poses and back, in the columns' own units.

use std::ops::Range;

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use zpolicy_kernels::fused::{Gaussian, UNIT_VARIANCE};
use zpolicy_kernels::trace::Traced;
use zpolicy_kernels::{Distribution, Latent, Stream, to_host};

use super::Lattice;
use crate::model::{Poses, Segments};
use crate::{Skills, Stretch};

pub struct Decoded {
    /// [segments, length, columns]
    pub poses: Tensor,
    /// How many of each segment's poses to perform.
    pub lengths: Vec<usize>,
    /// [segments × context]: what each was decoded from, beside its z.
    pub contexts: Vec<f32>,
}

impl Skills {
    /// `z` is [segments, latent], and `before` [segments × context] is where the robot is, followed
    /// by any observation that the decoder reads.
    pub fn decode(&self, z: &Tensor, before: &[f32]) -> Result<Decoded> {
        let z = z.detach();
        let segments = z.dim(0)?;
        let length = self.description.architecture.length;
        let context = Tensor::from_vec(
            self.description.normalised_contexts(before, self.description.context()),
            (segments, ()),
            self.device(),
        )?;
        let [normalised, poses] = self.poses(&z, &context)?;
        let lengths = match &self.coder.stop {
            Some(stop) => stop.lengths(&self.coder.model.summary(&z, &normalised, &context)?, &context)?,
            None => vec![length; segments],
        };
        Ok(Decoded { poses: poses.reshape((segments, length, ()))?, lengths, contexts: before.to_vec() })
    }

    /// Returns [segments, length × columns] from a normalised context: as the model gives them, and in their own units.
    pub(super) fn poses(&self, z: &Tensor, context: &Tensor) -> Result<[Tensor; 2]> {
        let normalised = self.coder.model.decode(z, context)?.detach();
        let poses = normalised.times(&self.normalisation.get(1)?)?.plus(&self.normalisation.get(0)?)?;
        Ok([normalised, poses])
    }

    /// Returns the decoder's loss on further `poses` [segments × length × columns]. `before` is as for [`Self::decode`].
    pub fn refit_loss(&self, mut poses: Vec<f32>, before: &[f32], stream: &mut Stream) -> Result<Tensor> {
        let description = &self.description;
        let columns = description.columns.len();
        let count = before.len() / description.context();
        poses.chunks_mut(columns).for_each(|pose| description.normalise_pose(pose));
        let contexts = description.normalised_contexts(before, description.context());
        let mut segments = Segments {
            poses: Tensor::from_vec(poses, (count, ()), self.device())?,
            context: Tensor::from_vec(contexts, (count, ()), self.device())?,
            lengths: vec![description.architecture.length; count],
            columns,
        };
        segments.jitter(description.jitter, &description.architecture.anchors, stream)?;
        self.coder.model.refit_loss(&segments, stream)?.context("this decoder cannot be refitted")
    }

    /// The mean z [segments, latent] of `poses` [segments × length × columns]. `before` is as for [`Self::decode`].
    pub fn encode(&self, poses: &[f32], before: &[f32]) -> Result<Tensor> {
        let length = self.description.architecture.length;
        let context = self.description.context();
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

    fn normalised(&self, stretch: &Stretch) -> Poses<'static> {
        let columns = self.description.columns.len();
        let width = self.description.context();
        let contexts = self.description.normalised_contexts(&stretch.before, width);
        let mut values = stretch.poses.clone();
        values.chunks_mut(columns).for_each(|pose| self.description.normalise_pose(pose));
        Poses {
            values,
            contexts: Some(Box::new(move |row, context| context.extend(&contexts[row * width..][..width]))),
            columns,
            first_rows: vec![0],
        }
    }

    /// The held-out stretches that the file keeps.
    pub fn held_out(&self) -> Vec<Stretch> {
        let description = &self.description;
        let width = description.columns.len();
        let mut poses = &self.kept[..];
        let mut contexts = &self.kept_contexts[..];
        let take = |rows: &usize| {
            let poses = description.denormalised(poses.split_off(..rows * width)?, width);
            let before = match contexts.split_off(..rows * description.context()) {
                Some(own) => description.denormalised(own, description.context()),
                None => [poses.get(..width)?, &poses[..poses.len() - width]].concat(),
            };
            Some(Stretch { poses, before })
        };
        description.kept_stretches.iter().filter_map(take).collect()
    }

    /// The prior at each of `poses` [rows × columns]. `observations`, if given, holds the prior's
    /// own columns for each row. Skills that have learned none have the standard one.
    pub fn prior(&self, poses: &[f32], observations: Option<&[f32]>) -> Result<Distribution> {
        let width = self.description.columns.len();
        let rows = poses.len() / width;
        let Some((prior, own)) = self.prior.as_ref().zip(self.description.prior.as_ref()) else {
            let mean = Tensor::zeros((rows, self.latent().size()), DType::F32, self.device())?;
            return Ok(match self.latent() {
                Latent::Continuous(_) => Distribution::Gaussian(Gaussian {
                    spread: (&mean + f64::from(UNIT_VARIANCE))?,
                    mean,
                    scale: 1.0,
                }),
                codes => codes.distribution(mean)?,
            });
        };
        let seen = own.observations.len();
        let mut inputs = Vec::new();
        for (row, pose) in self.description.normalised_contexts(poses, width).chunks(width).enumerate() {
            own.write_input(pose, observations.map(|all| &all[row * seen..][..seen]), &mut inputs);
        }
        Ok(prior.forward(inputs, rows)?.detach())
    }

    /// Returns the likeliest poses [segments × length × columns] after `before`, which is as for [`Self::decode`].
    pub fn forecast(&self, before: &[f32]) -> Result<Vec<f32>> {
        let description = &self.description;
        let observed = &description.architecture.observations;
        let width = description.columns.len();
        let part = |columns: Range<usize>| {
            Vec::from_iter(
                before.chunks(description.context()).flat_map(|row| &row[columns.clone()]).copied(),
            )
        };
        let reads_alike = description.prior.as_ref().is_some_and(|prior| prior.observations == *observed);
        let observations = reads_alike.then(|| part(width..width + observed.len()));
        let z = self.prior(&part(0..width), observations.as_deref())?.mode()?;
        to_host(&self.decode(&z, before)?.poses)
    }

    pub fn is_closed_loop(&self) -> bool {
        self.coder.model.feedback().is_some()
    }

    /// For a closed-loop decoder, returns a copy on the CPU that physics threads can ask at every step.
    pub fn closed_loop(&self) -> Result<Option<Self>> {
        self.coder.model.feedback().map(|_| self.copy_on(&Device::Cpu)).transpose()
    }

    /// Returns the pose to go to at `step` of the skill `z`, from the present `context`.
    pub fn next_pose(&self, z: &[f32], context: &[f32], step: usize) -> Result<Vec<f32>> {
        let row = |values: &[f32]| Tensor::from_slice(values, (1, values.len()), self.device());
        let decoder = self.coder.model.feedback().context("these skills are open-loop")?;
        let next = decoder.next_pose(
            &row(z)?,
            &row(&self.description.normalised_contexts(context, context.len()))?,
            &row(&Vec::from_iter((0..self.description.architecture.length).map(|at| f32::from(at == step))))?,
        )?;
        Ok(self.description.denormalised(&to_host(&next)?, next.elem_count()))
    }
}

//! Pretrains keypoints on a frozen backbone, whose maps are computed once and kept on disk.

use std::path::Path;

use anyhow::{Result, ensure};
use candle_core::Device;
use itertools::iproduct;
use ndarray::Array2;
use zpolicy_kernels::{State, to_host};

use super::estimator::{Frames, Targets};
use super::{Stage, Supervisor};
use crate::SkillsConfig;
use crate::demos::{Frame, FrameFile};
use crate::measures::{evenly, root_mean_square};
use crate::vision::{
    BackboneDescription, EncoderForm, Estimator, EstimatorDescription, maps_shape, read_backbone, to_byte,
};

/// The maps' level is measured on this many frames.
const SAMPLE: usize = 16;
/// The supervisor hears of this many frames at a time.
const BETWEEN_REPORTS: usize = 64;

impl Estimator {
    /// `folder` holds the backbone. Returns the estimates [frames, columns] of the frames too.
    pub fn train_on_backbone(
        mut frames: Frames,
        folder: &Path,
        config: &SkillsConfig,
        (seed, device): (u64, &Device),
        supervisor: &mut dyn Supervisor,
    ) -> Result<(Self, Array2<f32>)> {
        ensure!(
            matches!(frames.targets, Targets::Features { rebuilds: false, .. }),
            "keypoints on a backbone learn from the actions alone. Leave skills.encoder_targets out, or set skills.backbone=none"
        );
        for (name, [.., channels]) in &frames.images {
            ensure!(
                *channels == 3,
                "a backbone reads red, green and blue, and {name} has {channels} channels. Leave it out of task.cameras, or set skills.backbone=none"
            );
        }
        let (blocks, backbone) = read_backbone(folder)?;
        let points = iproduct!(&frames.images, 0..config.encoder_features.div_ceil(2), ["x", "y"]);
        let columns =
            Vec::from_iter(points.map(|((camera, _), point, axis)| format!("{camera}.{point}.{axis}")));
        let description = EstimatorDescription {
            backbone: Some(BackboneDescription { blocks, level: 1.0 }),
            ..EstimatorDescription::untrained(EncoderForm::Keypoints, &frames.images, columns)
        };
        let mut estimator = Self::new(&description, seed, device)?;
        let mut weights = estimator.parameters.save()?;
        weights.nest("backbone", backbone);
        estimator.parameters.load(&weights)?;

        let sample = estimator.maps_of(&evenly(frames.frames.iter().cloned(), SAMPLE))?;
        let level = (root_mean_square(sample.into_iter().flatten()) as f32).max(f32::EPSILON);
        estimator.description.backbone = Some(BackboneDescription { blocks, level });
        frames.frames = estimator.stored_maps(&frames.frames, supervisor)?;

        estimator.learn(&frames, config, seed, supervisor)?;
        let points = |batch: &[Frame]| {
            let maps = batch.iter().map(Frame::read).collect::<Result<Vec<_>>>()?;
            to_host(&estimator.network.forward(&maps, None)?)
        };
        let estimates = estimator.in_batches(&frames.frames, points)?.concat();
        let estimates = Array2::from_shape_vec((frames.frames.len(), description.columns.len()), estimates)?;
        Ok((estimator, estimates))
    }

    /// Returns each frame's maps, end to end.
    fn maps_of(&self, frames: &[Frame]) -> Result<Vec<Vec<f32>>> {
        let pictures = frames.iter().map(Frame::read).collect::<Result<Vec<_>>>()?;
        let mut all = vec![Vec::new(); frames.len()];
        for maps in self.maps(&self.pixels(&pictures)?)? {
            let values = to_host(&maps)?;
            all.iter_mut()
                .zip(values.chunks(values.len() / frames.len()))
                .for_each(|(own, more)| own.extend(more));
        }
        Ok(all)
    }

    fn stored_maps(&self, frames: &[Frame], supervisor: &mut dyn Supervisor) -> Result<Vec<Frame>> {
        let sizes =
            self.description.images.iter().map(|(_, shape)| maps_shape(*shape).iter().product::<usize>());
        let file = FrameFile::new(sizes.sum())?;
        let store = |batch: &[Frame]| {
            let add = |maps: Vec<f32>| file.add(&Vec::from_iter(maps.into_iter().map(to_byte)));
            self.maps_of(batch)?.into_iter().map(add).collect::<Result<Vec<_>>>()
        };
        let stage = Stage {
            name: "running the backbone",
            data: String::new(),
            steps: frames.len(),
            learning_rate: 0.0,
        };
        supervisor.begin(&stage);
        let mut stored = Vec::new();
        for some in frames.chunks(BETWEEN_REPORTS) {
            stored.extend(self.in_batches(some, store)?.into_iter().flatten());
            supervisor.after_step(&stage, stored.len(), &|| Ok(State::default()))?;
        }
        Ok(stored)
    }
}

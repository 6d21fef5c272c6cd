//! An exported policy's inputs, and what it makes of them.

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use itertools::Itertools;
use zpolicy_kernels::Stream;
use zpolicy_kernels::trace::{self, Traced, cat, picture, picture_input, row};
use zpolicy_sim::words;
use zpolicy_skills::phrases;

use super::{any, not};
use crate::agents::Hierarchy;

/// No camera can have one of these names.
const OWN_NAMES: [&str; 7] = ["observation", "pose", "memory", "action", "next_memory", "held", "stopped"];

pub struct Senses<'a> {
    hierarchy: &'a Hierarchy,
    pub vector: Tensor,
    /// A robot has one, unless all its actions are direct or are for joints that it observes.
    measured: Option<Tensor>,
    /// Each has its input's name, and an example.
    pictures: Vec<(String, Tensor)>,
    pub tokens: Vec<u32>,
}

/// Declares a vector, and returns it as a row.
pub fn input(name: &str, size: usize, examples: &mut Stream) -> Result<Tensor> {
    let example = row((0..size).map(|_| examples.uniform()))?;
    Ok(if size == 0 { example } else { trace::input(name, &example.flatten_all()?)?.reshaped((1, size))? })
}

impl<'a> Senses<'a> {
    pub fn declare(hierarchy: &'a Hierarchy, examples: &mut Stream) -> Result<Self> {
        let spec = &hierarchy.spec;
        ensure!(
            spec.tokens.len() == usize::from(spec.instructions.is_some()),
            "{} observes tokens of its own, which a graph does not take",
            spec.name
        );
        let tokens = spec.instructions.as_ref().map(|known| {
            known.tokens(
                &spec
                    .given_instruction()
                    .context("a graph follows one sentence. Give it in task.instruction")?,
            )
        });
        let vector = input("observation", spec.observation_size(), examples)?;
        let is_known = spec
            .actions
            .iter()
            .all(|own| own.actuation.is_direct() || spec.position_column(&own.name).is_some());
        let measured = (!is_known).then(|| input("pose", spec.actions.len(), examples)).transpose()?;
        let mut pictures = Vec::new();
        for image in &spec.images {
            let [height, width, channels] = image.shape;
            let is_taken = OWN_NAMES.contains(&&*image.name) || image.name.starts_with('_');
            let name = if is_taken { format!("picture.{}", image.name) } else { image.name.clone() };
            picture_input(&name, channels)?;
            let example = row((0..image.bytes()).map(|_| examples.below(256) as f32))?;
            pictures.push((name, example.reshape((1, height, width, channels))?));
        }
        Ok(Self { hierarchy, vector, measured, pictures, tokens: tokens.transpose()?.unwrap_or_default() })
    }

    /// Flags a number that is not finite.
    pub fn is_missing(&self) -> Result<Tensor> {
        let all = cat(&[&row([0.0])?, &self.vector].into_iter().chain(&self.measured).collect_vec(), 1)?;
        any(&not(&row([f32::INFINITY])?.exceeds(&all.each("Abs", Tensor::abs)?)?)?)
    }

    /// Returns the robot's pose, in which a direct action is the `latest`.
    pub fn pose(&self, latest: &Tensor) -> Result<Tensor> {
        let spec = &self.hierarchy.spec;
        if !spec.has_pose() {
            return Ok(latest.clone());
        }
        let observed = || {
            self.vector.columns(spec.actions.iter().map(|own| spec.position_column(&own.name).unwrap_or(0)))
        };
        let measured = self.measured.clone().map_or_else(observed, Ok)?;
        Ok(row(spec.actions.iter().map(|own| own.actuation.is_direct().into()))?
            .choosing(latest, &measured)?)
    }

    /// Returns each image as [1, height, width, channels], from 0 to 255.
    pub fn images(&self) -> Result<Vec<Tensor>> {
        let pictures = self.pictures.iter().zip(&self.hierarchy.spec.images);
        Ok(pictures.map(|((name, example), image)| picture(name, image.crop, example)).try_collect()?)
    }

    /// Returns the vector [as the skills see it](crate::as_seen), and the images that are left for the policy.
    pub fn seen(&self, images: &[Tensor]) -> Result<(Tensor, Vec<Tensor>)> {
        let skills = &self.hierarchy.skills;
        let levels = row([255.0])?;
        let mut pixels: Vec<_> =
            images.iter().map(|image| image.over(&levels)?.scaled(1.0, -0.5)).try_collect()?;
        let mut parts = vec![self.vector.clone()];
        if let Some(estimator) = &skills.estimator {
            let own = &estimator.description;
            let outputs = estimator.of_pixels(std::mem::take(&mut pixels))?;
            parts.push(outputs.times(&row(own.scale.clone())?)?.plus(&row(own.mean.clone())?)?);
        }
        let sentence = self.hierarchy.spec.given_instruction().unwrap_or_default();
        parts.push(row(phrases::values(&skills.description.phrases, &words(&sentence).collect_vec()))?);
        Ok((cat(&parts, 1)?, pixels))
    }

    /// Counts the numbers of that vector which the next step reads again.
    pub fn remembered(&self) -> usize {
        let Hierarchy { spec, skills, .. } = self.hierarchy;
        let reads_history = !skills.description.architecture.derived.is_empty();
        if reads_history { spec.observation_size() + skills.description.added_columns().len() } else { 0 }
    }

    /// Returns that vector if it is read inside a skill, and not only when one is chosen.
    pub fn at_every_step(&self) -> Result<Option<Tensor>> {
        let Hierarchy { skills, residual, .. } = self.hierarchy;
        if self.remembered() == 0 && !skills.is_closed_loop() && residual.is_none() {
            return Ok(None);
        }
        let images = if skills.estimator.is_some() { self.images()? } else { Vec::new() };
        Ok(Some(self.seen(&images)?.0))
    }
}

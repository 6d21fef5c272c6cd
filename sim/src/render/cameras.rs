//! The cameras that a task observes. Their pictures are small and many, so they have no shadows and coarser meshes.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zpolicy_files::picture::Span;

use super::{Camera, Renderer};
use crate::config::TaskConfig;
use crate::environment::ImageSpec;
use crate::mujoco::{Model, Simulation};

/// This names the task's usual view, unless the model has a camera of that name.
const USUAL_VIEW: &str = "view";
const DEPTH: &str = ":depth";
const MAX_CAMERAS: usize = 8;
const MAX_SIDE: usize = 1024;
/// A mesh keeps one vertex in a cube of this many pixels a side.
const CELL_PIXELS: f64 = 0.5;

/// Holds what all of a task's environments share.
pub struct Rig {
    model: Arc<Model>,
    /// Each draws a square of this many pixels a side, of which its image keeps a part.
    cameras: Vec<(Renderer, usize, ImageSpec)>,
    is_blank: bool,
}

impl Rig {
    pub fn new((model, groups): (Arc<Model>, [u8; 6]), usual: Camera, config: &TaskConfig) -> Result<Self> {
        let names = Vec::from_iter(config.cameras.iter().map(String::as_str));
        let side = config.image_size;
        let crops = config.crops(&names)?;
        ensure!(
            names.len() <= MAX_CAMERAS,
            "a task observes up to {MAX_CAMERAS} cameras. Name fewer in task.cameras"
        );
        let camera = |(index, word): (usize, &&str)| {
            ensure!(!names[..index].contains(word), "task.cameras has {word} twice. Remove one");
            let (name, channels) = word.strip_suffix(DEPTH).map_or((&**word, 3), |name| (name, 1));
            let mut renderer = Renderer::new(model.clone(), usual, groups);
            if name != USUAL_VIEW || model.camera(name).is_ok() {
                renderer = renderer.through(name).with_context(|| {
                    format!("task.cameras takes `{USUAL_VIEW}` or one of the model's cameras")
                })?;
            }
            let span = (channels == 1).then(|| renderer.far_depth().map(Span::of_depth)).transpose()?;
            let image = ImageSpec {
                name: (*word).to_owned(),
                shape: [side, side, channels],
                crop: crops[index],
                span,
            };
            let drawn = MAX_SIDE.min((side as f32 / image.crop.least_share()).round() as usize);
            let cell = CELL_PIXELS * renderer.pixel_size(drawn)?;
            Ok((renderer.clustered(cell, |_| true), drawn, image))
        };
        let cameras = names.iter().enumerate().map(camera).collect::<Result<_>>()?;
        Ok(Self { cameras, model, is_blank: config.blank })
    }

    pub fn images(&self) -> Vec<ImageSpec> {
        self.cameras.iter().map(|(.., image)| image.clone()).collect()
    }
}

/// Draws a rig's pictures, on a simulation of its own.
pub struct Cameras {
    rig: Arc<Rig>,
    scratch: Simulation,
}

impl Cameras {
    pub(crate) fn new(rig: &Arc<Rig>) -> Result<Self> {
        Ok(Self { rig: rig.clone(), scratch: Simulation::new(&rig.model)? })
    }

    /// Returns the pictures of a snapshot's state, end to end.
    pub fn draw(&mut self, state: &[f64]) -> Result<Vec<u8>> {
        self.scratch.set_state(state)?;
        self.scratch.refresh_frames();
        let mut bytes = Vec::new();
        for (renderer, side, image) in &self.rig.cameras {
            let side = *side;
            let scratch = &mut self.scratch;
            bytes.extend(match image.span {
                _ if self.rig.is_blank => image.blank(),
                Some(span) => image.adapt(&renderer.depths(scratch, side, side, span.high), &[side, side])?,
                None => image
                    .adapt(&renderer.colours(scratch, [side, side], usize::MAX, false), &[side, side, 3])?,
            });
        }
        Ok(bytes)
    }

    /// Returns the fixtures of the state that was last drawn.
    pub fn fixtures(&self) -> Vec<f64> {
        self.scratch.fixtures()
    }
}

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
    pub fn new(model: Arc<Model>, usual: Camera, groups: &[u8], config: &TaskConfig) -> Result<Arc<Self>> {
        let names = &config.cameras;
        let side = config.image_size;
        let crops = config.crops(names)?;
        ensure!(
            names.len() <= MAX_CAMERAS,
            "a task observes up to {MAX_CAMERAS} cameras. Name fewer in task.cameras"
        );
        let camera = |(index, word): (usize, &String)| {
            ensure!(!names[..index].contains(word), "task.cameras has {word} twice. Remove one");
            let (name, channels) = word.strip_suffix(DEPTH).map_or((&**word, 3), |name| (name, 1));
            let mut renderer = Renderer::new(model.clone(), usual, groups);
            if name != USUAL_VIEW || model.camera(name).is_ok() {
                renderer = renderer.through(name).with_context(|| {
                    format!("task.cameras takes `{USUAL_VIEW}` or one of the model's cameras")
                })?;
            }
            // A picture of depth spans twice the camera's reach.
            let span = if channels == 1 {
                Some(Span::of_depth(2.0 * renderer.view_at_rest(1)?.reach))
            } else {
                None
            };
            let image =
                ImageSpec { name: word.clone(), shape: [side, side, channels], crop: crops[index], span };
            let drawn = MAX_SIDE.min((side as f32 / image.crop.least_share()).round() as usize);
            let cell = CELL_PIXELS * renderer.pixel_size(drawn)?;
            Ok((renderer.clustered(cell, |_| true), drawn, image))
        };
        let cameras = names.iter().enumerate().map(camera).collect::<Result<_>>()?;
        Ok(Arc::new(Self { cameras, model, is_blank: config.blank }))
    }

    pub fn images(&self) -> impl Iterator<Item = ImageSpec> {
        self.cameras.iter().map(|(.., image)| image.clone())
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
        for &(ref renderer, side, ref image) in &self.rig.cameras {
            let scratch = &mut self.scratch;
            bytes.extend(match image.span {
                _ if self.rig.is_blank => image.blank(),
                Some(span) => image.adapt(&renderer.depths(scratch, side, span.high), &[side, side])?,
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

//! The cameras that a task observes. Their pictures are small and many, so they have no shadows and coarser meshes.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{Camera, Renderer};
use crate::environment::ImageSpec;
use crate::mujoco::{Model, Simulation};

/// This names the task's usual view, unless the model has a camera of that name.
const USUAL_VIEW: &str = "view";
const DEPTH: &str = ":depth";
const MAX_CAMERAS: usize = 8;
/// A mesh keeps one vertex in a cube of this many pixels a side.
const CELL_PIXELS: f64 = 0.5;
const BLANK: u8 = 128;

/// Holds what all of a task's environments share.
pub struct Rig {
    model: Arc<Model>,
    cameras: Vec<(Renderer, ImageSpec)>,
    is_blank: bool,
}

impl Rig {
    /// Each of `names` may end in `:depth`. The pictures are `side` pixels square.
    pub fn new(
        (model, groups): (Arc<Model>, [u8; 6]),
        usual: Camera,
        names: &[String],
        side: usize,
        is_blank: bool,
    ) -> Result<Self> {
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
            let cell = CELL_PIXELS * renderer.pixel_size(side)?;
            Ok((
                renderer.clustered(cell, |_| true),
                ImageSpec { name: word.clone(), height: side, width: side, channels },
            ))
        };
        Ok(Self { cameras: names.iter().enumerate().map(camera).collect::<Result<_>>()?, model, is_blank })
    }

    pub fn images(&self) -> Vec<ImageSpec> {
        self.cameras.iter().map(|(_, image)| image.clone()).collect()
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

    pub fn images(&self) -> Vec<ImageSpec> {
        self.rig.images()
    }

    /// Returns the pictures of a snapshot's state, end to end.
    pub fn draw(&mut self, state: &[f64]) -> Result<Vec<u8>> {
        self.scratch.set_state(state)?;
        self.scratch.refresh_frames();
        let mut bytes = Vec::new();
        for (renderer, image) in &self.rig.cameras {
            bytes.extend(match image.channels {
                _ if self.rig.is_blank => vec![BLANK; image.bytes()],
                1 => renderer.depths(&mut self.scratch, image.width, image.height),
                _ => renderer.colours(&mut self.scratch, [image.width, image.height], usize::MAX, false),
            });
        }
        Ok(bytes)
    }

    /// Returns the fixtures of the state that was last drawn.
    pub fn fixtures(&self) -> Vec<f64> {
        self.scratch.fixtures()
    }
}

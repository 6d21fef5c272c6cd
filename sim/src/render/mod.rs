//! Draws a scene with a software rasteriser, which needs no display and no graphics library.
//!
//! It first finds which triangle each sample sees, and then shades only those, so hidden surfaces
//! cost little. The camera's frame has x to the right, y down and z ahead.

pub mod cameras;
mod mesh;
mod parts;
mod raster;
mod shade;
mod shadow;
mod simd;
#[cfg(test)]
mod tests;
mod texture;
mod view;

use std::sync::Arc;

use anyhow::Result;
use glam::{DQuat, DVec3, Vec3A, Vec4};
use itertools::Itertools;
use rayon::prelude::*;

use crate::environment::Snapshot;
use crate::mujoco::{Model, ModelCamera, Shape, Simulation, Visual};
use parts::{Part, Posed};
use raster::Raster;
use shade::{SKY, Shader};
use shadow::ShadowMap;
use simd::rounded;
pub use view::Camera;
use view::View;

/// MuJoCo's viewer shows these groups. Group 3 holds our shapes that only collide.
pub const DEFAULT_GROUPS: &[u8] = &[0, 1, 2];
/// A larger picture is drawn in bands of rows, to bound the memory that it takes.
const BAND_PIXELS: usize = 1 << 18;
/// Each band goes through the meshes that reach it, so more threads than this gain little.
const MAX_THREADS: usize = 4;
/// A simplified mesh keeps one vertex in a cube of this many pixels a side.
const CELL_PIXELS: f64 = 1.5;

pub struct Picture {
    pub width: usize,
    pub height: usize,
    /// The bytes are RGB, as [height × width × 3] from the top.
    pub pixels: Vec<u8>,
}

pub struct Renderer {
    model: Arc<Model>,
    camera: Camera,
    /// This takes the place of `camera`, except in placing the light.
    model_camera: Option<ModelCamera>,
    parts: Vec<Part>,
}

impl Renderer {
    /// Only these `groups` of geoms are drawn.
    pub(crate) fn new(model: Arc<Model>, camera: Camera, groups: &[u8]) -> Self {
        Self { parts: Part::all(&model, groups), model, camera, model_camera: None }.numbered()
    }

    /// Looks through one of the model's own cameras, wherever that is in each state.
    pub fn through(self, camera_name: &str) -> Result<Self> {
        Ok(Self { model_camera: Some(self.model.camera(camera_name)?), ..self })
    }

    /// Drops the detail of meshes that is finer than about a pixel of a picture of this height. Meshes from CAD
    /// then draw several times faster.
    pub fn simplified(self, height: usize) -> Result<Self> {
        let cell = CELL_PIXELS * self.pixel_size(height)?;
        Ok(self.clustered(cell, |shape| matches!(shape, Shape::Mesh(_))))
    }

    /// Returns the metres that a pixel spans at the camera's target. A model's camera has none, and may come close
    /// to things, so it counts as a tenth of its reach away.
    fn pixel_size(&self, height: usize) -> Result<f64> {
        let View { reach, focal_length, .. } = self.view_at_rest(height)?;
        Ok(f64::from(reach / focal_length.max_element())
            * if self.model_camera.is_some() { 0.1 } else { 1.0 })
    }

    /// Merges the vertices of the chosen shapes that are within `cell` metres. A box has none to spare.
    fn clustered(mut self, cell: f64, is_chosen: impl Fn(Shape) -> bool) -> Self {
        for Part { visual: Visual { shape, .. }, mesh, .. } in &mut self.parts {
            if is_chosen(*shape) && !matches!(shape, Shape::Box | Shape::Plane) {
                *mesh = Arc::new(mesh.clustered(cell as f32));
            }
        }
        self.numbered()
    }

    fn numbered(mut self) -> Self {
        let mut triangles = 0;
        for part in &mut self.parts {
            part.first_triangle = triangles;
            triangles += part.mesh.faces.len() as u32;
        }
        self
    }

    /// Draws the same picture as [`Self::draw`] sooner, in a band for each of a few threads.
    pub fn draw_at_once(&self, snapshot: &Snapshot, width: usize, height: usize) -> Result<Picture> {
        let rows = height.div_ceil(rayon::current_num_threads().min(MAX_THREADS));
        self.draw_state(&snapshot.state, width, height, (rows * width).min(BAND_PIXELS))
    }

    /// Returns the free camera, which has no effect while one of the model's is in use.
    pub fn camera_mut(&mut self) -> &mut Camera {
        &mut self.camera
    }

    pub fn draw(&self, snapshot: &Snapshot, width: usize, height: usize) -> Result<Picture> {
        self.draw_state(&snapshot.state, width, height, BAND_PIXELS)
    }

    fn draw_state(&self, state: &[f64], width: usize, height: usize, band_pixels: usize) -> Result<Picture> {
        let mut simulation = Simulation::in_state(&self.model, state)?;
        simulation.refresh_frames();
        Ok(Picture {
            width,
            height,
            pixels: self.colours(&mut simulation, [width, height], band_pixels, true),
        })
    }

    fn view(&self, simulation: &mut Simulation, size: [usize; 2]) -> View {
        match self.model_camera {
            Some(camera) => View::through(camera, simulation, size),
            None => View::of(self.camera, &self.model, size),
        }
    }

    /// Returns the view of a square picture, in the model's own pose.
    fn view_at_rest(&self, side: usize) -> Result<View> {
        Ok(self.view(&mut Simulation::at_rest(&self.model)?, [side; 2]))
    }

    /// Returns [side × side] bytes, from 0 at the camera to 255 at `far` metres along its axis. A pixel has
    /// its nearest sample, and sees through what is not opaque.
    fn depths(&self, simulation: &mut Simulation, side: usize, far: f32) -> Vec<u8> {
        let view = self.view(simulation, [side; 2]);
        let mut raster = Raster::<false>::new(side, 0..side);
        for part in self.parts.iter().filter(|part| part.is_opaque()) {
            raster.draw(part, view.projection() * part.posed(simulation, &view).pose);
        }
        let share = |nearness: &Vec4| view.near / nearness.max_element() / far;
        raster.nearness.iter().map(|nearness| rounded(255.0 * share(nearness).min(1.0)) as u8).collect()
    }

    /// Returns [height × width × 3] bytes. The simulation's frames must be fresh.
    fn colours(
        &self,
        simulation: &mut Simulation,
        [width, height]: [usize; 2],
        band_pixels: usize,
        has_shadows: bool,
    ) -> Vec<u8> {
        let view = self.view(simulation, [width, height]);
        let posed = self.parts.iter().map(|part| part.posed(simulation, &view)).collect_vec();
        let shadows = ShadowMap::new(if has_shadows { &posed } else { &[] }, self.to_light(), &view);
        let shader =
            Shader { posed: &posed, shadows, view: &view, up: view.from_world.matrix3.z_axis.as_vec3a() };

        // Opaque parts go from near to far, so that few samples are written twice.
        let (opaque, transparent): (Vec<_>, Vec<_>) = posed
            .iter()
            .sorted_by(|a, b| a.pose.translation.z.total_cmp(&b.pose.translation.z))
            .partition(|at| at.part.is_opaque());

        let projection = view.projection();
        let draw = |raster: &mut Raster<true>, at: &Posed| raster.draw(at.part, projection * at.pose);
        let mut pixels = vec![0; 3 * width * height];
        let band_rows = (band_pixels / width.max(1)).clamp(1, height.max(1));
        pixels.par_chunks_mut(3 * width.max(1) * band_rows).enumerate().for_each(|(band, pixels)| {
            let rows = band * band_rows..height.min((band + 1) * band_rows);
            let mut colours = vec![SKY; width * rows.len()];
            let mut raster = Raster::new(width, rows);
            opaque.iter().for_each(|at| draw(&mut raster, at));
            shader.blend(&raster, &mut colours);
            for at in transparent.iter().rev() {
                raster.next_layer();
                draw(&mut raster, at);
                shader.blend(&raster, &mut colours);
            }
            for (colour, pixel) in colours.into_iter().zip(pixels.chunks_exact_mut(3)) {
                let scaled = colour.clamp(Vec3A::ZERO, Vec3A::ONE) * 255.0;
                pixel.copy_from_slice(&[
                    rounded(scaled.x) as u8,
                    rounded(scaled.y) as u8,
                    rounded(scaled.z) as u8,
                ]);
            }
        });
        pixels
    }

    /// The light is high, and over the camera's right shoulder, so it falls on what is seen
    /// and shadows fall beside it.
    fn to_light(&self) -> DVec3 {
        let back = (self.camera.eye - self.camera.target).with_z(0.0).normalize_or(DVec3::X);
        (DQuat::from_rotation_z(0.9) * back + 1.8 * DVec3::Z).normalize()
    }
}

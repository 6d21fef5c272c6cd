//! Draws a scene with MuJoCo's ray caster, which needs no display and no graphics library.

use std::sync::Arc;

use anyhow::Result;
use glam::{DVec3, Vec3};

use crate::environment::Snapshot;
use crate::mujoco::{Geom, Hit, Model, Simulation};

/// As in MuJoCo's viewer. Group 3 holds our shapes that only collide.
pub const USUAL_GROUPS: [u8; 6] = [1, 1, 1, 0, 0, 0];
const LAMP: DVec3 = DVec3::new(3.0, 1.2, 6.0);
const SKY: Vec3 = Vec3::new(0.96, 0.97, 0.985);
/// Where a pixel on an edge is sampled again, in pixels from its centre: a rotated grid.
const EDGE_SAMPLES: [(f64, f64); 4] = [(-0.125, -0.375), (0.375, -0.125), (0.125, 0.375), (-0.375, 0.125)];

#[derive(Clone, Copy)]
pub struct Camera {
    pub eye: DVec3,
    pub target: DVec3,
    /// Vertical, in radians.
    pub field_of_view: f64,
}

pub struct Picture {
    pub width: usize,
    pub height: usize,
    /// Red, green and blue bytes, row by row from the top.
    pub pixels: Vec<u8>,
}

pub struct Renderer {
    model: Arc<Model>,
    camera: Camera,
    /// 1 for each group of geoms that is drawn.
    groups: [u8; 6],
    colours: Vec<[f32; 3]>,
}

#[derive(Clone, Copy)]
struct Sample {
    geom: Option<Geom>,
    colour: Vec3,
}

impl Renderer {
    pub(crate) fn new(mut model: Arc<Model>, camera: Camera, groups: [u8; 6]) -> Self {
        Arc::get_mut(&mut model).expect("a renderer has a model of its own").drop_body_bounds();
        Self { colours: model.geom_colours(), model, camera, groups }
    }

    pub fn draw(&self, snapshot: &Snapshot, width: usize, height: usize) -> Result<Picture> {
        let mut simulation = Simulation::new(&self.model)?;
        simulation.set_state(&snapshot.state)?;
        simulation.refresh_frames();

        let forward = (self.camera.target - self.camera.eye).normalize();
        let pixel_size = 2.0 * (self.camera.field_of_view / 2.0).tan() / height as f64;
        let right = forward.cross(DVec3::Z).normalize() * pixel_size;
        let down = forward.cross(right);
        let ray = |pixel: usize, (dx, dy): (f64, f64)| {
            let x = (pixel % width) as f64 + 0.5 + dx - width as f64 / 2.0;
            let y = (pixel / width) as f64 + 0.5 + dy - height as f64 / 2.0;
            (forward + x * right + y * down).normalize()
        };

        let centres: Vec<_> = (0..width * height).map(|pixel| ray(pixel, (0.0, 0.0))).collect();
        let mut samples = self.trace(&mut simulation, &centres)?;
        let edges = edge_pixels(&samples, width);
        let extra: Vec<_> =
            edges.iter().flat_map(|&pixel| EDGE_SAMPLES.map(|offset| ray(pixel, offset))).collect();
        for (&pixel, more) in
            edges.iter().zip(self.trace(&mut simulation, &extra)?.chunks(EDGE_SAMPLES.len()))
        {
            let total = samples[pixel].colour + more.iter().map(|sample| sample.colour).sum::<Vec3>();
            samples[pixel].colour = total / (1 + more.len()) as f32;
        }
        let bytes = |sample: &Sample| sample.colour.to_array().map(|value| (value * 255.0).round() as u8);
        Ok(Picture { width, height, pixels: samples.iter().flat_map(bytes).collect() })
    }

    /// A point is in shadow if the lamp's ray toward it stops short.
    fn trace(&self, simulation: &mut Simulation, rays: &[DVec3]) -> Result<Vec<Sample>> {
        let hits = simulation.cast_rays(self.camera.eye, rays, self.groups)?;
        let from_lamp =
            |(ray, hit): (&DVec3, &Option<Hit>)| hit.map(|hit| self.camera.eye + *ray * hit.distance - LAMP);
        let beams: Vec<_> = rays.iter().zip(&hits).filter_map(from_lamp).collect();
        let directions: Vec<_> = beams.iter().map(|beam| beam.normalize()).collect();
        let blockers = simulation.cast_rays(LAMP, &directions, self.groups)?;
        let mut lighting = beams.iter().zip(blockers);
        let sample =
            |(&ray, hit): (&DVec3, Option<Hit>)| match hit.and_then(|hit| Some((hit, lighting.next()?))) {
                Some((hit, (beam, blocker))) => {
                    let lit = blocker.is_none_or(|blocker| blocker.distance > beam.length() - 2e-3);
                    Sample { geom: Some(hit.geom), colour: self.shade(ray, hit, -beam.normalize(), lit) }
                }
                None => Sample { geom: None, colour: SKY },
            };
        Ok(rays.iter().zip(hits).map(sample).collect())
    }

    fn shade(&self, ray: DVec3, hit: Hit, to_lamp: DVec3, lit: bool) -> Vec3 {
        let [red, green, blue] = self.colours[hit.geom.index()];
        let ambient = 0.52 + 0.16 * hit.normal.z + 0.18 * hit.normal.dot(-ray).max(0.0);
        let direct = if lit { 0.36 * hit.normal.dot(to_lamp).max(0.0) } else { 0.0 };
        let gloss =
            if lit { 0.22 * hit.normal.dot((to_lamp - ray).normalize()).max(0.0).powi(40) } else { 0.0 };
        let surface = Vec3::new(red, green, blue) * (ambient + direct) as f32 + gloss as f32;
        // Haze hides the floor's horizon.
        let clear = (1.1 * self.camera.eye.distance(self.camera.target)).max(4.5);
        let haze = ((hit.distance - clear) / 4.0).clamp(0.0, 1.0);
        surface.lerp(SKY, haze as f32)
    }
}

/// The pixels that differ from a neighbour in what they show, or sharply in colour.
fn edge_pixels(samples: &[Sample], width: usize) -> Vec<usize> {
    let mut on_edge = vec![false; samples.len()];
    for (pixel, sample) in samples.iter().enumerate() {
        let beside = ((pixel + 1) % width != 0).then_some(pixel + 1);
        let below = (pixel + width < samples.len()).then_some(pixel + width);
        for other in beside.into_iter().chain(below) {
            if sample.geom != samples[other].geom || !sample.colour.abs_diff_eq(samples[other].colour, 0.05) {
                (on_edge[pixel], on_edge[other]) = (true, true);
            }
        }
    }
    (0..samples.len()).filter(|&pixel| on_edge[pixel]).collect()
}

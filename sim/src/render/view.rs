//! Where the camera is in one picture, and how it maps to pixels.

use glam::{DAffine3, DVec3, Mat4, Vec2, Vec4};

use super::simd::Vec3x4;
use crate::mujoco::{Lens, Model, ModelCamera, Simulation};

/// The haze takes this many metres to hide everything, and so hides the floor's horizon.
pub const HAZE_DEPTH: f32 = 4.0;

#[derive(Clone, Copy, Default)]
pub struct Camera {
    pub eye: DVec3,
    pub target: DVec3,
    /// The angle is vertical, in radians.
    pub field_of_view: f64,
}

impl Camera {
    pub const fn looking(from: [f64; 3], at: [f64; 3], field_of_view: f64) -> Self {
        Self { eye: DVec3::from_array(from), target: DVec3::from_array(at), field_of_view }
    }
}

pub struct View {
    /// This maps the world's frame to the camera's.
    pub from_world: DAffine3,
    /// The size, the focal lengths and the point where the axis meets the picture are in pixels.
    pub size: Vec2,
    pub focal_length: Vec2,
    centre: Vec2,
    /// The near plane and the start of the haze are this many metres away.
    pub near: f32,
    pub clear: f32,
    /// What the camera is there to see lies about this many metres away.
    pub reach: f32,
}

impl View {
    pub fn of(camera: Camera, model: &Model, size: [usize; 2]) -> Self {
        let ahead = (camera.target - camera.eye).normalize();
        let right = ahead.cross(DVec3::Z).normalize_or(DVec3::X);
        let pose = DAffine3::from_cols(right, ahead.cross(right), ahead, camera.eye);
        let lens = Lens::FieldOfView(camera.field_of_view);
        Self::new(pose, lens, camera.eye.distance(camera.target), model, size)
    }

    pub fn through(camera: ModelCamera, simulation: &mut Simulation, size: [usize; 2]) -> Self {
        let half_turn = DAffine3::from_scale(DVec3::new(1.0, -1.0, -1.0));
        let pose = simulation.camera_pose(camera) * half_turn;
        // It has no target, so all of the scene is kept out of the haze.
        let model = simulation.model();
        Self::new(
            pose,
            camera.lens,
            pose.translation.distance(model.centre()) + model.extent() / 2.0,
            model,
            size,
        )
    }

    /// `reach` is the distance in metres that must be seen clearly.
    fn new(pose: DAffine3, lens: Lens, reach: f64, model: &Model, size: [usize; 2]) -> Self {
        let size = Vec2::from(size.map(|pixels| pixels as f32));
        let (focal_length, centre) = match lens {
            Lens::FieldOfView(angle) => {
                (Vec2::splat(size.y / (2.0 * (angle / 2.0).tan()) as f32), size / 2.0)
            }
            Lens::Sensor { focal_length, centre } => (focal_length * size, centre * size),
        };
        Self {
            from_world: pose.inverse(),
            size,
            focal_length,
            centre,
            near: 0.01 * model.extent().min(1.0) as f32,
            reach: reach as f32,
            clear: (1.1 * reach).max(4.5) as f32,
        }
    }

    /// Maps the camera's frame to the rasteriser's clip space. There is no far plane.
    pub fn projection(&self) -> Mat4 {
        let ahead = self.centre.extend(0.0).extend(1.0);
        Mat4::from_cols(
            Vec4::X * self.focal_length.x,
            Vec4::Y * self.focal_length.y,
            ahead,
            Vec4::Z * self.near,
        )
    }

    /// Returns the directions of four points of the picture, in pixels. Their z is the vertical focal length.
    pub fn rays(&self, x: Vec4, y: Vec4) -> Vec3x4 {
        let stretch = self.focal_length.y / self.focal_length.x;
        Vec3x4 { x: (x - self.centre.x) * stretch, y: y - self.centre.y, z: Vec4::splat(self.focal_length.y) }
    }
}

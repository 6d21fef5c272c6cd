//! Draws the moments between two control steps, from a camera that the user can move.

use anyhow::Result;
use glam::{DQuat, DVec3, Vec3};
use jpeg_encoder::{ColorType, Encoder};
use zpolicy_sim::{Camera, Picture, Renderer, Snapshot, Task};

const QUALITY: u8 = 85;
/// The camera keeps this many radians from straight above, and this far from its target in metres.
const MIN_TILT: f64 = 0.05;
const DISTANCES: [f64; 2] = [0.02, 100.0];

pub struct Screen {
    renderer: Renderer,
    /// The view starts here. One of the model's cameras cannot be moved, and has none.
    home: Option<Camera>,
    /// The world's level axis that is nearest to the line of sight.
    pub ahead: Vec3,
    size: (usize, usize),
}

impl Screen {
    pub fn new(task: &Task, size: (usize, usize)) -> Result<Self> {
        let mut renderer = task.new_renderer()?.simplified(size.1)?;
        let home = task.config().camera.is_none().then_some(*renderer.camera_mut());
        let mut screen = Self { renderer, home, ahead: Vec3::X, size };
        screen.move_camera(0.0, 0.0, 0.0);
        Ok(screen)
    }

    pub fn can_move(&self) -> bool {
        self.home.is_some()
    }

    pub fn reset(&mut self) {
        if let Some(home) = self.home {
            *self.renderer.camera_mut() = home;
            self.move_camera(0.0, 0.0, 0.0);
        }
    }

    pub fn orbit(&mut self, right: f64, up: f64, closer: f64) {
        if self.can_move() {
            self.move_camera(right, up, closer);
        }
    }

    fn move_camera(&mut self, right: f64, up: f64, closer: f64) {
        let camera = self.renderer.camera_mut();
        let [right, up, closer] = [right, up, closer].map(|x| x.clamp(-3.0, 3.0));
        let back = camera.eye - camera.target;
        let level = DQuat::from_rotation_z(right) * back.with_z(0.0).normalize_or(DVec3::X);
        let tilt = (back.angle_between(DVec3::Z) - up).clamp(MIN_TILT, std::f64::consts::PI - MIN_TILT);
        let distance = (back.length() * (-closer).exp()).clamp(DISTANCES[0], DISTANCES[1]);
        camera.eye = camera.target + distance * (tilt.sin() * level + tilt.cos() * DVec3::Z);
        let axis = level.abs().max_position();
        self.ahead = Vec3::AXES[axis] * -level[axis].signum() as f32;
    }

    /// Returns a JPEG of the state that is `share` of the way through a step.
    pub fn draw(&self, [from, to]: [&Snapshot; 2], share: f64) -> Result<Vec<u8>> {
        let state = from.state.iter().zip(&to.state).map(|(from, to)| from + share * (to - from)).collect();
        let Picture { width, height, pixels } =
            self.renderer.draw_at_once(&Snapshot { state, ..to.clone() }, self.size.0, self.size.1)?;
        let mut bytes = Vec::new();
        Encoder::new(&mut bytes, QUALITY).encode(
            &pixels,
            width.try_into()?,
            height.try_into()?,
            ColorType::Rgb,
        )?;
        Ok(bytes)
    }
}

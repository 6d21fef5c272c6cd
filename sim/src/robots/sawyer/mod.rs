//! What every Sawyer task shares: the robot at its table, cubes, and an expert that moves them.

mod cube;
mod expert;
mod model;

use anyhow::Result;

pub use cube::Cube;
pub use expert::{Destination, carry};
pub use model::scene;

use crate::mujoco::Model;
use crate::render::Camera;
use crate::robots::Robot;
use crate::scene::parts::{Reset, jitter_joints};

pub const SIDE: &str = "right";
const HOME: [f64; 7] = [-0.5538, -0.8208, 0.4155, 1.8409, -0.4955, 0.6482, 1.9628];
/// The table's centre is this many metres in front of the robot.
const TABLE_X: f64 = 0.56;

pub const SAWYER: Robot = Robot {
    arms: &[(SIDE, HOME)],
    joints: ["j0", "j1", "j2", "j3", "j4", "j5", "j6"],
    hand: "hand",
    has_grippers: true,
};

pub const CAMERA: Camera = Camera::looking([1.85, -1.3, 1.6], [0.35, 0.0, 1.16], 0.5);

/// As in robosuite, the hand starts above the table's centre, give or take 0.02 rad in each joint.
pub fn start_near_home(model: &Model) -> Result<[Reset; 2]> {
    Ok([SAWYER.go_home(model)?, jitter_joints(SAWYER.chain(model, SIDE)?.joints, 0.02)])
}

//! What every Baxter task shares.

mod model;

pub use model::{scene, scene_with_tools};

use crate::robots::Robot;

/// Actions and the robot's observation have the arms in this order.
pub const SIDES: [&str; 2] = ["right", "left"];
pub const HOME: [[f64; 7]; 2] = [
    [0.535, -0.093, 0.038, 0.166, 0.643, 1.960, -1.297],
    [-0.518, -0.026, -0.076, 0.175, -0.748, 1.641, -0.158],
];

pub const BAXTER: Robot = Robot {
    arms: &[(SIDES[0], HOME[0]), (SIDES[1], HOME[1])],
    joints: ["s0", "s1", "e0", "e1", "w0", "w1", "w2"],
    hand: "wrist",
    has_grippers: true,
};
pub const BAXTER_WITH_TOOLS: Robot = Robot { has_grippers: false, ..BAXTER };

/// Builds a pose in the order of [`BAXTER`]'s drives.
pub fn pose(angles: &[Vec<f64>; 2], openness: f64) -> Vec<f64> {
    [&angles[0][..], &angles[1], &[openness; 2]].concat()
}

//! What every Sawyer task shares: the robot at its table, cubes, and an expert that moves them.

mod cube;
mod expert;
mod model;

pub use cube::Cube;
pub use expert::carry;
pub use model::{parts, scene};

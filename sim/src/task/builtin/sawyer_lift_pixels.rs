//! Sawyer picks up a cube that it knows of only through a camera.

use anyhow::Result;

use super::sawyer_lift::{lift, model};
use super::{Build, Code, TaskEntry};
use crate::config::RewardKind;
use crate::mujoco::Model;
use crate::render::Camera;
use crate::robots::sawyer::SAWYER;
use crate::scene::parts::Parts;

pub const ENTRY: TaskEntry = TaskEntry {
    name: "sawyer-lift-pixels",
    summary: "lift a cube that only a camera shows",
    build: Build::Code(Code { rate_hz: 10.0, horizon: 48, model, parts }),
};

/// The cube starts this many metres either way of the table's centre, which is too far to guess.
const SPREAD: f64 = 0.1;
const CAMERA: Camera = Camera::looking([1.05, -0.22, 1.3], [0.55, 0.0, 0.86], 0.56);

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    Ok(Parts { observations: SAWYER.observations(model)?, camera: CAMERA, ..lift(model, reward, SPREAD)? })
}

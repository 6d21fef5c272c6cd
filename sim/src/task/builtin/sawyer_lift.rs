//! Sawyer picks a cube up: robosuite 0.3.0's `SawyerLift`, and the same with a cube that only a camera shows.

use std::sync::Arc;

use anyhow::Result;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::Model;
use crate::render::Camera;
use crate::robots::mjcf::AMBER;
use crate::robots::sawyer::{self, Cube};
use crate::scene::{Parts, RewardTerm};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "sawyer-lift",
    summary: "grasp a cube and hold it off the table",
    build: Build::Code(Code { horizon: 40, model, parts }),
};

pub const PIXELS: TaskEntry = TaskEntry {
    name: "sawyer-lift-pixels",
    summary: "lift a cube that only a camera shows",
    build: Build::Code(Code { horizon: 48, model, parts: parts_for_pixels }),
};

/// robosuite draws each half side from 0.020 to 0.022.
pub const HALF_SIZE: f64 = 0.021;

fn model(physics: Physics) -> String {
    sawyer::scene(ENTRY.name, physics, &Cube::xml("cube", HALF_SIZE, AMBER))
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let cube = Cube::new(model, "cube", HALF_SIZE)?;
    let mut parts = lift(model, reward, &cube, 0.03)?;
    parts.observations.extend(cube.observations());
    Ok(parts)
}

/// The cube starts too far from the table's centre to guess where.
fn parts_for_pixels(model: &Model, reward: RewardKind) -> Result<Parts> {
    let camera = Camera::looking([1.05, -0.22, 1.3], [0.55, 0.0, 0.86], 0.56);
    Ok(Parts { camera, ..lift(model, reward, &Cube::new(model, "cube", HALF_SIZE)?, 0.1)? })
}

/// The cube starts within `spread` metres of the table's centre.
fn lift(model: &Model, reward: RewardKind, cube: &Cube, spread: f64) -> Result<Parts> {
    let mut parts = sawyer::parts(model)?;
    let placed = cube.clone();
    let judged = cube.clone();
    parts.resets.push(Box::new(move |simulation, rng| _ = placed.place(simulation, rng, 0.0, spread)));
    Ok(Parts {
        rewards: rewards(reward, cube),
        success: Some(Arc::new(move |simulation| judged.is_lifted(simulation))),
        expert: Some(sawyer::carry(cube.clone(), None)),
        ..parts
    })
}

pub fn rewards(kind: RewardKind, cube: &Cube) -> Vec<RewardTerm> {
    let term = RewardTerm::about(cube);
    let mut terms = vec![term("lifted", 1.0, |cube, simulation| cube.is_lifted(simulation).into())];
    if kind != RewardKind::Sparse {
        terms.push(term("reach", 1.0, Cube::nearness));
        terms.push(term("grasp", 0.25, |cube, simulation| cube.touches_both_fingers(simulation).into()));
    }
    if kind == RewardKind::Guided {
        // The published terms pay for resting on the cube, and nothing for the first 2 cm of a lift.
        terms.push(term("aim", -0.25, Cube::aiming_error));
        terms.push(term("hold", 0.5, |cube, simulation| cube.is_held(simulation).into()));
        terms.push(term("rise", 15.0, |cube, simulation| cube.elevation(simulation).clamp(0.0, 0.08)));
    }
    terms
}

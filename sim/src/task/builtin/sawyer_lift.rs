//! Sawyer picks a cube up: robosuite 0.3.0's `SawyerLift`.

use anyhow::Result;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::{Model, Simulation};
use crate::robots::Arm;
use crate::robots::mjcf::{AMBER, TABLE_HEIGHT, VisualGeoms};
use crate::robots::sawyer::{self, Cube, Destination, SAWYER, SIDE};
use crate::scene::parts::{Observation, Parts, RewardTerm};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "sawyer-lift",
    summary: "grasp a cube and hold it off the table",
    build: Build::Code(Code { rate_hz: 10.0, horizon: 40, model, parts }),
};

/// robosuite draws each half side from 0.020 to 0.022.
pub const HALF_SIZE: f64 = 0.021;

pub fn model(physics: Physics, visuals: VisualGeoms) -> String {
    sawyer::scene(ENTRY.name, physics, visuals, &Cube::xml("cube", HALF_SIZE, AMBER))
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    lift(model, reward, 0.03)
}

/// The cube starts within `spread` metres of the table's centre.
pub fn lift(model: &Model, reward: RewardKind, spread: f64) -> Result<Parts> {
    let arm = SAWYER.arm(model, SIDE)?;
    let cube = Cube::new(model, "cube", HALF_SIZE)?;
    let mut observations = SAWYER.observations(model)?;
    observations.extend(cube.observations());
    observations.push(Observation::offset("cube_to_hand", cube.centre, arm.chain.tip));

    let placed = cube.clone();
    let judged = cube.clone();
    let mut resets = Vec::from(sawyer::start_near_home(model)?);
    resets.push(Box::new(move |simulation, rng| _ = placed.place(simulation, rng, spread)));
    Ok(Parts {
        resets,
        observations,
        rewards: rewards(reward, &arm, &cube),
        success: Some(Box::new(move |simulation| judged.is_lifted(simulation))),
        expert: Some(sawyer::carry(arm, cube, Destination::Air(TABLE_HEIGHT + 0.14))),
        camera: sawyer::CAMERA,
        ..SAWYER.parts(model)?
    })
}

pub fn rewards(kind: RewardKind, arm: &Arm, cube: &Cube) -> Vec<RewardTerm> {
    let term = |name: &str, weight: f64, measure: fn(&Cube, &Simulation, &Arm) -> f64| {
        let arm = arm.clone();
        let cube = cube.clone();
        RewardTerm::level(name, weight, move |simulation| measure(&cube, simulation, &arm))
    };
    let mut terms = vec![term("lifted", 1.0, |cube, simulation, _| cube.is_lifted(simulation).into())];
    if kind != RewardKind::Sparse {
        terms.push(term("reach", 1.0, Cube::nearness));
        terms.push(term("grasp", 0.25, |cube, simulation, arm| {
            cube.touches_both_fingers(simulation, arm).into()
        }));
    }
    if kind == RewardKind::Guided {
        // The published terms pay for resting on the cube, and nothing for the first 2 cm of a lift.
        terms.push(term("aim", -0.25, Cube::aiming_error));
        terms.push(term("hold", 0.5, |cube, simulation, arm| cube.is_held(simulation, arm).into()));
        terms.push(term("rise", 15.0, |cube, simulation, _| cube.elevation(simulation).clamp(0.0, 0.08)));
    }
    terms
}

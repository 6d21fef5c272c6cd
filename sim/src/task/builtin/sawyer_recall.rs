//! Sawyer lifts one of two cubes. The cue that says which shows only at the first step.

use std::sync::Arc;

use anyhow::Result;
use glam::{DQuat, DVec3};
use rand::RngExt;

use super::sawyer_lift::{HALF_SIZE, rewards};
use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::{Model, Simulation};
use crate::robots::mjcf::{AMBER, BLUE};
use crate::robots::sawyer::{self, Cube};
use crate::scene::{Observation, Parts, RewardTerm};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "sawyer-recall",
    summary: "lift the cube that a cue named at the start",
    build: Build::Code(Code { horizon: 40, model, parts }),
};

/// Each cube has a name, a colour and its metres to the left of the table's centre, give or take `SPREAD`.
const CUBES: [(&str, &str, f64); 2] = [("cubeA", AMBER, 0.06), ("cubeB", BLUE, -0.06)];
const SPREAD: f64 = 0.01;

/// The cue is the y of a body that has no geom, so that it is part of the state.
fn model(physics: Physics) -> String {
    let cubes = CUBES.map(|(name, colour, _)| Cube::xml(name, HALF_SIZE, colour)).join("\n");
    sawyer::scene(ENTRY.name, physics, &format!("{cubes}\n<body name=\"cue\" mocap=\"true\"/>"))
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let cue = model.body("cue")?;
    let cubes = [Cube::new(model, CUBES[0].0, HALF_SIZE)?, Cube::new(model, CUBES[1].0, HALF_SIZE)?];
    let named = move |simulation: &Simulation| usize::from(simulation.body_position(cue).y < 0.0);

    let mut parts = sawyer::parts(model)?;
    for [position, _, to_hand] in cubes.iter().map(Cube::observations) {
        parts.observations.extend([position, to_hand]);
    }
    parts.observations.push(Observation::numbers("cue", ["side"], move |simulation| {
        [if simulation.time() == 0.0 { simulation.body_position(cue).y } else { 0.0 }]
    }));

    let placed = cubes.clone();
    let judged = cubes.clone();
    parts.resets.push(Box::new(move |simulation, rng| {
        for (cube, (.., left)) in placed.iter().zip(CUBES) {
            cube.place(simulation, rng, left, SPREAD);
        }
        simulation.place(cue, if rng.random() { DVec3::Y } else { DVec3::NEG_Y }, DQuat::IDENTITY);
    }));
    let [first, second] = cubes.each_ref().map(|cube| rewards(reward, cube));
    let either = |(first, second): (RewardTerm, RewardTerm)| {
        let measures = [first.measure, second.measure];
        RewardTerm {
            measure: Box::new(move |simulation, action| measures[named(simulation)](simulation, action)),
            ..first
        }
    };
    let experts = cubes.map(|cube| sawyer::carry(cube, None));
    Ok(Parts {
        rewards: first.into_iter().zip(second).map(either).collect(),
        success: Some(Arc::new(move |simulation| judged[named(simulation)].is_lifted(simulation))),
        expert: Some(Box::new(move |scratch, rng, seconds| experts[named(scratch)](scratch, rng, seconds))),
        ..parts
    })
}

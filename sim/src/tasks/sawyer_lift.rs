//! Sawyer picks a cube up: robosuite 0.3.0's `SawyerLift`.

use anyhow::Result;

use super::{Build, Code, TaskEntry};
use crate::mujoco::{Model, Simulation};
use crate::robot::Arm;
use crate::robot::scene::{AMBER, TABLE_HEIGHT};
use crate::sawyer::{self, Cube, Destination, SAWYER, SIDE};
use crate::task::parts::{Observation, RewardTerm};
use crate::task::{Looks, Parts, Physics, RewardKind};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "sawyer-lift",
    summary: "grasp a cube and hold it off the table",
    build: Build::Code(Code { rate_hz: 10.0, horizon: 40, model, parts }),
};

/// robosuite draws each half side from 0.020 to 0.022.
const HALF_SIZE: f64 = 0.021;

fn model(physics: Physics, looks: Looks) -> String {
    sawyer::scene(ENTRY.name, physics, looks, &Cube::xml("cube", HALF_SIZE, AMBER))
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let (arm, cube) = (SAWYER.arm(model, SIDE)?, Cube::new(model, "cube", HALF_SIZE)?);
    let mut observations = SAWYER.observations(model)?;
    observations.extend(cube.observations());
    observations.push(Observation::offset("cube_to_hand", cube.centre, arm.chain.tip));

    let (placed, judged) = (cube.clone(), cube.clone());
    let mut resets = Vec::from(sawyer::start_near_home(model)?);
    resets.push(Box::new(move |simulation, stream| _ = placed.place(simulation, stream, 0.03)));
    Ok(Parts {
        drives: SAWYER.drives(model)?,
        arms: SAWYER.chains(model)?,
        resets,
        observations,
        rewards: rewards(reward, &arm, &cube),
        success: Some(Box::new(move |simulation| judged.is_lifted(simulation))),
        goals: Vec::new(),
        noise: Vec::new(),
        skill_cost: 0.0,
        expert: Some(sawyer::carry(arm, cube, Destination::Air(TABLE_HEIGHT + 0.14))),
        camera: sawyer::CAMERA,
    })
}

fn rewards(kind: RewardKind, arm: &Arm, cube: &Cube) -> Vec<RewardTerm> {
    let term = |name: &str, weight: f64, measure: fn(&Cube, &Simulation, &Arm) -> f64| {
        let (arm, cube) = (arm.clone(), cube.clone());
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

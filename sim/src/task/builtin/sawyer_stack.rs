//! Sawyer sets a cube on a larger one and lets go: robosuite 0.3.0's `SawyerStack`.

use std::f64::consts::SQRT_2;

use anyhow::Result;
use glam::DVec3;
use rand_chacha::ChaCha8Rng;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::{Model, Simulation};
use crate::robots::Arm;
use crate::robots::mjcf::{AMBER, BLUE, VisualGeoms};
use crate::robots::sawyer::{self, Cube, Destination, SAWYER, SIDE};
use crate::scene::parts::{Observation, Parts, Reads, RewardTerm};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "sawyer-stack",
    summary: "set a cube on a larger one and let go",
    build: Build::Code(Code { rate_hz: 10.0, horizon: 70, model, parts }),
};

/// Each cube has a name and a half side.
const TOP: (&str, f64) = ("cubeA", 0.02);
const BASE: (&str, f64) = ("cubeB", 0.025);
const SPREAD: f64 = 0.08;

fn model(physics: Physics, visuals: VisualGeoms) -> String {
    let cubes = [Cube::xml(TOP.0, TOP.1, AMBER), Cube::xml(BASE.0, BASE.1, BLUE)];
    sawyer::scene(ENTRY.name, physics, visuals, &cubes.join("\n"))
}

#[derive(Clone)]
struct Stack {
    arm: Arm,
    top: Cube,
    base: Cube,
}

impl Stack {
    /// The base is drawn again until the circles around the cubes are apart.
    fn place(&self, simulation: &mut Simulation, rng: &mut ChaCha8Rng) {
        let top = self.top.place(simulation, rng, SPREAD);
        while self.base.place(simulation, rng, SPREAD).distance(top) <= SQRT_2 * (TOP.1 + BASE.1) {}
    }

    fn is_stacked(&self, simulation: &Simulation) -> bool {
        self.top.is_lifted(simulation)
            && simulation.touching(&self.top.geoms, &self.base.geoms)
            && self.arm.gripper.fingers_touching(simulation, &self.top.geoms) == 0
    }

    /// Returns 1 while the top cube is low, and otherwise 0.
    fn picking(&self, simulation: &Simulation) -> f64 {
        f64::from(!self.top.is_lifted(simulation))
    }

    /// Returns 1 while the top cube is up and not yet stacked, and otherwise 0.
    fn carrying(&self, simulation: &Simulation) -> f64 {
        f64::from(self.top.is_lifted(simulation) && !self.is_stacked(simulation))
    }

    /// Returns the vector from the top cube's centre to where it belongs.
    fn way_left(&self, simulation: &Simulation) -> DVec3 {
        self.base.position(simulation) + (TOP.1 + BASE.1) * DVec3::Z - self.top.position(simulation)
    }
}

fn parts(model: &Model, reward: RewardKind) -> Result<Parts> {
    let top = Cube::new(model, TOP.0, TOP.1)?;
    let base = Cube::new(model, BASE.0, BASE.1)?;
    let arm = SAWYER.arm(model, SIDE)?;
    let mut observations = SAWYER.observations(model)?;
    observations.extend(top.observations().into_iter().chain(base.observations()));
    observations.extend([
        Observation::offset("cubeA_to_hand", top.centre, arm.chain.tip),
        Observation::offset("cubeB_to_hand", base.centre, arm.chain.tip),
        Observation::offset("cubeB_to_cubeA", base.centre, top.centre),
    ]);

    let stack = Stack { arm: arm.clone(), top: top.clone(), base: base.clone() };
    let placed = stack.clone();
    let mut resets = Vec::from(sawyer::start_near_home(model)?);
    resets.push(Box::new(move |simulation, rng| placed.place(simulation, rng)));
    Ok(Parts {
        resets,
        observations,
        rewards: rewards(reward, &stack),
        success: Some(Box::new(move |simulation| stack.is_stacked(simulation))),
        expert: Some(sawyer::carry(arm, top, Destination::Onto(base))),
        camera: sawyer::CAMERA,
        reads: Reads::Contacts,
        ..SAWYER.parts(model)?
    })
}

fn rewards(kind: RewardKind, stack: &Stack) -> Vec<RewardTerm> {
    let term = |name: &str, weight: f64, measure: fn(&Stack, &Simulation) -> f64| {
        let stack = stack.clone();
        RewardTerm::level(name, weight, move |simulation| measure(&stack, simulation))
    };
    let stacked = |stack: &Stack, simulation: &Simulation| stack.is_stacked(simulation).into();
    if kind == RewardKind::Sparse {
        return vec![term("stacked", 1.0, stacked)];
    }
    // robosuite pays the best of three stages. Each pays more than the last can, so that is the
    // sum of terms that count only in their own stage.
    let mut terms = vec![
        term("reach", 0.25, |stack, simulation| {
            stack.picking(simulation) * stack.top.nearness(simulation, &stack.arm)
        }),
        term("grasp", 0.25, |stack, simulation| {
            stack.picking(simulation) * f64::from(stack.top.touches_both_fingers(simulation, &stack.arm))
        }),
        term("lift", 1.0, Stack::carrying),
        term("align", 0.5, |stack, simulation| {
            stack.carrying(simulation) * (1.0 - stack.way_left(simulation).truncate().length().tanh())
        }),
        term("stacked", 2.0, stacked),
    ];
    if kind == RewardKind::Guided {
        // The published terms pay nearly as much for holding the cube anywhere as for stacking it.
        terms.extend([
            term("aim", -0.1, |stack, simulation| {
                stack.picking(simulation) * stack.top.aiming_error(simulation, &stack.arm)
            }),
            term("hold", 0.25, |stack, simulation| stack.top.is_held(simulation, &stack.arm).into()),
            term("rise", 10.0, |stack, simulation| stack.top.elevation(simulation).clamp(0.0, 0.05)),
            term("near", 1.0, |stack, simulation| {
                (1.0 - stack.picking(simulation))
                    * (1.0 - (15.0 * stack.way_left(simulation).length()).tanh())
            }),
            term("released", 1.0, stacked),
        ]);
    }
    terms
}

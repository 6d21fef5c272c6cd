//! Sawyer sets a cube on a larger one and lets go: robosuite 0.3.0's `SawyerStack`.

use std::f64::consts::SQRT_2;
use std::sync::Arc;

use anyhow::Result;
use glam::DVec3;
use rand_chacha::ChaCha8Rng;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::mujoco::{Model, Simulation};
use crate::robots::mjcf::{AMBER, BLUE};
use crate::robots::sawyer::{self, Cube};
use crate::scene::{Observation, Parts, Reads, RewardTerm};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "sawyer-stack",
    summary: "set a cube on a larger one and let go",
    build: Build::Code(Code { horizon: 70, model, parts }),
};

/// Each cube has a name and a half side.
const TOP: (&str, f64) = ("cubeA", 0.02);
const BASE: (&str, f64) = ("cubeB", 0.025);
const SPREAD: f64 = 0.08;

fn model(physics: Physics) -> String {
    let cubes = [Cube::xml(TOP.0, TOP.1, AMBER), Cube::xml(BASE.0, BASE.1, BLUE)];
    sawyer::scene(ENTRY.name, physics, &cubes.join("\n"))
}

#[derive(Clone)]
struct Stack {
    top: Cube,
    base: Cube,
}

impl Stack {
    /// The base is drawn again until the circles around the cubes are apart.
    fn place(&self, simulation: &mut Simulation, rng: &mut ChaCha8Rng) {
        let top = self.top.place(simulation, rng, 0.0, SPREAD);
        while self.base.place(simulation, rng, 0.0, SPREAD).distance(top) <= SQRT_2 * (TOP.1 + BASE.1) {}
    }

    fn is_stacked(&self, simulation: &Simulation) -> bool {
        self.top.is_lifted(simulation)
            && simulation.touching(&self.top.geoms, &self.base.geoms)
            && self.top.arm.fingers_touching(simulation, &self.top.geoms) == 0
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
    let [top_position, top_orientation, top_to_hand] = top.observations();
    let [base_position, base_orientation, base_to_hand] = base.observations();
    let mut parts = sawyer::parts(model)?;
    parts.observations.extend([
        top_position,
        top_orientation,
        base_position,
        base_orientation,
        top_to_hand,
        base_to_hand,
        Observation::offset("cubeB_to_cubeA", base.centre, top.centre),
    ]);

    let stack = Stack { top: top.clone(), base: base.clone() };
    let placed = stack.clone();
    parts.resets.push(Box::new(move |simulation, rng| placed.place(simulation, rng)));
    Ok(Parts {
        rewards: rewards(reward, &stack),
        success: Some(Arc::new(move |simulation| stack.is_stacked(simulation))),
        expert: Some(sawyer::carry(top, Some(base))),
        reads: Reads::Contacts,
        ..parts
    })
}

fn rewards(kind: RewardKind, stack: &Stack) -> Vec<RewardTerm> {
    let term = RewardTerm::about(stack);
    let stacked = |stack: &Stack, simulation: &Simulation| stack.is_stacked(simulation).into();
    if kind == RewardKind::Sparse {
        return vec![term("stacked", 1.0, stacked)];
    }
    // robosuite pays the best of three stages. Each pays more than the last can, so that is the
    // sum of terms that count only in their own stage.
    let mut terms = vec![
        term("reach", 0.25, |stack, simulation| stack.picking(simulation) * stack.top.nearness(simulation)),
        term("grasp", 0.25, |stack, simulation| {
            stack.picking(simulation) * f64::from(stack.top.touches_both_fingers(simulation))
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
                stack.picking(simulation) * stack.top.aiming_error(simulation)
            }),
            term("hold", 0.25, |stack, simulation| stack.top.is_held(simulation).into()),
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

//! Baxter plays with empty hands. Its episodes give skills that have seen no task.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use anyhow::Result;
use glam::{DQuat, DVec3};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{Build, Code, TaskEntry};
use crate::config::{Physics, RewardKind};
use crate::kinematics::Chain;
use crate::mujoco::{Model, Simulation};
use crate::render::Camera;
use crate::robots::baxter::{self, BAXTER, HOME};
use crate::scene::{Parts, Plan, RATE_HZ, travel, uniform};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "baxter-play",
    summary: "no goal: the scripted expert moves at random, for skills that suit any Baxter task",
    build: Build::Code(Code { horizon: HORIZON, model, parts }),
};

const HORIZON: usize = 100;

/// These corners bound the right hand's workspace. The left arm mirrors every figure here.
const WORKSPACE: [DVec3; 2] = [DVec3::new(0.4, -0.6, 0.75), DVec3::new(1.0, -0.05, 1.45)];
/// These signs mirror an arm's angles.
const MIRROR: [f64; 7] = [-1.0, 1.0, -1.0, 1.0, -1.0, 1.0, -1.0];
/// No joint is asked to turn faster than this, in rad/s.
const MAX_SPEED: f64 = 1.5;

fn model(physics: Physics) -> String {
    baxter::scene(ENTRY.name, physics, "")
}

fn parts(model: &Model, _: RewardKind) -> Result<Parts> {
    let right = BAXTER.chain(model, "right")?;
    let left = BAXTER.chain(model, "left")?;
    // Play has no notion of success, so every episode is kept as a demonstration.
    Ok(Parts {
        expert: Some(Box::new(move |scratch, rng, seconds| {
            let present = [right.angles(scratch), left.angles(scratch)].concat();
            let now = scratch.time();
            // The same draws give the same game, which a robot that has strayed rejoins.
            let until = now + seconds.max(HORIZON as f64 / RATE_HZ);
            play(scratch, rng, &right, until).joined(now, &present).unfinished()
        })),
        camera: Camera::looking([3.6, -0.9, 2.0], [0.35, 0.0, 1.2], 0.5),
        ..BAXTER.parts(model)?
    })
}

fn mirrored(angles: &[f64]) -> Vec<f64> {
    angles.iter().zip(MIRROR).map(|(angle, sign)| sign * angle).collect()
}

/// Plans random moves and pauses from the home pose. Both arms are worked out on `right`.
fn play(scratch: &mut Simulation, rng: &mut ChaCha8Rng, right: &Chain, seconds: f64) -> Plan {
    let mut arms = [HOME[0].to_vec(), mirrored(&HOME[1])];
    let mut is_open = [true; 2];
    let pose = |arms: &[Vec<f64>; 2], is_open: [bool; 2]| {
        [&arms[0][..], &mirrored(&arms[1]), &is_open.map(f64::from)].concat()
    };
    let mut plan = Plan::starting_at(pose(&arms, is_open));
    while plan.seconds() < seconds {
        let is_mirrored = rng.random_bool(0.5);
        let kind = rng.random_range(0..10);
        let before = arms.concat();
        let mut draw = || {
            let motion = match kind {
                0..2 => Move::Stay,
                _ if !is_mirrored && rng.random_bool(0.2) => Move::Stay,
                2..7 => Move::short(rng),
                _ => Move::long(rng),
            };
            (motion, rng.random_bool(0.3))
        };
        let first = draw();
        let moves = [first, if is_mirrored { first } else { draw() }];
        for (side, (motion, switches)) in moves.into_iter().enumerate() {
            arms[side] = motion.end(scratch, right, &arms[side]);
            is_open[side] ^= switches;
        }
        if is_mirrored && first.1 {
            is_open[1] = is_open[0];
        }
        let wished = uniform(rng, if kind < 2 { [0.2, 0.8] } else { [0.3, 1.6] });
        plan.then(wished.max(travel(&before, &arms.concat()) / MAX_SPEED), pose(&arms, is_open));
    }
    plan
}

#[derive(Clone, Copy)]
enum Move {
    /// The hand rests.
    Stay,
    /// The hand moves relative to its present pose.
    Short { shift: DVec3, turn: DQuat },
    /// The hand goes to a pose anywhere, with the arm near `posture`.
    Long { position: DVec3, rotation: DQuat, posture: [f64; 7] },
}

impl Move {
    fn short(rng: &mut ChaCha8Rng) -> Self {
        let shift = direction(rng) * uniform(rng, [0.02, 0.3]);
        let angle = if rng.random_bool(0.5) { uniform(rng, [0.0, 0.8]) } else { 0.0 };
        Self::Short { shift, turn: DQuat::from_axis_angle(direction(rng), angle) }
    }

    fn long(rng: &mut ChaCha8Rng) -> Self {
        let [low, high] = WORKSPACE;
        let position = DVec3::from([0, 1, 2].map(|axis| uniform(rng, [low[axis], high[axis]])));
        // The hand is yawed while it points down, and then tipped toward somewhere forward or inward.
        let yawed = DQuat::from_rotation_z(uniform(rng, [-FRAC_PI_2, FRAC_PI_2]));
        let toward = DQuat::from_rotation_z(uniform(rng, [-0.5, FRAC_PI_2 + 0.5]));
        let tipped = DQuat::from_axis_angle(toward * DVec3::NEG_Y, uniform(rng, [0.0, FRAC_PI_2]));
        let roll = uniform(rng, [-0.3, 1.3]);
        let bend = uniform(rng, [0.2, 1.6]);
        let posture = [0.4, -0.3, roll, bend, 0.0, 1.0, 0.0];
        Self::Long { position, rotation: tipped * yawed * DQuat::from_rotation_y(PI), posture }
    }

    fn end(self, scratch: &mut Simulation, arm: &Chain, start: &[f64]) -> Vec<f64> {
        match self {
            Self::Stay => start.to_vec(),
            Self::Short { shift, turn } => {
                arm.set_angles(scratch, start);
                let position = (arm.tip.at(scratch) + shift).clamp(WORKSPACE[0], WORKSPACE[1]);
                arm.solve(scratch, position, Some(turn * scratch.body_orientation(arm.hand)), start)
            }
            Self::Long { position, rotation, posture } => {
                arm.solve(scratch, position, Some(rotation), &posture)
            }
        }
    }
}

/// Draws uniformly over the unit sphere.
fn direction(rng: &mut ChaCha8Rng) -> DVec3 {
    let z = uniform(rng, [-1.0, 1.0]);
    let (y, x) = uniform(rng, [0.0, TAU]).sin_cos();
    (DVec3::new(x, y, 0.0) * (1.0 - z * z).sqrt()).with_z(z)
}

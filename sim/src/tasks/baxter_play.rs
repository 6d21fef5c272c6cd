//! Baxter plays with empty hands. Its episodes give skills that have seen no task.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use anyhow::Result;
use glam::{DQuat, DVec3};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{Build, Code, TaskEntry};
use crate::baxter::{self, BAXTER, HOME};
use crate::expert::{Plan, travel};
use crate::kinematics::Chain;
use crate::mujoco::{Model, Simulation};
use crate::render::Camera;
use crate::task::parts::uniform;
use crate::task::{Looks, Parts, Physics, RewardKind};

pub const ENTRY: TaskEntry = TaskEntry {
    name: "baxter-play",
    summary: "no goal: the scripted expert moves at random, for skills that suit any Baxter task",
    build: Build::Code(CODE),
};
const CODE: Code = Code { rate_hz: 10.0, horizon: 100, model, parts };

/// The corners of the right hand's workspace. Every figure here is the right arm's, and the left
/// arm's is its mirror image.
const WORKSPACE: [DVec3; 2] = [DVec3::new(0.4, -0.6, 0.75), DVec3::new(1.0, -0.05, 1.45)];
/// The signs that mirror an arm's angles.
const MIRROR: [f64; 7] = [-1.0, 1.0, -1.0, 1.0, -1.0, 1.0, -1.0];
/// In rad/s.
const MAX_SPEED: f64 = 1.5;

fn model(physics: Physics, looks: Looks) -> String {
    baxter::scene(ENTRY.name, physics, looks, "")
}

fn parts(model: &Model, _: RewardKind) -> Result<Parts> {
    let (right, left) = (BAXTER.chain(model, "right")?, BAXTER.chain(model, "left")?);
    Ok(Parts {
        drives: BAXTER.drives(model)?,
        arms: BAXTER.chains(model)?,
        resets: vec![BAXTER.go_home(model)?],
        observations: BAXTER.observations(model)?,
        rewards: Vec::new(),
        // Only successes are kept as demonstrations.
        success: None,
        goals: Vec::new(),
        noise: Vec::new(),
        skill_cost: 0.0,
        expert: Some(Box::new(move |scratch, stream, seconds| {
            let present = [right.angles(scratch), left.angles(scratch)].concat();
            let now = scratch.time();
            // The same draws give the same game, which a robot that has strayed rejoins.
            let until = now + seconds.max(CODE.horizon as f64 / CODE.rate_hz);
            play(scratch, stream, &right, until).joined(now, &present).unfinished()
        })),
        camera: Camera {
            eye: DVec3::new(3.6, -0.9, 2.0),
            target: DVec3::new(0.35, 0.0, 1.2),
            field_of_view: 0.5,
        },
    })
}

fn mirrored(angles: &[f64]) -> Vec<f64> {
    angles.iter().zip(MIRROR).map(|(angle, sign)| sign * angle).collect()
}

/// Random moves and pauses from the home pose. Both arms are worked out on `right`.
fn play(scratch: &mut Simulation, stream: &mut ChaCha8Rng, right: &Chain, seconds: f64) -> Plan {
    let (mut arms, mut is_open) = ([HOME[0].to_vec(), mirrored(&HOME[1])], [true; 2]);
    let pose = |arms: &[Vec<f64>; 2], is_open: [bool; 2]| {
        [&arms[0][..], &mirrored(&arms[1]), &is_open.map(f64::from)].concat()
    };
    let mut plan = Plan::starting_at(pose(&arms, is_open));
    while plan.seconds() < seconds {
        let is_mirrored = stream.random_bool(0.5);
        let (kind, before) = (stream.random_range(0..10), arms.concat());
        let mut draw = || {
            let motion = match kind {
                0..2 => Move::Stay,
                _ if !is_mirrored && stream.random_bool(0.2) => Move::Stay,
                2..7 => Move::short(stream),
                _ => Move::long(stream),
            };
            (motion, stream.random_bool(0.3))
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
        let wished = uniform(stream, if kind < 2 { [0.2, 0.8] } else { [0.3, 1.6] });
        plan.then(wished.max(travel(&before, &arms.concat()) / MAX_SPEED), pose(&arms, is_open));
    }
    plan
}

#[derive(Clone, Copy)]
enum Move {
    Stay,
    /// From the hand's pose.
    Short {
        shift: DVec3,
        turn: DQuat,
    },
    /// To a pose anywhere, with the arm near `posture`.
    Long {
        position: DVec3,
        rotation: DQuat,
        posture: [f64; 7],
    },
}

impl Move {
    fn short(stream: &mut ChaCha8Rng) -> Self {
        let shift = direction(stream) * uniform(stream, [0.02, 0.3]);
        let angle = if stream.random_bool(0.5) { uniform(stream, [0.0, 0.8]) } else { 0.0 };
        Self::Short { shift, turn: DQuat::from_axis_angle(direction(stream), angle) }
    }

    fn long(stream: &mut ChaCha8Rng) -> Self {
        let [low, high] = WORKSPACE;
        let position = DVec3::from([0, 1, 2].map(|axis| uniform(stream, [low[axis], high[axis]])));
        // The hand is yawed while it points down, and then tipped toward somewhere forward or inward.
        let yawed = DQuat::from_rotation_z(uniform(stream, [-FRAC_PI_2, FRAC_PI_2]));
        let toward = DQuat::from_rotation_z(uniform(stream, [-0.5, FRAC_PI_2 + 0.5]));
        let tipped = DQuat::from_axis_angle(toward * DVec3::NEG_Y, uniform(stream, [0.0, FRAC_PI_2]));
        let (roll, bend) = (uniform(stream, [-0.3, 1.3]), uniform(stream, [0.2, 1.6]));
        let posture = [0.4, -0.3, roll, bend, 0.0, 1.0, 0.0];
        Self::Long { position, rotation: tipped * yawed * DQuat::from_rotation_y(PI), posture }
    }

    fn end(self, scratch: &mut Simulation, arm: &Chain, start: &[f64]) -> Vec<f64> {
        match self {
            Self::Stay => start.to_vec(),
            Self::Short { shift, turn } => {
                arm.set_angles(scratch, start);
                let position = (scratch.site_position(arm.tip) + shift).clamp(WORKSPACE[0], WORKSPACE[1]);
                arm.solve(scratch, position, Some(turn * scratch.body_orientation(arm.hand)), start)
            }
            Self::Long { position, rotation, posture } => {
                arm.solve(scratch, position, Some(rotation), &posture)
            }
        }
    }
}

/// Uniform over the sphere.
fn direction(stream: &mut ChaCha8Rng) -> DVec3 {
    let (z, (y, x)) = (uniform(stream, [-1.0, 1.0]), uniform(stream, [0.0, TAU]).sin_cos());
    (DVec3::new(x, y, 0.0) * (1.0 - z * z).sqrt()).with_z(z)
}

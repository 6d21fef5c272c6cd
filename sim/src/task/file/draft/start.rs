//! Chooses a pose to start from, in which the robot touches nothing.

use std::collections::BTreeMap;
use std::f64::consts::{FRAC_PI_2, PI};

use anyhow::Result;
use glam::{DQuat, DVec3};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::kinematics::{Arm, middle_position, random_position};
use crate::mujoco::{Body, Joint, Simulation};

/// The hand starts this many metres above its object, for an arm of size 1.
const HOVER: f64 = 0.15;
/// Inverse kinematics is tried from this many postures, and this many poses are tried for one that is clear.
const POSTURES: usize = 40;
const POSES: usize = 200;
/// Episodes start with noise, so a pose is also tried this many times with each joint up to `SHAKE` away.
const SHAKES: usize = 8;
const SHAKE: f64 = 0.05;
/// A model's own pose is kept unless it overlaps by more than this many metres.
const MAX_OVERLAP: f64 = 0.004;

/// Sums the metres by which each two bodies overlap at or near a pose, if these joints could part them. It leaves
/// the state in that pose.
fn overlap(state: &mut Simulation, joints: &[Joint], pose: &[f64], shake: f64) -> Result<f64> {
    let model = state.model().clone();
    let moving = |body: Body| {
        Vec::from_iter(model.joints_above(body).into_iter().filter(|joint| joints.contains(joint)))
    };
    // A link that rubs on its base does so in every pose.
    let is_on = |link, base| model.link_above(link) == model.link_of(base);
    let can_part = |&([a, b], _): &([Body; 2], f64)| moving(a) != moving(b) && !is_on(a, b) && !is_on(b, a);
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut deepest = BTreeMap::new();
    for shake in [shake; SHAKES].into_iter().chain([0.0]) {
        state.pose_within_limits(
            joints,
            &Vec::from_iter(pose.iter().map(|at| at + shake * rng.random_range(-1.0..=1.0))),
        );
        state.refresh()?;
        for (pair, distance) in state.body_contacts().filter(can_part) {
            let depth = deepest.entry(pair).or_insert(0.0);
            *depth = f64::max(*depth, -distance);
        }
    }
    Ok(deepest.values().sum())
}

/// Moves the joints to a near pose that is clear, if theirs is not. Tells whether it did. A keyframe was chosen with
/// care, and may stand close to something.
pub fn move_clear(state: &mut Simulation, joints: &[Joint], is_keyframe: bool) -> Result<bool> {
    let own = Vec::from_iter(joints.iter().map(|&joint| state.joint_position(joint)));
    if overlap(state, joints, &own, if is_keyframe { 0.0 } else { SHAKE })? <= MAX_OVERLAP {
        return Ok(false);
    }
    let mut best = (overlap(state, joints, &own, SHAKE)?, own.clone());
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for number in 1..=POSES {
        let share = number as f64 / POSES as f64;
        let toward = |(joint, at): (&Joint, &f64)| at + share * (random_position(joint, &mut rng) - at);
        let pose = Vec::from_iter(joints.iter().zip(&own).map(toward));
        let depth = overlap(state, joints, &pose, SHAKE)?;
        if depth + MAX_OVERLAP / 2.0 < best.0 {
            best = (depth, pose);
        }
        if best.0 <= MAX_OVERLAP / 2.0 {
            break;
        }
    }
    state.pose_within_limits(joints, &best.1);
    Ok(best.1 != own)
}

/// Puts the hand above an object with its fingers down, and squares it with the world's axes.
pub fn hover(state: &mut Simulation, arm: &Arm, object: DVec3) -> Result<()> {
    let joints = &arm.chain.joints;
    let position = object + HOVER * arm.size * DVec3::Z;
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut best = (f64::INFINITY, arm.chain.angles(state));
    let mut angles = Vec::from_iter(joints.iter().map(middle_position));
    for _ in 0..POSTURES {
        arm.chain.set_angles(state, &angles);
        for _ in 0..10 {
            let now = arm.orientation(state);
            let across = DQuat::from_rotation_arc(now * DVec3::Z, DVec3::NEG_Z) * now * DVec3::X;
            let yaw = (across.y.atan2(across.x) / FRAC_PI_2).round() * FRAC_PI_2;
            let down = DQuat::from_rotation_z(yaw) * DQuat::from_rotation_x(PI);
            angles = arm.chain.solve(state, position, Some(down * arm.tool.inverse()), &angles);
        }
        let cost = 100.0 * overlap(state, joints, &angles, SHAKE)? + awkwardness(state, arm, position);
        if cost < best.0 - 0.02 {
            best = (cost, angles);
        }
        angles = joints.iter().map(|joint| random_position(joint, &mut rng)).collect();
    }
    state.pose_within_limits(joints, &best.1);
    Ok(())
}

/// A pose should reach its place and point down. After that, it should keep its elbow high, and its joints near the
/// middle of their ranges.
fn awkwardness(state: &Simulation, arm: &Arm, position: DVec3) -> f64 {
    let joints = &arm.chain.joints;
    let miss = arm.chain.tip.at(state).distance(position) / arm.size;
    let tilt = (arm.orientation(state) * DVec3::Z).angle_between(DVec3::NEG_Z);
    let height: f64 = joints.iter().map(|joint| state.body_position(joint.body).z - position.z).sum();
    let strain = |joint: &Joint| {
        let half = PI.min(joint.travel() / 2.0);
        ((state.joint_position(*joint) - middle_position(joint)) / half).powi(2)
    };
    10.0 * miss
        + tilt
        + (joints.iter().map(strain).sum::<f64>() - 3.0 * height / arm.size) / joints.len() as f64
}

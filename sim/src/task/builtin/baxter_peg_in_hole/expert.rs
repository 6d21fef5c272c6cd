//! The expert lines the peg up before the hole and pushes it in, at a pace drawn for each episode.

use glam::{DQuat, DVec3};
use rand_chacha::ChaCha8Rng;

use super::tools::{PEG_HALF_LENGTH, Tools, axis};
use crate::kinematics::Chain;
use crate::mujoco::{Body, Point, Simulation};
use crate::robots::baxter::HOME;
use crate::scene::{Plan, travel, uniform};

/// The hole is held at this point, and the peg passes through it in this direction.
const MEETING: DVec3 = DVec3::new(0.76, 0.03, 1.0);
const THROUGH: DVec3 = DVec3::new(-0.28, 0.6, -0.75);
/// These are values of [`Tools::ahead`].
const WITHDRAWN: f64 = 0.3;
const LINED_UP: f64 = 0.23;
const ENTERED: f64 = 0.12;
const INSERTED: f64 = 0.03;

pub fn plan(scratch: &mut Simulation, rng: &mut ChaCha8Rng, tools: Tools, arms: &[Chain]) -> Plan {
    // The speeds are in rad/s and m/s.
    let joint_speed = uniform(rng, [0.4, 0.7]);
    let peg_speed = uniform(rng, [0.18, 0.3]);
    let mut plan = Plan::starting_at(arms.iter().flat_map(|arm| arm.angles(scratch)).collect());
    let mut ahead = tools.ahead(scratch);
    let allowed = if ahead < PEG_HALF_LENGTH { 0.05 } else { 0.03 };
    let is_aimed = tools.aside(scratch) < allowed && tools.alignment(scratch) > 0.97;
    let is_in_front = tools.clearance(scratch) > 0.04;

    // This finds the angles that put a tool's point at a position, with the least turn from home.
    let through = THROUGH.normalize();
    let mut hold = |side: usize, tool: Body, point: Point, position: DVec3| {
        let arm = Chain { tip: point, hand: tool, ..arms[side].clone() };
        arm.set_angles(scratch, &HOME[side]);
        let turn = DQuat::from_rotation_arc(axis(scratch, tool), through);
        arm.solve(scratch, position, Some(turn * scratch.body_orientation(tool)), &HOME[side])
    };
    let left = hold(1, tools.plate, tools.hole, MEETING);
    let mut pose_at =
        |ahead: f64| [hold(0, tools.peg, tools.peg_centre, MEETING - ahead * through), left.clone()].concat();

    if !is_aimed {
        if !is_in_front {
            plan.then_at_speed(joint_speed, pose_at(WITHDRAWN));
        }
        plan.then_at_speed(joint_speed, pose_at(LINED_UP));
        // The heavy plate swings past its place.
        plan.then(0.3, plan.last_pose().to_vec());
        ahead = LINED_UP;
    }
    let stops: &[f64] = if ahead > ENTERED + 0.03 { &[ENTERED, INSERTED] } else { &[INSERTED] };
    for &stop in stops {
        let pose = pose_at(stop);
        let seconds = (ahead - stop).abs() / peg_speed;
        plan.then(seconds.max(travel(plan.last_pose(), &pose) / joint_speed), pose);
        ahead = stop;
    }
    plan.unfinished()
}

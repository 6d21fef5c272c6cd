//! The lift's expert comes from above, closes and lifts, at a pace drawn for each episode.

use std::f64::consts::PI;

use glam::{DQuat, DVec3};
use rand_chacha::ChaCha8Rng;

use super::{Hand, Pot, RESTING_HEIGHT};
use crate::baxter::{self, HOME};
use crate::expert::{Plan, travel};
use crate::mujoco::Simulation;
use crate::task::parts::uniform;

/// The elbows are rolled outward, clear of the head.
const POSTURES: [[f64; 7]; 2] =
    [[0.9, -0.4, 0.8, 0.9, 0.0, 0.8, 0.1], [-0.9, -0.4, -0.8, 0.9, 0.0, 0.8, -0.1]];
/// The far placements are out of reach of a vertical hand.
const FORWARD_TILT: f64 = 0.3;
/// Heights above the grasp.
const HOVER: f64 = 0.12;
const LIFT: [f64; 3] = [0.12, 0.24, 0.36];
/// How far the hands fall behind their plan under the pot's weight.
const SAG: f64 = 0.04;

/// How far a hand has come. The hand that is behind decides what both do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Away,
    Above,
    AtHandle,
    Holding,
}

fn stage(hand: &Hand, simulation: &Simulation, rotation: DQuat) -> Stage {
    let offset = offset(hand, simulation);
    let is_turned = simulation.body_orientation(hand.arm.chain.hand).angle_between(rotation) < 0.3;
    if hand.fingers_touching(simulation) == 2 && !hand.arm.gripper.is_open(simulation) && offset.z < 0.02 {
        Stage::Holding
    } else if !is_turned || offset.truncate().length() > 0.02 + 0.1 * offset.z || offset.z > 1.2 * HOVER {
        Stage::Away
    } else if offset.z > 0.008 {
        Stage::Above
    } else {
        Stage::AtHandle
    }
}

/// From the grasping point to the hand.
fn offset(hand: &Hand, simulation: &Simulation) -> DVec3 {
    simulation.site_position(hand.arm.chain.tip) - simulation.site_position(hand.grasp)
}

pub fn plan(scratch: &mut Simulation, stream: &mut ChaCha8Rng, pot: Pot, hands: &[Hand; 2]) -> Plan {
    let [approach, descent, pause, closing, lift] =
        [[1.1, 1.7], [0.5, 0.9], [0.1, 0.4], [0.4, 0.7], [0.9, 1.5]].map(|seconds| uniform(stream, seconds));

    // The hands aim for the handles of a level pot, wherever it is now.
    let (centre, turn) = (scratch.body_position(pot.0), scratch.body_orientation(pot.0));
    let (mut level, mut grasps) = (turn, hands.each_ref().map(|hand| scratch.site_position(hand.grasp)));
    if (turn * DVec3::Z).z < 0.9999 {
        let righting = DQuat::from_rotation_arc(turn * DVec3::Z, DVec3::Z);
        (level, grasps) = (righting * turn, grasps.map(|grasp| centre + righting * (grasp - centre)));
    }
    let rotation = level * DQuat::from_rotation_y(PI - FORWARD_TILT);
    let stage = stage(&hands[0], scratch, rotation).min(stage(&hands[1], scratch, rotation));
    let height = offset(&hands[0], scratch).z.max(offset(&hands[1], scratch).z);
    let start = hands.each_ref().map(|hand| hand.arm.chain.angles(scratch));
    let mut angles_at = |height: f64| {
        [0, 1].map(|side| {
            let target = grasps[side] + height * DVec3::Z;
            hands[side].arm.chain.solve(scratch, target, Some(rotation), &POSTURES[side])
        })
    };

    let mut plan = Plan::starting_at(baxter::pose(&start, f64::from(stage < Stage::AtHandle)));
    match stage {
        Stage::Away => {
            let (hover, grasp) = (angles_at(HOVER), angles_at(0.0));
            let share = travel(&start.concat(), &hover.concat()) / travel(&HOME.concat(), &hover.concat());
            plan.then(share * approach, baxter::pose(&hover, 1.0));
            plan.then(descent, baxter::pose(&grasp, 1.0));
        }
        Stage::Above => plan.then(height / HOVER * descent, baxter::pose(&angles_at(0.0), 1.0)),
        Stage::AtHandle => plan.then(closing / 2.0, baxter::pose(&angles_at(0.0), 0.0)),
        Stage::Holding => {
            let (elevation, speed) = (centre.z - RESTING_HEIGHT, LIFT[2] / lift);
            let mut reached = (elevation + SAG + 0.1 * speed).min(LIFT[2]);
            plan.then(0.1, baxter::pose(&angles_at(reached - elevation), 0.0));
            for height in LIFT {
                if height > reached {
                    plan.then((height - reached) / speed, baxter::pose(&angles_at(height - elevation), 0.0));
                    reached = height;
                }
            }
            return plan;
        }
    }
    if stage < Stage::AtHandle {
        let grasp = angles_at(0.0);
        plan.then(pause, baxter::pose(&grasp, 1.0));
        plan.then(closing, baxter::pose(&grasp, 0.0));
    }
    for height in LIFT {
        plan.then(lift / 3.0, baxter::pose(&angles_at(height), 0.0));
    }
    plan
}

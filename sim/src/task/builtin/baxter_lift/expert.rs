//! The lift's expert comes from above, closes and lifts, at a pace drawn for each episode.

use std::f64::consts::PI;

use glam::{DQuat, DVec3};
use rand_chacha::ChaCha8Rng;

use super::pot::{Hand, PLACEMENT_X, Pot, RESTING_HEIGHT};
use crate::mujoco::Simulation;
use crate::robots::baxter::{self, HOME};
use crate::scene::{GAIN, Plan, TICK, travel, uniform};

/// The elbows are rolled outward, clear of the head.
const POSTURES: [[f64; 7]; 2] =
    [[0.9, -0.4, 0.8, 0.9, 0.0, 0.8, 0.1], [-0.9, -0.4, -0.8, 0.9, 0.0, 0.8, -0.1]];
/// The far placements are out of reach of a vertical hand.
const FORWARD_TILT: f64 = 0.3;
/// These heights are in metres above the grasp.
const HOVER: f64 = 0.12;
const LIFT: [f64; 3] = [0.12, 0.24, 0.36];
/// A lift ends with the pot at this elevation, once the arms have sagged under it.
const TOP: f64 = 0.31;
/// Each hand bears half the pot's weight, in newtons.
const LOAD: f64 = 13.2;

/// Tells how far a hand has come. The hand that is behind decides what both do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Away,
    Above,
    AtHandle,
    Holding,
}

fn stage(hand: &Hand, simulation: &Simulation, rotation: DQuat, is_airborne: bool) -> Stage {
    let offset = hand.offset(simulation);
    let is_turned = simulation.body_orientation(hand.arm.chain.hand).angle_between(rotation) < 0.3;
    // A pot that swings leaves one finger at times.
    let is_touching = hand.fingers_touching(simulation) + usize::from(is_airborne) >= 2;
    if is_touching && !hand.arm.is_open(simulation) && (is_airborne || offset.z < 0.02) {
        Stage::Holding
    } else if !is_turned || offset.truncate().length() > 0.02 + 0.1 * offset.z || offset.z > 1.2 * HOVER {
        Stage::Away
    } else if offset.z > 0.008 {
        Stage::Above
    } else {
        Stage::AtHandle
    }
}

/// Holds where the hands belong on the pot, were it level.
struct Grasp<'a> {
    hands: &'a [Hand; 2],
    centre: DVec3,
    points: [DVec3; 2],
    rotation: DQuat,
}

impl<'a> Grasp<'a> {
    fn new(simulation: &Simulation, pot: Pot, hands: &'a [Hand; 2]) -> Self {
        let centre = simulation.body_position(pot.0);
        let mut turn = simulation.body_orientation(pot.0);
        let mut points = hands.each_ref().map(|hand| hand.grasp.at(simulation));
        if (turn * DVec3::Z).z < 0.9999 {
            let righting = DQuat::from_rotation_arc(turn * DVec3::Z, DVec3::Z);
            turn = righting * turn;
            points = points.map(|point| centre + righting * (point - centre));
        }
        Self { hands, centre, points, rotation: turn * DQuat::from_rotation_y(PI - FORWARD_TILT) }
    }

    /// Moves the arms in `scratch` to the grasp, shifted.
    fn angles(&self, scratch: &mut Simulation, shift: DVec3) -> [Vec<f64>; 2] {
        [0, 1].map(|side| {
            let chain = &self.hands[side].arm.chain;
            chain.solve(scratch, self.points[side] + shift, Some(self.rotation), &POSTURES[side])
        })
    }
}

pub fn plan(scratch: &mut Simulation, rng: &mut ChaCha8Rng, pot: Pot, hands: &[Hand; 2]) -> Plan {
    let [approach, descent, pause, closing, lift] =
        [[1.1, 1.7], [0.5, 0.9], [0.1, 0.4], [0.4, 0.7], [0.9, 1.5]].map(|seconds| uniform(rng, seconds));
    let grasp = Grasp::new(scratch, pot, hands);
    let is_airborne = grasp.centre.z > RESTING_HEIGHT + 0.02;
    let [right, left] = hands.each_ref().map(|hand| stage(hand, scratch, grasp.rotation, is_airborne));
    let stage = right.min(left);
    let height = hands[0].offset(scratch).z.max(hands[1].offset(scratch).z);
    let start = hands.each_ref().map(|hand| hand.arm.chain.angles(scratch));
    let mut plan = Plan::starting_at(baxter::pose(&start, f64::from(stage < Stage::AtHandle)));
    if stage == Stage::Holding {
        // At the full pace, the lead against sagging would pull a handle from the fingers.
        return continue_lift(plan, scratch, &grasp, 0.7 * LIFT[2] / lift);
    }

    let at_handles = grasp.angles(scratch, DVec3::ZERO);
    if stage == Stage::AtHandle {
        plan.then(TICK, baxter::pose(&at_handles, 0.0));
        plan.then(closing / 2.0, baxter::pose(&at_handles, 0.0));
    } else {
        if stage == Stage::Away {
            let hover = grasp.angles(scratch, HOVER * DVec3::Z);
            let share = travel(&start.concat(), &hover.concat()) / travel(&HOME.concat(), &hover.concat());
            plan.then(share * approach, baxter::pose(&hover, 1.0));
        }
        let share = if stage == Stage::Away { 1.0 } else { height / HOVER };
        plan.then(share * descent, baxter::pose(&at_handles, 1.0));
        plan.then(pause, baxter::pose(&at_handles, 1.0));
        plan.then(closing, baxter::pose(&at_handles, 0.0));
    }
    for height in LIFT {
        plan.then(lift / 3.0, baxter::pose(&grasp.angles(scratch, height * DVec3::Z), 0.0));
    }
    plan
}

/// Carries the pot at `speed` m/s to the top, over the part of the table where pots start.
fn continue_lift(mut plan: Plan, scratch: &mut Simulation, grasp: &Grasp, speed: f64) -> Plan {
    let centre = grasp.centre;
    let way = DVec3::new(centre.x.clamp(PLACEMENT_X[0], PLACEMENT_X[1]), 0.0, RESTING_HEIGHT + TOP) - centre;
    let seconds = (way.length() / speed).max(0.3);
    // A plan that starts at the sagged arms must lead them, or the pot sinks at each new plan.
    for (due, lead) in [(TICK, TICK), (seconds / 2.0, TICK / GAIN), (seconds, TICK / GAIN)] {
        let shift = way * due / seconds;
        // A pot that has barely left the table would be jerked out of the hands.
        let load = LOAD * ((centre.z + shift.z - RESTING_HEIGHT) / 0.1).clamp(0.0, 1.0);
        let mut angles = grasp.angles(scratch, shift);
        for (angles, hand) in angles.iter_mut().zip(grasp.hands) {
            angles.iter_mut().zip(hand.arm.sag(scratch, load)).for_each(|(angle, sag)| *angle += lead * sag);
        }
        plan.then(due - plan.seconds(), baxter::pose(&angles, 0.0));
    }
    plan
}

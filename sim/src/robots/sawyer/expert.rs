//! Sawyer's expert picks a cube up and carries it.
//!
//! Sawyer's actuators take a quarter of a second to reach a speed, so a hand that is sent along
//! waypoints overshoots by more than the 9 mm that its fingers clear a cube by. This expert draws
//! the hand ever more gently toward a goal that the state decides, and plans by imagining that.

use std::f64::consts::{FRAC_PI_2, PI};

use glam::{DQuat, DVec3};
use rand_chacha::ChaCha8Rng;

use super::Cube;
use super::model::{HOME, TABLE_X};
use crate::mujoco::Simulation;
use crate::robots::mjcf::TABLE_HEIGHT;
use crate::scene::{Expert, GAIN, Plan, TICK, uniform};

/// In a tick, a joint covers this share of the way to its goal. It is drawn for each episode.
const PULL: [f64; 2] = [0.15, 0.21];
/// The last joint's damping halves its speed.
const JOINT_PULLS: [f64; 7] = [1.0, 1.0, 1.0, 1.0, 1.0, 1.4, 2.0];
/// This share of a change of speed is asked for twice, against the lag of the heavy joints.
const PUSHES: [f64; 7] = [0.8, 0.8, 0.8, 0.8, 0.0, 0.0, 0.0];
/// A joint turns by at most this many radians in a tick.
const MAX_TURN: f64 = 0.08;
const CLOSING_TICKS: usize = 2;
/// The fingertips belong at this offset from the cube's centre.
const GRASP: DVec3 = DVec3::new(0.0, 0.0, -0.006);
/// The hand stays this high above the grasp until it is over the cube.
const HOVER: f64 = 0.06;
/// With no cube to set it on, it is held this many metres above the table's centre.
const LIFT: f64 = 0.14;

/// Returns an expert that picks the cube up, and sets it on the `base` if there is one.
pub fn carry(cube: Cube, base: Option<Cube>) -> Expert {
    let job = CarryExpert { cube, base };
    Box::new(move |scratch, rng, seconds| job.plan(scratch, rng, seconds))
}

struct CarryExpert {
    cube: Cube,
    base: Option<Cube>,
}

/// The expert predicts this beside the arm's angles.
struct Predicted {
    cube: DVec3,
    is_open: bool,
    /// It holds the cube once this reaches [`CLOSING_TICKS`].
    ticks_closing: usize,
}

impl CarryExpert {
    fn plan(&self, scratch: &mut Simulation, rng: &mut ChaCha8Rng, seconds: f64) -> Plan {
        let cube @ Cube { arm, .. } = &self.cube;
        let pull = uniform(rng, PULL);
        let is_held = cube.is_held(scratch);
        let mut state = Predicted {
            cube: cube.position(scratch),
            is_open: arm.is_open(scratch),
            ticks_closing: if is_held { CLOSING_TICKS } else { 0 },
        };
        let rotation = self.rotation(scratch, is_held);
        // The cube's centre belongs here.
        let target = match &self.base {
            Some(base) => base.position(scratch) + (base.half_size + cube.half_size) * DVec3::Z,
            None => DVec3::new(TABLE_X, 0.0, TABLE_HEIGHT + LIFT),
        };
        let pose = |angles: &[f64], is_open: bool| [angles, &[f64::from(is_open)]].concat();
        let mut angles = arm.chain.angles(scratch);
        let mut plan = Plan::starting_at(pose(&angles, state.is_open));
        let mut goal = HOME.to_vec();
        let mut lead = [0.0; 7];
        let mut latest = std::array::from_fn(|i| TICK * scratch.joint_velocity(arm.chain.joints[i]));
        while plan.seconds() < seconds {
            let hand = arm.chain.tip.at(scratch);
            let misturn = scratch.body_orientation(arm.chain.hand).angle_between(rotation);
            let position = self.decide(&mut state, hand, misturn, target);
            goal = arm.chain.solve(scratch, position, Some(rotation), &goal);

            let turns: [f64; 7] = std::array::from_fn(|i| pull * JOINT_PULLS[i] * (goal[i] - angles[i]));
            let scale = MAX_TURN / turns.iter().fold(MAX_TURN, |largest, turn| largest.max(turn.abs()));
            let turns = turns.map(|turn| scale * turn);
            angles.iter_mut().zip(turns).for_each(|(angle, turn)| *angle += turn);
            arm.chain.set_angles(scratch, &angles);

            let mut load = 0.0;
            if state.ticks_closing >= CLOSING_TICKS {
                state.cube += arm.chain.tip.at(scratch) - hand;
                load = cube.weight();
            }
            let sag = arm.sag(scratch, load);
            // The plan leads the hand by as much as its follower falls behind.
            lead = std::array::from_fn(|i| {
                (1.0 - GAIN) * lead[i] + sag[i] * TICK + PUSHES[i] * (turns[i] - latest[i])
            });
            latest = turns;
            let led: Vec<_> = angles.iter().zip(lead).map(|(angle, lead)| angle + lead).collect();
            plan.then(TICK, pose(&led, state.is_open));
        }
        plan.unfinished()
    }

    /// Works the gripper, and returns where the hand should head.
    fn decide(&self, state: &mut Predicted, hand: DVec3, misturn: f64, target: DVec3) -> DVec3 {
        let is_stacking = self.base.is_some();
        let (aside, above) = split(state.cube - target);
        if state.ticks_closing >= CLOSING_TICKS {
            if is_stacking && aside < 0.012 && above < 0.006 {
                state.is_open = true;
                state.ticks_closing = 0;
                return hand;
            }
            state.is_open = false;
            // It rises clear of the other cube before it moves across, and comes down over it.
            let across = if is_stacking { ((above + 0.03) / 0.035).clamp(0.0, 1.0) } else { 1.0 };
            let height = if is_stacking { (4.0 * (aside - 0.012)).clamp(-0.008, 0.05) } else { 0.0 };
            return hand + (target - state.cube) * DVec3::new(across, across, 1.0) + height * DVec3::Z;
        }
        if is_stacking && aside < 0.024 && above.abs() < 0.012 {
            state.is_open = true;
            return state.cube + HOVER * DVec3::Z;
        }
        let grasp = state.cube + GRASP;
        let (aside, above) = split(hand - grasp);
        let aside = aside.max(0.025 * misturn);
        state.is_open = aside > if state.is_open { 0.01 } else { 0.016 } || above > 0.012;
        state.ticks_closing = if state.is_open { 0 } else { state.ticks_closing + 1 };
        // Once the fingers are down beside the cube, it keeps them in line.
        let allowed = if above < 0.018 { 0.014 } else { 0.004 };
        let height = (6.0 * (aside - allowed)).clamp(0.0, HOVER);
        grasp + height * DVec3::Z
    }

    /// Points straight down and square to the cube, with the least turn from home that keeps the fingers off
    /// the other cube. A hand that holds the cube keeps its yaw.
    fn rotation(&self, scratch: &Simulation, is_held: bool) -> DQuat {
        let yaw_of = |axis: DVec3| axis.y.atan2(axis.x);
        let pointing_down = |yaw: f64| DQuat::from_rotation_z(yaw) * DQuat::from_rotation_y(PI);
        if is_held {
            return pointing_down(yaw_of(scratch.body_orientation(self.cube.arm.chain.hand) * DVec3::NEG_X));
        }
        // A cube that has rolled may have its x upright.
        let [x, y] = [DVec3::X, DVec3::Y].map(|axis| scratch.body_orientation(self.cube.body) * axis);
        let square = yaw_of(if x.z.abs() < 0.7 { x } else { y }).rem_euclid(FRAC_PI_2);
        let cost = |yaw: f64| {
            let Some(base) = &self.base else { return yaw.abs() };
            let offset = pointing_down(yaw).inverse() * self.cube.centre.to(base.centre, scratch);
            let is_in_the_way = offset.x.abs() < 0.04 && (0.03..0.085).contains(&offset.y.abs());
            yaw.abs() + if is_in_the_way { PI } else { 0.0 }
        };
        let other = square - FRAC_PI_2;
        pointing_down(if cost(other) < cost(square) { other } else { square })
    }
}

/// Returns an offset's horizontal length and its height.
fn split(offset: DVec3) -> (f64, f64) {
    (offset.truncate().length(), offset.z)
}

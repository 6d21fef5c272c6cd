//! Works out which controls open a gripper and which close it.

use anyhow::Result;
use glam::DVec3;

use crate::kinematics::Fingers;
use crate::mujoco::{Actuator, JointKind, Simulation};
use crate::scene::Finger;

/// A jaw on a hinge opens by at most this many radians, since it would otherwise sweep the table.
const JAW_TRAVEL: f64 = 0.9;

pub struct Gripper<'a> {
    pub name: String,
    pub fingers: Vec<Finger<'a>>,
}

/// Returns a copy of `start` in which the fingers have followed these controls, given by their indices.
pub fn settled(start: &Simulation, links: &Fingers, controls: &[(usize, f64)]) -> Result<Simulation> {
    let mut state = start.fork()?;
    // An arm that strained toward another pose would shake its fingers.
    state.hold(start.model().servos());
    state.refresh_frames();
    for &(index, control) in controls {
        state.controls_mut()[index] = control;
    }
    if !controls.is_empty() {
        links.settle(&mut state)?;
    }
    Ok(state)
}

/// Returns the two controls between which an actuator works.
fn ends(actuator: &Actuator) -> [f64; 2] {
    let is_bounded = |[low, high]: [f64; 2]| (high - low).is_finite();
    match actuator.servo {
        _ if is_bounded(actuator.control_range) => actuator.control_range,
        Some(servo) if servo.holds_position() && is_bounded(servo.joint.range) => {
            servo.joint.range.map(|at| servo.holding(at))
        }
        Some(servo) if servo.is_motor() && is_bounded(actuator.force_range) => {
            actuator.force_range.map(|force| force / actuator.gain)
        }
        _ => [if actuator.sticks.is_some() { 0.0 } else { -1.0 }, 1.0],
    }
}

/// Tells open from closed by trying each end of each control. That also serves fingers on tendons and linkages.
pub fn survey<'a>(
    actuator: &'a Actuator,
    start: &Simulation,
    links: &Fingers,
    along: DVec3,
) -> Result<Finger<'a>> {
    let [low, high] = ends(actuator);
    let spread =
        |control| anyhow::Ok(links.spread(&settled(start, links, &[(actuator.control, control)])?, along));
    let opens_upward = actuator.sticks.is_none() && spread(low)? <= spread(high)?;
    let [closed, mut open] = if opens_upward { [low, high] } else { [high, low] };
    let jaw = actuator.servo.filter(|servo| servo.holds_position() && servo.joint.kind == JointKind::Hinge);
    if let Some(servo) = jaw {
        let travel = (servo.position_for(open) - servo.position_for(closed)).abs();
        open = closed + (open - closed) * (JAW_TRAVEL / travel).min(1.0);
    }
    Ok(Finger { actuator, open, closed })
}

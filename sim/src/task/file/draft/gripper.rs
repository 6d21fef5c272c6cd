//! Works out which controls open a gripper and which close it.

use anyhow::Result;
use glam::DVec3;

use crate::kinematics::Fingers;
use crate::mujoco::{Actuator, JointKind, Simulation};

/// A jaw on a hinge opens by at most this many radians, since it would otherwise sweep the table.
const JAW_TRAVEL: f64 = 0.9;

pub struct Finger {
    pub actuator: Actuator,
    pub open: f64,
    pub closed: f64,
}

pub struct Gripper {
    pub name: String,
    pub fingers: Vec<Finger>,
}

/// Returns a copy of `start` in which the fingers have followed these controls, given by their indices.
pub fn settled(
    start: &Simulation,
    links: &Fingers,
    controls: impl IntoIterator<Item = (usize, f64)>,
) -> Result<Simulation> {
    let mut state = Simulation::new(start.model())?;
    state.set_state(&start.state())?;
    // An arm that strained toward another pose would shake its fingers.
    for actuator in start.model().actuators() {
        if let Some(servo) = actuator.servo {
            state.controls_mut()[actuator.control] =
                servo.control_for(0.0, start.joint_position(servo.joint), 0.0);
        }
    }
    state.refresh_frames();
    let controls = Vec::from_iter(controls);
    if !controls.is_empty() {
        controls.into_iter().for_each(|(index, control)| state.controls_mut()[index] = control);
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
            servo.joint.range.map(|at| servo.control_for(0.0, at, 0.0))
        }
        Some(servo) if servo.is_motor() && is_bounded(actuator.force_range) => {
            actuator.force_range.map(|force| force / actuator.gain)
        }
        _ => [if actuator.sticks.is_some() { 0.0 } else { -1.0 }, 1.0],
    }
}

/// Tells open from closed by trying each end of each control. That also serves fingers on tendons and linkages.
pub fn survey(
    name: String,
    start: &Simulation,
    links: &Fingers,
    actuators: &[Actuator],
    along: DVec3,
) -> Result<Option<Gripper>> {
    let mut fingers = Vec::new();
    for actuator in actuators {
        let [low, high] = ends(actuator);
        let spread = |control: f64| {
            anyhow::Ok(links.spread(&settled(start, links, [(actuator.control, control)])?, along))
        };
        let opens_upward = actuator.sticks.is_none() && spread(low)? <= spread(high)?;
        let [closed, mut open] = if opens_upward { [low, high] } else { [high, low] };
        let jaw =
            actuator.servo.filter(|servo| servo.holds_position() && servo.joint.kind == JointKind::Hinge);
        if let Some(servo) = jaw {
            let travel = (servo.position_for(open) - servo.position_for(closed)).abs();
            open = closed + (open - closed) * (JAW_TRAVEL / travel).min(1.0);
        }
        fingers.push(Finger { actuator: actuator.clone(), open, closed });
    }
    Ok((!fingers.is_empty()).then_some(Gripper { name, fingers }))
}

//! Looks for joints that cannot hold still, and for the contacts that keep a joint from moving.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::report::Checkup;
use crate::environment::{Actuation, Environment, Spec};
use crate::mujoco::{Actuator, Body, Joint, Model, Servo, Simulation};
use crate::scene::{Drive, MujocoEnv, Scene};

/// A joint that is told to stay may drift this far in a second, in radians or metres.
const MAX_DRIFT: f64 = 0.05;
/// At some time, a joint should reach this share of the speed asked for.
const MIN_RESPONSE: f32 = 0.2;
/// A second is cut short at this many control steps.
const MAX_STEPS: usize = 1000;

/// Counts the steps in which each two bodies of the robot, or of what is fixed around it, are in contact.
#[derive(Default)]
pub struct Rubbing {
    steps: usize,
    counts: BTreeMap<[Body; 2], usize>,
}

impl Rubbing {
    pub fn watch(&mut self, simulation: &Simulation) {
        for pair in simulation.body_contacts().map(|(pair, _)| pair).unique() {
            *self.counts.entry(pair).or_default() += 1;
        }
        self.steps += 1;
    }

    /// Returns the cause and the fix, if a contact across this joint lasted for nearly all the steps.
    pub fn across(&self, model: &Model, joint: Joint) -> Option<String> {
        let moves = |body: Body| model.joints_above(body).contains(&joint);
        let lasting = self.counts.iter().filter(|(_, count)| 10 * **count >= 9 * self.steps);
        // Feet are meant to press on the ground, and fingers on an object.
        let pair = lasting.map(|(pair, _)| *pair).find(|&[a, b]| {
            moves(a) != moves(b)
                && model.free_base(a) == model.free_base(b)
                && model.is_floating(a) == model.is_floating(b)
        })?;
        let [a, b] = pair.map(|body| model.body_name(body));
        let [first, second] = [&a, &b].map(|name| if name.is_empty() { "a body with no name" } else { name });
        Some(format!(
            "{second} is in contact with {first} all the time. Move them apart in the model, or add \
             <contact><exclude body1=\"{a}\" body2=\"{b}\"/></contact>"
        ))
    }
}

/// What happened in a second in which every joint was told to stay.
struct Hold<'a> {
    mean_positions: Vec<f64>,
    /// These actuators were at a limit in some step.
    at_limit: Vec<&'a Actuator>,
}

fn hold<'a>(scene: &'a Scene, env: &mut MujocoEnv, rubbing: &mut Rubbing) -> Result<Hold<'a>> {
    let steps = (scene.spec.rate_hz.ceil() as usize).min(MAX_STEPS);
    let mut mean_positions = vec![0.0; env.simulation().positions().len()];
    let mut at_limit = Vec::new();
    for _ in 0..steps {
        env.step(&scene.spec.resting_action())?;
        let simulation = env.simulation();
        rubbing.watch(simulation);
        for (mean, position) in mean_positions.iter_mut().zip(simulation.positions()) {
            *mean += position / steps as f64;
        }
        at_limit.extend(scene.model.actuators.iter().filter(|actuator| is_at_limit(actuator, simulation)));
    }
    Ok(Hold { mean_positions, at_limit })
}

impl Checkup {
    /// Reports the joints that drift when they are told to stay.
    pub(super) fn check_drift(&mut self, scene: &Scene, env: &mut MujocoEnv) -> Result<()> {
        let Scene { model, parts, .. } = scene;
        let start = env.simulation().positions().to_vec();
        let mut rubbing = Rubbing::default();
        let landing = hold(scene, env, &mut rubbing)?;
        let after = env.simulation().positions().to_vec();
        // A leg's servo must give way before it bears any weight. It drifts only if it goes on once the robot stands.
        let standing = match parts.drives.iter().any(Drive::sags) {
            true => Some([hold(scene, env, &mut rubbing)?, hold(scene, env, &mut rubbing)?]),
            false => None,
        };
        for drive in &parts.drives {
            // A target that follows the joint cannot hold it against its weight.
            let is_held = matches!(drive.column.actuation, Actuation::Velocity { .. });
            let Some(joint @ Joint { position, range: [low, high], .. }) = drive.joint().filter(|_| is_held)
            else {
                continue;
            };
            let name = &drive.column.name;
            let first = start[position];
            let standing = standing.as_ref().filter(|_| drive.sags());
            let judged = standing.map_or(&landing, |[_, later]| later);
            let own = model.actuators.iter().find(|actuator| actuator.drives(&joint));
            let at_limit = own.filter(|actuator| judged.at_limit.contains(actuator));
            let drift = match standing.filter(|_| at_limit.is_none()) {
                Some([earlier, later]) => later.mean_positions[position] - earlier.mean_positions[position],
                None => after[position] - first,
            }
            .abs();
            let drifts = format!("the joint {name} drifts by {drift:.2} when told to stay");
            self.problems.push(if !(low..=high).contains(&first) {
                format!("the joint {name} starts at {first}, out of its range of {low:.4} to {high:.4}. Set it in reset.joints")
            } else if drift <= MAX_DRIFT {
                continue;
            } else if let Some(cause) = rubbing.across(model, joint) {
                format!("{drifts}, since {cause}")
            } else if let Some(actuator) = at_limit {
                format!(
                    "the actuator {} is out of range holding {name} still, which drifts by {drift:.2}. \
                     Widen its ctrlrange or forcerange, or its joint's actuatorfrcrange (in URDF, its effort)",
                    actuator.name
                )
            } else if model.is_floating(joint.body) && !drive.sags() {
                format!(
                    "{drifts}, since nothing makes up for the ground's push. Give it a <position> actuator, \
                     or list its actuator under control.actuators"
                )
            } else {
                format!("{drifts}. Look for a collision at the start, or for an actuator that oscillates")
            });
        }
        Ok(())
    }

    /// Judges each joint's highest speed. A scene also tells the joints' ranges, and what rubbed.
    pub(super) fn check_speeds(&mut self, spec: &Spec, speeds: &[f32], scene: Option<(&Scene, &Rubbing)>) {
        for (index, (column, &speed)) in spec.actions.iter().zip(speeds).enumerate() {
            let Actuation::Velocity { max_speed } = column.actuation else { continue };
            let name = &column.name;
            let joint = scene.and_then(|(scene, _)| scene.parts.drives[index].joint());
            let rub =
                scene.zip(joint).and_then(|((scene, rubbing), joint)| rubbing.across(&scene.model, joint));
            // A joint that crosses its whole range within a step can show no more speed than that.
            let possible = joint.map_or(f64::MAX, |joint| joint.travel() * spec.rate_hz);
            if speed < MIN_RESPONSE * max_speed.min(possible as f32) {
                let cause = rub.unwrap_or(
                    "Its actuator's range, gain or effort is too small, or control.max_speed too high".into(),
                );
                self.problems.push(format!(
                    "the joint {name} never moved faster than {speed:.2} of the {max_speed} asked for. {cause}"
                ));
            } else if speed > 10.0 * max_speed {
                self.problems.push(format!(
                    "the joint {name} reached a speed of {speed:.0}, so the simulation is unstable. \
                     Try a shorter timestep, integrator=\"implicitfast\" or lower gains"
                ));
            } else {
                self.notes.extend(rub.map(|cause| format!("the joint {name} is braked, since {cause}")));
            }
        }
    }
}

fn is_at_limit(actuator: &Actuator, simulation: &Simulation) -> bool {
    let beyond = |value: f64, [low, high]: [f64; 2]| value <= low || value >= high;
    // A damped servo is kept just inside its limit of force.
    actuator.servo.is_some_and(|Servo { joint, .. }| {
        beyond(simulation.controls()[actuator.control], actuator.control_range)
            || beyond(simulation.actuator_forces()[actuator.output] / 0.99, actuator.force_range)
            || beyond(simulation.joint_actuation()[joint.velocity], joint.effort)
    })
}

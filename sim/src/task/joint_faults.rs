//! Looks for joints that cannot hold still, and for the contacts that keep a joint from moving.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::environment::{Actuation, Environment};
use crate::mujoco::{Actuator, Body, Joint, Model, Servo, Simulation};
use crate::scene::parts::Drive;
use crate::scene::{MujocoEnv, Scene};

/// A joint that is told to stay may drift this far in a second, in radians or metres.
const MAX_DRIFT: f64 = 0.05;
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
        let pairs = simulation.body_contacts().map(|(pair, _)| pair);
        BTreeSet::from_iter(pairs).into_iter().for_each(|pair| *self.counts.entry(pair).or_default() += 1);
        self.steps += 1;
    }

    /// Returns the cause and the fix, if a contact across this joint lasted for nearly all the steps.
    pub fn across(&self, model: &Model, joint: Joint) -> Option<String> {
        let moves = |body: Body| model.joints_above(body).contains(&joint);
        let lasting = self.counts.iter().filter(|(_, count)| 10 * **count >= 9 * self.steps);
        // Feet are meant to press on the ground, and fingers on an object.
        let [first, second] = lasting.map(|(pair, _)| *pair).find(|&[a, b]| {
            moves(a) != moves(b)
                && model.free_base(a) == model.free_base(b)
                && model.is_floating(a) == model.is_floating(b)
        })?;
        let names = [first, second].map(|body| model.body_name(body));
        let [first, second] =
            names.each_ref().map(|name| if name.is_empty() { "a body with no name" } else { name });
        Some(format!(
            "{second} is in contact with {first} all the time. Move them apart in the model, or add \
             <contact><exclude body1=\"{}\" body2=\"{}\"/></contact>",
            names[0], names[1]
        ))
    }
}

/// What happened in a second in which every joint was told to stay.
struct Hold {
    mean_positions: Vec<f64>,
    /// Each of the model's actuators was at a limit in some step, or was not.
    was_at_limit: Vec<bool>,
}

fn hold(scene: &Scene, env: &mut MujocoEnv, rubbing: &mut Rubbing) -> Result<Hold> {
    let action = scene.spec.resting_action();
    let actuators = scene.model.actuators();
    let steps = (scene.spec.rate_hz.ceil() as usize).min(MAX_STEPS);
    let mut mean_positions = vec![0.0; env.simulation().positions().len()];
    let mut was_at_limit = vec![false; actuators.len()];
    for _ in 0..steps {
        env.step(&action)?;
        let simulation = env.simulation();
        rubbing.watch(simulation);
        mean_positions
            .iter_mut()
            .zip(simulation.positions())
            .for_each(|(mean, at)| *mean += at / steps as f64);
        was_at_limit
            .iter_mut()
            .zip(&actuators)
            .for_each(|(was, actuator)| *was |= is_at_limit(actuator, simulation));
    }
    Ok(Hold { mean_positions, was_at_limit })
}

/// Reports the joints that drift when they are told to stay.
pub fn drifting(scene: &Scene, env: &mut MujocoEnv) -> Result<Vec<String>> {
    let drives = &scene.parts.drives;
    let start = env.simulation().positions().to_vec();
    let mut rubbing = Rubbing::default();
    let landing = hold(scene, env, &mut rubbing)?;
    let after = env.simulation().positions().to_vec();
    // A leg's servo must give way before it bears any weight. It drifts only if it goes on once the robot stands.
    let standing = match drives.iter().any(Drive::sags) {
        true => Some([hold(scene, env, &mut rubbing)?, hold(scene, env, &mut rubbing)?]),
        false => None,
    };
    let actuators = scene.model.actuators();
    let mut problems = Vec::new();
    for (drive, column) in drives.iter().zip(&scene.spec.actions) {
        // A target that follows the joint cannot hold it against its weight.
        let is_held = matches!(column.actuation, Actuation::Velocity { .. });
        let Some(joint) = drive.joint().filter(|_| is_held) else { continue };
        let name = &column.name;
        let first = start[joint.position];
        let [low, high] = joint.range;
        let index =
            actuators.iter().position(|actuator| actuator.servo.is_some_and(|servo| servo.joint == joint));
        let own = index.map(|index| &actuators[index]);
        let standing = standing.as_ref().filter(|_| drive.sags());
        let judged = standing.map_or(&landing, |[_, later]| later);
        let at_limit = own.filter(|_| index.is_some_and(|index| judged.was_at_limit[index]));
        let drift = match standing.filter(|_| at_limit.is_none()) {
            Some([earlier, later]) => {
                later.mean_positions[joint.position] - earlier.mean_positions[joint.position]
            }
            None => after[joint.position] - first,
        }
        .abs();
        let is_limp_leg =
            own.and_then(|actuator| actuator.servo).is_some_and(|servo| servo.borne_weight.is_some())
                && !drive.sags();
        let drifts = format!("the joint {name} drifts by {drift:.2} when told to stay");
        problems.extend(match (rubbing.across(&scene.model, joint), at_limit) {
            _ if !(low..=high).contains(&first) => Some(format!(
                "the joint {name} starts at {first}, out of its range of {low:.4} to {high:.4}. Set it in reset.joints"
            )),
            _ if drift <= MAX_DRIFT => None,
            (Some(cause), _) => Some(format!("{drifts}, since {cause}")),
            (_, Some(actuator)) => Some(format!(
                "the actuator {} is out of range holding {name} still, which drifts by {drift:.2}. \
                 Widen its ctrlrange or forcerange, or its joint's actuatorfrcrange (in URDF, its effort)",
                actuator.name
            )),
            _ if is_limp_leg => Some(format!(
                "{drifts}, since nothing makes up for the ground's push. Give it a <position> actuator, \
                 or list its actuator under control.actuators"
            )),
            (None, None) => Some(format!("{drifts}. Look for a collision at the start, or for an actuator that oscillates")),
        });
    }
    Ok(problems)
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

//! `[control]`: the action columns, and what the robot senses of itself.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::hands::HandEntry;
use super::lookup::Lookup;
use super::spec::{Name, Number, OneOrMore, Span};
use crate::mujoco::{Actuator, Joint, JointKind, Model, Servo, Simulation};
use crate::scene::parts::{Drive, Observation, Reset};

/// An action of 1 asks for these speeds by default, in rad/s and m/s.
const HINGE_SPEED: f64 = 2.0;
const SLIDE_SPEED: f64 = 0.5;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Control {
    joints: Option<Vec<Name>>,
    max_speed: Option<OneOrMore<Number>>,
    target_reach: Option<OneOrMore<Number>>,
    target_ranges: Option<Vec<Span>>,
    grippers: BTreeMap<Name, Gripper>,
    actuators: Option<Vec<Name>>,
    pub hands: BTreeMap<Name, HandEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Gripper {
    actuators: Vec<Name>,
    open: OneOrMore<Number>,
    closed: OneOrMore<Number>,
}

pub struct Controlled {
    /// The joints come first, then the grippers, and then the direct actuators.
    pub drives: Vec<Drive>,
    pub observations: Vec<Observation>,
    /// Opens the grippers, centres the direct controls and tells the joints to stay. Filters start settled.
    pub settle: Reset,
}

pub fn one_each(numbers: &OneOrMore<Number>, count: usize, key: &str) -> Result<Vec<f64>> {
    let given = numbers.0.len();
    ensure!(given == 1 || given == count, "{key} has {given} numbers. Give one for all, or {count}");
    Ok(numbers.0.iter().cycle().take(count).map(|number| number.0).collect())
}

impl Gripper {
    /// Returns each actuator with its controls when open and when closed.
    fn resolve(&self, lookup: &Lookup) -> Result<Vec<(Actuator, f64, f64)>> {
        let count = self.actuators.len();
        let open = one_each(&self.open, count, "open")?;
        let closed = one_each(&self.closed, count, "closed")?;
        ensure!(count > 0 && open[0] != closed[0], "it needs an actuator whose `open` and `closed` differ");
        (0..count).map(|i| Ok((lookup.actuator(&self.actuators[i])?, open[i], closed[i]))).collect()
    }
}

impl Control {
    /// Uses no direct actuator that is not listed.
    pub fn list_actuators(&mut self) {
        self.actuators.get_or_insert_default();
    }

    pub fn has_grippers(&self) -> bool {
        !self.grippers.is_empty()
    }

    pub fn resolve(&self, lookup: &Lookup) -> Result<Controlled> {
        let mut others = Vec::new();
        let mut taken = Vec::new();
        let mut observations = Vec::new();
        let mut rest = Vec::new();
        for (name, gripper) in &self.grippers {
            let place = lookup.line(name);
            let name = name.get_ref();
            let fingers = gripper.resolve(lookup).with_context(|| format!("{place}, the gripper {name}"))?;
            let controls = fingers.iter().map(|(finger, open, closed)| (finger.control, *open, *closed));
            rest.extend(controls.clone().map(|(control, open, _)| (control, open)));
            others.push(Drive::switch(name, controls));
            let (names, outputs): (Vec<_>, Vec<_>) =
                fingers.iter().map(|(finger, ..)| (&finger.name, finger.output)).unzip();
            let write = move |simulation: &Simulation, out: &mut Vec<f32>| {
                out.extend(outputs.iter().map(|&output| simulation.actuator_lengths()[output] as f32));
            };
            observations.push(Observation::new(&format!("{name}_qpos"), &names, Box::new(write)));
            taken.extend(fingers.into_iter().map(|(finger, ..)| finger));
        }
        let mut direct =
            self.actuators.iter().flatten().map(|name| lookup.actuator(name)).collect::<Result<Vec<_>>>()?;
        let joints = self.joints(lookup, &[&taken[..], &direct].concat())?;
        if self.joints.is_none() && self.actuators.is_none() {
            let is_used = |actuator: &Actuator| {
                let shares_joint =
                    |other: &Actuator| other.servo.is_some_and(|servo| drives(actuator, &servo.joint));
                let mut used = taken.iter().chain(joints.iter().map(|pair| &pair.1));
                used.any(|other| other.control == actuator.control || shares_joint(other))
            };
            direct = lookup.model.actuators().into_iter().filter(|actuator| !is_used(actuator)).collect();
        }
        let mut sensed = Vec::new();
        for actuator in direct {
            let [low, high] = actuator.control_range;
            ensure!(
                (high - low).is_finite(),
                "the actuator {} has no ctrlrange. Give it one in the model, or list control.actuators without it",
                actuator.name
            );
            rest.push((actuator.control, (low + high) / 2.0));
            others.push(Drive::direct(&actuator));
            let driven = lookup.model.joints().into_iter().filter(|(_, joint)| drives(&actuator, joint));
            sensed.extend(driven.map(|(name, _)| name));
            taken.push(actuator);
        }

        let mut all = match &self.target_reach {
            Some(reach) => self.targets(&joints, reach)?,
            None => self.speeds(&joints)?,
        };
        taken.extend(joints.iter().map(|(_, actuator)| actuator.clone()));
        all.extend(others);
        ensure!(
            !all.is_empty(),
            "nothing is controlled. Give named joints a <motor>, <position> or <velocity> actuator, or list control.actuators"
        );
        for (index, actuator) in taken.iter().enumerate() {
            let is_new = taken[..index].iter().all(|other| other.control != actuator.control);
            ensure!(is_new, "[control] uses the actuator {} twice. Remove one use", actuator.name);
        }
        let servos: Vec<_> =
            joints.iter().filter_map(|(_, actuator)| Some((actuator.servo?, actuator.control))).collect();
        let mut names: Vec<_> = joints.into_iter().map(|(name, _)| name).collect();
        sensed.into_iter().for_each(|name| names.extend((!names.contains(&name)).then_some(name)));
        observations.splice(..0, observe_joints("joint", lookup.model, &names)?);
        let settle: Reset = Box::new(move |simulation, _| {
            rest.iter().for_each(|&(control, value)| simulation.controls_mut()[control] = value);
            for &(servo, control) in &servos {
                simulation.controls_mut()[control] =
                    servo.control_for(0.0, simulation.positions()[servo.joint.position], 0.0);
            }
            for actuator in &taken {
                let control = simulation.controls()[actuator.control];
                actuator.filter.into_iter().for_each(|state| simulation.activations_mut()[state] = control);
            }
        });
        Ok(Controlled { drives: all, observations, settle })
    }

    fn speeds(&self, joints: &[(String, Actuator)]) -> Result<Vec<Drive>> {
        ensure!(self.target_ranges.is_none(), "control.target_ranges needs control.target_reach. Add that");
        let speeds =
            self.max_speed.as_ref().map(|speeds| one_each(speeds, joints.len(), "control.max_speed"));
        let speeds = speeds.transpose()?;
        let drive = |(index, (name, actuator)): (usize, &(String, Actuator))| {
            let servo = actuator.servo.context("only servos were chosen")?;
            let usual = if servo.joint.kind == JointKind::Slide { SLIDE_SPEED } else { HINGE_SPEED };
            let speed = speeds.as_ref().map_or(usual, |speeds| speeds[index]);
            ensure!(speed >= 1e-6, "control.max_speed must be above 0");
            Ok(Drive::servo(name, servo, actuator.control, speed))
        };
        joints.iter().enumerate().map(drive).collect()
    }

    fn targets(&self, joints: &[(String, Actuator)], reach: &OneOrMore<Number>) -> Result<Vec<Drive>> {
        ensure!(
            self.max_speed.is_none(),
            "joints take speeds or targets. Remove control.max_speed or control.target_reach"
        );
        let count = joints.len();
        let reach = one_each(reach, joints.len(), "control.target_reach")?;
        let given = self.target_ranges.as_ref().map_or(count, Vec::len);
        ensure!(
            given == count,
            "control.target_ranges has {given} ranges. Give one for each of the {count} joints"
        );
        let drive = |(index, (name, actuator)): (usize, &(String, Actuator))| {
            let servo = actuator.servo.filter(Servo::holds_position).with_context(|| {
                format!(
                    "the joint {name} cannot take a target through {}. Give it a <position> actuator",
                    actuator.name
                )
            })?;
            ensure!(reach[index] >= 1e-6, "control.target_reach must be above 0");
            let range = self.target_ranges.as_ref().map_or(servo.joint.range, |ranges| ranges[index].0);
            Ok(Drive::target(name, servo, actuator.control, reach[index], range))
        };
        joints.iter().enumerate().map(drive).collect()
    }

    /// Returns the listed joints, or else every joint that an actuator not yet `taken` can drive.
    fn joints(&self, lookup: &Lookup, taken: &[Actuator]) -> Result<Vec<(String, Actuator)>> {
        let mut free = lookup.model.actuators();
        free.retain(|actuator| taken.iter().all(|other| other.control != actuator.control));
        let driving = |joint: &Joint| Vec::from_iter(free.iter().filter(|one| drives(one, joint)));
        let only = |name: &str, joint: &Joint| match driving(joint)[..] {
            [] => Ok(None),
            [actuator] => Ok(Some((name.to_owned(), actuator.clone()))),
            [first, second, ..] => bail!(
                "the actuators {} and {} both drive the joint {name}, and would fight. Remove one from the model",
                first.name,
                second.name
            ),
        };
        let Some(listed) = &self.joints else {
            let found = lookup.model.joints().into_iter().map(|(name, joint)| only(&name, &joint));
            return found.filter_map(Result::transpose).collect();
        };
        let find = |name: &Name| {
            only(name.get_ref(), &lookup.joint(name)?)?.with_context(|| {
                format!(
                    "{}: the joint {} has no free <motor>, <position> or <velocity> actuator. \
                     Add one, or list another kind under control.actuators",
                    lookup.line(name),
                    name.get_ref()
                )
            })
        };
        listed.iter().map(find).collect()
    }

    /// Reports the gripper controls that MuJoCo would clip.
    pub fn out_of_range(&self, model: &Model) -> Vec<String> {
        let lookup = Lookup::new(model, "");
        let fingers = self.grippers.values().flat_map(|gripper| gripper.resolve(&lookup)).flatten();
        let check = |(Actuator { name, control_range: [low, high], .. }, open, closed)| {
            // A range that the compiler worked out, as for `inheritrange`, is off by its rounding.
            let slack = 1e-6 * (high - low);
            let value =
                [open, closed].into_iter().find(|value| !(low - slack..=high + slack).contains(value))?;
            Some(format!(
                "the actuator {name} is told {value}, out of its range of {low:.4} to {high:.4}. Change the gripper's `open` or `closed`"
            ))
        };
        fingers.filter_map(check).collect()
    }
}

fn drives(actuator: &Actuator, joint: &Joint) -> bool {
    actuator.servo.is_some_and(|servo| servo.joint.position == joint.position)
}

/// Observes positions and speeds. A hinge with no limits is seen as its sine and cosine.
pub fn observe_joints(title: &str, model: &Model, names: &[String]) -> Result<Vec<Observation>> {
    let spins = |joint: Joint| joint.kind == JointKind::Hinge && joint.range[1].is_infinite();
    let (endless, bounded): (Vec<_>, Vec<_>) =
        names.iter().cloned().partition(|name| model.joint(name).is_ok_and(spins));
    let part = |kind: &str, names: &[String], read: fn(&Simulation, Joint) -> f64| {
        (!names.is_empty()).then(|| Observation::joints(&format!("{title}_{kind}"), model, names, read))
    };
    let parts = [
        part("pos", &bounded, Simulation::joint_position),
        part("sin", &endless, |simulation, joint| simulation.joint_position(joint).sin()),
        part("cos", &endless, |simulation, joint| simulation.joint_position(joint).cos()),
        part("vel", names, Simulation::joint_velocity),
    ];
    parts.into_iter().flatten().collect()
}

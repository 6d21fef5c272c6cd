//! `[control]`: the action columns, and what the robot senses of itself.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::hands::HandEntry;
use super::lookup::Lookup;
use super::observe::observe_joints;
use super::values::{Name, Number, OneOrMore, Span};
use crate::mujoco::{Actuator, Joint, JointKind, Servo};
use crate::scene::{Drive, Finger, Observation, Parts, Reads};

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
    pub actuators: Option<Vec<Name>>,
    pub hands: BTreeMap<Name, HandEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Gripper {
    actuators: Vec<Name>,
    open: OneOrMore<Number>,
    closed: OneOrMore<Number>,
}

impl Gripper {
    fn resolve<'a>(&self, lookup: &Lookup<'a>) -> Result<Vec<Finger<'a>>> {
        let count = self.actuators.len();
        let open = self.open.one_each(count, "open")?;
        let closed = self.closed.one_each(count, "closed")?;
        ensure!(count > 0 && open[0] != closed[0], "it needs an actuator whose `open` and `closed` differ");
        let finger = |i: usize| {
            Ok(Finger { actuator: lookup.actuator(&self.actuators[i])?, open: open[i], closed: closed[i] })
        };
        (0..count).map(finger).collect()
    }
}

impl Control {
    /// Returns the drives, the robot's own observations, and one reset that must come last. That opens the grippers,
    /// centres the direct controls, tells the joints to stay and settles the filters.
    pub fn resolve(&self, lookup: &Lookup) -> Result<Parts> {
        let model = lookup.model;
        let mut parts = Parts::default();
        let mut taken = Vec::new();
        let mut rest = Vec::new();
        for (name, gripper) in &self.grippers {
            let fingers = gripper
                .resolve(lookup)
                .with_context(|| format!("{}, the gripper {name}", lookup.line(name)))?;
            for finger in &fingers {
                taken.push(finger.actuator);
                rest.push((finger.actuator.control, finger.open));
            }
            parts.drives.push(Drive::switch(name.get_ref(), &fingers));
            lookup.needs(Reads::Frames);
            let outputs = fingers.iter().map(|Finger { actuator, .. }| (&actuator.name, actuator.output));
            parts.observations.push(Observation::each(&format!("{name}_qpos"), outputs, |state, output| {
                state.actuator_lengths()[output]
            }));
        }
        let mut direct: Vec<_> =
            self.actuators.iter().flatten().map(|name| lookup.actuator(name)).try_collect()?;
        let driven = self.driven(lookup, &[&taken[..], &direct].concat())?;
        let servos = driven.iter().filter_map(|actuator| actuator.servo).collect_vec();
        if self.joints.is_none() && self.actuators.is_none() {
            let is_used = |actuator: &Actuator| {
                taken.iter().chain(&driven).any(|&other| {
                    other == actuator || other.servo.is_some_and(|servo| actuator.drives(&servo.joint))
                })
            };
            direct = model.actuators.iter().filter(|actuator| !is_used(actuator)).collect();
        }
        let mut sensed = servos.iter().map(|servo| servo.joint).collect_vec();
        for actuator @ Actuator { name, control_range: [low, high], .. } in direct {
            ensure!(
                (high - low).is_finite(),
                "the actuator {name} has no ctrlrange. Give it one in the model, or list control.actuators without it"
            );
            taken.push(actuator);
            rest.push((actuator.control, (low + high) / 2.0));
            parts.drives.push(Drive::direct(actuator));
            sensed
                .extend(model.named_joints().find(|joint| actuator.drives(joint) && !sensed.contains(joint)));
        }

        // The joints come first, then the grippers, and then the direct actuators.
        parts.drives.splice(..0, self.joint_drives(lookup, &driven)?);
        parts.observations.splice(..0, observe_joints("joint", model, &sensed));
        ensure!(
            !parts.drives.is_empty(),
            "nothing is controlled. Give named joints a <motor>, <position> or <velocity> actuator, or list control.actuators"
        );
        taken.extend(driven);
        for (index, actuator) in taken.iter().enumerate() {
            ensure!(
                !taken[..index].contains(actuator),
                "[control] uses the actuator {} twice. Remove one use",
                actuator.name
            );
        }
        let filters =
            taken.iter().filter_map(|actuator| Some((actuator.filter?, actuator.control))).collect_vec();
        parts.resets.push(Box::new(move |simulation, _| {
            for &(control, value) in &rest {
                simulation.controls_mut()[control] = value;
            }
            simulation.hold(servos.iter().copied());
            for &(filter, control) in &filters {
                simulation.activations_mut()[filter] = simulation.controls()[control];
            }
        }));
        Ok(parts)
    }

    /// Each of the `driven` actuators is a servo, and takes a speed or a target.
    fn joint_drives(&self, lookup: &Lookup, driven: &[&Actuator]) -> Result<Vec<Drive>> {
        let count = driven.len();
        let numbers = |given: &Option<OneOrMore<Number>>, key| {
            let numbers = given.as_ref().map(|given| given.one_each(count, key)).transpose()?;
            ensure!(numbers.iter().flatten().all(|&number| number >= 1e-6), "{key} must be above 0");
            Ok(numbers)
        };
        ensure!(
            self.target_reach.is_none() || self.max_speed.is_none(),
            "joints take speeds or targets. Remove control.max_speed or control.target_reach"
        );
        let reaches = numbers(&self.target_reach, "control.target_reach")?;
        if let Some(given) = self.target_ranges.as_ref().map(Vec::len) {
            ensure!(reaches.is_some(), "control.target_ranges needs control.target_reach. Add that");
            ensure!(
                given == count,
                "control.target_ranges has {given} ranges. Give one for each of the {count} joints"
            );
        }
        let speeds = numbers(&self.max_speed, "control.max_speed")?;
        let drive = |(index, actuator): (usize, &&Actuator)| {
            let servo @ Servo { joint, .. } = actuator.servo.context("only servos were chosen")?;
            let name = lookup.model.joint_name(&joint);
            let Some(reaches) = &reaches else {
                let usual = if joint.kind == JointKind::Slide { SLIDE_SPEED } else { HINGE_SPEED };
                return Ok(Drive::servo(&name, servo, speeds.as_ref().map_or(usual, |speeds| speeds[index])));
            };
            ensure!(
                servo.holds_position(),
                "the joint {name} cannot take a target through {}. Give it a <position> actuator",
                actuator.name
            );
            let range = self.target_ranges.as_ref().map_or(joint.range, |ranges| ranges[index].0);
            Ok(Drive::target(&name, servo, reaches[index], range))
        };
        driven.iter().enumerate().map(drive).collect()
    }

    /// Returns the actuators of the listed joints, or else of every joint that one not yet `taken` can drive.
    fn driven<'a>(&self, lookup: &Lookup<'a>, taken: &[&Actuator]) -> Result<Vec<&'a Actuator>> {
        let model = lookup.model;
        let only = |joint: Joint| {
            let mut free = model
                .actuators
                .iter()
                .filter(|actuator| actuator.drives(&joint) && !taken.contains(actuator));
            let first = free.next();
            if let Some((first, second)) = first.zip(free.next()) {
                bail!(
                    "the actuators {} and {} both drive the joint {}, and would fight. Remove one from the model",
                    first.name,
                    second.name,
                    model.joint_name(&joint)
                );
            }
            Ok(first)
        };
        let Some(listed) = &self.joints else {
            return model.named_joints().map(only).filter_map(Result::transpose).collect();
        };
        let find = |name| {
            only(lookup.joint(name)?)?.with_context(|| {
                format!(
                    "{}: the joint {name} has no free <motor>, <position> or <velocity> actuator. \
                     Add one, or list another kind under control.actuators",
                    lookup.line(name)
                )
            })
        };
        listed.iter().map(find).collect()
    }

    /// Reports the gripper controls that MuJoCo would clip.
    pub fn out_of_range(&self, lookup: &Lookup) -> impl Iterator<Item = String> {
        let fingers = self.grippers.values().flat_map(|gripper| gripper.resolve(lookup)).flatten();
        fingers.filter_map(|Finger { actuator: Actuator { name, control_range: [low, high], .. }, open, closed }| {
            // A range that the compiler worked out, as for `inheritrange`, is off by its rounding.
            let slack = 1e-6 * (high - low);
            let value = [open, closed].into_iter().find(|value| !(low - slack..=high + slack).contains(value))?;
            Some(format!(
                "the actuator {name} is told {value}, out of its range of {low:.4} to {high:.4}. Change the gripper's `open` or `closed`"
            ))
        })
    }
}

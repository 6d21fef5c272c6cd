//! `[observe]` and `[goal_space]`: what the policy sees beside the robot's own joints, and the noise on it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::lookup::Lookup;
use super::values::{Name, Number, OneOrMore};
use crate::environment::GOAL_GROUPS;
use crate::mujoco::{Joint, JointKind, Model, Property, Simulation};
use crate::scene::{Observation, Reads};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Observe {
    pub qpos: bool,
    noise: BTreeMap<Name, OneOrMore<Number>>,
    joints: Vec<Name>,
    positions: Vec<Name>,
    orientations: Vec<Name>,
    offsets: Vec<[Name; 2]>,
    rotations: Vec<[Name; 2]>,
    velocities: Vec<Name>,
    sensors: Vec<Name>,
    properties: Vec<Name>,
}

/// A point must come near another, as hindsight and the map need it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GoalPoints {
    pub achieved: Name,
    pub desired: Name,
    /// It is in metres.
    pub within: Number,
}

/// Observes positions and speeds. A hinge with no limits is seen as its sine and cosine.
pub fn observe_joints(title: &str, model: &Model, joints: &[Joint]) -> Vec<Observation> {
    let (endless, bounded): (Vec<_>, Vec<_>) =
        joints.iter().partition(|joint| joint.kind == JointKind::Hinge && joint.range[1].is_infinite());
    let part = |kind, joints, read| Observation::joints(&format!("{title}_{kind}"), model, joints, read);
    let mut parts = vec![
        part("pos", &bounded, Simulation::joint_position),
        part("sin", &endless, |simulation, joint| simulation.joint_position(joint).sin()),
        part("cos", &endless, |simulation, joint| simulation.joint_position(joint).cos()),
        part("vel", joints, Simulation::joint_velocity),
    ];
    parts.retain(|part| !part.group.columns.is_empty());
    parts
}

impl Observe {
    pub fn parts(&self, goal: Option<&GoalPoints>, lookup: &Lookup) -> Result<Vec<Observation>> {
        let joints: Vec<_> = self.joints.iter().map(|name| lookup.joint(name)).try_collect()?;
        let mut parts = observe_joints("other", lookup.model, &joints);
        for name in &self.positions {
            parts.push(Observation::position(&format!("{name}_pos"), lookup.point(name)?));
        }
        for name in &self.orientations {
            parts.push(Observation::rotation(&format!("{name}_quat"), lookup.axes(name)?));
        }
        for [from, to] in &self.offsets {
            parts.push(Observation::offset(
                &format!("{from}_to_{to}"),
                lookup.point(from)?,
                lookup.point(to)?,
            ));
        }
        for [from, to] in &self.rotations {
            let name = format!("{from}_to_{to}_quat");
            let from = lookup.axes(from)?;
            let to = lookup.axes(to)?;
            parts.push(Observation::rotation(&name, move |state| to(state) * from(state).inverse()));
        }
        for name in &self.velocities {
            let body = lookup.body(name)?;
            lookup.needs(Reads::Contacts);
            parts.push(Observation::vector(&format!("{name}_linvel"), move |state| {
                state.body_velocity(body).0
            }));
            parts.push(Observation::vector(&format!("{name}_angvel"), move |state| {
                state.body_velocity(body).1
            }));
        }
        for name in &self.sensors {
            let slots = lookup.sensor(name)?.enumerate();
            parts.push(Observation::each(&format!("{name}_sensor"), slots, |state, slot| {
                state.sensor_values()[slot]
            }));
        }
        for name in &self.properties {
            let body = lookup.body(name)?;
            let drawn = Property::PHYSICAL
                .into_iter()
                .filter_map(|(key, property)| Some((key, lookup.model.slots(body, property)?.start)));
            let part = Observation::each(&format!("{name}_properties"), drawn, |state, slot| {
                state.varied_values()[slot]
            });
            ensure!(
                !part.group.columns.is_empty(),
                "{}: {name} has no property to observe. Give it a scale, a mass or a friction under [reset]",
                lookup.line(name)
            );
            parts.push(part);
        }
        if let Some(name) = parts.iter().map(|part| &part.group.name).duplicates().next() {
            bail!("{name} is observed twice. Remove one");
        }
        if let Some(GoalPoints { achieved, desired, within }) = goal {
            ensure!(within.0 > 0.0, "goal_space.within must be above 0");
            ensure!(
                !self.positions.contains(desired) && !self.offsets.as_flattened().contains(desired),
                "{}: {desired} is under [observe] too, where it would still show when the goal is changed. Remove it there",
                lookup.line(desired)
            );
            let achieved = lookup.point(achieved)?;
            let desired = lookup.point(desired)?;
            parts.extend([
                Observation::position(GOAL_GROUPS[0], achieved),
                Observation::position(GOAL_GROUPS[1], desired),
                Observation::offset(GOAL_GROUPS[2], achieved, desired),
            ]);
        }
        Ok(parts)
    }

    /// Returns the half width of each column's noise, or nothing if there is none.
    pub fn noise(&self, lookup: &Lookup, parts: &[Observation]) -> Result<Vec<f32>> {
        let mut widths = parts.iter().map(|part| vec![0.0; part.group.columns.len()]).collect_vec();
        let groups = parts.iter().map(|part| &*part.group.name).collect_vec();
        for (name, given) in &self.noise {
            let key = format!("{}: observe.noise.{name}", lookup.line(name));
            let index = groups.iter().position(|group| group == name.get_ref()).with_context(|| {
                format!("{key} names nothing that is observed. The groups are {}", groups.join(", "))
            })?;
            widths[index] = given.one_each(widths[index].len(), &key)?;
            ensure!(widths[index].iter().all(|width| *width >= 0.0), "{key} is a half width. Give 0 or more");
        }
        let widths = widths.concat().into_iter().map(|width| width as f32);
        Ok(if self.noise.is_empty() { Vec::new() } else { widths.collect() })
    }
}

//! `[observe]`: what the policy sees beside the robot's own joints, and the noise on it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use glam::DQuat;
use serde::Deserialize;

use super::control;
use super::lookup::Lookup;
use super::spec::{Name, Number, OneOrMore};
use crate::mujoco::{Property, Simulation};
use crate::scene::parts::{Observation, Reads};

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

const QUATERNION: [&str; 4] = ["x", "y", "z", "w"];

impl Observe {
    pub fn locates(&self, name: &Name) -> bool {
        self.positions.iter().chain(self.offsets.as_flattened()).any(|own| own.get_ref() == name.get_ref())
    }

    pub fn parts(&self, lookup: &Lookup) -> Result<Vec<Observation>> {
        let joints = self.joints.iter().map(|name| lookup.joint(name).map(|_| name.get_ref().clone()));
        let mut parts = control::observe_joints("other", lookup.model, &joints.collect::<Result<Vec<_>>>()?)?;
        for name in &self.positions {
            let point = lookup.point(name)?;
            parts.push(Observation::vector(&format!("{name}_pos"), move |state| point.at(state)));
        }
        for name in &self.orientations {
            let axes = lookup.axes(name)?;
            parts.push(Observation::numbers(&format!("{name}_quat"), QUATERNION, move |state| {
                axes.of(state).to_array()
            }));
        }
        for [from, to] in &self.offsets {
            let name = format!("{from}_to_{to}");
            let from = lookup.point(from)?;
            let to = lookup.point(to)?;
            parts.push(Observation::vector(&name, move |state| to.at(state) - from.at(state)));
        }
        for [from, to] in &self.rotations {
            let name = format!("{from}_to_{to}_quat");
            let from = lookup.axes(from)?;
            let to = lookup.axes(to)?;
            let turn = move |state: &Simulation| DQuat::to_array(&(to.of(state) * from.of(state).inverse()));
            parts.push(Observation::numbers(&name, QUATERNION, turn));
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
            let slots = lookup.sensor(name)?;
            let columns = Vec::from_iter((0..slots.len()).map(|index| index.to_string()));
            let write = move |state: &Simulation, out: &mut Vec<f32>| {
                out.extend(state.sensor_values()[slots.clone()].iter().map(|&value| value as f32));
            };
            parts.push(Observation::new(&format!("{name}_sensor"), &columns, Box::new(write)));
        }
        for name in &self.properties {
            let body = lookup.body(name)?;
            let all =
                [("scale", Property::Scale), ("mass", Property::Mass), ("friction", Property::Friction)];
            let (columns, drawn): (Vec<_>, Vec<_>) =
                all.into_iter().filter(|&(_, property)| lookup.model.has_varying(body, property)).unzip();
            ensure!(
                !drawn.is_empty(),
                "{}: {name} has no property to observe. Give it a scale, a mass or a friction under [reset]",
                lookup.line(name)
            );
            let write = move |state: &Simulation, out: &mut Vec<f32>| {
                let values = drawn.iter().filter_map(|&property| state.property(body, property)).flatten();
                out.extend(values.map(|&value| value as f32));
            };
            parts.push(Observation::new(&format!("{name}_properties"), &columns, Box::new(write)));
        }
        for (index, part) in parts.iter().enumerate() {
            let name = &part.group.name;
            ensure!(
                parts[..index].iter().all(|other| other.group.name != *name),
                "{name} is observed twice. Remove one"
            );
        }
        Ok(parts)
    }

    /// Returns the half width of each column's noise, or nothing if there is none.
    pub fn noise(&self, lookup: &Lookup, parts: &[Observation]) -> Result<Vec<f32>> {
        let mut widths: Vec<_> = parts.iter().map(|part| vec![0.0; part.group.columns.len()]).collect();
        for (name, given) in &self.noise {
            let key = format!("{}: observe.noise.{name}", lookup.line(name));
            let Some(index) = parts.iter().position(|part| part.group.name == *name.get_ref()) else {
                let groups: Vec<_> = parts.iter().map(|part| &*part.group.name).collect();
                bail!("{key} names nothing that is observed. The groups are {}", groups.join(", "));
            };
            widths[index] = control::one_each(given, widths[index].len(), &key)?;
            ensure!(widths[index].iter().all(|width| *width >= 0.0), "{key} is a half width. Give 0 or more");
        }
        let widths = widths.concat().into_iter().map(|width| width as f32);
        Ok(if self.noise.is_empty() { Vec::new() } else { widths.collect() })
    }
}

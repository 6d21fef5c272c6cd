//! Wraps `mjModel`, and finds its elements by their names.

use std::ffi::CStr;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use glam::DVec3;

use super::actuator::Actuator;
use super::arrays::entry;
use super::bindings::*;
use super::elements::{Body, Coupling, Geom, Joint, JointKind, Point, Property};

#[derive(Clone)]
pub struct Model {
    /// This is a copy of MuJoCo's struct. Its arrays stay for as long as the original does.
    pub(super) raw: mjModel,
    pub(super) _original: Arc<Original>,
    /// Parents come first.
    pub joints: Vec<Joint>,
    /// One with no name is called by its number.
    pub actuators: Vec<Actuator>,
    /// These joints have no actuator, and follow one that has.
    pub couplings: Vec<Coupling>,
    pub(super) variation: Option<Arc<Variation>>,
}

pub(super) struct Original(pub *mut mjModel);

// SAFETY: a model is never written once it is shared.
unsafe impl Send for Model {}
unsafe impl Sync for Model {}

impl Drop for Original {
    fn drop(&mut self) {
        // SAFETY: no copy is left.
        unsafe { mj_deleteModel(self.0) }
    }
}

/// Lists the properties of which each simulation has its own values.
pub(super) struct Variation {
    /// Each property has a run of the values.
    pub properties: Vec<(Body, Property, Range<usize>)>,
    /// These are the values of the model as it was compiled.
    pub usual: Vec<f64>,
    /// This file holds the model's arrays.
    pub arrays: File,
}

pub struct Sensor {
    /// These index [`Simulation::sensor_values`](super::Simulation::sensor_values).
    pub values: Range<usize>,
    /// It reads forces or accelerations, as a touch sensor does.
    pub needs_forces: bool,
}

impl Model {
    pub fn varies(&self) -> bool {
        self.variation.is_some()
    }

    /// Finds a property among the values that vary, if it does.
    pub fn slots(&self, body: Body, property: Property) -> Option<Range<usize>> {
        let mut properties = self.variation.as_ref()?.properties.iter();
        Some(properties.find(|known| known.0 == body && known.1 == property)?.2.clone())
    }

    /// Returns the seconds in one physics step.
    pub fn timestep(&self) -> f64 {
        self.raw.opt.timestep
    }

    /// Counts the numbers in the time, `qpos` and `qvel` laid end to end.
    pub fn flat_state_size(&self) -> usize {
        (1 + self.raw.nq + self.raw.nv) as usize
    }

    /// Returns the centre of the scene, as MuJoCo's viewer takes it.
    pub fn centre(&self) -> DVec3 {
        self.raw.stat.center.into()
    }

    /// Returns the size of the scene likewise.
    pub fn extent(&self) -> f64 {
        self.raw.stat.extent
    }

    pub fn has_mocap_bodies(&self) -> bool {
        self.raw.nmocap > 0
    }

    pub fn body(&self, name: &str) -> Result<Body> {
        self.find(mjOBJ_BODY, "body", name).map(Body)
    }

    pub fn site(&self, name: &str) -> Result<Point> {
        self.find(mjOBJ_SITE, "site", name).map(Point::Site)
    }

    pub fn joint(&self, name: &str) -> Result<Joint> {
        Ok(self.joints[self.find(mjOBJ_JOINT, "joint", name)?])
    }

    pub fn geom(&self, name: &str) -> Result<Geom> {
        self.find(mjOBJ_GEOM, "geom", name).map(Geom)
    }

    pub fn keyframe(&self, name: &str) -> Result<usize> {
        self.find(mjOBJ_KEY, "keyframe", name)
    }

    pub fn actuator(&self, name: &str) -> Result<&Actuator> {
        let numbered = self.actuators.iter().position(|actuator| actuator.name == name);
        Ok(&self.actuators[numbered.map_or_else(|| self.find(mjOBJ_ACTUATOR, "actuator", name), Ok)?])
    }

    pub fn sensor(&self, name: &str) -> Result<Sensor> {
        let id = self.find(mjOBJ_SENSOR, "sensor", name)?;
        let first = entry!(self.sensor_adr[id < nsensor]) as usize;
        Ok(Sensor {
            values: first..first + entry!(self.sensor_dim[id < nsensor]) as usize,
            needs_forces: entry!(self.sensor_needstage[id < nsensor]: mjtStage) == mjSTAGE_ACC,
        })
    }

    /// Finds every geom whose name starts with `prefix`.
    pub fn geoms(&self, prefix: &str) -> Result<Vec<Geom>> {
        let named = self.named(mjOBJ_GEOM).filter(|(name, _)| name.starts_with(prefix));
        let found = Vec::from_iter(named.map(|(_, id)| Geom(id)));
        ensure!(!found.is_empty(), "the model has no geom whose name starts with `{prefix}`");
        Ok(found)
    }

    /// Lists the bodies that have a name, parents first and without the world.
    pub fn named_bodies(&self) -> impl Iterator<Item = (String, Body)> {
        self.named(mjOBJ_BODY).skip(1).map(|(name, id)| (name, Body(id)))
    }

    pub fn named_sites(&self) -> impl Iterator<Item = (String, Point)> {
        self.named(mjOBJ_SITE).map(|(name, id)| (name, Point::Site(id)))
    }

    pub fn named_joints(&self) -> impl Iterator<Item = Joint> {
        self.named(mjOBJ_JOINT).map(|(_, id)| self.joints[id])
    }

    pub fn keyframe_names(&self) -> Vec<String> {
        self.names(mjOBJ_KEY)
    }

    pub fn sensor_names(&self) -> Vec<String> {
        self.names(mjOBJ_SENSOR)
    }

    /// The name may be empty, as may a joint's.
    pub fn body_name(&self, body: Body) -> String {
        self.name(mjOBJ_BODY, body.0)
    }

    pub fn joint_name(&self, joint: &Joint) -> String {
        self.name(mjOBJ_JOINT, joint.id)
    }

    /// Lists the names of the sites, the bodies and the geoms, for a message.
    pub fn listed_parts(&self) -> [String; 3] {
        [mjOBJ_SITE, mjOBJ_BODY, mjOBJ_GEOM].map(|kind| self.listed(kind))
    }

    /// Names each entry of `qpos`: the joint's, with `.x` to `.qz` for the parts of a free joint. With
    /// `are_numbered`, a joint that has no name is called by its number.
    pub fn position_names(&self, are_numbered: bool) -> Vec<String> {
        let mut names = Vec::new();
        for joint in &self.joints {
            let mut name = self.joint_name(joint);
            if name.is_empty() && are_numbered {
                name = format!("joint{}", joint.id);
            }
            let parts: &[&str] = match joint.kind {
                JointKind::Free => &[".x", ".y", ".z", ".qw", ".qx", ".qy", ".qz"],
                JointKind::Ball => &[".qw", ".qx", ".qy", ".qz"],
                _ => &[""],
            };
            names.extend(parts.iter().map(|part| format!("{name}{part}")));
        }
        names
    }

    pub(super) fn find(&self, kind: mjtObj, noun: &str, name: &str) -> Result<usize> {
        let (_, id) = self.named(kind).find(|(known, _)| known == name).with_context(|| {
            format!("the model has no {noun} named `{name}`. It has: {}", self.listed(kind))
        })?;
        Ok(id)
    }

    pub(super) fn name(&self, kind: mjtObj, id: usize) -> String {
        // SAFETY: MuJoCo checks the id, and returns null or a C string that lives in the model.
        unsafe {
            let name = mj_id2name(&self.raw, kind as i32, id as i32);
            if name.is_null() { String::new() } else { CStr::from_ptr(name).to_string_lossy().into_owned() }
        }
    }

    /// Yields the name and the id of each element of a kind that has a name.
    fn named(&self, kind: mjtObj) -> impl Iterator<Item = (String, usize)> {
        let raw = &self.raw;
        let count = match kind {
            mjOBJ_BODY => raw.nbody,
            mjOBJ_SITE => raw.nsite,
            mjOBJ_JOINT => raw.njnt,
            mjOBJ_GEOM => raw.ngeom,
            mjOBJ_KEY => raw.nkey,
            mjOBJ_ACTUATOR => raw.nactuator,
            mjOBJ_SENSOR => raw.nsensor,
            mjOBJ_CAMERA => raw.ncam,
            _ => 0,
        };
        (0..count as usize).map(move |id| (self.name(kind, id), id)).filter(|(name, _)| !name.is_empty())
    }

    fn names(&self, kind: mjtObj) -> Vec<String> {
        self.named(kind).map(|(name, _)| name).collect()
    }

    fn listed(&self, kind: mjtObj) -> String {
        let names = self.names(kind);
        if names.is_empty() { "none with a name".to_owned() } else { names.join(", ") }
    }
}

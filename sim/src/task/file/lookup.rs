//! Resolves a task file's names in its model. Errors give the line, and the names that exist.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use glam::DQuat;
use toml::Spanned;

use super::values::{Name, line_at};
use crate::kinematics::Arm;
use crate::mujoco::{Actuator, Body, Geom, Joint, Model, Point, Simulation};
use crate::scene::{Condition, Reads, StateFn};

pub struct Lookup<'a> {
    pub model: &'a Arc<Model>,
    /// The file's own hands come before the model's names.
    pub arms: Vec<Arm>,
    /// Rewards may name these two of the file's conditions.
    pub success: Option<Condition>,
    pub failure: Option<Condition>,
    text: &'a str,
    /// This is the most that anything looked up may read.
    pub reads: Cell<Reads>,
}

impl<'a> Lookup<'a> {
    pub fn new(model: &'a Arc<Model>, text: &'a str) -> Self {
        Self { model, arms: Vec::new(), success: None, failure: None, text, reads: Cell::new(Reads::Joints) }
    }

    pub fn needs(&self, reads: Reads) {
        self.reads.set(self.reads.get().max(reads));
    }

    fn arm(&self, name: &Name) -> Option<&Arm> {
        self.arms.iter().find(|arm| arm.name == *name.get_ref())
    }

    pub fn line<T>(&self, item: &Spanned<T>) -> String {
        format!("line {}", line_at(self.text, item.span().start))
    }

    pub fn find<T>(&self, name: &Name, find: impl FnOnce(&'a Model, &str) -> Result<T>) -> Result<T> {
        find(self.model, name.get_ref()).with_context(|| self.line(name))
    }

    pub fn body(&self, name: &Name) -> Result<Body> {
        self.needs(Reads::Frames);
        self.find(name, Model::body)
    }

    /// Returns a reader of the orientation of a hand, or of a body.
    pub fn axes(&self, name: &Name) -> Result<impl StateFn<DQuat> + use<>> {
        let (body, tool) = match self.arm(name) {
            Some(arm) => (arm.chain.hand, arm.tool),
            None => (self.body(name)?, DQuat::IDENTITY),
        };
        Ok(move |simulation: &Simulation| simulation.body_orientation(body) * tool)
    }

    /// Returns where the sensor's values are.
    pub fn sensor(&self, name: &Name) -> Result<Range<usize>> {
        let sensor = self.find(name, Model::sensor)?;
        self.needs(if sensor.needs_forces { Reads::Forces } else { Reads::Contacts });
        Ok(sensor.values)
    }

    /// Accepts only a hinge or a slide.
    pub fn joint(&self, name: &Name) -> Result<Joint> {
        self.find(name, |model, name| {
            let joint = model.joint(name)?;
            ensure!(
                joint.is_scalar(),
                "the joint {name} is not a hinge or a slide. Name its body under positions, orientations or bodies"
            );
            Ok(joint)
        })
    }

    /// Accepts only an actuator that takes a single control.
    pub fn actuator(&self, name: &Name) -> Result<&'a Actuator> {
        self.find(name, |model, name| {
            let actuator @ Actuator { controls, .. } = model.actuator(name)?;
            ensure!(*controls == 1, "the actuator {name} takes {controls} controls. Use one that takes 1");
            Ok(actuator)
        })
    }

    pub fn point(&self, name: &Name) -> Result<Point> {
        self.needs(Reads::Frames);
        if let Some(arm) = self.arm(name) {
            return Ok(arm.chain.tip);
        }
        self.find(name, |model, name| {
            let found = model.site(name).or(model.body(name).map(Point::Body));
            found.or(model.geom(name).map(Point::Geom)).map_err(|_| {
                let [sites, bodies, geoms] = model.listed_parts();
                anyhow!("the model has no site, body or geom named `{name}`. Its sites: {sites}. Its bodies: {bodies}. Its geoms: {geoms}")
            })
        })
    }

    /// Returns the geoms of a hand with its fingers or of a body's subtree, or else the one geom of that name.
    pub fn shapes(&self, name: &Name) -> Result<Vec<Geom>> {
        self.needs(Reads::Contacts);
        if let Some(arm) = self.arm(name) {
            return Ok(self.model.geoms_under(arm.palm(self.model)));
        }
        self.find(name, |model, name| {
            let found = model.body(name).map(|body| model.geoms_under(body));
            found.or(model.geom(name).map(|geom| vec![geom])).map_err(|_| {
                let [_, bodies, geoms] = model.listed_parts();
                anyhow!(
                    "the model has no body or geom named `{name}`. Its bodies: {bodies}. Its geoms: {geoms}"
                )
            })
        })
    }
}

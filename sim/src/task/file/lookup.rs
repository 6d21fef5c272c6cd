//! Resolves a task file's names in its model. Errors give the line, and the names that exist.

use std::cell::Cell;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use glam::DQuat;
use toml::Spanned;

use super::spec::{Name, line_at};
use crate::kinematics::Arm;
use crate::mujoco::{Actuator, Body, Geom, Joint, Model, Point, Simulation};
use crate::scene::parts::Reads;

/// Gives the orientation of a body, or of a hand.
#[derive(Clone, Copy)]
pub struct Axes(Body, DQuat);

impl Axes {
    pub fn of(self, simulation: &Simulation) -> DQuat {
        simulation.body_orientation(self.0) * self.1
    }
}

pub struct Lookup<'a> {
    pub model: &'a Model,
    /// The file's own hands come before the model's names.
    pub arms: Vec<Arm>,
    text: &'a str,
    /// This is the most that anything looked up may read.
    reads: Cell<Reads>,
}

impl<'a> Lookup<'a> {
    pub fn new(model: &'a Model, text: &'a str) -> Self {
        Self { model, arms: Vec::new(), text, reads: Cell::new(Reads::Joints) }
    }

    pub fn needs(&self, reads: Reads) {
        self.reads.set(self.reads.get().max(reads));
    }

    pub fn reads(&self) -> Reads {
        self.reads.get()
    }

    fn arm(&self, name: &Name) -> Option<&Arm> {
        self.arms.iter().find(|arm| arm.name == *name.get_ref())
    }

    pub fn line<T>(&self, item: &Spanned<T>) -> String {
        format!("line {}", line_at(self.text, item.span().start))
    }

    pub fn find<T>(&self, name: &Name, find: impl FnOnce(&Model, &str) -> Result<T>) -> Result<T> {
        find(self.model, name.get_ref()).with_context(|| self.line(name))
    }

    pub fn body(&self, name: &Name) -> Result<Body> {
        self.needs(Reads::Frames);
        self.find(name, Model::body)
    }

    pub fn axes(&self, name: &Name) -> Result<Axes> {
        match self.arm(name) {
            Some(arm) => Ok(Axes(arm.chain.hand, arm.tool)),
            None => Ok(Axes(self.body(name)?, DQuat::IDENTITY)),
        }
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
    pub fn actuator(&self, name: &Name) -> Result<Actuator> {
        self.find(name, |model, name| {
            let numbered = model.actuators().into_iter().find(|actuator| actuator.name == name);
            let actuator = numbered.map_or_else(|| model.actuator(name), Ok)?;
            ensure!(
                actuator.controls == 1,
                "the actuator {name} takes {} controls. Use one that takes 1",
                actuator.controls
            );
            Ok(actuator)
        })
    }

    pub fn point(&self, name: &Name) -> Result<Point> {
        self.needs(Reads::Frames);
        if let Some(arm) = self.arm(name) {
            return Ok(arm.chain.tip);
        }
        self.find(name, |model, name| {
            let found = model.site(name).map(Point::Site).or(model.body(name).map(Point::Body));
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

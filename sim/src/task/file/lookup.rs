//! Resolves a task file's names in its model. Errors give the line, and the names that exist.

use std::cell::Cell;

use anyhow::{Context, Result, anyhow, ensure};
use glam::DVec3;
use toml::Spanned;

use super::spec::{Name, line_at};
use crate::mujoco::{Actuator, Body, Geom, Joint, Model, Simulation, Site};

#[derive(Clone, Copy)]
pub enum Point {
    Site(Site),
    Body(Body),
    Geom(Geom),
}

impl Point {
    pub fn at(self, simulation: &Simulation) -> DVec3 {
        match self {
            Self::Site(site) => simulation.site_position(site),
            Self::Body(body) => simulation.body_position(body),
            Self::Geom(geom) => simulation.geom_position(geom),
        }
    }
}

pub struct Lookup<'a> {
    pub model: &'a Model,
    text: &'a str,
    /// Something has asked for a body, a site or a geom, and may read its frame or its contacts.
    pub has_named_frames: Cell<bool>,
}

impl<'a> Lookup<'a> {
    pub fn new(model: &'a Model, text: &'a str) -> Self {
        Self { model, text, has_named_frames: Cell::new(false) }
    }

    pub fn line<T>(&self, item: &Spanned<T>) -> String {
        format!("line {}", line_at(self.text, item.span().start))
    }

    pub fn find<T>(&self, name: &Name, find: impl FnOnce(&Model, &str) -> Result<T>) -> Result<T> {
        find(self.model, name.get_ref()).with_context(|| self.line(name))
    }

    pub fn body(&self, name: &Name) -> Result<Body> {
        self.has_named_frames.set(true);
        self.find(name, Model::body)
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
        self.has_named_frames.set(true);
        self.find(name, |model, name| {
            let found = model.site(name).map(Point::Site).or(model.body(name).map(Point::Body));
            found.or(model.geom(name).map(Point::Geom)).map_err(|_| {
                let [sites, bodies, geoms] = model.listed_parts();
                anyhow!("the model has no site, body or geom named `{name}`. Its sites: {sites}. Its bodies: {bodies}. Its geoms: {geoms}")
            })
        })
    }

    /// Returns the geoms of a body's subtree, or else the one geom of that name.
    pub fn shapes(&self, name: &Name) -> Result<Vec<Geom>> {
        self.has_named_frames.set(true);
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

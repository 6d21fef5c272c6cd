//! The tree of a model's bodies, and what they carry.

use std::iter::{once, successors};

use glam::DVec3;

use super::arrays::entry;
use super::bindings::*;
use super::{Body, Geom, Joint, JointKind, Model, Point};

impl Model {
    pub fn bodies(&self) -> impl Iterator<Item = Body> {
        (1..self.raw.nbody as usize).map(Body)
    }

    pub fn parent(&self, Body(id): Body) -> Body {
        Body(entry!(self.body_parentid[id < nbody]) as usize)
    }

    /// Yields the body and then its ancestors, without the world.
    pub fn lineage(&self, body: Body) -> impl Iterator<Item = Body> {
        successors(Some(body), |&body| Some(self.parent(body))).take_while(|body| body.0 > 0)
    }

    /// Every body is under the world.
    pub fn is_under(&self, body: Body, root: Body) -> bool {
        root.0 == 0 || self.lineage(body).any(|ancestor| ancestor == root)
    }

    /// Returns the geoms of a body's subtree.
    pub fn geoms_under(&self, body: Body) -> Vec<Geom> {
        (0..self.raw.ngeom as usize)
            .map(Geom)
            .filter(|&geom| self.is_under(self.body_of(geom), body))
            .collect()
    }

    pub fn body_of(&self, Geom(id): Geom) -> Body {
        Body(entry!(self.geom_bodyid[id < ngeom]) as usize)
    }

    /// Returns the body that carries a point, and where that is in the body's frame.
    pub fn mount(&self, point: Point) -> (Body, DVec3) {
        match point {
            Point::Site(id) => (
                Body(entry!(self.site_bodyid[id < nsite]) as usize),
                entry!(self.site_pos[id < nsite]: DVec3),
            ),
            Point::Geom(geom @ Geom(id)) => (self.body_of(geom), entry!(self.geom_pos[id < ngeom]: DVec3)),
            Point::Body(body) => (body, DVec3::ZERO),
            Point::Offset(body, offset) => (body, offset),
        }
    }

    /// Returns the geom's name, or else that of the nearest body that carries it and has one.
    pub fn geom_label(&self, geom: Geom) -> String {
        if geom == Geom::FLEX {
            return "a flex".to_owned();
        }
        once(self.name(mjOBJ_GEOM, geom.0))
            .chain(self.lineage(self.body_of(geom)).map(|body| self.body_name(body)))
            .find(|name| !name.is_empty())
            .unwrap_or(self.body_name(Body::WORLD))
    }

    /// Returns the first body of those that move as one with this.
    pub fn link_of(&self, Body(id): Body) -> Body {
        Body(entry!(self.body_weldid[id < nbody]) as usize)
    }

    /// Returns the link that this body's link is jointed to.
    pub fn link_above(&self, body: Body) -> Body {
        self.link_of(self.parent(self.link_of(body)))
    }

    /// Returns the joints of a body's subtree, parents first.
    pub fn joints_under(&self, root: Body) -> Vec<Joint> {
        self.joints.iter().copied().filter(|joint| self.is_under(joint.body, root)).collect()
    }

    /// Returns the joints that move a body, from the world outward.
    pub fn joints_above(&self, body: Body) -> Vec<Joint> {
        self.joints.iter().copied().filter(|joint| self.is_under(body, joint.body)).collect()
    }

    pub fn is_fixed(&self, body: Body) -> bool {
        self.joints_above(body).is_empty()
    }

    pub fn free_joint(&self, body: Body) -> Option<&Joint> {
        self.joints.iter().find(|joint| joint.body == body && joint.kind == JointKind::Free)
    }

    /// Returns `None` unless the body has `mocap="true"`.
    pub fn mocap_index(&self, Body(id): Body) -> Option<usize> {
        entry!(self.body_mocapid[id < nbody]).try_into().ok()
    }

    /// Returns the body with a free joint that carries this one, if there is any.
    pub fn free_base(&self, body: Body) -> Option<Body> {
        self.lineage(body).last().filter(|&root| self.free_joint(root).is_some())
    }

    /// Tells whether the body's robot must stand on something. Its base is free, or falls along a slide that has no
    /// actuator, as a planar walker's does.
    pub fn is_floating(&self, body: Body) -> bool {
        let above = self.joints_above(body);
        let of_base = Vec::from_iter(above.iter().filter(|joint| joint.body == above[0].body));
        let is_driven = |joint: &Joint| {
            (0..self.raw.nactuator as usize).any(|id| {
                entry!(self.actuator_trntype[id < nactuator]: mjtTrn) <= mjTRN_JOINTINPARENT
                    && entry!(self.actuator_trnid[id < nactuator]: [i32; 2])[0] as usize == joint.id
            })
        };
        of_base.iter().any(|joint| match joint.kind {
            JointKind::Slide => of_base.len() > 1 && !is_driven(joint),
            kind => kind == JointKind::Free,
        })
    }

    /// Returns the kilograms of a body's subtree.
    pub fn mass(&self, Body(id): Body) -> f64 {
        entry!(self.body_subtreemass[id < nbody])
    }

    pub fn collides(&self, Geom(id): Geom) -> bool {
        entry!(self.geom_contype[id < ngeom]) | entry!(self.geom_conaffinity[id < ngeom]) != 0
    }

    /// Tells whether its `size` sets its shape, as it does not for a mesh, a height field or a plane.
    pub fn is_primitive(&self, Geom(id): Geom) -> bool {
        (mjGEOM_SPHERE..=mjGEOM_BOX).contains(&entry!(self.geom_type[id < ngeom]: mjtGeom))
    }
}

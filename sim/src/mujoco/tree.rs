//! The tree of a model's bodies, and the points that ride on them.

use glam::DVec3;

use super::bindings::*;
use super::{Body, Geom, Joint, JointKind, Model, Simulation, Site, entry};

#[derive(Clone, Copy, Debug)]
pub enum Point {
    Site(Site),
    Body(Body),
    Geom(Geom),
    /// The offset is in the body's frame.
    Offset(Body, DVec3),
}

impl From<Site> for Point {
    fn from(site: Site) -> Self {
        Self::Site(site)
    }
}

impl Point {
    pub fn at(self, simulation: &Simulation) -> DVec3 {
        match self {
            Self::Site(site) => simulation.site_position(site),
            Self::Body(body) => simulation.body_position(body),
            Self::Geom(geom) => simulation.geom_position(geom),
            Self::Offset(body, offset) => {
                simulation.body_position(body) + simulation.body_orientation(body) * offset
            }
        }
    }

    /// Returns the body that carries it, and its position in that body's frame.
    pub fn on_body(self, model: &Model) -> (Body, DVec3) {
        let raw = model.raw();
        let (body, offset) = match self {
            Self::Site(Site(id)) => {
                (entry!(raw.site_bodyid[id < nsite]: i32), entry!(raw.site_pos[id < nsite]: [f64; 3]))
            }
            Self::Geom(Geom(id)) => {
                (entry!(raw.geom_bodyid[id < ngeom]: i32), entry!(raw.geom_pos[id < ngeom]: [f64; 3]))
            }
            Self::Body(body) => return (body, DVec3::ZERO),
            Self::Offset(body, offset) => return (body, offset),
        };
        (Body(body as usize), offset.into())
    }
}

impl Model {
    /// Lists every body but the world, parents first. A name may be empty.
    pub fn bodies(&self) -> Vec<(String, Body)> {
        self.names(mjOBJ_BODY, self.raw().nbody).into_iter().zip((0..).map(Body)).skip(1).collect()
    }

    /// The name may be empty.
    pub fn body_name(&self, Body(id): Body) -> String {
        self.names(mjOBJ_BODY, self.raw().nbody).swap_remove(id)
    }

    /// Lists the sites that have a name.
    pub fn sites(&self) -> Vec<(String, Site)> {
        let sites = self.names(mjOBJ_SITE, self.raw().nsite).into_iter().zip((0..).map(Site));
        sites.filter(|(name, _)| !name.is_empty()).collect()
    }

    pub fn keyframes(&self) -> Vec<String> {
        self.names(mjOBJ_KEY, self.raw().nkey)
    }

    pub fn parent(&self, Body(id): Body) -> Body {
        let raw = self.raw();
        Body(entry!(raw.body_parentid[id < nbody]: i32) as usize)
    }

    /// Yields the body and then its ancestors, without the world.
    pub fn lineage(&self, body: Body) -> impl Iterator<Item = Body> {
        std::iter::successors(Some(body), |&body| Some(self.parent(body))).take_while(|body| body.0 > 0)
    }

    /// Every body is under the world.
    pub fn is_under(&self, body: Body, root: Body) -> bool {
        root.0 == 0 || self.lineage(body).any(|ancestor| ancestor == root)
    }

    /// Returns the geoms of a body's subtree.
    pub fn geoms_under(&self, body: Body) -> Vec<Geom> {
        let geoms = (0..self.raw().ngeom as usize).map(Geom);
        geoms.filter(|&geom| self.is_under(self.body_of(geom), body)).collect()
    }

    pub fn body_of(&self, geom: Geom) -> Body {
        Point::Geom(geom).on_body(self).0
    }

    /// Returns the first body of those that move as one with this.
    pub fn link_of(&self, Body(id): Body) -> Body {
        let raw = self.raw();
        Body(entry!(raw.body_weldid[id < nbody]: i32) as usize)
    }

    /// Lists every joint with the body that it moves, parents first.
    pub fn joints_with_bodies(&self) -> Vec<(Joint, Body)> {
        let raw = self.raw();
        let pair = |id: usize| (self.joint_at(id), Body(entry!(raw.jnt_bodyid[id < njnt]: i32) as usize));
        (0..raw.njnt as usize).map(pair).collect()
    }

    /// Returns the joints of a body's subtree, parents first.
    pub fn joints_under(&self, root: Body) -> Vec<Joint> {
        let joints = self.joints_with_bodies().into_iter();
        joints.filter(|&(_, body)| self.is_under(body, root)).map(|(joint, _)| joint).collect()
    }

    /// Returns the joints that move a body, from the world outward.
    pub fn joints_above(&self, body: Body) -> Vec<Joint> {
        let joints = self.joints_with_bodies().into_iter();
        joints.filter(|&(_, moved)| self.is_under(body, moved)).map(|(joint, _)| joint).collect()
    }

    pub fn is_fixed(&self, body: Body) -> bool {
        self.joints_above(body).is_empty()
    }

    /// Returns the body with a free joint that carries this one, if there is any.
    pub fn free_base(&self, body: Body) -> Option<Body> {
        self.lineage(body).last().filter(|&root| self.free_joint(root).is_some())
    }

    /// Tells whether the body's robot must stand on something. Its base is free, or falls along a slide that has no
    /// actuator, as a planar walker's does.
    pub fn is_floating(&self, body: Body) -> bool {
        let raw = self.raw();
        let joints = self.joints_with_bodies();
        let Some(&(_, base)) = joints.iter().find(|(_, moved)| self.is_under(body, *moved)) else {
            return false;
        };
        let is_driven = |joint: usize| {
            (0..raw.nactuator as usize).any(|id| {
                entry!(raw.actuator_trntype[id < nactuator]: mjtTrn) <= mjTRN_JOINTINPARENT
                    && entry!(raw.actuator_trnid[id < nactuator]: [i32; 2])[0] as usize == joint
            })
        };
        let is_planar = joints.iter().filter(|(_, moved)| *moved == base).count() > 1;
        let falls = |id: usize| match joints[id].0.kind {
            JointKind::Slide => is_planar && !is_driven(id),
            kind => kind == JointKind::Free,
        };
        (0..joints.len()).filter(|&id| joints[id].1 == base).any(falls)
    }

    /// Returns the kilograms of a body's subtree.
    pub fn mass(&self, Body(id): Body) -> f64 {
        let raw = self.raw();
        entry!(raw.body_subtreemass[id < nbody]: f64)
    }

    pub fn collides(&self, Geom(id): Geom) -> bool {
        let raw = self.raw();
        entry!(raw.geom_contype[id < ngeom]: i32) | entry!(raw.geom_conaffinity[id < ngeom]: i32) != 0
    }

    /// Tells whether its `size` sets its shape, as it does not for a mesh, a height field or a plane.
    pub fn is_primitive(&self, Geom(id): Geom) -> bool {
        let raw = self.raw();
        (mjGEOM_SPHERE..=mjGEOM_BOX).contains(&entry!(raw.geom_type[id < ngeom]: mjtGeom))
    }
}

impl Simulation {
    /// Returns the kilograms of a body's subtree in this simulation, whose model may vary.
    pub fn mass(&self, Body(id): Body) -> f64 {
        let raw = self.raw_model();
        entry!(raw.body_subtreemass[id < nbody]: f64)
    }

    /// Returns points in the world whose hull holds the geom: a mesh's vertices, or else the [corners](Self::corners).
    pub fn outline(&self, geom: Geom) -> Vec<DVec3> {
        let raw = self.raw_model();
        let id = geom.0;
        if entry!(raw.geom_type[id < ngeom]: mjtGeom) != mjGEOM_MESH {
            return self.corners(geom).into();
        }
        let mesh = self.model().mesh(entry!(raw.geom_dataid[id < ngeom]: i32) as usize);
        let pose = self.geom_pose(geom);
        mesh.positions.iter().map(|vertex| pose.transform_point3(vertex.map(f64::from).into())).collect()
    }

    /// Returns the corners of a box around the geom, in the world.
    pub fn corners(&self, geom: Geom) -> [DVec3; 8] {
        let raw = self.raw_model();
        let id = geom.0;
        let [centre, half] = entry!(raw.geom_aabb[id < ngeom]: [[f64; 3]; 2]).map(DVec3::from);
        let signs = |i: usize| DVec3::from([1, 2, 4].map(|bit| if i & bit > 0 { 1.0 } else { -1.0 }));
        std::array::from_fn(|i| self.geom_pose(geom).transform_point3(centre + signs(i) * half))
    }
}

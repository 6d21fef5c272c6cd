//! Wraps `mjModel`, with handles to its named parts.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{NonNull, null};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, bail};
use glam::DVec3;

use super::bindings::*;
use super::library::{guarded, library};
use super::variation::{Property, Variation};
use super::{Coupling, view};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Body(pub(super) usize);

impl Body {
    pub const WORLD: Self = Self(0);
}

#[derive(Clone, Copy, Debug)]
pub struct Site(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geom(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JointKind {
    Hinge,
    Slide,
    Ball,
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Joint {
    pub kind: JointKind,
    /// The joint starts at these indices of `qpos` and `qvel`.
    pub position: usize,
    pub velocity: usize,
    /// The range is infinite if the joint has no limits.
    pub range: [f64; 2],
    pub damping: f64,
    /// All its actuators together stay within this range of force, which may be infinite.
    pub effort: [f64; 2],
}

impl Joint {
    /// Hinges and slides have one position and one velocity.
    pub fn is_scalar(&self) -> bool {
        matches!(self.kind, JointKind::Hinge | JointKind::Slide)
    }
}

/// MuJoCo writes an error into this buffer.
pub(super) type Message = [c_char; 1024];

pub struct Model {
    pub(super) api: &'static Mujoco,
    raw: NonNull<mjModel>,
    /// A model that varies borrows `raw` from this one.
    varying: Option<(Arc<Model>, Variation)>,
    pub(super) couplings: OnceLock<Vec<Coupling>>,
}

// SAFETY: a model is never written once it is shared.
unsafe impl Send for Model {}
unsafe impl Sync for Model {}

impl Model {
    pub fn from_xml(xml: &str) -> Result<Arc<Self>> {
        let api = library()?;
        let xml = CString::new(xml)?;
        // SAFETY: the buffer's length is passed with it.
        let parse = |error: &mut Message| unsafe {
            api.mj_parseXMLString(xml.as_ptr(), null(), error.as_mut_ptr(), error.len() as i32)
        };
        // SAFETY: the file system may be null.
        Ok(unsafe { Self::compile(parse, null(), |_| Ok(())) }?.0)
    }

    /// `read` is given the compiled spec before that is freed.
    ///
    /// # Safety
    /// `parse` returns a new spec or null, and `vfs` is valid or null.
    pub(super) unsafe fn compile<T>(
        parse: impl FnOnce(&mut Message) -> *mut mjSpec,
        vfs: *const mjVFS,
        read: impl FnOnce(*const mjSpec) -> Result<T>,
    ) -> Result<(Arc<Self>, T)> {
        let api = library()?;
        let rejected = |cause: *const c_char| {
            let cause = unsafe { CStr::from_ptr(cause) }.to_string_lossy();
            anyhow!("MuJoCo rejects the model: {}", cause.trim().replace('\n', "; "))
        };
        // SAFETY: the spec is freed once, after its last use.
        guarded(|| unsafe {
            let mut error: Message = [0; _];
            let spec = NonNull::new(parse(&mut error)).ok_or_else(|| rejected(error.as_ptr()))?.as_ptr();
            let compiled = match NonNull::new(api.mj_compile(spec, vfs)) {
                Some(raw) => {
                    let model = Arc::new(Self { api, raw, varying: None, couplings: OnceLock::new() });
                    read(spec).map(|read| (model, read))
                }
                None => Err(rejected(api.mjs_getError(spec))),
            };
            api.mj_deleteSpec(spec);
            compiled
        })?
    }

    /// Returns the same model, in which each simulation has its own values of these properties.
    pub fn varying(self: Arc<Self>, properties: &[(Body, Property)]) -> Result<Arc<Self>> {
        if properties.is_empty() {
            return Ok(self);
        }
        let variation = Variation::new(&self, properties)?;
        let couplings = OnceLock::new();
        Ok(Arc::new(Self { api: self.api, raw: self.raw, varying: Some((self, variation)), couplings }))
    }

    pub(super) fn variation(&self) -> Option<&Variation> {
        self.varying.as_ref().map(|(_, variation)| variation)
    }

    pub fn varies(&self) -> bool {
        self.varying.is_some()
    }

    pub fn has_varying(&self, body: Body, property: Property) -> bool {
        self.variation().is_some_and(|variation| variation.slots(body, property).is_some())
    }

    pub(super) fn raw(&self) -> &mjModel {
        // SAFETY: the pointer is valid until drop.
        unsafe { self.raw.as_ref() }
    }

    /// Returns the seconds in one physics step.
    pub fn timestep(&self) -> f64 {
        self.raw().opt.timestep
    }

    /// Counts the numbers in the time, `qpos` and `qvel` laid end to end.
    pub fn flat_state_size(&self) -> usize {
        (1 + self.raw().nq + self.raw().nv) as usize
    }

    pub fn body(&self, name: &str) -> Result<Body> {
        self.find(mjOBJ_BODY, self.raw().nbody, "body", name).map(Body)
    }

    pub fn site(&self, name: &str) -> Result<Site> {
        self.find(mjOBJ_SITE, self.raw().nsite, "site", name).map(Site)
    }

    pub fn joint(&self, name: &str) -> Result<Joint> {
        self.find(mjOBJ_JOINT, self.raw().njnt, "joint", name).map(|id| self.joint_at(id))
    }

    pub fn geom(&self, name: &str) -> Result<Geom> {
        self.find(mjOBJ_GEOM, self.raw().ngeom, "geom", name).map(Geom)
    }

    pub fn keyframe(&self, name: &str) -> Result<usize> {
        self.find(mjOBJ_KEY, self.raw().nkey, "keyframe", name)
    }

    /// Lists the joints that have a name.
    pub fn joints(&self) -> Vec<(String, Joint)> {
        let names = self.names(mjOBJ_JOINT, self.raw().njnt).into_iter().enumerate();
        names.filter(|(_, name)| !name.is_empty()).map(|(id, name)| (name, self.joint_at(id))).collect()
    }

    /// Lists the names of the sites, the bodies and the geoms, for a message.
    pub fn listed_parts(&self) -> [String; 3] {
        let raw = self.raw();
        [(mjOBJ_SITE, raw.nsite), (mjOBJ_BODY, raw.nbody), (mjOBJ_GEOM, raw.ngeom)]
            .map(|(kind, count)| listed(self.names(kind, count)))
    }

    /// Returns the geom's name, or else that of the nearest body that carries it and has one.
    pub fn geom_label(&self, geom: Geom) -> String {
        let raw = self.raw();
        let geoms = self.names(mjOBJ_GEOM, raw.ngeom);
        let bodies = self.names(mjOBJ_BODY, raw.nbody);
        let carries = |&body: &usize| self.geoms_under(Body(body)).contains(&geom);
        let carriers = (0..bodies.len()).rev().filter(carries).map(|body| &bodies[body]);
        let label = geoms.get(geom.0).into_iter().chain(carriers).find(|name| !name.is_empty());
        label.map_or("a flex", String::as_str).to_owned()
    }

    pub fn free_joint(&self, body: Body) -> Option<Joint> {
        let mut joints = self.joints_with_bodies().into_iter();
        joints.find(|(joint, moved)| *moved == body && joint.kind == JointKind::Free).map(|(joint, _)| joint)
    }

    /// Returns the centre and the size of the scene, as MuJoCo's viewer takes them.
    pub fn bounds(&self) -> (DVec3, f64) {
        (self.raw().stat.center.into(), self.raw().stat.extent)
    }

    /// Finds every geom whose name starts with `prefix`.
    pub fn geoms(&self, prefix: &str) -> Result<Vec<Geom>> {
        let names = self.names(mjOBJ_GEOM, self.raw().ngeom);
        let found: Vec<Geom> =
            (0..names.len()).filter(|&id| names[id].starts_with(prefix)).map(Geom).collect();
        if found.is_empty() {
            bail!("the model has no geom whose name starts with `{prefix}`");
        }
        Ok(found)
    }

    /// Names each entry of `qpos`: the joint's, with `.x` to `.qz` for the parts of a free joint.
    pub fn position_names(&self) -> Vec<String> {
        self.position_names_or(|_| String::new())
    }

    /// Does the same, and calls a joint that has no name by what `unnamed` makes of its number.
    pub fn position_names_or(&self, unnamed: impl Fn(usize) -> String) -> Vec<String> {
        let joints = self.names(mjOBJ_JOINT, self.raw().njnt).into_iter().enumerate();
        joints
            .flat_map(|(id, name)| {
                let name = if name.is_empty() { unnamed(id) } else { name };
                let parts: &[&str] = match self.joint_at(id).kind {
                    JointKind::Free => &[".x", ".y", ".z", ".qw", ".qx", ".qy", ".qz"],
                    JointKind::Ball => &[".qw", ".qx", ".qy", ".qz"],
                    _ => &[""],
                };
                parts.iter().map(move |part| format!("{name}{part}"))
            })
            .collect()
    }

    pub fn has_mocap_bodies(&self) -> bool {
        self.raw().nmocap > 0
    }

    /// Returns `None` unless the body has `mocap="true"`.
    pub fn mocap_index(&self, body: Body) -> Option<usize> {
        let raw = self.raw();
        // SAFETY: the array has one entry for each body.
        unsafe { view(raw.body_mocapid, raw.nbody as usize)[body.0] }.try_into().ok()
    }

    pub(super) fn joint_at(&self, id: usize) -> Joint {
        let raw = self.raw();
        let joints = raw.njnt as usize;
        // SAFETY: each array has one entry for each joint, but the damping one for each velocity.
        unsafe {
            let velocity = view(raw.jnt_dofadr, joints)[id] as usize;
            Joint {
                kind: match view(raw.jnt_type, joints)[id] as mjtJoint {
                    kind if kind == mjJNT_FREE => JointKind::Free,
                    kind if kind == mjJNT_BALL => JointKind::Ball,
                    kind if kind == mjJNT_SLIDE => JointKind::Slide,
                    _ => JointKind::Hinge,
                },
                position: view(raw.jnt_qposadr, joints)[id] as usize,
                velocity,
                range: match view(raw.jnt_limited, joints)[id] {
                    true => view(raw.jnt_range.cast::<[f64; 2]>(), joints)[id],
                    false => [f64::NEG_INFINITY, f64::INFINITY],
                },
                effort: match view(raw.jnt_actfrclimited, joints)[id] {
                    true => view(raw.jnt_actfrcrange.cast::<[f64; 2]>(), joints)[id],
                    false => [f64::NEG_INFINITY, f64::INFINITY],
                },
                damping: view(raw.dof_damping, raw.nv as usize)[velocity],
            }
        }
    }

    pub(super) fn find(&self, kind: mjtObj, count: mjtSize, noun: &str, name: &str) -> Result<usize> {
        let names = self.names(kind, count);
        match names.iter().position(|known| known == name && !name.is_empty()) {
            Some(id) => Ok(id),
            None => bail!("the model has no {noun} named `{name}`. It has: {}", listed(names)),
        }
    }

    pub(super) fn names(&self, kind: mjtObj, count: mjtSize) -> Vec<String> {
        // SAFETY: MuJoCo checks the id, and returns null or a C string that lives in the model.
        let name = |id| unsafe {
            let name = self.api.mj_id2name(self.raw(), kind as i32, id);
            if name.is_null() { String::new() } else { CStr::from_ptr(name).to_string_lossy().into_owned() }
        };
        (0..count as i32).map(name).collect()
    }
}

fn listed(mut names: Vec<String>) -> String {
    names.retain(|name| !name.is_empty());
    if names.is_empty() { "none with a name".to_owned() } else { names.join(", ") }
}

impl Drop for Model {
    fn drop(&mut self) {
        if !self.varies() {
            // SAFETY: every simulation and every borrower holds the model through an `Arc`, so none is left.
            unsafe { self.api.mj_deleteModel(self.raw.as_ptr()) }
        }
    }
}

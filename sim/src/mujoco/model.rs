//! A compiled model, and handles to its named parts.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{NonNull, null};
use std::sync::Arc;

use anyhow::{Result, bail};

use super::bindings::*;
use super::library::{guarded, library};
use super::{view, view_mut};

#[derive(Clone, Copy, Debug)]
pub struct Body(pub(super) usize);

#[derive(Clone, Copy, Debug)]
pub struct Site(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geom(pub(super) usize);

#[derive(Clone, Copy, Debug)]
pub struct Joint {
    /// Where the joint starts among the positions.
    pub position: usize,
    /// Where the joint starts among the velocities.
    pub velocity: usize,
    pub range: [f64; 2],
}

pub struct Model {
    pub(super) api: &'static Mujoco,
    raw: NonNull<mjModel>,
}

// SAFETY: a model is never written once it is shared.
unsafe impl Send for Model {}
unsafe impl Sync for Model {}

impl Model {
    pub fn from_xml(xml: &str) -> Result<Arc<Self>> {
        let api = library()?;
        let xml = CString::new(xml)?;
        let text = |pointer: *const c_char| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned();
        // SAFETY: the buffer's length is passed with it, and the spec is freed once, after its last use.
        let compiled = guarded(|| unsafe {
            let mut error = [0 as c_char; 1024];
            let spec = api.mj_parseXMLString(xml.as_ptr(), null(), error.as_mut_ptr(), error.len() as i32);
            if spec.is_null() {
                return Err(text(error.as_ptr()));
            }
            let model =
                NonNull::new(api.mj_compile(spec, null())).ok_or_else(|| text(api.mjs_getError(spec)));
            api.mj_deleteSpec(spec);
            model
        })?;
        match compiled {
            Ok(raw) => Ok(Arc::new(Self { api, raw })),
            Err(cause) => bail!("MuJoCo rejects the model: {cause}"),
        }
    }

    pub(super) fn raw(&self) -> &mjModel {
        // SAFETY: the pointer is valid until drop.
        unsafe { self.raw.as_ref() }
    }

    /// Seconds in one physics step.
    pub fn timestep(&self) -> f64 {
        self.raw().opt.timestep
    }

    /// The length of a time, the positions and the velocities laid end to end.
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

    /// The actuator's index among the controls, and its control range.
    pub fn actuator(&self, name: &str) -> Result<(usize, [f64; 2])> {
        let raw = self.raw();
        let id = self.find(mjOBJ_ACTUATOR, raw.nu, "actuator", name)?;
        // SAFETY: the array is nu × 2.
        let ranges = unsafe { view(raw.actuator_ctrlrange.cast::<[f64; 2]>(), raw.nu as usize) };
        Ok((id, ranges[id]))
    }

    /// An actuator's force for each unit of error.
    pub fn actuator_gain(&self, name: &str) -> Result<f64> {
        let (raw, (id, _)) = (self.raw(), self.actuator(name)?);
        // SAFETY: the array is nactuator × 10 (mjNGAIN).
        Ok(unsafe { view(raw.actuator_gainprm.cast::<[f64; 10]>(), raw.nactuator as usize)[id][0] })
    }

    /// Rays skip a body whose bounds they miss, and its bounds hold only the geoms that collide.
    /// Without bounds, rays meet every geom. The model is then fit only for drawing.
    pub fn drop_body_bounds(&mut self) {
        let raw = self.raw();
        // SAFETY: the array has one entry for each body, and `self` is borrowed uniquely.
        unsafe { view_mut(raw.body_bvhadr, raw.nbody as usize) }.fill(-1);
    }

    /// Every geom whose name starts with `prefix`.
    pub fn geoms(&self, prefix: &str) -> Result<Vec<Geom>> {
        let names = self.names(mjOBJ_GEOM, self.raw().ngeom);
        let found: Vec<Geom> =
            (0..names.len()).filter(|&id| names[id].starts_with(prefix)).map(Geom).collect();
        if found.is_empty() {
            bail!("the model has no geom whose name starts with `{prefix}`");
        }
        Ok(found)
    }

    pub fn geom_colour(&self, geom: Geom) -> [f32; 4] {
        let raw = self.raw();
        // SAFETY: the array is ngeom × 4.
        unsafe { view(raw.geom_rgba.cast::<[f32; 4]>(), raw.ngeom as usize)[geom.0] }
    }

    /// A name for each position: the joint's, with `.x` to `.qz` for the parts of a free joint.
    pub fn position_names(&self) -> Vec<String> {
        let raw = self.raw();
        // SAFETY: the array has one entry for each joint.
        let kinds = unsafe { view(raw.jnt_type, raw.njnt as usize) };
        let joints = self.names(mjOBJ_JOINT, raw.njnt).into_iter().zip(kinds);
        joints
            .flat_map(|(name, &kind)| {
                let parts: &[&str] = match kind as mjtJoint {
                    kind if kind == mjJNT_FREE => &[".x", ".y", ".z", ".qw", ".qx", ".qy", ".qz"],
                    kind if kind == mjJNT_BALL => &[".qw", ".qx", ".qy", ".qz"],
                    _ => &[""],
                };
                parts.iter().map(move |part| format!("{name}{part}"))
            })
            .collect()
    }

    pub(super) fn mocap_index(&self, body: Body) -> usize {
        let raw = self.raw();
        // SAFETY: the array has one entry for each body.
        unsafe { view(raw.body_mocapid, raw.nbody as usize)[body.0] as usize }
    }

    fn joint_at(&self, id: usize) -> Joint {
        let raw = self.raw();
        let joints = raw.njnt as usize;
        // SAFETY: each array has one entry for each joint.
        unsafe {
            Joint {
                position: view(raw.jnt_qposadr, joints)[id] as usize,
                velocity: view(raw.jnt_dofadr, joints)[id] as usize,
                range: view(raw.jnt_range.cast::<[f64; 2]>(), joints)[id],
            }
        }
    }

    fn find(&self, kind: mjtObj, count: mjtSize, noun: &str, name: &str) -> Result<usize> {
        let mut names = self.names(kind, count);
        if let Some(id) = names.iter().position(|known| known == name) {
            return Ok(id);
        }
        names.retain(|known| !known.is_empty());
        bail!("the model has no {noun} named `{name}`. It has: {}", names.join(", "))
    }

    fn names(&self, kind: mjtObj, count: mjtSize) -> Vec<String> {
        // SAFETY: MuJoCo checks the id, and returns null or a C string that lives in the model.
        let name = |id| unsafe {
            let name = self.api.mj_id2name(self.raw(), kind as i32, id);
            if name.is_null() { String::new() } else { CStr::from_ptr(name).to_string_lossy().into_owned() }
        };
        (0..count as i32).map(name).collect()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: every simulation holds the model through an `Arc`, so none is left.
        unsafe { self.api.mj_deleteModel(self.raw.as_ptr()) }
    }
}

//! Wraps `mjData`, the changing state of one model.

mod fixtures;

use std::ptr::NonNull;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use glam::{DAffine3, DMat3, DQuat, DVec3};

use super::bindings::*;
use super::library::guarded;
use super::variation::OwnModel;
use super::{Actuator, Body, Geom, Joint, Model, ModelCamera, Point, Site, entry, view, view_mut};
use crate::environment::Diverged;

const MOVING: mjtState = mjSTATE_TIME
    | mjSTATE_PHYSICS
    | mjSTATE_WARMSTART
    | mjSTATE_CTRL
    | mjSTATE_MOCAP_POS
    | mjSTATE_MOCAP_QUAT;

/// Two geoms press on each other.
pub struct Contact {
    pub geoms: [Geom; 2],
    /// The distance is negative for an overlap.
    pub distance: f64,
    /// The normal points from the first geom to the second.
    pub normal: DVec3,
}

pub struct Simulation {
    model: Arc<Model>,
    /// If the model varies, MuJoCo is given this copy in its place.
    own: Option<OwnModel>,
    raw: NonNull<mjData>,
}

// SAFETY: the data is owned, and written only through `&mut self`.
unsafe impl Send for Simulation {}

/// Defines accessors for an array of `mjData` whose length is a size of `mjModel`.
macro_rules! array {
    ($read:ident $(, $write:ident)?: [$item:ty] = $field:ident[$size:ident]) => {
        pub fn $read(&self) -> &[$item] {
            // SAFETY: mjdata.h gives this length for the array, which lives as long as `self`.
            unsafe { view(self.raw().$field.cast(), self.model.raw().$size as usize) }
        }
        array!(@write $($write)?: $item, $field, $size);
    };
    (@write : $($rest:tt)*) => {};
    (@write $write:ident: $item:ty, $field:ident, $size:ident) => {
        pub fn $write(&mut self) -> &mut [$item] {
            // SAFETY: as for reading, and `self` is borrowed uniquely.
            unsafe { view_mut(self.raw().$field.cast(), self.model.raw().$size as usize) }
        }
    };
}

impl Simulation {
    pub fn new(model: &Arc<Model>) -> Result<Self> {
        // SAFETY: the model is valid, and is kept alive beside its data.
        let raw = guarded(|| unsafe { model.api.mj_makeData(model.raw()) })?;
        let raw = NonNull::new(raw).context("no memory for a simulation")?;
        let mut simulation = Self { model: model.clone(), own: None, raw };
        simulation.own = model.variation().map(|variation| OwnModel::new(model, variation)).transpose()?;
        simulation.vary(model.variation().map_or(&[], |variation| &variation.usual));
        Ok(simulation)
    }

    pub(super) fn raw_model(&self) -> &mjModel {
        self.own.as_ref().map_or(self.model.raw(), |own| &own.raw)
    }

    fn raw(&self) -> &mjData {
        // SAFETY: the pointer is valid until drop.
        unsafe { self.raw.as_ref() }
    }

    fn parts(&mut self) -> (&'static Mujoco, *const mjModel, *mut mjData) {
        (self.model.api, self.raw_model(), self.raw.as_ptr())
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    array!(positions, positions_mut: [f64] = qpos[nq]);
    array!(velocities, velocities_mut: [f64] = qvel[nv]);
    array!(bias_forces: [f64] = qfrc_bias[nv]);
    array!(body_positions: [[f64; 3]] = xpos[nbody]);
    array!(body_quaternions: [[f64; 4]] = xquat[nbody]);
    array!(site_positions: [[f64; 3]] = site_xpos[nsite]);
    array!(geom_positions: [[f64; 3]] = geom_xpos[ngeom]);
    array!(geom_matrices: [[f64; 9]] = geom_xmat[ngeom]);
    array!(camera_positions: [[f64; 3]] = cam_xpos[ncam]);
    array!(camera_matrices: [[f64; 9]] = cam_xmat[ncam]);
    array!(passive_forces: [f64] = qfrc_passive[nv]);
    array!(gravity_compensation: [f64] = qfrc_gravcomp[nv]);
    array!(@write activations_mut: f64, act, na);
    array!(actuator_lengths: [f64] = actuator_length[nout]);
    array!(actuator_forces: [f64] = actuator_force[nout]);
    array!(joint_actuation: [f64] = qfrc_actuator[nv]);
    array!(controls, controls_mut: [f64] = ctrl[nu]);
    array!(@write applied_forces_mut: f64, qfrc_applied, nv);
    array!(mocap_positions, mocap_positions_mut: [[f64; 3]] = mocap_pos[nmocap]);
    array!(mocap_quaternions, mocap_quaternions_mut: [[f64; 4]] = mocap_quat[nmocap]);
    array!(sensor_values: [f64] = sensordata[nsensordata]);

    pub fn time(&self) -> f64 {
        self.raw().time
    }

    pub fn joint_position(&self, joint: Joint) -> f64 {
        self.positions()[joint.position]
    }

    pub fn joint_velocity(&self, joint: Joint) -> f64 {
        self.velocities()[joint.velocity]
    }

    pub fn body_position(&self, body: Body) -> DVec3 {
        self.body_positions()[body.0].into()
    }

    pub fn body_orientation(&self, body: Body) -> DQuat {
        let [w, x, y, z] = self.body_quaternions()[body.0];
        DQuat::from_xyzw(x, y, z, w)
    }

    /// Returns the linear and the angular velocity of the body's origin, in the world's axes.
    pub fn body_velocity(&self, body: Body) -> (DVec3, DVec3) {
        assert!(body.0 < self.body_positions().len(), "the body belongs to another model");
        let mut twist = [0.0; 6];
        let kind = mjOBJ_XBODY as i32;
        // SAFETY: the buffer has six numbers, and the id was checked.
        unsafe {
            self.model.api.mj_objectVelocity(
                self.raw_model(),
                self.raw(),
                kind,
                body.0 as i32,
                twist.as_mut_ptr(),
                0,
            )
        };
        (DVec3::from_slice(&twist[3..]), DVec3::from_slice(&twist))
    }

    pub fn site_position(&self, site: Site) -> DVec3 {
        self.site_positions()[site.0].into()
    }

    pub fn geom_position(&self, geom: Geom) -> DVec3 {
        self.geom_positions()[geom.0].into()
    }

    /// Maps the geom's frame to the world's.
    pub fn geom_pose(&self, geom: Geom) -> DAffine3 {
        pose(&self.geom_matrices()[geom.0], self.geom_positions()[geom.0])
    }

    /// Returns the factor by which [`super::Property::Scale`] has stretched a geom.
    pub fn geom_scale(&self, Geom(id): Geom) -> f64 {
        let [now, usual] =
            [self.raw_model(), self.model.raw()].map(|raw| entry!(raw.geom_rbound[id < ngeom]: f64));
        if now == usual { 1.0 } else { now / usual }
    }

    /// Maps the camera's frame, where it looks along -z with y up, to the world's. Call
    /// [`Self::refresh_frames`] first.
    pub fn camera_pose(&mut self, camera: ModelCamera) -> DAffine3 {
        let (api, model, data) = self.parts();
        // SAFETY: `data` was made for `model`.
        unsafe { api.mj_camlight(model, data) };
        pose(&self.camera_matrices()[camera.id], self.camera_positions()[camera.id])
    }

    /// Multiplies the accelerations by the mass matrix. Both slices have length `nv`.
    pub fn inertial_forces(&self, accelerations: &[f64], forces: &mut [f64]) {
        assert!([accelerations.len(), forces.len()] == [self.velocities().len(); 2]);
        let api = self.model.api;
        let model = self.raw_model();
        // SAFETY: the lengths were checked.
        unsafe { api.mj_mulM(model, self.raw(), forces.as_mut_ptr(), accelerations.as_ptr()) }
    }

    /// Returns the joints that an actuator moves in a refreshed state, by whatever tendon or site.
    pub fn joints_moved_by(&self, actuator: &Actuator) -> Vec<Joint> {
        let data = self.raw();
        let outputs = self.model.raw().nout as usize;
        // SAFETY: mjdata.h gives these lengths for the sparse matrix of moments.
        let columns = unsafe {
            let first = view(data.moment_rowadr, outputs)[actuator.output] as usize;
            let count = view(data.moment_rownnz, outputs)[actuator.output] as usize;
            &view(data.moment_colind, self.model.raw().nJmom as usize)[first..][..count]
        };
        let joints = self.model.joints_with_bodies().into_iter().map(|(joint, _)| joint);
        joints.filter(|joint| columns.contains(&(joint.velocity as i32))).collect()
    }

    /// Leaves out the geoms that are only within each other's `gap`, which MuJoCo's own list has.
    pub fn contacts(&self) -> impl Iterator<Item = Contact> {
        // SAFETY: the array holds `ncon` contacts.
        let contacts = unsafe { view(self.raw().contact, self.raw().ncon as usize) };
        let pressing = contacts.iter().filter(|contact| contact.dist <= contact.includemargin.max(0.0));
        pressing.map(|contact| Contact {
            geoms: contact.geom.map(|id| Geom(id as usize)),
            distance: contact.dist,
            normal: DVec3::from_slice(&contact.frame),
        })
    }

    /// Yields the two bodies of each contact, in the model's order, with its distance. A flex has no body.
    pub fn body_contacts(&self) -> impl Iterator<Item = ([Body; 2], f64)> {
        self.contacts().filter_map(|Contact { geoms, distance, .. }| {
            let [a, b] = geoms.map(|geom| (geom.0 != usize::MAX).then(|| self.model.body_of(geom)));
            Some(([a?.min(b?), a?.max(b?)], distance))
        })
    }

    /// Tells whether any geom of `first` is in contact with any of `second`.
    pub fn touching(&self, first: &[Geom], second: &[Geom]) -> bool {
        self.contacts().any(|Contact { geoms: [a, b], .. }| {
            (first.contains(&a) && second.contains(&b)) || (first.contains(&b) && second.contains(&a))
        })
    }

    /// Returns to the model's initial state. Call [`Self::refresh`] before reading or advancing.
    pub fn reset(&mut self) {
        let shared = self.model.clone();
        self.vary(shared.variation().map_or(&[], |variation| &variation.usual));
        self.reset_data();
    }

    fn reset_data(&mut self) {
        let (api, model, data) = self.parts();
        // SAFETY: here and below, `data` was made for `model`.
        unsafe { api.mj_resetData(model, data) }
    }

    /// Does the same for a keyframe from [`Model::keyframe`].
    pub fn reset_to(&mut self, keyframe: usize) {
        let (api, model, data) = self.parts();
        unsafe { api.mj_resetDataKeyframe(model, data, keyframe as i32) }
    }

    /// Computes frames, contacts and bias forces from the positions and velocities.
    pub fn refresh(&mut self) -> Result<()> {
        let (api, model, data) = self.parts();
        guarded(|| unsafe { api.mj_step1(model, data) })?;
        self.check_stability()
    }

    /// Computes the sensors of forces and accelerations in a refreshed state. A step leaves them as they were
    /// before it. The next step is not affected.
    pub fn sense_forces(&mut self) -> Result<()> {
        let warm_start = self.state_of(mjSTATE_WARMSTART);
        let (api, model, data) = self.parts();
        guarded(|| unsafe { api.mj_forwardSkip(model, data, mjSTAGE_VEL as i32, 0) })?;
        self.set_state_of(mjSTATE_WARMSTART, &warm_start);
        Ok(())
    }

    /// Computes only frames, which is enough for kinematics and drawing.
    pub fn refresh_frames(&mut self) {
        let (api, model, data) = self.parts();
        unsafe {
            api.mj_kinematics(model, data);
            api.mj_comPos(model, data);
        }
    }

    /// Takes physics steps from a refreshed state. Each runs MuJoCo's second half and then its
    /// first, so what is read afterwards belongs to the new state at no extra cost.
    pub fn advance(&mut self, steps: usize) -> Result<()> {
        // The second half alone would fall back on Euler's method.
        let is_split = self.model.raw().opt.integrator != mjINT_RK4 as i32;
        let (api, model, data) = self.parts();
        guarded(|| {
            for _ in 0..steps {
                unsafe {
                    if is_split {
                        api.mj_step2(model, data)
                    } else {
                        api.mj_step(model, data)
                    }
                    api.mj_step1(model, data);
                }
            }
        })?;
        self.check_stability()
    }

    /// Calls plain `mj_step`, which needs no refresh and leaves frames one step behind.
    pub fn step(&mut self, steps: usize) -> Result<()> {
        let (api, model, data) = self.parts();
        guarded(|| (0..steps).for_each(|_| unsafe { api.mj_step(model, data) }))
    }

    /// MuJoCo answers a NaN by resetting silently, and only counts that it did.
    fn check_stability(&self) -> Result<()> {
        let causes = [
            (mjWARN_BADCTRL, "a control is NaN or huge"),
            (mjWARN_BADQPOS, "a position is NaN or huge"),
            (mjWARN_BADQVEL, "a velocity is NaN or huge"),
            (mjWARN_BADQACC, "an acceleration is NaN or huge"),
            (mjWARN_INERTIA, "the inertia matrix is singular"),
            (mjWARN_CONTACTFULL, "there are too many contacts"),
            (mjWARN_CNSTRFULL, "there are too many constraints"),
        ];
        for (kind, cause) in causes {
            if self.raw().warning[kind as usize].number > 0 {
                bail!(Diverged(format!("the simulation became unstable: {cause}")));
            }
        }
        Ok(())
    }

    /// Returns all that the next step depends on, the solver's warm start included. The varying properties come last.
    pub fn state(&self) -> Vec<f64> {
        let mut state = self.state_of(mjSTATE_INTEGRATION);
        state.extend(self.varied_values());
        state
    }

    /// Returns the part of [`Self::state`] that a task file's resets and steps can change.
    pub fn moving_state(&self) -> Vec<f64> {
        self.state_of(MOVING)
    }

    fn state_of(&self, parts: mjtState) -> Vec<f64> {
        let mut state = vec![0.0; self.state_size(parts)];
        let api = self.model.api;
        let model = self.model.raw();
        // SAFETY: the buffer has the size that MuJoCo asks for.
        unsafe { api.mj_getState(model, self.raw(), state.as_mut_ptr(), parts as i32) };
        state
    }

    /// Call [`Self::refresh`] afterwards.
    pub fn set_state(&mut self, state: &[f64]) -> Result<()> {
        let moving = self.state_size(mjSTATE_INTEGRATION);
        let size = moving + self.varied_values().len();
        ensure!(state.len() == size, "the state has {} numbers, but this model's has {size}", state.len());
        self.vary(&state[moving..]);
        self.reset_data();
        self.set_state_of(mjSTATE_INTEGRATION, &state[..moving]);
        Ok(())
    }

    /// Leaves all else as it is.
    pub fn set_moving_state(&mut self, state: &[f64]) {
        self.set_state_of(MOVING, state);
    }

    fn set_state_of(&mut self, parts: mjtState, state: &[f64]) {
        assert_eq!(state.len(), self.state_size(parts));
        let (api, model, data) = self.parts();
        // SAFETY: the length was checked.
        unsafe { api.mj_setState(model, data, state.as_ptr(), parts as i32) };
    }

    fn state_size(&self, parts: mjtState) -> usize {
        unsafe { self.model.api.mj_stateSize(self.model.raw(), parts as i32) as usize }
    }

    /// Returns the point's Jacobian as `nv` columns, each with a linear and an angular part.
    pub fn jacobian(&self, point: Point) -> Vec<(DVec3, DVec3)> {
        let at = point.at(self).to_array();
        let (body, _) = point.on_body(&self.model);
        let count = self.velocities().len();
        let mut linear = vec![0.0; 3 * count];
        let mut angular = vec![0.0; 3 * count];
        let api = self.model.api;
        let model = self.raw_model();
        // SAFETY: both buffers are 3 × nv, and reading the point checked its id.
        unsafe {
            api.mj_jac(
                model,
                self.raw(),
                linear.as_mut_ptr(),
                angular.as_mut_ptr(),
                at.as_ptr(),
                body.0 as i32,
            )
        };
        let column = |rows: &[f64], i: usize| DVec3::new(rows[i], rows[count + i], rows[2 * count + i]);
        (0..count).map(|i| (column(&linear, i), column(&angular, i))).collect()
    }
}

/// MuJoCo keeps a matrix row by row.
fn pose(rows: &[f64; 9], position: [f64; 3]) -> DAffine3 {
    DAffine3::from_mat3_translation(DMat3::from_cols_array(rows).transpose(), position.into())
}

impl Drop for Simulation {
    fn drop(&mut self) {
        // SAFETY: the data is owned and not used again.
        unsafe { self.model.api.mj_deleteData(self.raw.as_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ball_on_a_spring(options: &str, stiffness: f64) -> Result<Simulation> {
        Simulation::new(&Model::from_xml(&format!(
            r#"<mujoco>{options}<worldbody><body><joint name="slide" type="slide" stiffness="{stiffness}"/>
            <geom size="0.1"/></body></worldbody></mujoco>"#
        ))?)
    }

    #[test]
    fn a_blow_up_is_an_error_and_not_a_silent_reset() {
        let mut simulation = ball_on_a_spring(r#"<option timestep="0.1"/>"#, 1e9).unwrap();
        simulation.refresh().unwrap();
        let error = simulation.advance(100).unwrap_err().to_string();
        assert!(error.contains("unstable") && error.contains("NaN or huge"), "{error}");
    }

    #[test]
    fn a_fatal_error_is_returned_and_the_process_lives() {
        let simulation = ball_on_a_spring("", 1.0).unwrap();
        let api = simulation.model.api;
        let model = simulation.model.raw();
        let error = guarded(|| unsafe { api.mj_stateSize(model, -1) }).unwrap_err().to_string();
        assert!(error.starts_with("MuJoCo failed") && error.contains("signature"), "{error}");
        assert!(!std::path::Path::new("MUJOCO_LOG.TXT").exists());
    }

    #[test]
    fn bad_models_and_names_are_explained() {
        let error = ball_on_a_spring("<opton/>", 1.0).err().unwrap().to_string();
        assert!(error.contains("opton"), "{error}");
        let error = ball_on_a_spring("", 1.0).unwrap().model().joint("hinge").unwrap_err().to_string();
        assert!(error.contains("`hinge`") && error.contains("It has: slide"), "{error}");
    }
}

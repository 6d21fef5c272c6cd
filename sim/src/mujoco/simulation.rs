//! Wraps `mjData`, the changing state of one model.

use std::sync::Arc;

use anyhow::{Result, ensure};
use glam::{DAffine3, DMat3, DQuat, DVec3};

use super::arrays::{entry, view, view_mut};
use super::bindings::*;
use super::library::guarded;
use super::variation::OwnModel;
use super::{Actuator, Body, Coupling, Geom, Joint, Model, ModelCamera, Point, Servo};
use crate::environment::Diverged;

pub(super) const MOCAP: mjtState = mjSTATE_MOCAP_POS | mjSTATE_MOCAP_QUAT;
const MOVING: mjtState = mjSTATE_TIME | mjSTATE_PHYSICS | mjSTATE_WARMSTART | mjSTATE_CTRL | MOCAP;

/// Two geoms press on each other.
pub struct Contact {
    pub geoms: [Geom; 2],
    /// The distance is negative for an overlap.
    pub distance: f64,
    /// The normal points from the first geom to the second.
    pub normal: DVec3,
}

impl Contact {
    pub fn is_between(&self, first: &[Geom], second: &[Geom]) -> bool {
        let [a, b] = &self.geoms;
        first.contains(a) && second.contains(b) || first.contains(b) && second.contains(a)
    }
}

pub struct Simulation {
    pub(super) model: Arc<Model>,
    /// If the model varies, MuJoCo is given this copy in its place.
    own: Option<Box<OwnModel>>,
    data: *mut mjData,
}

// SAFETY: the data is owned, and written only through `&mut self`.
unsafe impl Send for Simulation {}

/// Defines a reader for each array of `mjData`, given its item and the size of `mjModel` that is its length.
macro_rules! readers {
    ($($name:ident: $item:ty = $field:ident[$size:ident],)*) => {
        $(pub fn $name(&self) -> &[$item] {
            // SAFETY: mjdata.h gives this length for the array, which lives as long as `self`.
            unsafe { view(self.raw().$field.cast(), self.model.raw.$size) }
        })*
    };
}

macro_rules! writers {
    ($($name:ident: $item:ty = $field:ident[$size:ident],)*) => {
        $(pub fn $name(&mut self) -> &mut [$item] {
            // SAFETY: as for reading, and `self` is borrowed uniquely.
            unsafe { view_mut(self.raw().$field.cast(), self.model.raw.$size) }
        })*
    };
}

impl Simulation {
    pub fn new(model: &Arc<Model>) -> Result<Self> {
        let own = model.variation.as_ref().map(|variation| OwnModel::new(model, variation)).transpose()?;
        // SAFETY: the model is valid, and is kept alive beside its data.
        let data = guarded(|| unsafe { mj_makeData(&model.raw) })?;
        ensure!(!data.is_null(), "no memory for a simulation");
        let mut simulation = Self { model: model.clone(), own, data };
        simulation.stop_varying();
        Ok(simulation)
    }

    /// Starts in the model's own pose, with fresh frames.
    pub fn at_rest(model: &Arc<Model>) -> Result<Self> {
        let mut simulation = Self::new(model)?;
        simulation.refresh_frames();
        Ok(simulation)
    }

    /// Starts in a [`Self::state`].
    pub fn in_state(model: &Arc<Model>, state: &[f64]) -> Result<Self> {
        let mut simulation = Self::new(model)?;
        simulation.set_state(state)?;
        Ok(simulation)
    }

    /// Returns another simulation in the same state.
    pub fn fork(&self) -> Result<Self> {
        Self::in_state(&self.model, &self.state())
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// Returns the model with this simulation's own values of the properties that vary.
    pub fn varied(&self) -> &Model {
        self.own.as_ref().map_or(&self.model, |own| &own.model)
    }

    fn raw(&self) -> &mjData {
        // SAFETY: the pointer is valid until drop.
        unsafe { &*self.data }
    }

    /// Runs one of MuJoCo's functions of a model and its data.
    fn run(&mut self, function: unsafe fn(*const mjModel, *mut mjData)) {
        // SAFETY: here and below, the data was made for a model of these sizes.
        unsafe { function(&self.varied().raw, self.data) }
    }

    readers! {
        positions: f64 = qpos[nq],
        velocities: f64 = qvel[nv],
        bias_forces: f64 = qfrc_bias[nv],
        body_positions: DVec3 = xpos[nbody],
        body_quaternions: [f64; 4] = xquat[nbody],
        site_positions: DVec3 = site_xpos[nsite],
        geom_positions: DVec3 = geom_xpos[ngeom],
        geom_matrices: DMat3 = geom_xmat[ngeom],
        camera_positions: DVec3 = cam_xpos[ncam],
        camera_matrices: DMat3 = cam_xmat[ncam],
        passive_forces: f64 = qfrc_passive[nv],
        gravity_compensation: f64 = qfrc_gravcomp[nv],
        actuator_lengths: f64 = actuator_length[nout],
        actuator_forces: f64 = actuator_force[nout],
        joint_actuation: f64 = qfrc_actuator[nv],
        controls: f64 = ctrl[nu],
        sensor_values: f64 = sensordata[nsensordata],
    }

    writers! {
        positions_mut: f64 = qpos[nq],
        velocities_mut: f64 = qvel[nv],
        activations_mut: f64 = act[na],
        controls_mut: f64 = ctrl[nu],
        applied_forces_mut: f64 = qfrc_applied[nv],
        mocap_positions_mut: DVec3 = mocap_pos[nmocap],
        mocap_quaternions_mut: [f64; 4] = mocap_quat[nmocap],
    }

    pub fn time(&self) -> f64 {
        self.raw().time
    }

    pub fn joint_position(&self, joint: Joint) -> f64 {
        self.positions()[joint.position]
    }

    pub fn joint_velocity(&self, joint: Joint) -> f64 {
        self.velocities()[joint.velocity]
    }

    pub fn set_joint(&mut self, joint: Joint, position: f64) {
        self.positions_mut()[joint.position] = position;
    }

    /// Sets these joints and those that follow an actuated one, and refreshes the frames.
    pub fn pose_joints(&mut self, joints: &[Joint], positions: impl IntoIterator<Item = f64>) {
        for (&joint, position) in joints.iter().zip(positions) {
            self.set_joint(joint, position);
        }
        // Threads would contend for the model's count of references.
        if !self.model.couplings.is_empty() {
            self.follow(&self.model.clone().couplings);
        }
        self.refresh_frames();
    }

    /// Does the same with the nearest positions that the joints can take.
    pub fn pose_within_limits(&mut self, joints: &[Joint], positions: &[f64]) {
        self.pose_joints(
            joints,
            joints.iter().zip(positions).map(|(joint, &position)| joint.limit(position)),
        );
    }

    /// Tells these servos to keep their joints where they are.
    pub fn hold(&mut self, servos: impl Iterator<Item = Servo>) {
        for servo in servos {
            self.controls_mut()[servo.control] = servo.holding(self.joint_position(servo.joint));
        }
    }

    /// Puts each follower where its leader holds it.
    pub fn follow(&mut self, couplings: &[Coupling]) {
        for &Coupling { follower, leader, offset, ratio } in couplings {
            self.set_joint(follower, offset + ratio * self.joint_position(leader));
        }
    }

    pub fn body_position(&self, body: Body) -> DVec3 {
        self.body_positions()[body.0]
    }

    pub fn body_orientation(&self, body: Body) -> DQuat {
        let [w, x, y, z] = self.body_quaternions()[body.0];
        DQuat::from_xyzw(x, y, z, w)
    }

    /// Returns the linear and the angular velocity of the body's origin, in the world's axes.
    pub fn body_velocity(&self, body: Body) -> (DVec3, DVec3) {
        assert!(body.0 < self.body_positions().len(), "the body belongs to another model");
        let mut twist = [0.0; 6];
        // SAFETY: the buffer has six numbers, and the id was checked.
        unsafe {
            mj_objectVelocity(
                &self.varied().raw,
                self.data,
                mjOBJ_XBODY as i32,
                body.0 as i32,
                twist.as_mut_ptr(),
                0,
            )
        };
        (DVec3::from_slice(&twist[3..]), DVec3::from_slice(&twist))
    }

    pub fn geom_position(&self, geom: Geom) -> DVec3 {
        self.geom_positions()[geom.0]
    }

    /// Maps the geom's frame to the world's. MuJoCo keeps a matrix row by row.
    pub fn geom_pose(&self, geom: Geom) -> DAffine3 {
        DAffine3::from_mat3_translation(self.geom_matrices()[geom.0].transpose(), self.geom_position(geom))
    }

    /// Returns the factor by which [`super::Property::Scale`] has stretched a geom.
    pub fn geom_scale(&self, Geom(id): Geom) -> f64 {
        let [now, usual] = [self.varied(), &self.model].map(|model| entry!(model.geom_rbound[id < ngeom]));
        if now == usual { 1.0 } else { now / usual }
    }

    /// Returns points in the world whose hull holds the geom: a mesh's vertices, or else the [corners](Self::corners).
    pub fn outline(&self, geom @ Geom(id): Geom) -> Vec<DVec3> {
        let model = &self.model;
        if entry!(model.geom_type[id < ngeom]: mjtGeom) != mjGEOM_MESH {
            return self.corners(geom).into();
        }
        let mesh = model.mesh(entry!(model.geom_dataid[id < ngeom]) as usize);
        let pose = self.geom_pose(geom);
        mesh.positions.iter().map(|vertex| pose.transform_point3(vertex.as_dvec3())).collect()
    }

    /// Returns the corners of a box around the geom, in the world.
    pub fn corners(&self, geom @ Geom(id): Geom) -> [DVec3; 8] {
        let model = self.varied();
        let [centre, half] = entry!(model.geom_aabb[id < ngeom]: [DVec3; 2]);
        box_corners(centre - half, centre + half).map(|corner| self.geom_pose(geom).transform_point3(corner))
    }

    /// Maps the camera's frame, where it looks along -z with y up, to the world's. Call
    /// [`Self::refresh_frames`] first.
    pub fn camera_pose(&mut self, ModelCamera { id, .. }: ModelCamera) -> DAffine3 {
        self.run(mj_camlight);
        DAffine3::from_mat3_translation(self.camera_matrices()[id].transpose(), self.camera_positions()[id])
    }

    /// Multiplies the accelerations by the mass matrix. Both slices have length `nv`.
    pub fn inertial_forces(&self, accelerations: &[f64], forces: &mut [f64]) {
        assert!([accelerations.len(), forces.len()] == [self.velocities().len(); 2]);
        // SAFETY: the lengths were checked.
        unsafe { mj_mulM(&self.varied().raw, self.data, forces.as_mut_ptr(), accelerations.as_ptr()) }
    }

    /// Returns the joints that an actuator moves in a refreshed state, by whatever tendon or site.
    pub fn joints_moved_by(&self, actuator: &Actuator) -> Vec<Joint> {
        let data = self.raw();
        let outputs = self.model.raw.nout;
        // SAFETY: mjdata.h gives these lengths for the sparse matrix of moments.
        let columns = unsafe {
            let first = view(data.moment_rowadr, outputs)[actuator.output] as usize;
            let count = view(data.moment_rownnz, outputs)[actuator.output] as usize;
            &view(data.moment_colind, self.model.raw.nJmom)[first..][..count]
        };
        self.model.joints.iter().copied().filter(|joint| columns.contains(&(joint.velocity as i32))).collect()
    }

    /// Leaves out the geoms that are only within each other's `gap`, which MuJoCo's own list has.
    pub fn contacts(&self) -> impl Iterator<Item = Contact> {
        // SAFETY: the array holds `ncon` contacts.
        let contacts = unsafe { view(self.raw().contact, self.raw().ncon.into()) };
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
            let [a, b] = geoms.map(|geom| (geom != Geom::FLEX).then(|| self.model.body_of(geom)));
            Some(([a?.min(b?), a?.max(b?)], distance))
        })
    }

    /// Tells whether any geom of `first` is in contact with any of `second`.
    pub fn touching(&self, first: &[Geom], second: &[Geom]) -> bool {
        self.contacts().any(|contact| contact.is_between(first, second))
    }

    /// Returns to the model's initial state. Call [`Self::refresh`] before reading or advancing.
    pub fn reset(&mut self) {
        self.stop_varying();
        self.run(mj_resetData);
    }

    /// Does the same for a keyframe from [`Model::keyframe`].
    pub fn reset_to(&mut self, keyframe: usize) {
        unsafe { mj_resetDataKeyframe(&self.varied().raw, self.data, keyframe as i32) }
    }

    /// Computes frames, contacts and bias forces from the positions and velocities.
    pub fn refresh(&mut self) -> Result<()> {
        guarded(|| self.run(mj_step1))?;
        self.check_stability()
    }

    /// Computes the sensors of forces and accelerations in a refreshed state. A step leaves them as they were
    /// before it. The next step is not affected.
    pub fn sense_forces(&mut self) -> Result<()> {
        let warm_start = self.state_of(mjSTATE_WARMSTART);
        guarded(|| unsafe { mj_forwardSkip(&self.varied().raw, self.data, mjSTAGE_VEL as i32, 0) })?;
        self.set_state_of(mjSTATE_WARMSTART, &warm_start);
        Ok(())
    }

    /// Computes only frames, which is enough for kinematics and drawing.
    pub fn refresh_frames(&mut self) {
        self.run(mj_kinematics);
        self.run(mj_comPos);
    }

    /// Takes physics steps from a refreshed state. Each runs MuJoCo's second half and then its
    /// first, so what is read afterwards belongs to the new state at no extra cost.
    pub fn advance(&mut self, steps: usize) -> Result<()> {
        // The second half alone would fall back on Euler's method.
        let second_half = if self.model.raw.opt.integrator == mjINT_RK4 as i32 { mj_step } else { mj_step2 };
        guarded(|| {
            for _ in 0..steps {
                self.run(second_half);
                self.run(mj_step1);
            }
        })?;
        self.check_stability()
    }

    /// Calls plain `mj_step`, which needs no refresh and leaves frames one step behind.
    pub fn step(&mut self, steps: usize) -> Result<()> {
        guarded(|| (0..steps).for_each(|_| self.run(mj_step)))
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
            ensure!(
                self.raw().warning[kind as usize].number == 0,
                Diverged(format!("the simulation became unstable: {cause}"))
            );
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

    pub(super) fn state_of(&self, parts: mjtState) -> Vec<f64> {
        let mut state = vec![0.0; self.state_size(parts)];
        // SAFETY: the buffer has the size that MuJoCo asks for.
        unsafe { mj_getState(&self.model.raw, self.data, state.as_mut_ptr(), parts as i32) };
        state
    }

    /// Call [`Self::refresh`] afterwards.
    pub fn set_state(&mut self, state: &[f64]) -> Result<()> {
        let moving = self.state_size(mjSTATE_INTEGRATION);
        let size = moving + self.varied_values().len();
        ensure!(state.len() == size, "the state has {} numbers, but this model's has {size}", state.len());
        self.vary(&state[moving..]);
        self.run(mj_resetData);
        self.set_state_of(mjSTATE_INTEGRATION, &state[..moving]);
        Ok(())
    }

    /// Leaves all else as it is.
    pub fn set_moving_state(&mut self, state: &[f64]) {
        self.set_state_of(MOVING, state);
    }

    pub(super) fn set_state_of(&mut self, parts: mjtState, state: &[f64]) {
        assert_eq!(state.len(), self.state_size(parts));
        // SAFETY: the length was checked.
        unsafe { mj_setState(&self.model.raw, self.data, state.as_ptr(), parts as i32) };
    }

    pub(super) fn state_size(&self, parts: mjtState) -> usize {
        unsafe { mj_stateSize(&self.model.raw, parts as i32) as usize }
    }

    /// Returns the values of the properties that vary, at their [slots](Model::slots).
    pub fn varied_values(&self) -> &[f64] {
        self.own.as_ref().map_or(&[], |own| &own.values)
    }

    /// Gives the properties that vary the values of the model as it was compiled.
    fn stop_varying(&mut self) {
        if let Some(variation) = self.model.variation.clone() {
            self.vary(&variation.usual);
        }
    }

    pub(super) fn vary(&mut self, values: &[f64]) {
        let Some(own) = self.own.as_mut().filter(|own| own.values != values) else { return };
        own.set(&self.model, values);
        let model = &raw mut own.model.raw;
        let state = self.state_of(mjSTATE_INTEGRATION);
        let derived = guarded(|| unsafe { mj_setConst(model, self.data) });
        // MuJoCo used the data as scratch space.
        self.set_state_of(mjSTATE_INTEGRATION, &state);
        // SAFETY: the data is owned. The next refresh reports this count.
        unsafe { (*self.data).warning[mjWARN_INERTIA as usize].number += i32::from(derived.is_err()) };
    }

    /// Returns the point's Jacobian as `nv` columns, each with a linear and an angular part.
    pub fn jacobian(&self, point: Point) -> Vec<(DVec3, DVec3)> {
        let at = point.at(self).to_array();
        let (body, _) = self.model.mount(point);
        let count = self.velocities().len();
        let mut linear = vec![0.0; 3 * count];
        let mut angular = vec![0.0; 3 * count];
        // SAFETY: both buffers are 3 × nv, and reading the point checked its id.
        unsafe {
            mj_jac(
                &self.varied().raw,
                self.data,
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

impl Point {
    pub fn at(self, simulation: &Simulation) -> DVec3 {
        match self {
            Self::Site(id) => simulation.site_positions()[id],
            Self::Body(body) => simulation.body_position(body),
            Self::Geom(geom) => simulation.geom_position(geom),
            Self::Offset(body, offset) => {
                simulation.body_position(body) + simulation.body_orientation(body) * offset
            }
        }
    }

    /// Returns the vector to another point, in the world's axes.
    pub fn to(self, other: Self, simulation: &Simulation) -> DVec3 {
        other.at(simulation) - self.at(simulation)
    }
}

pub fn box_corners(low: DVec3, high: DVec3) -> [DVec3; 8] {
    std::array::from_fn(|i| DVec3::select([i & 1 > 0, i & 2 > 0, i & 4 > 0].into(), high, low))
}

impl Drop for Simulation {
    fn drop(&mut self) {
        // SAFETY: the data is owned and not used again.
        unsafe { mj_deleteData(self.data) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ball_on_a_spring(options: &str, stiffness: f64) -> Result<Simulation> {
        Simulation::new(&crate::mujoco::ModelFiles::of_text(format!(
            r#"<mujoco>{options}<worldbody><body><joint name="slide" type="slide" stiffness="{stiffness}"/>
            <geom size="0.1"/></body></worldbody></mujoco>"#
        )).compile("")?)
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
        let error = guarded(|| unsafe { mj_stateSize(&simulation.model.raw, -1) }).unwrap_err().to_string();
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

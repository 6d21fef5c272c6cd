//! Reads a compiled model's joints and actuators out of MuJoCo's arrays.

use std::sync::Arc;

use glam::DVec3;

use super::actuator::{Actuator, Servo};
use super::arrays::entry;
use super::bindings::*;
use super::elements::{Body, Joint, JointKind};
use super::model::{Model, Original};

const UNLIMITED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

impl Model {
    /// # Safety
    /// The pointer comes from `mj_compile`, and nothing else frees it.
    #[expect(clippy::arc_with_non_send_sync, reason = "the model that holds it is `Send` and `Sync`")]
    pub(super) unsafe fn adopt(compiled: *mut mjModel) -> Arc<Self> {
        let mut model = Self {
            raw: unsafe { *compiled },
            _original: Arc::new(Original(compiled)),
            joints: Vec::new(),
            actuators: Vec::new(),
            couplings: Vec::new(),
            variation: None,
        };
        model.joints = (0..model.raw.njnt as usize).map(|id| model.read_joint(id)).collect();
        model.actuators = (0..model.raw.nactuator as usize).map(|id| model.read_actuator(id)).collect();
        model.couplings = model.couplings_to(&Vec::from_iter(model.servos().map(|servo| servo.joint)));
        Arc::new(model)
    }

    pub fn servos(&self) -> impl Iterator<Item = Servo> {
        self.actuators.iter().filter_map(|actuator| actuator.servo)
    }

    fn read_joint(&self, id: usize) -> Joint {
        let velocity = entry!(self.jnt_dofadr[id < njnt]) as usize;
        Joint {
            id,
            kind: match entry!(self.jnt_type[id < njnt]: mjtJoint) {
                mjJNT_FREE => JointKind::Free,
                mjJNT_BALL => JointKind::Ball,
                mjJNT_SLIDE => JointKind::Slide,
                _ => JointKind::Hinge,
            },
            body: Body(entry!(self.jnt_bodyid[id < njnt]) as usize),
            position: entry!(self.jnt_qposadr[id < njnt]) as usize,
            velocity,
            range: match entry!(self.jnt_limited[id < njnt]) {
                true => entry!(self.jnt_range[id < njnt]: _),
                false => UNLIMITED,
            },
            effort: match entry!(self.jnt_actfrclimited[id < njnt]) {
                true => entry!(self.jnt_actfrcrange[id < njnt]: _),
                false => UNLIMITED,
            },
            damping: entry!(self.dof_damping[velocity < nv]),
        }
    }

    fn read_actuator(&self, id: usize) -> Actuator {
        let name = self.name(mjOBJ_ACTUATOR, id);
        let control = entry!(self.actuator_ctrladr[id < nactuator]) as usize;
        let output = entry!(self.actuator_outadr[id < nactuator]) as usize;
        let target = entry!(self.actuator_trnid[id < nactuator]: [i32; 2])[0] as usize;
        let transmission = entry!(self.actuator_trntype[id < nactuator]: mjtTrn);
        let dynamics = entry!(self.actuator_dyntype[id < nactuator]: mjtDyn);
        let is_filtered = matches!(dynamics, mjDYN_FILTER | mjDYN_FILTEREXACT);
        // Gains and biases have 10 (mjNGAIN) numbers each.
        let [gain, ..] = entry!(self.actuator_gainprm[id < nactuator]: [f64; 10]);
        let [constant, per_length, per_speed, ..] = entry!(self.actuator_biasprm[id < nactuator]: [f64; 10]);
        let bias = match entry!(self.actuator_biastype[id < nactuator]: mjtBias) {
            mjBIAS_AFFINE => Some([constant, per_length, per_speed]),
            mjBIAS_NONE => Some([0.0; 3]),
            _ => None,
        };
        let is_linear = matches!(transmission, mjTRN_JOINT | mjTRN_JOINTINPARENT)
            && (is_filtered || dynamics == mjDYN_NONE)
            && entry!(self.actuator_gaintype[id < nactuator]: mjtGain) == mjGAIN_FIXED;
        let force_range = match entry!(self.actuator_forcelimited[id < nactuator]) {
            true => entry!(self.actuator_forcerange[id < nactuator]: _),
            false => UNLIMITED,
        };
        let servo = bias.filter(|_| is_linear).map(|bias| {
            let joint = self.joints[target];
            let root = self.lineage(joint.body).last().filter(|_| self.is_floating(joint.body));
            Servo {
                joint,
                control,
                borne_weight: root.map(|root| self.mass(root) * DVec3::from(self.raw.opt.gravity).length()),
                adds_gravity_compensation: entry!(self.jnt_actgravcomp[target < njnt]),
                force_range,
                gear: entry!(self.actuator_gear[output < nout]: [f64; 6])[0],
                gain,
                bias,
            }
        });
        Actuator {
            name: if name.is_empty() { format!("actuator_{id}") } else { name },
            control,
            controls: entry!(self.actuator_ctrlnum[id < nactuator]) as usize,
            output,
            // An actuator may take no control.
            control_range: match control < self.raw.nu as usize
                && entry!(self.actuator_ctrllimited[control < nu])
            {
                true => entry!(self.actuator_ctrlrange[control < nu]: _),
                false => UNLIMITED,
            },
            force_range,
            filter: is_filtered.then(|| entry!(self.actuator_actadr[id < nactuator]) as usize),
            gain,
            servo: servo.filter(|servo| servo.joint.is_scalar() && servo.gear * gain != 0.0),
            sticks: (transmission == mjTRN_BODY).then_some(Body(target)),
        }
    }
}

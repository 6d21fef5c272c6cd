//! A model's actuators, and how each turns its control into force.

use anyhow::Result;
use glam::DVec3;

use super::bindings::*;
use super::{Body, Joint, Model, view};

#[derive(Clone, Debug)]
pub struct Actuator {
    pub name: String,
    /// It takes `controls` entries of `ctrl`, from index `control`.
    pub control: usize,
    pub controls: usize,
    /// This indexes `actuator_length` and `actuator_force`.
    pub output: usize,
    /// A range is infinite if it has no limits.
    pub control_range: [f64; 2],
    pub force_range: [f64; 2],
    /// A unit of control gives this much force.
    pub gain: f64,
    /// This indexes `act`, if the actuator filters its control.
    pub filter: Option<usize>,
    pub servo: Option<Servo>,
    /// An `<adhesion>` actuator makes this body stick.
    pub sticks: Option<Body>,
}

/// Describes an actuator on one hinge or slide, whose force is linear in its control and the joint's state.
/// `<motor>`, `<position>` and `<velocity>` all qualify.
#[derive(Clone, Copy, Debug)]
pub struct Servo {
    pub joint: Joint,
    /// If the robot [floats](Model::is_floating), its joints bear this many newtons of its weight.
    pub borne_weight: Option<f64>,
    /// MuJoCo adds the model's `gravcomp` to its force.
    pub adds_gravity_compensation: bool,
    force_range: [f64; 2],
    gear: f64,
    gain: f64,
    /// As in `biasprm`, these are the force at rest, per unit of length and per unit of speed.
    bias: [f64; 3],
}

impl Servo {
    /// A motor has no feedback of its own.
    pub fn is_motor(&self) -> bool {
        self.bias[1] == 0.0 && self.bias[2] == 0.0
    }

    pub fn holds_position(&self) -> bool {
        self.bias[1] != 0.0
    }

    /// Returns where this control holds the joint, if it [holds a position](Self::holds_position).
    pub fn position_for(&self, control: f64) -> f64 {
        -(self.gain * control + self.bias[0]) / (self.gear * self.bias[1])
    }

    /// Returns how far a load pushes the joint from where it is held. The load counts up to the actuator's limit.
    pub fn deflection(&self, load: f64) -> f64 {
        let [low, high] = self.force_range;
        ((load / self.gear).abs().min(high.max(-low)) / (self.gear * self.bias[1])).abs()
    }

    /// Returns the nearest control whose force, in this state, is just inside its limits. MuJoCo integrates a
    /// clipped force explicitly, and a damper on a light joint then only chatters.
    pub fn unsaturated(&self, control: f64, position: f64, speed: f64) -> f64 {
        let [a, b] =
            self.force_range.map(|limit| self.control_for(0.999 * limit * self.gear, position, speed));
        if self.bias[2] == 0.0 { control } else { control.max(a.min(b)).min(a.max(b)) }
    }

    /// Returns the control that puts `force` on the joint when that has this position and speed.
    pub fn control_for(&self, force: f64, position: f64, speed: f64) -> f64 {
        let [constant, per_length, per_speed] = self.bias;
        (force / self.gear - constant - self.gear * (per_length * position + per_speed * speed)) / self.gain
    }
}

impl Model {
    pub fn actuator(&self, name: &str) -> Result<Actuator> {
        let id = self.find(mjOBJ_ACTUATOR, self.raw().nactuator, "actuator", name)?;
        Ok(self.actuator_at(id, name.to_owned()))
    }

    /// An actuator with no name is called by its number.
    pub fn actuators(&self) -> Vec<Actuator> {
        let named = |(id, name): (usize, String)| {
            self.actuator_at(id, if name.is_empty() { format!("actuator_{id}") } else { name })
        };
        self.names(mjOBJ_ACTUATOR, self.raw().nactuator).into_iter().enumerate().map(named).collect()
    }

    fn borne_weight(&self, body: Body) -> Option<f64> {
        let root = self.lineage(body).last().filter(|_| self.is_floating(body))?;
        Some(self.mass(root) * DVec3::from(self.raw().opt.gravity).length())
    }

    fn actuator_at(&self, id: usize, name: String) -> Actuator {
        let raw = self.raw();
        let count = raw.nactuator as usize;
        let controls = raw.nu as usize;
        let outputs = raw.nout as usize;
        // SAFETY: mjmodel.h gives these lengths. Gains and biases have 10 (mjNGAIN) numbers each.
        unsafe {
            let whole = |array: *const i32| view(array, count)[id];
            let numbers = |array: *const f64| view(array.cast::<[f64; 10]>(), count)[id];
            let range = |is_limited: *const bool, ranges: *const f64, length: usize, at: usize| {
                let limits = view(ranges.cast::<[f64; 2]>(), length).get(at);
                let limits = limits.filter(|_| view(is_limited, length)[at]);
                limits.copied().unwrap_or([f64::NEG_INFINITY, f64::INFINITY])
            };
            let control = whole(raw.actuator_ctrladr) as usize;
            let output = whole(raw.actuator_outadr) as usize;
            let gain = numbers(raw.actuator_gainprm)[0];
            let [constant, per_length, per_speed, ..] = numbers(raw.actuator_biasprm);
            let is = |array: *const i32, kinds: &[u32]| kinds.contains(&(whole(array) as u32));
            let is_linear = is(raw.actuator_trntype, &[mjTRN_JOINT, mjTRN_JOINTINPARENT])
                && is(raw.actuator_dyntype, &[mjDYN_NONE, mjDYN_FILTER, mjDYN_FILTEREXACT])
                && is(raw.actuator_gaintype, &[mjGAIN_FIXED])
                && is(raw.actuator_biastype, &[mjBIAS_NONE, mjBIAS_AFFINE]);
            let force_range = range(raw.actuator_forcelimited, raw.actuator_forcerange, count, id);
            let target = view(raw.actuator_trnid.cast::<[i32; 2]>(), count)[id][0] as usize;
            let is_filtered = is(raw.actuator_dyntype, &[mjDYN_FILTER, mjDYN_FILTEREXACT]);
            let servo = is_linear.then(|| Servo {
                joint: self.joint_at(target),
                borne_weight: self
                    .borne_weight(Body(view(raw.jnt_bodyid, raw.njnt as usize)[target] as usize)),
                adds_gravity_compensation: view(raw.jnt_actgravcomp, raw.njnt as usize)[target],
                force_range,
                gear: view(raw.actuator_gear.cast::<[f64; 6]>(), outputs)[output][0],
                gain,
                bias: match is(raw.actuator_biastype, &[mjBIAS_AFFINE]) {
                    true => [constant, per_length, per_speed],
                    false => [0.0; 3],
                },
            });
            let can_drive = |servo: &Servo| servo.joint.is_scalar() && servo.gear * gain != 0.0;
            Actuator {
                name,
                control,
                controls: whole(raw.actuator_ctrlnum) as usize,
                output,
                control_range: range(raw.actuator_ctrllimited, raw.actuator_ctrlrange, controls, control),
                force_range,
                filter: is_filtered.then(|| whole(raw.actuator_actadr) as usize),
                gain,
                servo: servo.filter(can_drive),
                sticks: is(raw.actuator_trntype, &[mjTRN_BODY]).then_some(Body(target)),
            }
        }
    }
}

//! A model's actuators, and how each turns its control into force.

use super::{Body, Joint};

#[derive(Clone, PartialEq)]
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
#[derive(Clone, Copy, PartialEq)]
pub struct Servo {
    pub joint: Joint,
    /// This indexes `ctrl`.
    pub control: usize,
    /// If the robot [floats](super::Model::is_floating), its joints bear this many newtons of its weight.
    pub borne_weight: Option<f64>,
    /// MuJoCo adds the model's `gravcomp` to its force.
    pub adds_gravity_compensation: bool,
    pub(super) force_range: [f64; 2],
    pub(super) gear: f64,
    pub(super) gain: f64,
    /// As in `biasprm`, these are the force at rest, per unit of length and per unit of speed.
    pub(super) bias: [f64; 3],
}

impl Actuator {
    pub fn drives(&self, joint: &Joint) -> bool {
        self.servo.is_some_and(|servo| servo.joint == *joint)
    }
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

    /// Returns the control that puts no force on the joint when that rests here.
    pub fn holding(&self, position: f64) -> f64 {
        self.control_for(0.0, position, 0.0)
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

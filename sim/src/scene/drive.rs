//! How each action column reaches the actuators.

use anyhow::Result;

use crate::environment::{ActionColumn, Actuation};
use crate::mujoco::{Actuator, Coupling, Joint, Model, Servo, Simulation};
use crate::warp::Wire;

/// A motor's joint tracks its path with this bandwidth in rad/s, if the time step allows.
const MOTOR_BANDWIDTH: f64 = 60.0;
/// The ground pushes on a leg with a lever of up to this many metres, and bends a joint by up to this many radians.
const MAX_LEVER: f64 = 1.0;
const MAX_SAG: f64 = 0.5;

/// One actuator of a gripper, with its controls when that is open and when it is closed.
pub struct Finger<'a> {
    pub actuator: &'a Actuator,
    pub open: f64,
    pub closed: f64,
}

pub struct Drive {
    pub column: ActionColumn,
    /// Each actuator has its index, its control at an action of 0, and the change for an action of 1.
    actuators: Vec<(usize, f64, f64)>,
    kind: DriveKind,
}

enum DriveKind {
    /// A velocity actuator sets the joint's speed.
    Velocity(Joint),
    /// The gripper is open while the first finger's position less the second's is at least `open_gap`.
    Fingers { fingers: [Joint; 2], open_gap: f64 },
    /// This gripper is taken to be as it was last told.
    Switch,
    /// The action is scaled to the actuator's `ctrlrange`.
    Direct,
    /// The action is the joint's speed, which is held through its own actuator and within that one's limits.
    Servo { servo: Servo, max_speed: f64 },
    /// The action moves a position actuator's target away from the observed position, by up to `reach`.
    Target { servo: Servo, reach: f64, range: [f64; 2] },
}

impl Drive {
    fn new(name: &str, actuation: Actuation, actuators: Vec<(usize, f64, f64)>, kind: DriveKind) -> Self {
        Self { column: ActionColumn { name: name.to_owned(), actuation }, actuators, kind }
    }

    /// Drives a gravity-compensated joint through a velocity actuator of the same name.
    pub fn velocity(model: &Model, name: &str) -> Result<Self> {
        let actuator @ (.., reach) = scaled(model.actuator(name)?, 1.0);
        let actuation = Actuation::Velocity { max_speed: reach as f32 };
        Ok(Self::new(name, actuation, vec![actuator], DriveKind::Velocity(model.joint(name)?)))
    }

    /// Drives two fingers through position actuators of the same names. The first closes toward negative.
    pub fn gripper(model: &Model, name: &str, [first, second]: &[String; 2], open_gap: f64) -> Result<Self> {
        let actuators = vec![scaled(model.actuator(first)?, -1.0), scaled(model.actuator(second)?, 1.0)];
        let fingers = [model.joint(first)?, model.joint(second)?];
        Ok(Self::new(name, Actuation::Gripper, actuators, DriveKind::Fingers { fingers, open_gap }))
    }

    pub fn switch(name: &str, fingers: &[Finger]) -> Self {
        let actuators = fingers.iter().map(|Finger { actuator, open, closed }| {
            (actuator.control, (open + closed) / 2.0, (closed - open) / 2.0)
        });
        Self::new(name, Actuation::Gripper, actuators.collect(), DriveKind::Switch)
    }

    pub fn direct(actuator: &Actuator) -> Self {
        let control @ (_, middle, reach) = scaled(actuator, 1.0);
        let actuation = Actuation::Direct { range: [(middle - reach) as f32, (middle + reach) as f32] };
        Self::new(&actuator.name, actuation, vec![control], DriveKind::Direct)
    }

    pub fn servo(name: &str, servo: Servo, max_speed: f64) -> Self {
        let actuation = Actuation::Velocity { max_speed: max_speed as f32 };
        Self::new(name, actuation, Vec::new(), DriveKind::Servo { servo, max_speed })
    }

    pub fn target(name: &str, servo: Servo, reach: f64, range: [f64; 2]) -> Self {
        let actuation = Actuation::Target { reach: reach as f32, range: range.map(|end| end as f32) };
        Self::new(name, actuation, Vec::new(), DriveKind::Target { servo, reach, range })
    }

    pub fn is_gripper(&self) -> bool {
        self.column.actuation == Actuation::Gripper
    }

    pub fn is_servo(&self) -> bool {
        matches!(self.kind, DriveKind::Servo { .. })
    }

    /// Tells whether it is a leg's position servo, which gives way to the robot's weight until it bears it.
    pub fn sags(&self) -> bool {
        matches!(&self.kind, DriveKind::Servo { servo, .. } if keeps_target(servo))
    }

    /// Returns the joint whose speed or target it sets.
    pub fn joint(&self) -> Option<Joint> {
        match self.kind {
            DriveKind::Velocity(joint) => Some(joint),
            DriveKind::Servo { servo, .. } | DriveKind::Target { servo, .. } => Some(servo.joint),
            _ => None,
        }
    }

    /// `pose` is as the agent measures it, with any noise.
    pub fn apply(&self, simulation: &mut Simulation, action: f32, pose: f32) {
        let action = f64::from(action.clamp(-1.0, 1.0));
        for &(index, middle, reach) in &self.actuators {
            simulation.controls_mut()[index] = middle + reach * action;
        }
        if let DriveKind::Target { servo, reach, range: [low, high] } = self.kind {
            let target = (f64::from(pose) + reach * action).clamp(low, high);
            simulation.controls_mut()[servo.control] = servo.holding(target);
        }
        if let DriveKind::Velocity(joint) = self.kind {
            simulation.applied_forces_mut()[joint.velocity] = simulation.bias_forces()[joint.velocity];
        }
    }

    /// Describes [`Self::apply`] for this action column, unless it takes forces that only MuJoCo knows.
    pub fn wires(&self, action: usize) -> Option<Vec<Wire>> {
        match self.kind {
            DriveKind::Velocity(_) | DriveKind::Servo { .. } => None,
            DriveKind::Target { servo, reach, range } => {
                // JSON has no infinity.
                let [low, high] = range.map(|end| (end as f32).clamp(f32::MIN, f32::MAX));
                let bias = servo.holding(0.0);
                Some(vec![Wire {
                    action,
                    control: servo.control,
                    position: servo.joint.position as isize,
                    reach: reach as f32,
                    low,
                    high,
                    gain: servo.holding(1.0) - bias,
                    bias,
                }])
            }
            DriveKind::Fingers { .. } | DriveKind::Switch | DriveKind::Direct => {
                let wire = |&(control, bias, gain)| Wire {
                    action,
                    control,
                    position: -1,
                    gain,
                    bias,
                    ..Wire::default()
                };
                Some(self.actuators.iter().map(wire).collect())
            }
        }
    }

    pub fn pose(&self, simulation: &Simulation) -> f32 {
        let position = |joint| simulation.joint_position(joint);
        let (control, middle, reach) = self.actuators.first().copied().unwrap_or_default();
        match self.kind {
            DriveKind::Velocity(joint) => position(joint) as f32,
            DriveKind::Servo { servo, .. } | DriveKind::Target { servo, .. } => position(servo.joint) as f32,
            DriveKind::Fingers { fingers: [a, b], open_gap } => {
                f32::from(position(a) - position(b) >= open_gap)
            }
            DriveKind::Switch => f32::from((simulation.controls()[control] - middle) * reach <= 0.0),
            DriveKind::Direct => simulation.controls()[control] as f32,
        }
    }
}

fn scaled(actuator: &Actuator, sign: f64) -> (usize, f64, f64) {
    let [low, high] = actuator.control_range;
    (actuator.control, (high + low) / 2.0, sign * (high - low) / 2.0)
}

/// The load from the ground is not made up for, so a leg would sag further in each step that began from
/// where it is. It goes on from its last target instead, which its control holds between steps.
fn keeps_target(servo: &Servo) -> bool {
    servo.borne_weight.is_some() && servo.holds_position()
}

/// Returns how far a kept target may be from its joint. A blocked leg must not wind up, but a target that
/// followed the sag under the robot's weight would let it sink.
fn leash(servo: &Servo, step: f64) -> f64 {
    servo.deflection(servo.borne_weight.unwrap_or(0.0) * MAX_LEVER).min(MAX_SAG).max(step)
}

/// A servo follows this straight path through one control step.
struct Ramp {
    servo: Servo,
    start: f64,
    speed: f64,
}

/// Takes one control step. Servos get a new control in each physics step, as from a robot's own controller.
/// It makes up for the arm's weight, springs and damping, and motors also get computed-torque feedback.
pub fn advance(
    simulation: &mut Simulation,
    drives: &[Drive],
    action: &[f32],
    pose: &[f32],
    substeps: usize,
) -> Result<()> {
    let timestep = simulation.model().timestep();
    let mut ramps = Vec::new();
    for ((drive, &value), &measured) in drives.iter().zip(action).zip(pose) {
        drive.apply(simulation, value, measured);
        if let DriveKind::Servo { servo, max_speed } = drive.kind {
            let mut start = simulation.joint_position(servo.joint);
            let seconds = substeps as f64 * timestep;
            if keeps_target(&servo) {
                let leash = leash(&servo, seconds * max_speed);
                start = servo
                    .position_for(simulation.controls()[servo.control])
                    .clamp(start - leash, start + leash);
            }
            let [low, high] = servo.joint.range;
            let end = start + seconds * max_speed * f64::from(value.clamp(-1.0, 1.0));
            let speed = (end.clamp(low.min(start), high.max(start)) - start) / seconds;
            ramps.push(Ramp { servo, start, speed });
        }
    }
    if ramps.is_empty() {
        return simulation.advance(substeps);
    }
    let model = simulation.model().clone();
    let bandwidth = MOTOR_BANDWIDTH.min(0.25 / timestep);
    let mut accelerations = vec![0.0; simulation.velocities().len()];
    let mut feedback = accelerations.clone();
    for substep in 0..substeps {
        let due = |ramp: &Ramp| ramp.start + ramp.speed * substep as f64 * timestep;
        for ramp in ramps.iter().filter(|ramp| ramp.servo.is_motor()) {
            let joint = ramp.servo.joint;
            let behind = due(ramp) - simulation.joint_position(joint);
            let slow = ramp.speed - simulation.joint_velocity(joint);
            accelerations[joint.velocity] = bandwidth * (bandwidth * behind + 2.0 * slow);
        }
        for Coupling { follower, leader, ratio, .. } in &model.couplings {
            accelerations[follower.velocity] = ratio * accelerations[leader.velocity];
        }
        simulation.inertial_forces(&accelerations, &mut feedback);
        for ramp @ Ramp { servo, speed, .. } in &ramps {
            let joint = servo.joint;
            let added = if servo.adds_gravity_compensation {
                simulation.gravity_compensation()[joint.velocity]
            } else {
                0.0
            };
            let force = |joint: Joint, added: f64, due_speed: f64| {
                let dof = joint.velocity;
                // The passive force holds the damping at the present speed, and not at the one that is due.
                let load = simulation.bias_forces()[dof] - simulation.passive_forces()[dof] - added
                    + joint.damping * (due_speed - simulation.joint_velocity(joint));
                load + feedback[dof]
            };
            // A joint also bears the load of those that follow it.
            let force = model.followers(joint).fold(force(joint, added, *speed), |sum, coupling| {
                sum + coupling.ratio * force(coupling.follower, 0.0, coupling.ratio * speed)
            });
            let control = servo.control_for(force, due(ramp), *speed);
            simulation.controls_mut()[servo.control] = servo.unsaturated(
                control,
                simulation.joint_position(joint),
                simulation.joint_velocity(joint),
            );
        }
        simulation.advance(1)?;
    }
    for Ramp { servo, start, speed } in ramps.into_iter().filter(|ramp| keeps_target(&ramp.servo)) {
        simulation.controls_mut()[servo.control] = servo.holding(start + speed * substeps as f64 * timestep);
    }
    Ok(())
}

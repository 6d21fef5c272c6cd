//! What Baxter and Sawyer share: arms of seven velocity-controlled joints, and one make of gripper.

pub mod gripper;
pub mod scene;

use anyhow::Result;

use crate::kinematics::Chain;
use crate::mujoco::{Joint, Model, Simulation};
use crate::task::parts::{Drive, Observation, Reset, set_joints};
use gripper::Gripper;

/// The names in a robot's model. Each but a finger joint's starts with its arm's side.
pub struct Robot {
    /// Each arm's side and first angles, in the order of the actions and the observation.
    pub arms: &'static [(&'static str, [f64; 7])],
    pub joints: [&'static str; 7],
    /// The body whose orientation is the hand's.
    pub hand: &'static str,
    pub has_grippers: bool,
}

#[derive(Clone)]
pub struct Arm {
    pub chain: Chain,
    pub gripper: Gripper,
    /// Each joint's actuator's, in N m s/rad.
    gains: Vec<f64>,
}

impl Arm {
    /// The speed that each joint loses to a weight in the hand, which nothing compensates.
    pub fn sag(&self, simulation: &Simulation, newtons: f64) -> Vec<f64> {
        let jacobian = simulation.site_jacobian(self.chain.tip);
        let joints = self.chain.joints.iter().zip(&self.gains);
        joints.map(|(joint, gain)| newtons * jacobian[joint.velocity].0.z / gain).collect()
    }
}

impl Robot {
    pub fn chain(&self, model: &Model, side: &str) -> Result<Chain> {
        let joints = self.joint_names(side).iter().map(|name| model.joint(name)).collect::<Result<_>>()?;
        let tip = model.site(&format!("{side}_grip"))?;
        Ok(Chain { joints, tip, hand: model.body(&format!("{side}_{}", self.hand))? })
    }

    pub fn chains(&self, model: &Model) -> Result<Vec<(&'static str, Chain)>> {
        self.sides().map(|side| Ok((side, self.chain(model, side)?))).collect()
    }

    pub fn arm(&self, model: &Model, side: &str) -> Result<Arm> {
        let gains = self
            .joint_names(side)
            .iter()
            .map(|name| Ok(model.actuator(name)?.gain))
            .collect::<Result<_>>()?;
        Ok(Arm { chain: self.chain(model, side)?, gripper: Gripper::new(model, side)?, gains })
    }

    /// Every arm's joints, and then every gripper.
    pub fn drives(&self, model: &Model) -> Result<Vec<Drive>> {
        let joints = self.sides().flat_map(|side| self.joint_names(side));
        let grippers = self.gripping_sides().map(|side| gripper::drive(model, side));
        joints.map(|name| Drive::velocity(model, &name)).chain(grippers).collect()
    }

    pub fn go_home(&self, model: &Model) -> Result<Reset> {
        let arms = self.arms.iter().flat_map(|&(side, home)| self.joint_names(side).into_iter().zip(home));
        let fingers =
            self.gripping_sides().flat_map(|side| gripper::joint_names(side).into_iter().zip(gripper::START));
        set_joints(model, arms.chain(fingers).collect())
    }

    /// robosuite's robot state: 21 numbers for each arm, and then 9 for each gripper.
    pub fn observations(&self, model: &Model) -> Result<Vec<Observation>> {
        fn position(simulation: &Simulation, joint: Joint) -> f64 {
            simulation.positions()[joint.position]
        }
        let joints: Vec<_> = self.sides().flat_map(|side| self.joint_names(side)).collect();
        let mut parts = vec![
            Observation::joints("joint_sin", model, &joints, |simulation, joint| {
                position(simulation, joint).sin()
            })?,
            Observation::joints("joint_cos", model, &joints, |simulation, joint| {
                position(simulation, joint).cos()
            })?,
            Observation::joints("joint_vel", model, &joints, |simulation, joint| {
                simulation.velocities()[joint.velocity]
            })?,
        ];
        for side in self.gripping_sides() {
            let (chain, fingers) = (self.chain(model, side)?, gripper::joint_names(side));
            parts.push(Observation::joints(&format!("{side}_gripper_qpos"), model, &fingers, position)?);
            parts.push(Observation::position(&format!("{side}_eef_pos"), chain.tip));
            parts.push(Observation::orientation(&format!("{side}_eef_quat"), chain.hand));
        }
        Ok(parts)
    }

    fn sides(&self) -> impl Iterator<Item = &'static str> {
        self.arms.iter().map(|(side, _)| *side)
    }

    fn gripping_sides(&self) -> impl Iterator<Item = &'static str> {
        self.sides().filter(|_| self.has_grippers)
    }

    fn joint_names(&self, side: &str) -> Vec<String> {
        self.joints.iter().map(|joint| format!("{side}_{joint}")).collect()
    }
}

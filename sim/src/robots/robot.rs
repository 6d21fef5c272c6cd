//! What Baxter and Sawyer share: arms of seven velocity-controlled joints, and one make of gripper.

use anyhow::Result;

use super::gripper::{self, Gripper};
use crate::kinematics::{self, Chain, Posture};
use crate::mujoco::{Model, Simulation};
use crate::scene::parts::{Drive, Observation, Parts, Reset, set_joints};

/// Holds the names in a robot's model. Each but a finger joint's starts with its arm's side.
pub struct Robot {
    /// Each arm has a side and home angles. Actions and observations follow this order.
    pub arms: &'static [(&'static str, [f64; 7])],
    pub joints: [&'static str; 7],
    /// This body gives the hand's orientation.
    pub hand: &'static str,
    pub has_grippers: bool,
}

#[derive(Clone)]
pub struct Arm {
    pub chain: Chain,
    pub gripper: Gripper,
    /// These are the velocity actuators' gains, in N m s/rad.
    gains: Vec<f64>,
}

impl Arm {
    /// Returns the rad/s that each joint loses to a weight in the hand, which nothing compensates.
    pub fn sag(&self, simulation: &Simulation, newtons: f64) -> Vec<f64> {
        let columns = self.chain.jacobian(simulation).into_iter().zip(&self.gains);
        columns.map(|((linear, _), gain)| newtons * linear.z / gain).collect()
    }
}

impl Robot {
    pub fn chain(&self, model: &Model, side: &str) -> Result<Chain> {
        let joints = self.joint_names(side).iter().map(|name| model.joint(name)).collect::<Result<_>>()?;
        let tip = model.site(&format!("{side}_grip"))?;
        Ok(Chain { joints, tip, hand: model.body(&format!("{side}_{}", self.hand))? })
    }

    pub fn arm(&self, model: &Model, side: &str) -> Result<Arm> {
        let gain = |name: &String| Ok(model.actuator(name)?.gain);
        let gains = self.joint_names(side).iter().map(gain).collect::<Result<_>>()?;
        Ok(Arm { chain: self.chain(model, side)?, gripper: Gripper::new(model, side)?, gains })
    }

    /// Fills in the drives (every arm's joints, then every gripper) and the arms. A task adds the rest.
    pub fn parts(&self, model: &Model) -> Result<Parts> {
        let joints = self.sides().flat_map(|side| self.joint_names(side));
        let grippers = self.gripping_sides().map(|side| gripper::drive(model, side));
        let drives =
            joints.map(|name| Drive::velocity(model, &name)).chain(grippers).collect::<Result<_>>()?;
        let arm = |side| {
            let Chain { joints, tip, hand } = self.chain(model, side)?;
            let arm = kinematics::Arm::new(format!("{side}_hand"), Chain { joints, tip: tip.into(), hand });
            Ok(kinematics::Arm {
                gripper: Some(format!("{side}_gripper")),
                posture: Posture::ElbowOut,
                ..arm
            })
        };
        let arms = self.sides().map(arm).collect::<Result<_>>()?;
        Ok(Parts { drives, arms, ..Parts::default() })
    }

    pub fn go_home(&self, model: &Model) -> Result<Reset> {
        let arms = self.arms.iter().flat_map(|&(side, home)| self.joint_names(side).into_iter().zip(home));
        let fingers =
            self.gripping_sides().flat_map(|side| gripper::joint_names(side).into_iter().zip(gripper::START));
        set_joints(model, arms.chain(fingers).collect())
    }

    /// Builds robosuite's robot state: 21 numbers for each arm, and then 9 for each gripper.
    pub fn observations(&self, model: &Model) -> Result<Vec<Observation>> {
        let position = Simulation::joint_position;
        let joints: Vec<_> = self.sides().flat_map(|side| self.joint_names(side)).collect();
        let mut parts = vec![
            Observation::joints("joint_sin", model, &joints, |state, at| state.joint_position(at).sin())?,
            Observation::joints("joint_cos", model, &joints, |state, at| state.joint_position(at).cos())?,
            Observation::joints("joint_vel", model, &joints, Simulation::joint_velocity)?,
        ];
        for side in self.gripping_sides() {
            let chain = self.chain(model, side)?;
            let fingers = gripper::joint_names(side);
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

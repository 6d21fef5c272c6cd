//! Baxter with its electric grippers: what every Baxter task shares.

mod model;

use anyhow::Result;

pub use model::{COLLIDES_AS_OBJECT, COLLIDES_AS_SCENERY, scene};

use crate::kinematics::Chain;
use crate::mujoco::{Geom, Joint, Model, Simulation};
use crate::task::parts::{Drive, Observation, Reset, set_joints};

/// The order of the arms in actions and in the robot's observation.
pub const SIDES: [&str; 2] = ["right", "left"];
pub const HOME: [[f64; 7]; 2] = [
    [0.535, -0.093, 0.038, 0.166, 0.643, 1.960, -1.297],
    [-0.518, -0.026, -0.076, 0.175, -0.748, 1.641, -0.158],
];
const JOINTS: [&str; 7] = ["s0", "s1", "e0", "e1", "w0", "w1", "w2"];
const FINGER_START: f64 = 0.020833;
/// The fingers' positions differ by 0.023 when they rest open.
const OPEN_GAP: f64 = 0.02;

#[derive(Clone)]
pub struct Arm {
    pub chain: Chain,
    /// The geoms of each finger.
    pub fingers: [Vec<Geom>; 2],
}

/// Right, then left.
pub fn arms(model: &Model) -> Result<[Arm; 2]> {
    let arm = |side: &str| -> Result<Arm> {
        let joints = joint_names(side).iter().map(|name| model.joint(name)).collect::<Result<_>>()?;
        let (tip, hand) = (model.site(&format!("{side}_grip"))?, model.body(&format!("{side}_wrist"))?);
        let fingers = [model.geoms(&format!("{side}_finger_l"))?, model.geoms(&format!("{side}_finger_r"))?];
        Ok(Arm { chain: Chain { joints, tip, hand }, fingers })
    };
    Ok([arm(SIDES[0])?, arm(SIDES[1])?])
}

pub fn chains(model: &Model) -> Result<Vec<(&'static str, Chain)>> {
    Ok(SIDES.into_iter().zip(arms(model)?.map(|arm| arm.chain)).collect())
}

/// Right arm, left arm, right gripper, left gripper.
pub fn drives(model: &Model) -> Result<Vec<Drive>> {
    let joints = SIDES.into_iter().flat_map(joint_names).map(|name| Drive::velocity(model, &name));
    let grippers = SIDES.into_iter().map(|side| {
        let [left, right] = finger_names(side);
        Drive::gripper(model, &format!("{side}_gripper"), [&left, &right], OPEN_GAP)
    });
    joints.chain(grippers).collect()
}

/// A pose in the order of [`drives`].
pub fn pose(angles: &[Vec<f64>; 2], openness: f64) -> Vec<f64> {
    [&angles[0][..], &angles[1], &[openness; 2]].concat()
}

pub fn go_home(model: &Model) -> Result<Reset> {
    let arms = SIDES.into_iter().zip(HOME).flat_map(|(side, home)| joint_names(side).into_iter().zip(home));
    let fingers =
        SIDES.into_iter().flat_map(|side| finger_names(side).into_iter().zip([FINGER_START, -FINGER_START]));
    set_joints(model, arms.chain(fingers).collect())
}

/// The 60 numbers of robosuite's robot state.
pub fn observations(model: &Model) -> Result<Vec<Observation>> {
    fn position(simulation: &Simulation, joint: Joint) -> f64 {
        simulation.positions()[joint.position]
    }
    let joints = SIDES.map(joint_names).concat();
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
    for (side, arm) in SIDES.into_iter().zip(arms(model)?) {
        parts.push(Observation::joints(
            &format!("{side}_gripper_qpos"),
            model,
            &finger_names(side),
            position,
        )?);
        parts.push(Observation::position(&format!("{side}_eef_pos"), arm.chain.tip));
        parts.push(Observation::orientation(&format!("{side}_eef_quat"), arm.chain.hand));
    }
    Ok(parts)
}

fn joint_names(side: &str) -> Vec<String> {
    JOINTS.iter().map(|joint| format!("{side}_{joint}")).collect()
}

/// The names that the real robot reports, left finger first.
fn finger_names(side: &str) -> [String; 2] {
    ["l", "r"].map(|finger| format!("{}_gripper_{finger}_finger_joint", &side[..1]))
}

//! An arm and its hand, with what follows from the robot's build.

use glam::{DQuat, DVec3};
use itertools::Itertools;

use super::chain::Chain;
use crate::mujoco::{Body, Joint, JointKind, Model, Simulation};

/// An arm of size 1 has this many metres from its first joint to its fingertips, about as Baxter's has.
const UNIT_LENGTH: f64 = 1.2;
/// A hand is turned up to this many radians about the vertical by default. That reaches any side of a cube.
const USUAL_YAW: f64 = 0.8;

/// Says what inverse kinematics does with joints to spare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Posture {
    /// They keep near their angles at the start of an episode.
    Start,
    /// They keep near the middle of their ranges. The second joint must raise the shoulder, and the middle one
    /// must be an elbow that bends toward positive angles.
    ElbowOut,
}

#[derive(Clone)]
pub struct Arm {
    pub name: String,
    pub chain: Chain,
    /// This turns the frame of the chain's hand so that z points along the fingers.
    pub tool: DQuat,
    /// This names an action.
    pub gripper: Option<String>,
    /// Distances and speeds that suit Baxter are multiplied by this.
    pub size: f64,
    /// Only one finger moves, so a grasp pushes its object to one side.
    pub has_fixed_jaw: bool,
    /// Random play turns the hand by up to this many radians about each of the world's axes.
    pub turns: DVec3,
    pub posture: Posture,
}

impl Arm {
    /// Makes an arm of size 1, whose fingers point along the hand's z axis.
    pub fn new(name: String, chain: Chain) -> Self {
        Self {
            name,
            chain,
            tool: DQuat::IDENTITY,
            gripper: None,
            size: 1.0,
            has_fixed_jaw: false,
            turns: USUAL_YAW * DVec3::Z,
            posture: Posture::Start,
        }
    }

    /// Works out the size, the jaws and where the fingers point, in a simulation with fresh frames.
    pub fn measured(name: String, chain: Chain, simulation: &Simulation) -> Self {
        let model = simulation.model();
        let tip = chain.tip.at(simulation);
        let path = chain.joints.iter().map(|joint| simulation.body_position(joint.body)).chain([tip]);
        let slides = chain.joints.iter().filter(|joint| joint.kind == JointKind::Slide);
        let length = path.clone().tuple_windows().map(|(from, to)| from.distance(to)).sum::<f64>()
            + slides.map(|joint| joint.travel().min(UNIT_LENGTH) / 2.0).sum::<f64>();
        // The fingers point away from the wrist, along the nearest of the hand's own axes.
        let wrist = path.rev().find(|at| at.distance(tip) > 1e-3).unwrap_or(tip + DVec3::Z);
        let tool = DQuat::from_rotation_arc(DVec3::Z, nearest_axis(simulation, chain.hand, tip - wrist));
        let arm = Self::new(name, chain);
        let palm = arm.palm(model);
        let jaws = model.joints_under(palm).into_iter().filter(|joint| joint.body != palm).count();
        Self { tool, size: (length / UNIT_LENGTH).max(0.05), has_fixed_jaw: jaws == 1, ..arm }
    }

    /// Returns the last body that the arm's joints or their followers move, which carries all the fingers.
    pub fn palm(&self, model: &Model) -> Body {
        let is_own = |joint: &Joint| {
            let own = &self.chain.joints;
            own.contains(joint)
                || model.couplings.iter().any(|tie| tie.follower == *joint && own.contains(&tie.leader))
        };
        model
            .joints_above(self.chain.hand)
            .into_iter()
            .rfind(is_own)
            .map_or(self.chain.hand, |joint| joint.body)
    }

    pub fn orientation(&self, simulation: &Simulation) -> DQuat {
        simulation.body_orientation(self.chain.hand) * self.tool
    }
}

/// Returns that of a body's own axes, or of their opposites, which is nearest to a direction in the world.
pub fn nearest_axis(simulation: &Simulation, body: Body, direction: DVec3) -> DVec3 {
    let own = simulation.body_orientation(body).inverse() * direction;
    let axis = own.abs().max_position();
    DVec3::AXES[axis] * own[axis].signum()
}

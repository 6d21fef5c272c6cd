//! An arm and its hand, with what follows from the robot's build.

use glam::{DQuat, DVec3};

use super::chain::Chain;
use crate::mujoco::{Body, JointKind, Model, Point, Simulation};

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
    pub chain: Chain<Point>,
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
    pub fn new(name: String, chain: Chain<Point>) -> Self {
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
    pub fn measured(name: String, chain: Chain<Point>, simulation: &Simulation) -> Self {
        let model = simulation.model();
        let tip = chain.tip.at(simulation);
        let (links, others): (Vec<_>, Vec<_>) = model
            .joints_with_bodies()
            .into_iter()
            .partition(|(joint, _)| chain.joints.iter().any(|own| own.position == joint.position));
        let path = Vec::from_iter(links.iter().map(|&(_, body)| simulation.body_position(body)).chain([tip]));
        let slides = chain.joints.iter().filter(|joint| joint.kind == JointKind::Slide);
        let length = path.windows(2).map(|pair| pair[0].distance(pair[1])).sum::<f64>()
            + slides.map(|joint| (joint.range[1] - joint.range[0]).min(UNIT_LENGTH) / 2.0).sum::<f64>();
        // The fingers point away from the wrist, along the nearest of the hand's own axes.
        let wrist = path.iter().rev().find(|at| at.distance(tip) > 1e-3).copied().unwrap_or(tip + DVec3::Z);
        let outward = simulation.body_orientation(chain.hand).inverse() * (tip - wrist);
        let axis = outward.abs().max_position();
        let arm = Self::new(name, chain);
        let palm = arm.palm(model);
        Self {
            tool: DQuat::from_rotation_arc(DVec3::Z, DVec3::AXES[axis] * outward[axis].signum()),
            size: (length / UNIT_LENGTH).max(0.05),
            has_fixed_jaw: others
                .iter()
                .filter(|(_, body)| *body != palm && model.is_under(*body, palm))
                .count()
                == 1,
            ..arm
        }
    }

    /// Returns the last body that the arm's joints or their followers move, which carries all the fingers.
    pub fn palm(&self, model: &Model) -> Body {
        let followers =
            model.couplings().iter().filter(|coupling| self.chain.joints.contains(&coupling.leader));
        let own = Vec::from_iter(followers.map(|coupling| &coupling.follower).chain(&self.chain.joints));
        let mut joints = model.joints_with_bodies().into_iter();
        let last =
            joints.rfind(|(joint, body)| own.contains(&joint) && model.is_under(self.chain.hand, *body));
        last.map_or(self.chain.hand, |(_, body)| body)
    }

    pub fn orientation(&self, simulation: &Simulation) -> DQuat {
        simulation.body_orientation(self.chain.hand) * self.tool
    }
}

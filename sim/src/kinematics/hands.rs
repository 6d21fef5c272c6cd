//! Hand poses: measured from joint angles, and followed one control step at a time.

use anyhow::{Context, Result};
use glam::{DQuat, DVec3, Quat, Vec3};
use itertools::Itertools;

use super::arm::Arm;
use super::tracker::ArmTracker;
use crate::environment::{Actuation, Spec};
use crate::mujoco::{Body, Joint, Property, Simulation};

const COLUMNS: [&str; 7] = ["x", "y", "z", "qx", "qy", "qz", "qw"];

/// Computes the kinematics of a task's arms. A *pose* has one value for each of [`Spec::actions`], and
/// *hands* have one for each of [`Hands::columns`].
pub struct Hands {
    pub(crate) scratch: Simulation,
    hands: Vec<Hand>,
}

/// Describes one hand to whoever moves it. The last three fields are as in [`Arm`].
#[derive(Clone, Debug)]
pub struct HandTraits {
    pub name: String,
    /// These index the arm's joints and its gripper in a pose.
    pub joints: Vec<usize>,
    pub gripper: Option<usize>,
    pub size: f32,
    pub has_fixed_jaw: bool,
    pub turns: Vec3,
}

struct Hand {
    traits: HandTraits,
    arm: ArmTracker,
    /// The hand starts an episode in this orientation.
    home: DQuat,
}

impl Hand {
    fn angles(&self, pose: &[f32]) -> Vec<f64> {
        self.traits.joints.iter().map(|&slot| pose[slot].into()).collect()
    }
}

impl Hands {
    /// `scratch` stands at the start of an episode.
    pub(crate) fn new(mut scratch: Simulation, arms: &[Arm], spec: &Spec) -> Result<Self> {
        scratch.refresh_frames();
        let hand = |arm: &Arm| {
            let slot = |joint: &Joint| {
                let name = scratch.model().joint_name(joint);
                spec.actions
                    .iter()
                    .position(|action| action.name == name)
                    .with_context(|| format!("{} has no action for its arm's joint {name}", spec.name))
            };
            let traits = HandTraits {
                name: arm.name.clone(),
                joints: arm.chain.joints.iter().map(slot).try_collect()?,
                gripper: spec.actions.iter().position(|action| {
                    action.actuation == Actuation::Gripper && arm.gripper.as_ref() == Some(&action.name)
                }),
                size: arm.size as f32,
                has_fixed_jaw: arm.has_fixed_jaw,
                turns: arm.turns.as_vec3(),
            };
            anyhow::Ok(Hand {
                traits,
                home: arm.orientation(&scratch),
                arm: ArmTracker::new(arm, &mut scratch),
            })
        };
        let hands = arms.iter().map(hand).try_collect()?;
        Ok(Self { scratch, hands })
    }

    /// Lists the hands in the order of the columns.
    pub fn traits(&self) -> Vec<HandTraits> {
        self.hands.iter().map(|hand| hand.traits.clone()).collect()
    }

    /// Returns the position and orientation, in a snapshot's state, of each body that a reset can move and a
    /// hand cannot: the mocap bodies, and the fixed ones that are placed at random.
    pub fn landmarks(&mut self, state: &[f64]) -> Result<Vec<(Vec3, Quat)>> {
        let model = self.scratch.model();
        let is_landmark =
            |&body: &Body| model.mocap_index(body).is_some() || model.slots(body, Property::Pose).is_some();
        let bodies = model.bodies().filter(is_landmark).collect_vec();
        if bodies.is_empty() {
            return Ok(Vec::new());
        }
        let start = self.scratch.state();
        self.scratch.set_state(state)?;
        self.scratch.refresh_frames();
        let frame = |body| {
            (self.scratch.body_position(body).as_vec3(), self.scratch.body_orientation(body).as_quat())
        };
        let frames = bodies.into_iter().map(frame).collect();
        self.scratch.set_state(&start)?;
        Ok(frames)
    }

    /// Names 7 columns for each arm: the point between its fingertips and the hand's orientation, in the
    /// world.
    pub fn columns(&self) -> Vec<String> {
        self.hands
            .iter()
            .flat_map(|hand| COLUMNS.map(|column| format!("{}.{column}", hand.traits.name)))
            .collect()
    }

    /// Of a rotation's two quaternions it gives the one nearer the hand's at the start of an
    /// episode. So the numbers are continuous until the hand is half a turn from there.
    pub fn measure(&mut self, pose: &[f32], hands: &mut [f32]) {
        for (hand, values) in self.hands.iter().zip(hands.chunks_exact_mut(COLUMNS.len())) {
            let (position, rotation) = hand.arm.place(&mut self.scratch, &hand.angles(pose));
            let rotation = if rotation.dot(hand.home) < 0.0 { -rotation } else { rotation };
            position.as_vec3().write_to_slice(&mut values[..3]);
            rotation.as_quat().write_to_slice(&mut values[3..]);
        }
    }

    /// Moves the arms' joints in `pose` toward the hands in `target`, by at most `max_step` radians
    /// each. An arm's step is shortened as a whole, so its hand keeps its direction. Where both
    /// cannot be had, the position wins over the orientation. Quaternions need not be of unit
    /// length, and an arm whose target is not finite stays still.
    ///
    /// The elbows settle even while the hands rest. So pass the pose of the call before, and not a
    /// measured one.
    pub fn follow(&mut self, target: &[f32], pose: &mut [f32], max_step: f32) {
        for (hand, target) in self.hands.iter().zip(target.chunks_exact(COLUMNS.len())) {
            if target.iter().all(|value| value.is_finite()) {
                let position = DVec3::from(Vec3::from_slice(target));
                let rotation = Quat::from_slice(&target[3..]).as_dquat();
                let rotation = if rotation.length() > 0.0 { rotation.normalize() } else { hand.home };
                let start = hand.angles(pose);
                let angles =
                    hand.arm.follow(&mut self.scratch, (position, rotation), &start, max_step.into());
                hand.traits.joints.iter().zip(angles).for_each(|(&slot, angle)| pose[slot] = angle as f32);
            }
        }
    }
}

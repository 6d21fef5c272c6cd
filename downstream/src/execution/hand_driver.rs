//! Moves a robot's hands by small steps that someone else chooses, such as a person at the keys.

use std::sync::Arc;

use anyhow::Result;
use glam::{Quat, Vec3};
use itertools::izip;
use zpolicy_sim::{HandTraits, Task};
use zpolicy_skills::{ActionRule, SkillsConfig, Space, Tracker};

use super::frame::Frame;
use super::pose_space::{PoseSpace, inputs};

/// A target may lead its hand by this many metres, for an arm of size 1, and by this many radians. A hand that
/// is blocked or out of reach then answers the next step at once.
const LEAD: f32 = 0.02;
const TURN_LEAD: f32 = 0.35;

/// Says what one hand is to do in one control step.
#[derive(Clone, Copy, Default)]
pub struct HandStep {
    /// These are metres along the world's axes, and radians about them.
    pub shift: Vec3,
    pub turn: Vec3,
    pub is_closed: bool,
}

struct Robot {
    space: PoseSpace,
    tracker: Tracker,
    hands: Vec<HandTraits>,
}

/// A clone shares the solvers, and goes on from the same targets.
#[derive(Clone)]
pub struct HandDriver {
    robot: Arc<Robot>,
    /// The target is in the space of hands, and the reference in the order of the actions. The target is empty
    /// until the first step.
    target: Vec<f32>,
    reference: Vec<f32>,
}

impl HandDriver {
    pub fn new(task: &Arc<Task>, config: &SkillsConfig) -> Result<Self> {
        let tracking = SkillsConfig { actions: ActionRule::Tracking, ..config.clone() };
        let tracker = Tracker::new(inputs(task.spec()), task.spec().rate_hz, &tracking);
        let robot =
            Robot { space: PoseSpace::new(task, Space::Hands)?, tracker, hands: task.hands()?.traits() };
        Ok(Self { robot: Arc::new(robot), target: Vec::new(), reference: Vec::new() })
    }

    pub fn hands(&self) -> &[HandTraits] {
        &self.robot.hands
    }

    /// Makes the next step start from wherever the robot then is.
    pub fn forget(&mut self) {
        self.target.clear();
    }

    /// Returns where a hand is told to be, once it has taken a step.
    pub fn target(&self, hand: usize) -> Option<Frame> {
        self.target.get(7 * hand..7 * hand + 7).map(Frame::of_hand)
    }

    /// Takes one of `steps` for each hand. `action` comes in holding the measured pose.
    pub fn act(&mut self, steps: &[HandStep], action: &mut [f32]) -> Result<()> {
        let Robot { space, tracker, hands } = &*self.robot;
        let measured = space.measure(action)?;
        if self.target.is_empty() {
            self.target = measured.clone();
            self.reference = action.to_vec();
        }
        for (hand, step, target, now) in izip!(hands, steps, self.target.chunks_mut(7), measured.chunks(7)) {
            let Frame { position, rotation } = Frame::of_hand(target);
            let Frame { position: at, rotation: facing } = Frame::of_hand(now);
            let position = at + (position - at).clamp_length_max(LEAD * hand.size) + step.shift;
            let turned = (Quat::from_scaled_axis(step.turn) * rotation).normalize();
            let is_followed = turned.angle_between(facing) <= TURN_LEAD.max(rotation.angle_between(facing));
            position.write_to_slice(target);
            if is_followed { turned } else { rotation }.write_to_slice(&mut target[3..]);
        }
        let mut pose = space.approach(self.target.clone(), &self.reference, tracker.max_step)?;
        for (slot, step) in hands.iter().zip(steps).filter_map(|(hand, step)| Some((hand.gripper?, step))) {
            pose[slot] = f32::from(!step.is_closed);
        }
        tracker.step_toward(&pose, &mut self.reference, action);
        Ok(())
    }
}

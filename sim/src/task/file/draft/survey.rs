//! Works out what a model holds: its arms, their grippers, its objects and a pose to start from.

use std::sync::Arc;

use anyhow::{Result, ensure};
use glam::DVec3;
use itertools::Itertools;

use super::effector::{self, Effector};
use super::gripper::Gripper;
use super::hand::Hand;
use super::start;
use crate::kinematics::middle_position;
use crate::mujoco::{Body, Joint, Model, Simulation};

pub struct Survey<'a> {
    /// These are the joints to control and then the fingers', each with where it starts.
    pub joints: Vec<(String, f64)>,
    pub grippers: Vec<Gripper<'a>>,
    /// The first is the nearest to the first object or goal.
    pub hands: Vec<Hand>,
    /// These are the free bodies that no actuator moves, and the mocap bodies, with where each stands.
    pub objects: Vec<(String, DVec3)>,
    pub goals: Vec<(String, DVec3)>,
    pub keyframe: Option<String>,
    /// The first arm's first joint and its tip are here at the start.
    pub base: DVec3,
    pub tip: DVec3,
    /// This is that arm's size.
    pub size: f64,
}

impl<'a> Survey<'a> {
    pub fn of(model: &'a Arc<Model>) -> Result<Self> {
        let mut state = Simulation::new(model)?;
        // A model's first keyframe may be its zero or its folded pose.
        let mut keyframe =
            model.keyframe_names().into_iter().min_by_key(|name| !name.eq_ignore_ascii_case("home"));
        if let Some(name) = &keyframe {
            state.reset_to(model.keyframe(name)?);
        }
        state.refresh()?;
        let mut effectors = effector::find_all(model, &state);
        let driven = driven_joints(model, &effectors)?;
        if effectors.is_empty() {
            effectors.extend(Effector::bare(model, &driven));
        }
        for &joint in &driven {
            if keyframe.is_none() && joint.limit(state.joint_position(joint)) != state.joint_position(joint) {
                state.set_joint(joint, middle_position(&joint));
            }
        }
        let fixed = driven.iter().copied().filter(|joint| !model.is_floating(joint.body)).collect_vec();
        if start::move_clear(&mut state, &fixed, keyframe.is_some())? {
            keyframe = None;
        }

        let robot = driven
            .iter()
            .map(|joint| joint.body)
            .chain(effectors.iter().map(|end| end.fingers.palm))
            .collect_vec();
        let objects = loose_bodies(&state, &robot, |body| model.free_joint(body).is_some());
        let goals = loose_bodies(&state, &robot, |body| model.mocap_index(body).is_some());
        let mut grippers = Vec::new();
        let mut hands = Vec::new();
        for (end, prefix) in effectors.iter().zip(effector::prefixes(model, &effectors)) {
            let (gripper, hand) = end.survey(&prefix, &mut state, &driven)?;
            grippers.extend(gripper);
            hands.extend(hand);
        }

        let base_of =
            |joints: &[Joint]| joints.first().map_or(model.centre(), |joint| state.body_position(joint.body));
        if let Some((_, aim)) = objects.first().or(goals.first()) {
            let distance = |hand: &Hand| base_of(&hand.arm.chain.joints).distance(*aim);
            hands.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        }
        // Inverse kinematics moves each hand by itself, so two on one torso would fight. The earlier is kept.
        let hands = hands.into_iter().unique_by(|hand| hand.arm.chain.joints[0].id).collect_vec();
        let arm = hands.first().map(|hand| &hand.arm);
        let base = base_of(arm.map_or(&driven, |arm| &arm.chain.joints));
        if let (Some(arm), Some((_, object)), None) = (arm, objects.first(), &keyframe)
            && arm.gripper.is_some()
        {
            start::hover(&mut state, arm, *object)?;
        }
        let tip = arm.map_or(base, |arm| arm.chain.tip.at(&state));
        let size = arm.map_or(1.0, |arm| arm.size);
        let fingers = effectors.iter().flat_map(|end| end.fingers.joints(model)).collect_vec();
        let fingers = model.named_joints().filter(|joint| fingers.contains(joint) && !driven.contains(joint));
        let start = |joint| (model.joint_name(&joint), joint.limit(state.joint_position(joint)));
        let joints = driven.iter().copied().chain(fingers).map(start).collect();
        Ok(Self { joints, grippers, hands, objects, goals, keyframe, base, tip, size })
    }
}

/// Returns each named joint that will take a speed.
fn driven_joints(model: &Model, effectors: &[Effector]) -> Result<Vec<Joint>> {
    let grips = |actuator| effectors.iter().any(|end| end.actuators.contains(&actuator));
    let is_driven =
        |joint: &Joint| model.actuators.iter().any(|actuator| actuator.drives(joint) && !grips(actuator));
    let driven = model.named_joints().filter(is_driven).collect_vec();
    let has_named_finger = |end: &Effector| {
        !end.actuators.is_empty()
            && end.fingers.joints(model).iter().any(|joint| !model.joint_name(joint).is_empty())
    };
    ensure!(
        !driven.is_empty() || effectors.iter().any(has_named_finger),
        "no named hinge or slide has an actuator. Give each joint a name, and a <position>, <velocity> or <motor>"
    );
    Ok(driven)
}

/// Returns the named bodies of a kind that carry no part of the robot, with where each stands.
fn loose_bodies(
    state: &Simulation,
    robot: &[Body],
    is_wanted: impl Fn(Body) -> bool,
) -> Vec<(String, DVec3)> {
    let model = state.model();
    model
        .named_bodies()
        .filter(|&(_, body)| is_wanted(body) && !robot.iter().any(|&link| model.is_under(link, body)))
        .map(|(name, body)| (name, state.body_position(body)))
        .collect()
}

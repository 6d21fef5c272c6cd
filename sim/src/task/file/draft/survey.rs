//! Works out what a model holds: its arms, their grippers, its objects and a pose to start from.

use std::sync::Arc;

use anyhow::{Result, ensure};
use glam::DVec3;

use super::effector::{self, Effector};
use super::gripper::Gripper;
use super::hand::Hand;
use super::start;
use crate::kinematics::middle_position;
use crate::mujoco::{Actuator, Body, Joint, Model, Simulation};

pub struct Survey {
    /// These are the joints to control and then the fingers', each with where it starts.
    pub joints: Vec<(String, f64)>,
    pub grippers: Vec<Gripper>,
    /// The first is the nearest to the first object or goal.
    pub hands: Vec<Hand>,
    /// These are the free bodies that no actuator moves, and the mocap bodies, with where each stands.
    pub objects: Vec<(String, DVec3)>,
    pub goals: Vec<(String, DVec3)>,
    pub keyframe: Option<String>,
    /// The first arm's first joint and its tip are here at the start.
    pub base: DVec3,
    pub tip: DVec3,
}

impl Survey {
    pub fn of(model: &Arc<Model>) -> Result<Self> {
        let mut state = Simulation::new(model)?;
        let mut keyframe = usual_keyframe(model);
        if let Some(name) = &keyframe {
            state.reset_to(model.keyframe(name)?);
        }
        state.refresh()?;
        let mut effectors = effector::find_all(&state);
        let links = driven_links(model, &effectors)?;
        let driven = Vec::from_iter(links.iter().map(|link| link.0));
        if effectors.is_empty() {
            effectors.extend(Effector::bare(model, &driven));
        }
        for joint in driven.iter().filter(|_| keyframe.is_none()) {
            if !(joint.range[0]..=joint.range[1]).contains(&state.joint_position(*joint)) {
                state.positions_mut()[joint.position] = middle_position(joint);
            }
        }
        let fixed = Vec::from_iter(links.iter().filter(|link| !model.is_floating(link.1)).map(|link| link.0));
        if start::move_clear(&mut state, &fixed, keyframe.is_some())? {
            keyframe = None;
        }

        let robot = Vec::from_iter(
            links.iter().map(|link| link.1).chain(effectors.iter().map(|end| end.fingers.palm)),
        );
        let objects = loose_bodies(&state, &robot, |body| model.free_joint(body).is_some());
        let goals = loose_bodies(&state, &robot, |body| model.mocap_index(body).is_some());
        let mut grippers = Vec::new();
        let mut hands = Vec::new();
        for (end, prefix) in effectors.iter().zip(effector::prefixes(model, &effectors)) {
            let (gripper, hand) = end.survey(&prefix, &mut state, &driven)?;
            grippers.extend(gripper);
            hands.extend(hand);
        }

        let base_of = |hand: Option<&Hand>| {
            let first = links.iter().find(|link| hand.is_none_or(|hand| hand.arm.chain.joints[0] == link.0));
            first.map_or(model.bounds().0, |link| state.body_position(link.1))
        };
        if let Some((_, aim)) = objects.first().or(goals.first()) {
            let distance = |hand: &Hand| base_of(Some(hand)).distance(*aim);
            hands.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        }
        keep_independent(&mut hands);
        let base = base_of(hands.first());
        if let (Some(hand), Some((_, object)), None) = (hands.first(), objects.first(), &keyframe)
            && hand.arm.gripper.is_some()
        {
            start::hover(&mut state, &hand.arm, *object)?;
        }
        let joints = starts(&state, &driven, &effectors);
        let tip = hands.first().map_or(base, |hand| hand.arm.chain.tip.at(&state));
        Ok(Self { joints, grippers, hands, objects, goals, keyframe, base, tip })
    }
}

/// Prefers `home`, since a model's first keyframe may be its zero or its folded pose.
fn usual_keyframe(model: &Model) -> Option<String> {
    let named = model.keyframes().into_iter().filter(|name| !name.is_empty());
    named.min_by_key(|name| !name.eq_ignore_ascii_case("home"))
}

/// Returns each named joint that will take a speed, with the body that it moves.
fn driven_links(model: &Model, effectors: &[Effector]) -> Result<Vec<(Joint, Body)>> {
    let grips = Vec::from_iter(effectors.iter().flat_map(|end| &end.actuators).map(|grip| grip.control));
    let servo = |actuator: Actuator| actuator.servo.filter(|_| !grips.contains(&actuator.control));
    let driven = Vec::from_iter(model.actuators().into_iter().filter_map(servo).map(|servo| servo.joint));
    let named = Vec::from_iter(model.joints().into_iter().map(|(_, joint)| joint));
    let mut links = model.joints_with_bodies();
    links.retain(|(joint, _)| driven.contains(joint) && named.contains(joint));
    let has_named_finger = |end: &Effector| {
        !end.actuators.is_empty() && end.fingers.joints(model).iter().any(|joint| named.contains(joint))
    };
    ensure!(
        !links.is_empty() || effectors.iter().any(has_named_finger),
        "no named hinge or slide has an actuator. Give each joint a name, and a <position>, <velocity> or <motor>"
    );
    Ok(links)
}

/// Returns the named bodies of a kind that carry no part of the robot, with where each stands.
fn loose_bodies(
    state: &Simulation,
    robot: &[Body],
    is_wanted: impl Fn(Body) -> bool,
) -> Vec<(String, DVec3)> {
    let model = state.model();
    let bodies = model.bodies().into_iter().filter(|(name, body)| !name.is_empty() && is_wanted(*body));
    let loose = bodies.filter(|(_, body)| robot.iter().all(|&link| !model.is_under(link, *body)));
    loose.map(|(name, body)| (name, state.body_position(body))).collect()
}

/// Inverse kinematics moves each hand by itself, so two on one torso would fight. The earlier is kept.
fn keep_independent(hands: &mut Vec<Hand>) {
    let mut taken = Vec::new();
    hands.retain(|hand| {
        let is_free = !taken.contains(&hand.arm.chain.joints[0]);
        taken.push(hand.arm.chain.joints[0]);
        is_free
    });
}

fn starts(state: &Simulation, driven: &[Joint], effectors: &[Effector]) -> Vec<(String, f64)> {
    let fingers = Vec::from_iter(effectors.iter().flat_map(|end| end.fingers.joints(state.model())));
    let mut named = state.model().joints();
    named.retain(|(_, joint)| driven.contains(joint) || fingers.contains(joint));
    named.sort_by_key(|(_, joint)| !driven.contains(joint));
    let start = |(name, joint): (String, Joint)| {
        (name, state.joint_position(joint).clamp(joint.range[0], joint.range[1]))
    };
    named.into_iter().map(start).collect()
}

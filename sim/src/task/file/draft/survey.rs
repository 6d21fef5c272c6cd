//! Works out what a model holds: its arms, their grippers, its objects and a pose to start from.

use std::sync::Arc;

use anyhow::{Result, ensure};
use glam::DVec3;

use super::gripper::{self, Finger, Gripper};
use super::hand::{self, Hand};
use super::start;
use crate::kinematics::{Fingers, middle_position};
use crate::mujoco::{Actuator, Body, Joint, Model, Simulation};

/// A hand with more actuators than this is dexterous, and each of its joints stays an action.
const MAX_GRIPPER_ACTUATORS: usize = 6;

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

/// The end of one arm.
struct Effector {
    fingers: Fingers,
    /// These work its gripper.
    actuators: Vec<Actuator>,
}

impl Survey {
    pub fn of(model: &Arc<Model>) -> Result<Self> {
        let mut state = Simulation::new(model)?;
        let mut keyframe = usual_keyframe(model);
        if let Some(name) = &keyframe {
            state.reset_to(model.keyframe(name)?);
        }
        state.refresh()?;
        let mut effectors = effectors(&state);
        let mut named = model.joints();
        named.retain(|(_, joint)| joint.is_scalar());
        let is_grip = |actuator: &Actuator| {
            effectors.iter().flat_map(|end| &end.actuators).any(|grip| grip.control == actuator.control)
        };
        let servos = model.actuators().into_iter().filter(|actuator| !is_grip(actuator));
        let mut driven = Vec::from_iter(servos.filter_map(|actuator| Some(actuator.servo?.joint)));
        driven.retain(|joint| named.iter().any(|(_, own)| own == joint));
        let mut links = model.joints_with_bodies();
        links.retain(|(joint, _)| driven.contains(joint));
        ensure!(
            !named.is_empty() && (!links.is_empty() || effectors.iter().any(|end| !end.actuators.is_empty())),
            "no named hinge or slide has an actuator. Give each joint a name, and a <position>, <velocity> or <motor>"
        );
        for joint in &driven {
            if !(joint.range[0]..=joint.range[1]).contains(&state.joint_position(*joint)) {
                state.positions_mut()[joint.position] = middle_position(joint);
                keyframe = None;
            }
        }
        let fixed = Vec::from_iter(links.iter().filter(|link| !model.is_floating(link.1)).map(|link| link.0));
        if start::move_clear(&mut state, &fixed, keyframe.is_some())? {
            keyframe = None;
        }

        let standing = |is_wanted: &dyn Fn(Body) -> bool| {
            let bodies =
                model.bodies().into_iter().filter(|(name, body)| !name.is_empty() && is_wanted(*body));
            let robot = Vec::from_iter(
                links.iter().map(|link| link.1).chain(effectors.iter().map(|end| end.fingers.palm)),
            );
            let loose = bodies.filter(|(_, body)| robot.iter().all(|&link| !model.is_under(link, *body)));
            Vec::from_iter(loose.map(|(name, body)| (name, state.body_position(body))))
        };
        let objects = standing(&|body| model.free_joint(body).is_some());
        let goals = standing(&|body| model.mocap_index(body).is_some());
        let arm_joints = |palm: Body| {
            Vec::from_iter(model.joints_above(palm).into_iter().filter(|joint| driven.contains(joint)))
        };
        if effectors.is_empty() {
            let ends = model
                .joints_with_bodies()
                .into_iter()
                .map(|(_, body)| body)
                .filter(|&body| is_moved(model, &driven, body));
            let longest = ends.max_by_key(|&body| (arm_joints(body).len(), model.joints_above(body).len()));
            effectors.extend(longest.map(|palm| Effector {
                fingers: Fingers { palm, roots: Vec::new() },
                actuators: Vec::new(),
            }));
        }

        let prefixes =
            prefixes(&Vec::from_iter(effectors.iter().map(|end| last_joint_name(model, end.fingers.palm))));
        let mut grippers = Vec::new();
        let mut hands = Vec::new();
        for (Effector { fingers, actuators }, prefix) in effectors.iter().zip(prefixes) {
            let along = hand::approach(&state, fingers);
            let gripper = gripper::survey(format!("{prefix}gripper"), &state, fingers, actuators, along)?;
            let settled = |control: fn(&Finger) -> f64| {
                let all = gripper.iter().flat_map(|gripper| &gripper.fingers);
                gripper::settled(
                    &state,
                    fingers,
                    all.map(|finger| (finger.actuator.control, control(finger))),
                )
            };
            let closed = settled(|finger| finger.closed)?;
            let open = settled(|finger| finger.open)?;
            let name = format!("{prefix}hand");
            if let Some(mut hand) =
                hand::survey(name, [&closed, &open], fingers, arm_joints(fingers.palm), along)
            {
                hand.arm.gripper = gripper.as_ref().map(|gripper| gripper.name.clone());
                hands.push(hand);
            }
            state.positions_mut().copy_from_slice(open.positions());
            state.refresh_frames();
            grippers.extend(gripper);
        }

        let body_of = |joint: Joint| links.iter().find(|link| link.0 == joint).map(|link| link.1);
        let base_of = |hand: &Hand| body_of(hand.arm.chain.joints[0]).map(|body| state.body_position(body));
        if let Some((_, aim)) = objects.first().or(goals.first()) {
            let distance = |hand: &Hand| base_of(hand).map_or(0.0, |base| base.distance(*aim));
            hands.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        }
        // Inverse kinematics moves each hand by itself, so two on one torso would fight.
        let mut taken = Vec::new();
        hands.retain(|hand| {
            let is_free = !taken.contains(&hand.arm.chain.joints[0]);
            taken.push(hand.arm.chain.joints[0]);
            is_free
        });
        let base = hands.first().and_then(base_of).or(links.first().map(|link| state.body_position(link.1)));
        let base = base.unwrap_or(model.bounds().0);
        if let (Some(hand), Some((_, object)), None) = (hands.first(), objects.first(), &keyframe)
            && hand.arm.gripper.is_some()
        {
            start::hover(&mut state, &hand.arm, *object)?;
        }

        let finger_joints = Vec::from_iter(effectors.iter().flat_map(|end| end.fingers.joints(model)));
        named.retain(|(_, joint)| driven.contains(joint) || finger_joints.contains(joint));
        named.sort_by_key(|(_, joint)| !driven.contains(joint));
        let start = |(name, joint): (String, Joint)| {
            (name, ((state.joint_position(joint) * 1e4).round() / 1e4).clamp(joint.range[0], joint.range[1]))
        };
        let joints = named.into_iter().map(start).collect();
        let tip = hands.first().map_or(base, |hand| hand.arm.chain.tip.at(&state));
        Ok(Self { joints, grippers, hands, objects, goals, keyframe, base, tip })
    }
}

/// Prefers `home`, since a model's first keyframe may be its zero or its folded pose.
fn usual_keyframe(model: &Model) -> Option<String> {
    let named = model.keyframes().into_iter().filter(|name| !name.is_empty());
    named.min_by_key(|name| !name.eq_ignore_ascii_case("home"))
}

/// Tells whether one of the body's own joints is driven, or follows one that is.
fn is_moved(model: &Model, driven: &[Joint], body: Body) -> bool {
    let follows = |joint: Joint| model.couplings().iter().any(|coupling| coupling.follower == joint);
    model
        .joints_with_bodies()
        .into_iter()
        .any(|(joint, own)| own == body && (driven.contains(&joint) || follows(joint)))
}

/// Finds each set of fingers or of suction cups, with its actuators, in a refreshed state.
fn effectors(state: &Simulation) -> Vec<Effector> {
    let model = state.model();
    let actuators = model.actuators();
    let named = model.joints();
    let mut driven = Vec::new();
    for actuator in &actuators {
        for joint in state.joints_moved_by(actuator) {
            let own = named.iter().find(|known| known.1 == joint).map_or("", |known| &known.0);
            driven.push((joint, format!("{own} {}", actuator.name)));
        }
    }
    let mut all = Fingers::find_all(state, &driven);
    for cup in actuators.iter().filter_map(|actuator| actuator.sticks).filter(|&cup| !model.is_floating(cup))
    {
        if !model.is_fixed(cup) && all.iter().all(|fingers| !model.is_under(cup, fingers.palm)) {
            all.push(Fingers { palm: model.link_of(cup), roots: Vec::new() });
        }
    }
    let effector = |fingers: Fingers| {
        let joints = fingers.joints(model);
        let works = |actuator: &&Actuator| match actuator.sticks {
            Some(cup) => model.is_under(cup, fingers.palm),
            None => {
                let moved = state.joints_moved_by(actuator);
                !moved.is_empty() && moved.iter().all(|joint| joints.contains(joint))
            }
        };
        let own = Vec::from_iter(actuators.iter().filter(works).cloned());
        Effector { actuators: if own.len() <= MAX_GRIPPER_ACTUATORS { own } else { Vec::new() }, fingers }
    };
    all.into_iter().map(effector).collect()
}

fn last_joint_name(model: &Model, palm: Body) -> String {
    let above = model.joints_above(palm);
    model
        .joints()
        .into_iter()
        .rfind(|(_, joint)| above.contains(joint))
        .map(|(name, _)| name)
        .unwrap_or_default()
}

/// Tells arms apart by the first word in which their wrists' names differ, such as `left`, or else by number.
fn prefixes(wrists: &[String]) -> Vec<String> {
    if wrists.len() == 1 {
        return vec![String::new()];
    }
    let words = |place: usize| {
        let word = |name: &String| {
            name.split(|letter: char| !letter.is_alphanumeric()).nth(place).map(str::to_owned)
        };
        wrists.iter().map(word).collect::<Option<Vec<_>>>()
    };
    let differ = |words: &Vec<String>| (1..words.len()).all(|index| !words[..index].contains(&words[index]));
    let numbered = || (1..=wrists.len()).map(|number| format!("arm{number}")).collect();
    let found = (0..).map_while(|place| words(place).filter(|words| !words.is_empty())).find(differ);
    found.unwrap_or_else(numbered).into_iter().map(|word| word + "_").collect()
}

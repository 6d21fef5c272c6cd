//! Works out what a model holds: its arm, its gripper, its objects and a pose to start from.

use std::sync::Arc;

use anyhow::{Result, ensure};
use glam::{DQuat, DVec3};

use crate::kinematics::{Arm, Chain};
use crate::mujoco::{Actuator, Body, Joint, JointKind, Model, Point, Simulation};

const GRIPPER_WORDS: [&str; 4] = ["grip", "finger", "jaw", "claw"];
/// A site whose name has one of these marks the point between the fingertips. The first is the surest.
const TOOL_WORDS: [&str; 7] = ["pinch", "tcp", "grip", "eef", "tool", "tip", "attach"];
/// A jaw on a hinge opens by at most this many radians, since it would otherwise sweep the table.
const JAW_TRAVEL: f64 = 0.9;
/// The hand starts this many metres above its object, for an arm of size 1.
const HOVER: f64 = 0.15;

pub struct Finger {
    pub actuator: String,
    pub open: f64,
    pub closed: f64,
}

pub struct Hand {
    /// The arm's tip is this site or body, moved by the offset.
    pub point: String,
    pub offset: DVec3,
    pub arm: Arm,
}

pub struct Survey {
    /// These are the joints to control, each with where it starts.
    pub joints: Vec<(String, f64)>,
    pub fingers: Vec<Finger>,
    pub hand: Option<Hand>,
    /// These are the free bodies that no actuator moves, and the mocap bodies, with where each stands.
    pub objects: Vec<(String, DVec3)>,
    pub goals: Vec<(String, DVec3)>,
    pub keyframe: Option<String>,
    /// The arm's first joint and its tip are here at the start.
    pub base: DVec3,
    pub tip: DVec3,
}

fn has_word(name: &str, word: &str) -> bool {
    name.to_lowercase().contains(word)
}

impl Survey {
    pub fn of(model: &Arc<Model>) -> Result<Self> {
        let (mut state, named) = (Simulation::new(model)?, model.joints());
        let keyframe = model.keyframes().into_iter().find(|name| !name.is_empty());
        if let Some(name) = &keyframe {
            state.reset_to(model.keyframe(name)?);
        }
        let joint_of = |actuator: &Actuator| {
            named
                .iter()
                .find(|(_, joint)| actuator.servo.is_some_and(|servo| servo.joint.position == joint.position))
        };
        let (grips, others): (Vec<_>, Vec<_>) = model.actuators().into_iter().partition(|actuator| {
            let names = [Some(&actuator.name), joint_of(actuator).map(|joint| &joint.0)];
            names.into_iter().flatten().any(|name| GRIPPER_WORDS.iter().any(|word| has_word(name, word)))
        });
        let joints = Vec::from_iter(
            named.iter().filter(|own| others.iter().filter_map(joint_of).any(|joint| joint.0 == own.0)),
        );
        ensure!(
            !joints.is_empty(),
            "no named hinge or slide has an actuator. Give each joint a name, and a <position>, <velocity> or <motor>"
        );
        for (_, Joint { position, range: [low, high], .. }) in &joints {
            let value = &mut state.positions_mut()[*position];
            if !(*low..=*high).contains(value) {
                *value = (low + high) / 2.0;
            }
        }
        state.refresh_frames();

        let driven = Vec::from_iter(joints.iter().map(|pair| pair.1));
        let links = Vec::from_iter(
            model
                .joints_with_bodies()
                .into_iter()
                .filter(|(joint, _)| driven.iter().any(|own| own.position == joint.position)),
        );
        let standing = |is_wanted: &dyn Fn(Body) -> bool| {
            let bodies =
                model.bodies().into_iter().filter(|(name, body)| !name.is_empty() && is_wanted(*body));
            let loose = bodies.filter(|(_, body)| links.iter().all(|link| !model.is_under(link.1, *body)));
            Vec::from_iter(loose.map(|(name, body)| (name, state.body_position(body))))
        };
        let objects = standing(&|body| model.free_joint(body).is_some());
        let goals = standing(&|body| model.mocap_index(body).is_some());
        let (mut hand, mut fingers) = (find_hand(&state, &links), Vec::new());
        if let Some(hand) = &mut hand {
            fingers = find_fingers(&state, &hand.arm, &grips)?;
            if let Some((_, object)) = objects.first().filter(|_| keyframe.is_none() && !fingers.is_empty()) {
                hover(&mut state, &hand.arm, *object);
            }
        }
        let mut starts =
            Vec::from_iter(joints.iter().map(|(name, joint)| (name.clone(), state.joint_position(*joint))));
        let tip = hand.as_ref().map_or(state.body_position(links[0].1), |hand| hand.arm.chain.tip.at(&state));
        if let Some(Hand { arm, .. }) = hand.as_ref().filter(|_| !fingers.is_empty()) {
            fingers
                .iter()
                .zip(&grips)
                .for_each(|(finger, own)| state.controls_mut()[own.control] = finger.open);
            arm.settle_fingers(&mut state)?;
            let (palm, all) = (arm.palm(model), model.joints_with_bodies());
            let is_finger = |joint: &Joint| {
                all.iter().any(|(own, body)| {
                    own.position == joint.position && *body != palm && model.is_under(*body, palm)
                })
            };
            for (name, joint) in named.iter().filter(|(_, joint)| joint.is_scalar() && is_finger(joint)) {
                let open = (state.joint_position(*joint) * 1e3).round() / 1e3;
                starts.retain(|(other, _)| other != name);
                starts.push((name.clone(), open.clamp(joint.range[0], joint.range[1])));
            }
        }
        let base = state.body_position(links[0].1);
        Ok(Self { joints: starts, fingers, hand, objects, goals, keyframe, base, tip })
    }
}

/// Takes the longest chain of driven joints on a fixed base for the arm.
fn find_hand(state: &Simulation, links: &[(Joint, Body)]) -> Option<Hand> {
    let model = state.model();
    let above = |body: Body| {
        Vec::from_iter(links.iter().filter(|link| model.is_under(body, link.1)).map(|link| link.0))
    };
    let palm = links.iter().map(|link| link.1).max_by_key(|&body| above(body).len())?;
    let joints = model.joints_with_bodies();
    if joints.iter().any(|(joint, body)| !joint.is_scalar() && model.is_under(palm, *body)) {
        return None;
    }
    let is_on_palm = |point: Point| model.link_of(point.on_body(model).0) == palm;
    let sites = Vec::from_iter(model.sites().into_iter().filter(|(_, site)| is_on_palm(Point::Site(*site))));
    let marked = TOOL_WORDS.iter().find_map(|word| sites.iter().find(|(name, _)| has_word(name, word)));
    let (point, start, offset) = match marked {
        Some((name, site)) => (name.clone(), Point::Site(*site), DVec3::ZERO),
        None => {
            // With no site, the tip is taken to be nearly as far out as the hand's geoms reach.
            let (name, _) =
                model.bodies().into_iter().find(|(name, body)| *body == palm && !name.is_empty())?;
            let inward =
                |corner| state.body_orientation(palm).inverse() * (corner - state.body_position(palm));
            let corners = Vec::from_iter(
                model.geoms_under(palm).into_iter().flat_map(|geom| state.corners(geom)).map(inward),
            );
            let axis = corners.iter().sum::<DVec3>().abs().max_position();
            let reach = corners.iter().map(|corner| corner[axis]).max_by(|a, b| a.abs().total_cmp(&b.abs()));
            (name, Point::Body(palm), 0.9 * reach.unwrap_or(0.0) * DVec3::AXES[axis])
        }
    };
    let (hand, at) = start.on_body(model);
    let chain = Chain { joints: above(palm), tip: Point::Offset(hand, at + offset), hand };
    Some(Hand { point, offset, arm: Arm::measured("hand".to_owned(), chain, state) })
}

/// Tells open from closed by trying each end of each control. That also serves fingers on tendons.
fn find_fingers(start: &Simulation, arm: &Arm, grips: &[Actuator]) -> Result<Vec<Finger>> {
    let mut state = Simulation::new(start.model())?;
    let mut spread = |actuator: &Actuator, control: f64| {
        state.set_state(&start.state())?;
        state.controls_mut()[actuator.control] = control;
        arm.settle_fingers(&mut state)
    };
    let mut fingers = Vec::new();
    for actuator in grips {
        let held = actuator.servo.filter(|servo| servo.holds_position());
        let [low, high] = match (actuator.control_range, held) {
            ([low, high], _) if (high - low).is_finite() => [low, high],
            (_, Some(servo)) if servo.joint.range[1].is_finite() => {
                servo.joint.range.map(|at| servo.control_for(0.0, at, 0.0))
            }
            _ => [-1.0, 1.0],
        };
        let [closed, mut open] =
            if spread(actuator, low)? < spread(actuator, high)? { [low, high] } else { [high, low] };
        if let Some(servo) = held.filter(|servo| servo.joint.kind == JointKind::Hinge) {
            let travel = (servo.position_for(open) - servo.position_for(closed)).abs();
            open = closed + (open - closed) * (JAW_TRAVEL / travel).min(1.0);
        }
        fingers.push(Finger { actuator: actuator.name.clone(), open, closed });
    }
    Ok(fingers)
}

/// Puts the hand above an object with its fingers down, and squares it with the world's axes.
fn hover(state: &mut Simulation, arm: &Arm, object: DVec3) {
    let middle =
        |joint: &Joint| Some((joint.range[0] + joint.range[1]) / 2.0).filter(|angle| angle.is_finite());
    let mut angles = Vec::from_iter(arm.chain.joints.iter().map(|joint| middle(joint).unwrap_or(0.0)));
    let position = object + HOVER * arm.size * DVec3::Z;
    arm.chain.set_angles(state, &angles);
    for _ in 0..10 {
        let now = arm.orientation(state);
        let across = DQuat::from_rotation_arc(now * DVec3::Z, DVec3::NEG_Z) * now * DVec3::X;
        let yaw =
            (across.y.atan2(across.x) / std::f64::consts::FRAC_PI_2).round() * std::f64::consts::FRAC_PI_2;
        let down = DQuat::from_rotation_z(yaw) * DQuat::from_rotation_x(std::f64::consts::PI);
        angles = arm.chain.solve(state, position, Some(down * arm.tool.inverse()), &angles);
    }
}

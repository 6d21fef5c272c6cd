//! Adds what a robot needs and URDF cannot say: actuators, and which links must not collide.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use roxmltree::Node;

use super::xml::{Edits, children, escaped};
use crate::kinematics::{Fingers, random_position};
use crate::mujoco::{Body, Coupling, Joint, JointKind, Model, Simulation};

/// A geared motor's own inertia keeps its whole `effort` from giving over this many rad/s². Without it a light wrist
/// would be flung about. Few motors have more than this many kg m².
const MAX_ACCELERATION: f64 = 200.0;
const MAX_ARMATURE: f64 = 0.1;
/// A finger presses with at most this many newtons or newton metres. Its `effort` is often only a placeholder.
const SLIDE_GRIP: f64 = 100.0;
const HINGE_GRIP: f64 = 5.0;
/// A finger's servo has this natural frequency, in rad/s.
const FINGER_BANDWIDTH: f64 = 40.0;
/// Two links that overlap in `ALWAYS` of `POSES` random poses are built into each other. So are two that have only
/// one link between them, if they overlap in `OFTEN`.
const POSES: usize = 60;
const ALWAYS: usize = 54;
const OFTEN: usize = 6;
/// Closed fingers may overlap by this many metres and still part.
const TOUCH: f64 = 0.001;

/// `root` is the model's own MJCF.
pub fn complete(model: &Arc<Model>, root: Node, edits: &mut Edits) -> Result<()> {
    let followers = model.joint_equalities().map(|tie| tie.follower).collect_vec();
    let leaders =
        model.named_joints().filter(|joint| joint.is_scalar() && !followers.contains(joint)).collect_vec();
    let driven = leaders.iter().map(|joint| (*joint, model.joint_name(joint))).collect_vec();
    let couplings = model.couplings_to(&leaders);
    let mut state = Simulation::new(model)?;
    state.follow(&couplings);
    state.refresh_frames();
    let hands = Fingers::find_all(&state, &driven);
    let fingers = hands.iter().flat_map(|hand| hand.joints(model)).collect_vec();

    let element = |joint: &Joint| {
        let name = model.joint_name(joint);
        children(root, "worldbody")
            .flat_map(|world| world.descendants())
            .find(|node| node.has_tag_name("joint") && node.attribute("name") == Some(&name))
    };
    // ROS ignores the limits of a joint that mimics, and files often have them the wrong way round.
    followers.iter().filter_map(element).for_each(|node| edits.remove(node, "range"));
    for tie in children(root, "equality").flat_map(|all| children(all, "joint")) {
        edits.set(tie, "solref", "0.005 1");
        edits.set(tie, "solimp", "0.95 0.99 0.001");
    }

    let mut added = String::from("<actuator>\n");
    for (joint, name) in &driven {
        let name = escaped(name);
        let travel = joint.travel();
        if !fingers.contains(joint) || travel.is_infinite() {
            // The joint's `effort` limits it.
            writeln!(added, r#"<motor name="{name}" joint="{name}"/>"#)?;
            if let Some(node) =
                element(joint).filter(|_| joint.kind == JointKind::Hinge && joint.effort[1].is_finite())
            {
                edits.set(node, "armature", MAX_ARMATURE.min(joint.effort[1] / MAX_ACCELERATION));
            }
            continue;
        }
        let force = joint.effort[1].min(if joint.kind == JointKind::Slide { SLIDE_GRIP } else { HINGE_GRIP });
        let stiffness = 2.0 * force / travel;
        writeln!(
            added,
            r#"<position name="{name}" joint="{name}" kp="{stiffness}" forcerange="-{force} {force}"/>"#
        )?;
        // A bare finger is so light that it would be driven through its soft limits and its object. So the joints
        // that move together share the inertia and the damping of a geared motor.
        let moved = couplings
            .iter()
            .filter(|coupling| coupling.leader == *joint && coupling.ratio != 0.0)
            .map(|coupling| (coupling.follower, coupling.ratio))
            .chain([(*joint, 1.0)])
            .collect_vec();
        for (joint, ratio) in &moved {
            let share = stiffness / (moved.len() as f64 * ratio * ratio);
            if let Some(node) = element(joint) {
                edits.set(node, "armature", share / FINGER_BANDWIDTH.powi(2));
                edits.set(node, "damping", 2.0 * share / FINGER_BANDWIDTH);
            }
        }
    }
    added += "</actuator>\n<contact>\n";
    for pair in built_together(&mut state, &hands, &leaders, &couplings)? {
        let [first, second] = pair.map(|body| escaped(&model.body_name(body)));
        writeln!(added, r#"<exclude body1="{first}" body2="{second}"/>"#)?;
    }
    edits.append(root, &(added + "</contact>\n"));
    Ok(())
}

/// Returns the pairs of bodies that must not collide. As in ROS, those are a fixed base and the links that are
/// jointed to it, which MuJoCo alone collides, and links whose coarse shapes overlap where the real ones do not.
fn built_together(
    state: &mut Simulation,
    hands: &[Fingers],
    leaders: &[Joint],
    couplings: &[Coupling],
) -> Result<BTreeSet<[Body; 2]>> {
    let model = state.model().clone();
    let solid = model.geoms_under(Body::WORLD).into_iter().map(|geom| model.body_of(geom)).dedup();
    let above = |body| model.link_above(body);
    let (bases, links): (Vec<_>, Vec<_>) = solid.partition(|&body| model.is_fixed(body));
    let mut pairs = BTreeSet::new();
    for link in links {
        if !model.is_floating(link) && model.is_fixed(above(link)) {
            pairs.extend(bases.iter().map(|&base| [base.min(link), base.max(link)]));
        }
    }

    state.refresh()?;
    let are_fingers =
        |pair: &[Body; 2]| hands.iter().any(|hand| pair.iter().all(|&body| hand.include(&model, body)));
    let at_rest = state.body_contacts().filter(|(_, distance)| *distance < -TOUCH);
    pairs.extend(at_rest.map(|(pair, _)| pair).filter(are_fingers));

    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut touching = Vec::new();
    for _ in 0..POSES {
        for joint in leaders {
            state.set_joint(*joint, random_position(joint, &mut rng));
        }
        state.follow(couplings);
        state.refresh()?;
        touching.extend(state.body_contacts().map(|(pair, _)| pair).unique());
    }
    let is_built_in = |&([a, b], count): &([Body; 2], usize)| {
        let are_near = above(above(b)) == model.link_of(a) || above(above(a)) == model.link_of(b);
        // A loose object rests on something in every pose.
        model.free_base(a) == model.free_base(b) && count >= if are_near { OFTEN } else { ALWAYS }
    };
    pairs.extend(touching.into_iter().counts().into_iter().filter(is_built_in).map(|(pair, _)| pair));
    Ok(pairs)
}

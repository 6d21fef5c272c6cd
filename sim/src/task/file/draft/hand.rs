//! Finds the point at which an arm holds things. A site's name says little, since makers call the flange `tcp` too,
//! so the fingers' shapes decide.

use glam::{DQuat, DVec3};
use itertools::Itertools;

use crate::kinematics::{Arm, Chain, Fingers, has_word, nearest_axis};
use crate::mujoco::{Body, Geom, Joint, Model, Point, Simulation};

/// A site or an empty body with one of these in its name marks a tool's point.
const TOOL_WORDS: [&str; 11] =
    ["pinch", "tcp", "grasp", "grip", "eef", "ee_", "effector", "tool", "tip", "attach", "flange"];
/// The pads are the last quarter of the fingers, up to this many metres.
const MAX_PAD: f64 = 0.024;
/// A mark is between the fingers if it is within this many metres of their outer half.
const MARK_SLACK: f64 = 0.015;
/// The point is up to this many metres off a fixed jaw.
const JAW_CLEARANCE: f64 = 0.02;

pub struct Hand {
    /// The arm's tip is this site or body, moved by the offset. Both vectors are in the axes of its body.
    pub point: String,
    pub offset: DVec3,
    /// This is given if the fingers do not point where a task file would take them to.
    pub approach: Option<DVec3>,
    pub arm: Arm,
}

fn outline(state: &Simulation, geoms: &[Geom]) -> Vec<DVec3> {
    geoms.iter().flat_map(|&geom| state.outline(geom)).collect()
}

/// Returns the middle of the points' box in a body's axes.
fn middle(state: &Simulation, body: Body, points: &[DVec3]) -> Option<DVec3> {
    let turn = state.body_orientation(body);
    let own = || points.iter().map(|&point| turn.inverse() * point);
    Some(turn * own().reduce(DVec3::min)?.midpoint(own().reduce(DVec3::max)?))
}

/// Returns where the fingers point, in the world.
pub fn approach(state: &Simulation, fingers: &Fingers) -> DVec3 {
    let model = state.model();
    let palm = fingers.palm;
    let geoms = fingers.geoms(model);
    // Fingers that mirror each other lead away from their roots. A lone jaw may stand wide open.
    let roots = fingers.roots.iter().map(|&root| state.body_position(root)).sum::<DVec3>()
        / fingers.roots.len() as f64;
    let of_pair = middle(state, palm, &outline(state, &geoms.concat())).map(|middle| middle - roots);
    let of_hand = || {
        let middle = middle(state, palm, &outline(state, &model.geoms_under(palm)));
        middle.map_or(DVec3::Z, |middle| middle - state.body_position(palm))
    };
    let outward =
        of_pair.filter(|outward| geoms.len() > 1 && outward.length() > 0.005).unwrap_or_else(of_hand);
    state.body_orientation(palm) * nearest_axis(state, palm, outward)
}

/// Lists the named sites and bodies of a link, as a task file finds them.
fn points_on(model: &Model, link: Body) -> Vec<(String, Point)> {
    model
        .named_bodies()
        .filter(|(name, _)| model.site(name).is_err())
        .map(|(name, body)| (name, Point::Body(body)))
        .chain(model.named_sites())
        .filter(|&(_, point)| model.link_of(model.mount(point).0) == link)
        .collect()
}

/// The ends of a hand's fingers.
struct Pads {
    centre: DVec3,
    /// These are the metres from the centre to the tips, and from the fingers' roots to their tips.
    to_tips: f64,
    length: f64,
}

impl Pads {
    fn of(state: &Simulation, fingers: &Fingers, along: DVec3) -> Option<Self> {
        let mut shape = outline(state, &fingers.geoms(state.model()).concat());
        let (start, end) = shape.iter().map(|point| point.dot(along)).minmax().into_option()?;
        let length = end - start;
        let to_tips = MAX_PAD.min(length / 4.0) / 2.0;
        shape.retain(|point| point.dot(along) >= end - 2.0 * to_tips);
        let centre = middle(state, fingers.palm, &shape)?.reject_from(along) + (end - to_tips) * along;
        Some(Self { centre, to_tips, length })
    }

    /// Tells whether a point is between the outer halves of the fingers.
    fn hold(&self, point: DVec3, along: DVec3) -> bool {
        let past_tips = (point - self.centre).dot(along) - self.to_tips;
        (point - self.centre).reject_from(along).length() <= MARK_SLACK
            && (-self.length / 2.0..=MARK_SLACK).contains(&past_tips)
    }
}

/// The two states have the fingers closed and open, and `joints` are the arm's. Returns `None` if inverse
/// kinematics cannot move the hand, or if nothing on it has a name.
pub fn survey(
    name: String,
    [state, open]: [&Simulation; 2],
    fingers: &Fingers,
    joints: Vec<Joint>,
    along: DVec3,
) -> Option<Hand> {
    let model = state.model();
    let palm = fingers.palm;
    if joints.is_empty() || model.is_floating(palm) || !model.joints_above(palm).iter().all(Joint::is_scalar)
    {
        return None;
    }
    let points = points_on(model, palm);
    let is_mark = |(name, point): &&(String, Point)| {
        let is_part =
            |body: Body| !model.geoms_under(body).is_empty() || !model.joints_under(body).is_empty();
        !matches!(point, Point::Body(body) if is_part(*body)) && has_word(name, &TOOL_WORDS)
    };
    let marks = points.iter().filter(is_mark).map(|mark| (mark, mark.1.at(state)));
    let pads = Pads::of(state, fingers, along);
    let (mark, mut tip) = match &pads {
        Some(pads) => {
            let between = marks.filter(|&(_, at)| pads.hold(at, along));
            let mark = between.min_by(|a, b| a.1.distance(pads.centre).total_cmp(&b.1.distance(pads.centre)));
            let at = mark.map_or(pads.centre, |(_, at)| at);
            // A mark at the very tips would leave them only half of an object to hold.
            let excess = (at - pads.centre).dot(along);
            (mark, if excess > pads.to_tips / 2.0 { at - excess * along } else { at })
        }
        None => {
            let wrist = state.body_position(palm);
            let mark = marks.max_by(|a, b| a.1.distance(wrist).total_cmp(&b.1.distance(wrist)));
            // With no mark either, the tip is taken to be nearly as far out as the hand's geoms reach.
            let shape = outline(state, &model.geoms_under(palm));
            let end = shape.into_iter().map(|point| (point - wrist).dot(along)).fold(0.0, f64::max);
            (mark, mark.map_or(wrist + 0.9 * end * along, |(_, at)| at))
        }
    };
    // A lone jaw closes on a fixed one, which must come down beside the object.
    if let ([_], Some(closed), Some(open)) = (&fingers.roots[..], &pads, Pads::of(open, fingers, along)) {
        let opening = (open.centre - closed.centre).reject_from(along);
        tip += (opening / 2.0).clamp_length_max(JAW_CLEARANCE);
    }
    // The body that the fingers are mounted on is square with them, as the wrist's link may not be.
    let mount = fingers.roots.first().map(|&root| model.parent(root));
    let on_mount = points.iter().find(|(_, point)| Some(model.mount(*point).0) == mount);
    let (point, start) = mark.map(|(mark, _)| mark).or(on_mount).or(points.first())?.clone();
    let (hand, at) = model.mount(start);
    let offset = state.body_orientation(hand).inverse() * (tip - start.at(state));
    let mut arm = Arm::measured(name, Chain { joints, tip: Point::Offset(hand, at + offset), hand }, state);
    let axis = nearest_axis(state, hand, along);
    let approach = (pads.is_some() && axis.dot(arm.tool * DVec3::Z) < 0.5).then_some(axis);
    arm.tool = approach.map_or(arm.tool, |axis| DQuat::from_rotation_arc(DVec3::Z, axis));
    Some(Hand { point, offset, approach, arm })
}

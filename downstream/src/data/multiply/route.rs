//! The straight moves that repeat a carry, wherever its objects now stand.

use std::f32::consts::FRAC_PI_2;

use glam::{Quat, Vec3};
use zpolicy_kernels::Stream;

use super::carries::{Carry, Destination};
use super::tuning::Tuning;
use crate::execution::Frame;

/// Metres from which a hand comes in along its fingers, and to which it draws back.
const STANDOFF: f32 = 0.11;
/// Metres by which a tidy lift passes the demonstrated one. A loaded arm sags, and sags again when
/// a policy follows the joint angles that were measured.
const EXTRA_RISE: f32 = 0.1;
/// Metres by which the point of standoff varies, so that a learner sees hands correct their skill.
const STANDOFF_SCATTER: f32 = 0.01;
/// Metres from an object's centre line within which a hand was meant to be on it.
const OFF_CENTRE: f32 = 0.02;
/// Metres of travel that count as much as one radian of turn, when grasps are compared.
const TURN_COST: f32 = 0.1;

// Seconds for each kind of move. They are the same at every placement, so that a learner finds the
// same phase at the same step. Any brisker, and Baxter's hands swing by centimetres as they come in.
const TRAVEL: f32 = 2.0;
const COME_IN: f32 = 1.2;
const SETTLE: f32 = 0.3;
const GRIP: f32 = 0.4;
const LIFT: f32 = 1.2;
const RAISE: f32 = 0.6;
const CROSS: f32 = 1.0;
const LOWER: f32 = 0.8;

/// Each hand's target in the world frame. `None` leaves a hand where it is.
type Targets = Vec<Option<Frame>>;

/// A motion of the hands from wherever they are.
pub struct Move {
    pub hands: Targets,
    /// Whether the hands that move are closed.
    pub closed: bool,
    pub seconds: f32,
}

impl Move {
    fn open(hands: Targets, seconds: f32) -> Self {
        Self { hands, closed: false, seconds }
    }

    fn closed(hands: Targets, seconds: f32) -> Self {
        Self { hands, closed: true, seconds }
    }
}

/// One way to repeat a demonstration.
#[derive(Clone, Copy)]
pub struct Style {
    /// Hands and objects are squared and centred on each other, an object is taken by whichever of its
    /// four sides is nearest, and a last lift goes straight up. Otherwise all is as demonstrated.
    pub is_tidy: bool,
    /// Metres by which each grasp is shifted at random. It is turned too, by that over [`TURN_COST`].
    pub scatter: f32,
    pub tuning: Tuning,
}

pub fn duration(carry: &Carry) -> f32 {
    let rest = match carry.destination {
        Destination::Held(_) => LIFT,
        Destination::Brought { is_released: false, .. } => RAISE + CROSS + LOWER + SETTLE,
        Destination::Brought { .. } => RAISE + CROSS + LOWER + SETTLE + GRIP + RAISE,
    };
    TRAVEL + COME_IN + SETTLE + GRIP + rest
}

/// Plans the moves that take free `hands` to a closed grasp.
pub fn take(
    carry: &Carry,
    style: Style,
    hands: &[Frame],
    objects: &[Frame],
    stream: &mut Stream,
) -> Vec<Move> {
    let mut draw = |size: f32| Vec3::from_array([(); 3].map(|()| stream.symmetric(size)));
    let Tuning { scale, has_fixed_jaw, .. } = style.tuning;
    let grasps = each(&carry.grasps, |grasp| match (style.is_tidy, has_fixed_jaw) {
        (true, false) => tidied(grasp, scale),
        (true, true) => grasp.squared(),
        (false, _) => grasp,
    });
    let grasps = easiest(style, hands, |turn| each(&grasps, |grasp| objects[carry.object] * turn * grasp));
    let grasps = each(&grasps, |grasp| {
        grasp
            .shifted(draw(style.scatter * scale))
            .turned(Quat::from_scaled_axis(draw(style.scatter / TURN_COST)))
    });
    let standoff =
        each(&grasps, |grasp| grasp.backed_off(STANDOFF * scale).shifted(draw(STANDOFF_SCATTER * scale)));
    vec![
        Move::open(standoff, TRAVEL),
        Move::open(grasps.clone(), COME_IN),
        Move::open(grasps.clone(), SETTLE),
        Move::closed(grasps, GRIP),
    ]
}

/// Plans the moves from the grasp to the carry's end. The hands keep their places on the object, so two of
/// them do not pull against each other.
pub fn deliver(carry: &Carry, style: Style, hands: &[Frame], objects: &[Frame]) -> Vec<Move> {
    let from = objects[carry.object];
    let scale = style.tuning.scale;
    let holding: Vec<_> =
        carry.grasps.iter().zip(hands).map(|(grasp, &hand)| grasp.and(Some(hand))).collect();
    let bring = |to: Frame| each(&holding, |hand| to * from.inverse() * hand);
    match carry.destination {
        Destination::Held(change) => {
            let to = if style.is_tidy {
                from.shifted(Vec3::Z * (change.position.z + EXTRA_RISE * scale))
            } else {
                from.shifted(change.position).turned(change.rotation)
            };
            vec![Move::closed(bring(to), LIFT)]
        }
        Destination::Brought { at, beside, is_released } => {
            let base = beside.map_or(Frame::default(), |other| objects[other]);
            let at = if style.is_tidy { tidied(at, scale) } else { at };
            let there = easiest(style, hands, |turn| bring(base * at.turned(turn.rotation)));
            let headroom = from.position.z + carry.rise - (base * at).position.z;
            let raised = |hands: &[_], height: f32| each(hands, |hand| hand.shifted(Vec3::Z * height));
            let mut moves = vec![
                Move::closed(raised(&holding, carry.rise), RAISE),
                Move::closed(raised(&there, headroom.max(0.0)), CROSS),
                Move::closed(there.clone(), LOWER),
                Move::closed(there.clone(), SETTLE),
                Move::open(there.clone(), GRIP),
                Move::open(each(&there, |hand| hand.backed_off(STANDOFF * scale)), RAISE),
            ];
            moves.retain(|step| is_released || step.closed);
            moves
        }
    }
}

/// Squared with its parent's axes, and on their planes where it was nearly so.
fn tidied(frame: Frame, scale: f32) -> Frame {
    let slip = |offset: f32| if offset.abs() < OFF_CENTRE * scale { offset } else { 0.0 };
    frame.squared().shifted(-Vec3::new(slip(frame.position.x), slip(frame.position.y), 0.0))
}

fn each(hands: &[Option<Frame>], mut change: impl FnMut(Frame) -> Frame) -> Targets {
    hands.iter().map(|hand| hand.map(&mut change)).collect()
}

/// Returns the targets nearest to `hands`, among the quarter turns about z that the style allows.
fn easiest(style: Style, hands: &[Frame], targets: impl Fn(Frame) -> Targets) -> Targets {
    let effort = |targets: &[Option<Frame>]| -> f32 {
        let pairs = hands.iter().zip(targets).filter_map(|(hand, &target)| Some((hand, target?)));
        pairs
            .map(|(a, b)| {
                a.position.distance(b.position)
                    + TURN_COST * style.tuning.scale * a.rotation.angle_between(b.rotation)
            })
            .sum()
    };
    let quarters = 0..if style.is_tidy { 4u8 } else { 1 };
    let turns =
        quarters.map(|count| Frame::default().turned(Quat::from_rotation_z(FRAC_PI_2 * f32::from(count))));
    turns.map(targets).min_by(|a, b| effort(a).total_cmp(&effort(b))).unwrap_or_default()
}

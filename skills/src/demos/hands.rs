//! Tells points and orientations from joints, by their names, and makes a hand's pose of them where there is one.

use itertools::{Itertools, chain};

use super::names::{has_word, indexed};
use super::{Role, Series, Values, is_among, words};

/// The words in the names of a hand's position, but for its side and its axis.
const HAND_WORDS: &str = "pos position pose field hand tool cart cartesian arm";
const TURN_WORDS: &str = "quat quaternion orientation ori";
/// These name an orientation beside a bare `x`, `y` and `z`.
const TURNS: &str = "roll pitch yaw rx ry rz rw qx qy qz qw wx wy wz axis_angle1 axis_angle2 axis_angle3";
/// An array with one of these words is a place or a pose in space, unless it also speaks of joints.
const IN_SPACE: &str =
    "end effector endeffector cartesian xyz start initial goal rotvec euler rpy quat quaternion";

const PARTS: [&str; 7] = ["x", "y", "z", "qx", "qy", "qz", "qw"];

pub fn find(series: &mut Vec<Series>) {
    find_bare_point(series);
    find_points(series);
    for series in series.iter_mut().filter(|series| series.role == Role::Joint) {
        let name = &series.name;
        if indexed(name).is_some() && has_word(name, IN_SPACE) && !has_word(name, "joint joints qpos") {
            series.role = Role::Observation;
        }
    }
    if !series.iter().any(|series| matches!(series.role, Role::Joint | Role::Hand | Role::Action)) {
        find_end_effectors(series);
    }
}

/// A gantry has joints called `x`, `y` and `z` too. They are a point if an orientation stands beside them, or
/// actions and no other joint.
fn find_bare_point(series: &mut [Series]) {
    let joints = || series.iter().filter(|series| series.role == Role::Joint);
    let count = |list| joints().filter(|joint| is_among(&joint.name, list)).count();
    let is_observed = joints().count() == 3 && series.iter().any(|series| series.role == Role::Action);
    if count("x y z") == 3 && (count(TURNS) >= 3 || is_observed) {
        let is_part = |name: &str| is_among(name, "x y z pad") || is_among(name, TURNS);
        series.iter_mut().filter(|one| is_part(&one.name)).for_each(|one| one.role = Role::Observation);
    }
}

/// Columns such as `left_pos_x` are part of a point or an orientation, and no joint. With no joints beside
/// it, a hand's is the pose.
fn find_points(series: &mut [Series]) {
    let parts = |name: &str| {
        let (stem, axis) = name.rsplit_once(['_', '.', '/'])?;
        let has = |list| has_word(stem, list);
        let is_turn = axis.starts_with('q') || has(TURN_WORDS);
        let is_point = is_among(axis, "x y z w qx qy qz qw")
            && (is_turn || has("pos position pose hand tool cart cartesian"))
            && !has("joint qpos");
        let side = ["left", "right"].into_iter().find(|side| has(side));
        let side = side.map_or(String::new(), |side| format!("{side}_"));
        let is_hands = words(stem)
            .all(|word| [HAND_WORDS, TURN_WORDS, "left right"].iter().any(|list| is_among(word, list)));
        let part = format!("{}{}", if is_turn { "q" } else { "" }, axis.trim_start_matches('q'));
        is_point.then(|| is_hands.then(|| format!("{side}hand.{part}")))
    };
    let has_joints = series.iter().any(|series| series.role == Role::Joint && parts(&series.name).is_none());
    for series in series.iter_mut().filter(|series| series.role == Role::Joint) {
        match parts(&series.name) {
            Some(Some(name)) if !has_joints => series.rename(name, Role::Hand),
            Some(_) => series.role = Role::Observation,
            None => {}
        }
    }
}

/// With no joints and no actions, as in UMI's data, the arrays `ROBOT_eef_pos` and `ROBOT_eef_rot_axis_angle` or
/// `ROBOT_eef_quat` are all that there is to learn.
fn find_end_effectors(series: &mut Vec<Series>) {
    let robots =
        series.iter().filter_map(|one| one.name.strip_suffix("eef_pos.0")).map(str::to_owned).collect_vec();
    for robot in &robots {
        let hand = if robots.len() == 1 { "hand".to_owned() } else { format!("{robot}hand") };
        let columns = |array: &str, width: usize| {
            let place =
                |index| series.iter().position(|one| one.name == format!("{robot}eef_{array}.{index}"));
            Some((0..=width).map_while(place).collect_vec()).filter(|found| found.len() == width)
        };
        let Some(position) = columns("pos", 3) else { continue };
        let quaternion = columns("quat", 4);
        let rotation = columns("rot_axis_angle", 3).filter(|_| quaternion.is_none());

        // robosuite's quaternions are xyzw, as ours are.
        for (column, part) in chain(position, quaternion.unwrap_or_default()).zip(PARTS) {
            series[column].rename(format!("{hand}.{part}"), Role::Hand);
        }
        if let Some(rotation) = rotation {
            let turns = quaternions([0, 1, 2].map(|axis| &series[rotation[axis]].values));
            for (index, part) in PARTS[3..].iter().enumerate() {
                let values = Values::from_iter(turns.iter().map(|turn| turn[index]));
                series.push(Series::new(format!("{hand}.{part}"), Role::Hand, values));
            }
        }
    }
}

/// Turns rotation vectors into quaternions, whose sign does not jump from one row to the next.
fn quaternions(vector: [&Values; 3]) -> Vec<[f64; 4]> {
    let mut before = glam::DQuat::IDENTITY;
    let turn = |row: usize| {
        let turn = glam::DQuat::from_scaled_axis(vector.map(|axis| axis.get(row)).into());
        before = if turn.dot(before) < 0.0 { -turn } else { turn };
        before.to_array()
    };
    (0..vector[0].len()).map(turn).collect()
}

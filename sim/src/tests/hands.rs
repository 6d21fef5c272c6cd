use std::f32::consts::PI;
use std::sync::Arc;

use glam::{Quat, Vec3};
use rand::RngExt;

use super::{named, scripted_tasks};
use crate::{ActionColumn, Hands, Placement, Split, Task};

const MAX_STEP: f32 = 0.15;
const ELBOWS: [usize; 2] = [3, 10];

/// Returns a task, its kinematics and its first pose.
fn start(name: &str) -> (Arc<Task>, Hands, Vec<f32>) {
    let task = Task::new(&named(name)).unwrap();
    let pose = super::pose(&*task.environment().unwrap());
    (task.clone(), task.hands().unwrap(), pose)
}

fn measure(hands: &mut Hands, pose: &[f32]) -> Vec<f32> {
    let mut values = vec![0.0; hands.columns().len()];
    hands.measure(pose, &mut values);
    values
}

/// Puts Baxter's right hand at `[x, -y, z]` and its left at `[x, y, z]`, tilted forward from down.
fn mirrored([x, y, z]: [f32; 3], tilt: f32, yaw: f32) -> Vec<f32> {
    let rotation = (Quat::from_rotation_z(yaw) * Quat::from_rotation_y(PI - tilt)).to_array();
    [&[x, -y, z][..], &rotation, &[x, y, z], &rotation].concat()
}

/// Returns the largest distance and the largest angle between two sets of hands.
fn errors(a: &[f32], b: &[f32]) -> (f32, f32) {
    a.chunks(7).zip(b.chunks(7)).fold((0.0, 0.0), |(distance, angle), (a, b)| {
        let turn = Quat::from_slice(&a[3..]).angle_between(Quat::from_slice(&b[3..]));
        (distance.max(Vec3::from_slice(a).distance(Vec3::from_slice(b))), angle.max(turn))
    })
}

fn largest_change(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

/// Returns the poses while the hands go evenly to `target` in `moving` steps and then rest.
fn travel(hands: &mut Hands, pose: &[f32], target: &[f32], moving: usize, resting: usize) -> Vec<Vec<f32>> {
    let from = measure(hands, pose);
    let mut poses = vec![pose.to_vec()];
    for step in 1..=moving + resting {
        let share = (step as f32 / moving as f32).min(1.0);
        let target: Vec<_> = from.iter().zip(target).map(|(from, to)| from + share * (to - from)).collect();
        let mut pose = poses[step - 1].clone();
        hands.follow(&target, &mut pose, MAX_STEP);
        assert!(largest_change(&pose, &poses[step - 1]) <= MAX_STEP + 1e-6);
        poses.push(pose);
    }
    poses
}

#[test]
fn hands_are_measured_as_they_are_observed() {
    let (task, mut hands, pose) = start("baxter-lift");
    assert_eq!(hands.columns()[5..8], ["right_hand.qz", "right_hand.qw", "left_hand.x"]);
    let observation = super::observation(&*task.environment().unwrap());
    let observed = [&observation[44..51], &observation[53..60]].concat();
    assert!(largest_change(&measure(&mut hands, &pose), &observed) < 1e-6);
}

#[test]
fn every_robot_holds_its_hands_still_and_moves_them_where_it_is_told() {
    for task in scripted_tasks() {
        let (_, mut hands, pose) = start(task.name);
        let mut target = measure(&mut hands, &pose);
        for pose in travel(&mut hands, &pose, &target, 1, 30) {
            let (distance, angle) = errors(&measure(&mut hands, &pose), &target);
            assert!(distance < 0.005 && angle < 0.05, "{}: {distance} m, {angle} rad", task.name);
        }
        target.chunks_mut(7).for_each(|hand| hand[0] -= 0.1);
        let poses = travel(&mut hands, &pose, &target, 10, 3);
        let (distance, angle) = errors(&measure(&mut hands, &poses[13]), &target);
        assert!(distance < 0.002 && angle < 0.05, "{}: {distance} m, {angle} rad", task.name);
    }
}

#[test]
fn over_the_table_the_elbows_bend_forward_and_clear_the_head_and_no_quaternion_flips() {
    let (_, mut hands, home) = start("baxter-lift");
    let mut rng = Placement { split: Split::Val, episode: 0 }.rng();
    let mut draw = |low: f32, high: f32| rng.random_range(low..high);
    for _ in 0..100 {
        let tilt = draw(0.0, PI / 2.0);
        let position = [draw(0.55, 0.72) + 0.35 * tilt.sin(), draw(0.1, 0.3), draw(0.9, 1.25)];
        let target = mirrored(position, tilt, draw(-0.5, 0.5));
        let poses = travel(&mut hands, &home, &target, 25, 15);
        let mut before = measure(&mut hands, &home);
        for pose in &poses[3..] {
            let now = measure(&mut hands, pose);
            assert!(largest_change(&now, &before) < 0.3);
            assert!(ELBOWS.iter().all(|&elbow| pose[elbow] > 0.25), "{pose:?}");
            assert!(elbow_clearance(&hands) > 0.0, "{position:?} {tilt} {}", elbow_clearance(&hands));
            before = now;
        }
        let (distance, angle) = errors(&before, &target);
        assert!(distance < 0.002 && angle < 0.05, "{position:?} {tilt}: {distance} m, {angle} rad");
    }
}

/// Returns the least gap between the head's spheres and the elbows, each taken as a sphere.
fn elbow_clearance(hands: &Hands) -> f64 {
    let clearance = |(side, y)| {
        let elbow = hands.scratch.model().body(&format!("{side}_lower_elbow")).unwrap();
        hands.scratch.body_position(elbow).distance([0.04, y, 1.663].into()) - 0.22 - 0.06
    };
    [("right", -0.04), ("left", 0.04)].map(clearance).into_iter().fold(f64::MAX, f64::min)
}

#[test]
fn a_far_target_is_approached_in_a_straight_line() {
    let (_, mut hands, home) = start("baxter-lift");
    let from = mirrored([0.65, 0.15, 0.9], 0.3, 0.0);
    let to = mirrored([0.55, 0.45, 1.1], 0.3, 0.0);
    let pose = travel(&mut hands, &home, &from, 20, 40).pop().unwrap();
    let poses = travel(&mut hands, &pose, &to, 1, 14);
    let line = (Vec3::from_slice(&to) - Vec3::from_slice(&from)).normalize();
    for pose in &poses {
        let moved = Vec3::from_slice(&measure(&mut hands, pose)) - Vec3::from_slice(&from);
        assert!(moved.reject_from(line).length() < 0.02, "{moved}");
    }
    assert!(errors(&measure(&mut hands, &poses[15]), &to).0 < 0.002);
}

#[test]
fn an_arm_comes_to_rest_within_its_limits_at_any_target_and_comes_back() {
    let (task, mut hands, home) = start("baxter-lift");
    let mut rng = Placement { split: Split::Val, episode: 1 }.rng();
    let mut draw = |low: f32, high: f32| rng.random_range(low..high);
    let near = mirrored([0.7, 0.2, 1.0], 0.3, 0.0);
    for _ in 0..100 {
        let position = [draw(0.7, 2.0), draw(0.0, 0.8), draw(0.3, 1.8)];
        let poses = travel(&mut hands, &home, &mirrored(position, draw(-1.0, 1.5), draw(-1.0, 1.0)), 20, 60);
        for (slot, ActionColumn { name: joint, .. }) in task.spec().actions[..14].iter().enumerate() {
            let [low, high] = hands.scratch.model().joint(joint).unwrap().range.map(|limit| limit as f32);
            assert!(poses.iter().all(|pose| (low - 1e-6..=high + 1e-6).contains(&pose[slot])));
            let changes: Vec<_> = poses.windows(2).map(|pair| pair[1][slot] - pair[0][slot]).collect();
            let turns_back = |a: f32, b: f32| a * b < 0.0 && a.abs().min(b.abs()) > 0.003;
            let chatters =
                changes.windows(4).any(|run| run.windows(2).all(|pair| turns_back(pair[0], pair[1])));
            assert!(!chatters && changes[79].abs() < 0.02, "{joint} toward {position:?}: {changes:?}");
        }
        let back = travel(&mut hands, &poses[80], &near, 20, 20);
        let (distance, angle) = errors(&measure(&mut hands, &back[40]), &near);
        assert!(distance < 0.005, "from {position:?}: {distance} m, {angle} rad");
    }
}

#[test]
fn a_quaternions_length_and_sign_do_not_count_and_nonsense_moves_nothing() {
    let (_, mut hands, home) = start("baxter-lift");
    let mut follow = |change: fn(f32) -> f32| {
        let mut target = mirrored([0.7, 0.2, 1.0], 0.3, 0.0);
        let mut pose = home.clone();
        target.chunks_mut(7).flat_map(|hand| &mut hand[3..]).for_each(|value| *value = change(*value));
        hands.follow(&target, &mut pose, MAX_STEP);
        pose
    };
    assert!(largest_change(&follow(|value| value), &follow(|value| -0.25 * value)) < 1e-6);
    assert!(follow(|_| 0.0).iter().all(|value| value.is_finite()));
    assert_eq!(follow(|_| f32::NAN), home);
}

//! What every built-in task must do.

use super::*;
use crate::mujoco::ModelFiles;
use crate::{Actuation, Spec};

#[test]
fn every_column_has_its_own_name() {
    for task in TASKS {
        let environment = environment(named(task.name));
        let spec = environment.spec();
        let names: std::collections::BTreeSet<_> =
            spec.observations.iter().flat_map(|group| &group.columns).collect();
        assert_eq!(names.len(), observation(&*environment).len());
    }
}

#[test]
fn every_arm_is_named_and_has_its_seven_actions() {
    for task in TASKS {
        let Build::Code(task) = &task.build else { continue };
        let model = ModelFiles::of_text((task.model)(Physics::Fast)).compile("").unwrap();
        let parts = (task.parts)(&model, RewardKind::Sparse).unwrap();
        assert!(!parts.arms.is_empty());
        for (arm, drives) in parts.arms.iter().zip(parts.drives.chunks(7)) {
            for (joint, name) in arm.chain.joints.iter().zip(drives.iter().map(|drive| &drive.column.name)) {
                assert!(name.starts_with(arm.name.trim_end_matches("hand")));
                assert_eq!(model.joint(name).unwrap().position, joint.position);
            }
        }
    }
}

#[test]
fn both_physics_draw_the_same_robot() {
    let [fast, exact] = [Physics::Fast, Physics::Exact].map(|physics| {
        let task = Task::new(&TaskConfig { physics, ..named("sawyer-lift") }).unwrap();
        let snapshot = task.environment().unwrap().snapshot().unwrap();
        task.renderer().unwrap().draw(&snapshot, 64, 48).unwrap().pixels
    });
    assert!(fast == exact);
}

#[test]
fn a_snapshot_continues_exactly_in_another_environment() {
    for task in scripted_tasks() {
        let mut first = environment(named(task.name));
        let mut second = environment(named(task.name));
        let steps = run_expert(&mut *first, 3);
        let (before, after) = steps.split_at(steps.len() * 2 / 3);
        let finished = first.snapshot();

        start(&mut *first, Split::Val, 3);
        before.iter().for_each(|(action, step)| assert_eq!(first.step(action).unwrap(), *step));
        second.restore(&first.snapshot().unwrap()).unwrap();
        after.iter().for_each(|(action, step)| assert_eq!(second.step(action).unwrap(), *step));
        assert_eq!(second.snapshot(), finished);
    }
}

#[test]
fn splits_share_no_placement() {
    for task in tasks_with_goals() {
        let mut environment = environment(named(task.name));
        let splits = [0, 1, 2, 3].map(|seed| Split::Train { seed });
        let splits = splits.into_iter().chain([Split::Demonstration { seed: 0 }, Split::Val, Split::Test]);
        let mut seen = std::collections::HashSet::new();
        for (split, episode) in splits.flat_map(|split| (0..100).map(move |episode| (split, episode))) {
            let bits: Vec<u32> =
                start(&mut *environment, split, episode).iter().map(|value| value.to_bits()).collect();
            assert!(seen.insert(bits), "{split:?} {episode} repeats another placement");
        }
    }
}

/// Scores from different releases compare only while these lists stay as they are.
#[test]
fn the_val_and_test_placements_are_pinned() {
    let mut environment = environment(named("baxter-lift"));
    let mut pot_x = |split, episode| (1e5 * start(&mut *environment, split, episode)[60]).round();
    assert_eq!(
        [pot_x(Split::Val, 0), pot_x(Split::Val, 99), pot_x(Split::Test, 0)],
        [80741.0, 79673.0, 78170.0]
    );
}

#[test]
fn a_time_limit_differs_from_a_true_end() {
    let steps = run_expert(&mut *environment(named("baxter-reach")), 0);
    assert_eq!((steps.len(), steps[29].1.end), (30, Some(End::TimeLimit)));
    let steps =
        run_expert(&mut *environment(TaskConfig { end_on_success: true, ..named("baxter-reach") }), 0);
    assert!(steps.len() < 30);
    assert_eq!(steps.last().unwrap().1.end, Some(End::Terminal));
}

#[test]
fn plus_one_closes_a_gripper_and_an_arm_action_is_a_share_of_its_top_speed() {
    let mut environment = environment(TaskConfig { physics: Physics::Exact, ..named("baxter-reach") });
    let mut action = [0.0; 16];
    (action[6], action[14], action[15]) = (0.25, 1.0, -1.0);
    for _ in 0..5 {
        environment.step(&action).unwrap();
    }
    let mut pose = [0.0; 16];
    environment.measure_pose(&mut pose);
    assert_eq!(pose[14..], [0.0, 1.0]);
    assert!((pose[6] - (-1.297 + 0.5)).abs() < 0.02, "{}", pose[6]);
}

#[test]
fn nan_actions_and_states_are_errors() {
    let mut environment = environment(named("baxter-lift"));
    let mut action = [0.0; 16];
    action[8] = f32::NAN;
    assert!(environment.step(&action).unwrap_err().to_string().contains("left_s1 is NaN"));
    let mut snapshot = environment.snapshot().unwrap();
    snapshot.state[3] = f64::NAN;
    assert!(environment.restore(&snapshot).unwrap_err().to_string().contains("unstable"));
}

#[test]
fn a_spec_comes_back_from_json_exactly() {
    let mut config = TaskConfig { instruction: Some("lift it".into()), ..named("sawyer-lift-pixels") };
    config.cameras = vec!["view".into(), "view:depth".into()];
    let mut spec = Task::new(&config).unwrap().spec().clone();
    spec.actions[0].actuation = Actuation::Target { reach: 0.1, range: [f32::NEG_INFINITY, f32::INFINITY] };
    assert!(!spec.images.is_empty() && spec.instructions.is_some());
    assert_eq!(serde_json::from_str::<Spec>(&serde_json::to_string(&spec).unwrap()).unwrap(), spec);
}

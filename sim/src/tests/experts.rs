//! The scripted experts, from the start and from where a learner might leave the robot.

use rand::RngExt;

use super::*;
use crate::Actuation;
use crate::scene::uniform;

fn horizon(task: &TaskEntry) -> usize {
    let Build::Code(code) = &task.build else { panic!("{} has no expert", task.name) };
    code.horizon
}

fn step_expert(environment: &mut dyn Environment) -> Step {
    let mut action = pose(environment);
    environment.expert_action(&mut action).unwrap();
    environment.step(&action).unwrap()
}

/// Tracks the expert's poses as a skill would, asking again after every `length` steps.
fn follow_labels(environment: &mut dyn Environment, length: usize) -> bool {
    let columns = environment.spec().actions.clone();
    loop {
        let mut reference = pose(environment);
        for label in environment.expert_poses(length).unwrap().chunks(columns.len()) {
            let measured = pose(environment);
            let action = |i: usize| match columns[i].actuation {
                Actuation::Velocity { max_speed } => {
                    (label[i] - reference[i] + 0.5 * (reference[i] - measured[i])) * 10.0 / max_speed
                }
                _ => 1.0 - 2.0 * label[i],
            };
            let step = environment.step(&(0..columns.len()).map(action).collect::<Vec<_>>()).unwrap();
            if step.end.is_some() {
                return step.success;
            }
            reference = label.to_vec();
        }
    }
}

/// Allows one failure in ten.
fn assert_solves(label: &str, episodes: u64, mut solves: impl FnMut(u64) -> bool) {
    let failures: Vec<_> = (0..episodes).filter(|&episode| !solves(episode)).collect();
    assert!(failures.len() as u64 <= episodes / 10, "{label} fails {failures:?}");
}

#[test]
fn every_expert_succeeds_under_both_physics() {
    for task in scripted_tasks() {
        for (physics, episodes) in [(Physics::Fast, 40), (Physics::Exact, 4)] {
            let mut environment = environment(TaskConfig { physics, ..named(task.name) });
            let fails = |&episode: &u64| {
                let last = run_expert(&mut *environment, episode).last().unwrap().1;
                assert_eq!(last.is_unjudged, task.name == "baxter-play");
                !(last.success || last.is_unjudged)
            };
            let failures: Vec<_> = (0..episodes).filter(fails).collect();
            assert!(failures.is_empty(), "{} on {physics:?} fails {failures:?}", task.name);
        }
    }
}

#[test]
fn standing_still_or_moving_at_random_fails() {
    for task in tasks_with_goals() {
        let mut environment = environment(named(task.name));
        for (episode, vigour) in (0..20).zip([0.0, 1.0].into_iter().cycle()) {
            start(&mut *environment, Split::Val, episode);
            let mut rng = Placement { split: Split::Test, episode }.rng();
            let mut step = || {
                let mut action = pose(&*environment);
                action.fill_with(|| vigour * uniform(&mut rng, [-1.0, 1.0]) as f32);
                environment.step(&action).unwrap()
            };
            let steps: Vec<_> = (0..horizon(task)).map(|_| step()).collect();
            assert!(!steps[horizon(task) - 1].success, "{}", task.name);
        }
    }
}

#[test]
fn following_the_labels_solves_every_task() {
    for task in tasks_with_goals() {
        let mut environment = environment(named(task.name));
        for (length, episodes) in [(1, 4), (10, 10)] {
            assert_solves(&format!("{} by {length}", task.name), episodes, |episode| {
                start(&mut *environment, Split::Val, episode);
                follow_labels(&mut *environment, length)
            });
        }
    }
}

#[test]
fn the_expert_and_its_labels_recover_from_a_learners_mistakes() {
    for task in tasks_with_goals() {
        let mut environment =
            environment(TaskConfig { horizon: Some(2 * horizon(task)), ..named(task.name) });
        for by_labels in [false, true] {
            assert_solves(&format!("{}, by labels: {by_labels},", task.name), 10, |episode| {
                start(&mut *environment, Split::Val, episode);
                let mut rng = Placement { split: Split::Test, episode }.rng();
                (0..rng.random_range(0..horizon(task) * 2 / 3))
                    .for_each(|_| _ = step_expert(&mut *environment));
                let mistake: Vec<_> =
                    pose(&*environment).iter().map(|_| uniform(&mut rng, [-0.2, 0.2]) as f32).collect();
                (0..5).for_each(|_| _ = environment.step(&mistake).unwrap());
                if by_labels {
                    return follow_labels(&mut *environment, 10);
                }
                let mut steps = std::iter::repeat_with(|| step_expert(&mut *environment));
                steps.find(|step| step.end.is_some()).unwrap().success
            });
        }
    }
}

#[test]
fn asking_for_labels_changes_nothing() {
    for task in scripted_tasks() {
        let mut environment = environment(named(task.name));
        run_expert(&mut *environment, 2);
        let unasked = environment.snapshot();
        start(&mut *environment, Split::Val, 2);
        for step in 0..horizon(task) {
            if step % 10 == 0 {
                let labels = environment.expert_poses(7).unwrap();
                assert_eq!(labels.len(), 7 * environment.spec().actions.len());
                assert_eq!(labels, environment.expert_poses(7).unwrap(), "{}", task.name);
            }
            step_expert(&mut *environment);
        }
        assert_eq!(environment.snapshot(), unasked);
        assert!(environment.expert_poses(usize::MAX).unwrap_err().to_string().contains("up to 100000 steps"));
    }
}

#[test]
fn play_ranges_widely_with_both_hands() {
    let mut environment = environment(named("baxter-play"));
    let mut rows = Vec::new();
    for episode in 0..20 {
        start(&mut *environment, Split::Val, episode);
        for _ in 0..100 {
            step_expert(&mut *environment);
            rows.push(observation(&*environment));
        }
    }
    let share = |holds: &dyn Fn(&[f32]) -> bool| rows.iter().filter(|row| holds(row)).count() as f32 / 2000.0;
    // Each hand's fingers, position and orientation start at these columns.
    for (first, outward) in [(42, -1.0), (51, 1.0)] {
        let pointing = |row: &[f32]| glam::Quat::from_slice(&row[first + 5..]) * glam::Vec3::Z;
        let shares = [
            share(&|row| row[first] < 0.0),
            share(&|row| row[first + 2] < 0.6),
            share(&|row| row[first + 2] > 0.8),
            share(&|row| outward * row[first + 3] < 0.2),
            share(&|row| outward * row[first + 3] > 0.4),
            share(&|row| row[first + 4] < 0.95),
            share(&|row| row[first + 4] > 1.2),
            share(&|row| pointing(row).z < -0.9),
            share(&|row| pointing(row).x > 0.6),
            share(&|row| outward * pointing(row).y < -0.6),
        ];
        assert!(shares.iter().all(|share| (0.08..0.7).contains(share)), "{shares:?}");
    }
    assert!((0.02..0.4).contains(&share(&|row| row[28..42].iter().all(|speed| speed.abs() < 0.1))));
}

/// `sawyer-stack` succeeds by a contact, which positions alone do not show.
#[test]
fn an_experts_positions_alone_are_judged_as_its_episode_was() {
    for entry in tasks_with_goals() {
        let task = Task::new(&named(entry.name)).unwrap();
        let mut environment = task.environment().unwrap();
        let mut row = |is_over: bool| {
            if is_over {
                run_expert(&mut *environment, 0);
            } else {
                start(&mut *environment, Split::Val, 0);
            }
            let snapshot = environment.snapshot().unwrap();
            let positions =
                snapshot.state[1..][..task.position_names().len()].iter().map(|&value| value as f32);
            task.pose_recording(&[positions.collect()], Some(&snapshot)).unwrap()[0].1
        };
        assert_eq!([row(false), row(true)], [false, true], "{}", entry.name);
    }
}

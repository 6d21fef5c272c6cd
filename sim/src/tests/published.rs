//! Sizes, placements and rewards, against robosuite 0.3.0's formulas.

use glam::{Quat, Vec3};

use super::*;

#[test]
fn the_lift_has_the_published_sizes_and_placements() {
    let mut environment = environment(named("baxter-lift"));
    assert_eq!((environment.spec().observation_size(), environment.spec().actions.len()), (85, 16));
    let starts: Vec<_> = (0..500).map(|episode| start(&mut *environment, Split::Test, episode)).collect();
    let spans = |read: &dyn Fn(&[f32]) -> f32, low: f32, high: f32| {
        let values = || starts.iter().map(|start| read(start));
        let margin = 0.02 * (high - low);
        assert!((low..low + margin).contains(&values().fold(f32::MAX, f32::min)));
        assert!((high - margin..high).contains(&values().fold(f32::MIN, f32::max)));
    };
    spans(&|start| start[60], 0.70, 0.81);
    spans(&|start| start[61], -0.015, 0.015);
    spans(&|start| 2.0 * start[65].asin() / std::f32::consts::PI, -0.15, 0.15);
}

#[test]
fn the_lift_pays_the_published_rewards() {
    let lift = |reward| environment(TaskConfig { reward, ..named("baxter-lift") });
    let mut shaped = lift(RewardKind::Shaped);
    let reward = shaped.step(&[0.0; 16]).unwrap().reward;
    let seen = observation(&*shaped);
    let reach = |offset: &[f32]| 0.5 * (1.0 - Vec3::from_slice(offset).length().tanh());
    assert!((reward - reach(&seen[79..82]) - reach(&seen[82..85])).abs() < 1e-6);
    // Both hands touch, and the pot is over 25 cm up.
    assert_eq!(run_expert(&mut *shaped, 0)[59].1.reward, 3.0);
    for (_, step) in run_expert(&mut *lift(RewardKind::Sparse), 0) {
        assert_eq!(step.reward, f32::from(step.success));
    }
}

/// Returns the shaped reward of each of the expert's steps, and the observation after it.
fn shaped_steps(name: &str) -> Vec<(Step, Vec<f32>)> {
    let mut shaped = environment(TaskConfig { reward: RewardKind::Shaped, ..named(name) });
    let steps = run_expert(&mut *shaped, 0);
    start(&mut *shaped, Split::Val, 0);
    steps.iter().map(|(action, _)| (shaped.step(action).unwrap(), observation(&*shaped))).collect()
}

fn vector(seen: &[f32], first: usize) -> Vec3 {
    Vec3::from_slice(&seen[first..])
}

fn is_near(a: f32, b: f32) -> bool {
    (a - b).abs() < 1e-4
}

#[test]
fn the_other_tasks_have_the_published_sizes() {
    for (name, sizes) in
        [("baxter-peg-in-hole", (59, 14)), ("sawyer-lift", (40, 8)), ("sawyer-stack", (53, 8))]
    {
        let environment = environment(named(name));
        assert_eq!((environment.spec().observation_size(), environment.spec().actions.len()), sizes);
    }
}

#[test]
fn a_sparse_reward_is_success_and_a_guided_one_is_best_at_the_end() {
    for name in ["baxter-lift", "baxter-peg-in-hole", "sawyer-lift", "sawyer-stack"] {
        let run = |reward| run_expert(&mut *environment(TaskConfig { reward, ..named(name) }), 1);
        assert!(run(RewardKind::Sparse).iter().all(|(_, step)| step.reward == f32::from(step.success)));
        let guided = run(RewardKind::Guided);
        let last = guided.last().unwrap().1.reward;
        assert!(guided.iter().all(|(_, step)| step.success || step.reward < last), "{name}");
    }
}

#[test]
fn the_peg_pays_the_published_reward() {
    for (step, seen) in shaped_steps("baxter-peg-in-hole") {
        let plate = Quat::from_slice(&seen[45..]);
        let peg = Quat::from_slice(&seen[52..]) * Vec3::Z;
        let to_hole = plate * Vec3::new(0.1, 0.0, 0.0) - vector(&seen, 49);
        let t = to_hole.dot(peg);
        let d = to_hole.cross(peg).length();
        let cos = peg.dot(plate * Vec3::Z).abs();
        assert!(vector(&seen, 56).abs_diff_eq(Vec3::new(cos, t, d), 1e-5));
        assert_eq!(step.success, d < 0.06 && (-0.12..=0.14).contains(&t) && cos > 0.95);
        let shaping = 3.0 - vector(&seen, 49).length().tanh() - d.tanh() - t.abs().tanh() + cos;
        assert!(is_near(step.reward, f32::from(step.success) + shaping));
    }
}

#[test]
fn sawyers_lift_pays_the_published_reward() {
    let steps = shaped_steps("sawyer-lift");
    for (step, seen) in &steps {
        assert_eq!(step.success, seen[32] > 0.84);
        assert!(vector(seen, 37).abs_diff_eq(vector(seen, 23) - vector(seen, 30), 1e-6));
    }
    let beyond_reach =
        |(step, seen): &(Step, Vec<f32>)| step.reward - 1.0 + (10.0 * vector(seen, 37).length()).tanh();
    assert!(is_near(beyond_reach(&steps[0]), 0.0) && is_near(beyond_reach(steps.last().unwrap()), 1.25));
}

#[test]
fn the_stack_pays_the_best_of_the_published_stages() {
    let mut stages = [0; 4];
    for (step, seen) in shaped_steps("sawyer-stack") {
        let reach = 0.25 * (1.0 - (10.0 * vector(&seen, 44).length()).tanh());
        let lift = 1.0 + 0.5 * (1.0 - vector(&seen, 50).truncate().length().tanh());
        let stage =
            [reach, reach + 0.25, lift, 2.0].iter().position(|&pay| is_near(step.reward, pay)).unwrap();
        assert_eq!((stage >= 2, stage == 3), (seen[32] > 0.84, step.success));
        stages[stage] += 1;
    }
    assert!(stages.iter().all(|&steps| steps > 0), "{stages:?}");
}

#[test]
fn cubes_start_apart_near_the_tables_centre() {
    let mut environment = environment(named("sawyer-stack"));
    for episode in 0..200 {
        let seen = start(&mut *environment, Split::Test, episode);
        let [top, base] = [30, 37].map(|first| vector(&seen, first) - Vec3::new(0.56, 0.0, 0.8));
        assert!(
            top.abs().max(base.abs()).max_element() <= 0.08 && is_near(top.z, 0.02) && is_near(base.z, 0.025)
        );
        assert!((top - base).truncate().length() > 0.0636 && is_near(seen[35], 0.5f32.sin()));
    }
}

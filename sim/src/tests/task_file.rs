use std::sync::Arc;

use super::*;
use crate::Snapshot;

fn task(model: &str, spec: &str) -> Arc<Task> {
    task_with(model, spec, TaskConfig::default())
}

pub fn task_with(model: &str, spec: &str, config: TaskConfig) -> Arc<Task> {
    try_task(model, spec, config).unwrap()
}

pub fn try_task(model: &str, spec: &str, config: TaskConfig) -> anyhow::Result<Arc<Task>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("task.toml");
    std::fs::write(folder.path().join("model.xml"), format!("<mujoco>{model}</mujoco>")).unwrap();
    std::fs::write(folder.path().join("foot.obj"), include_str!("../../../examples/arm/foot.obj")).unwrap();
    std::fs::write(&path, format!("model = 'model.xml'\nhorizon = 50\n{spec}")).unwrap();
    Task::new(&TaskConfig { name: path.to_str().unwrap().into(), ..config })
}

#[test]
fn each_kind_of_actuator_holds_a_heavy_link_still_and_moves_it_at_the_speed_asked() {
    let kinds = [
        "motor gear='7'",
        "position kp='80'",
        "position kp='30' kv='2' gear='2'",
        "velocity kv='9' gear='-1'",
    ];
    for (kind, integrator) in kinds.into_iter().flat_map(|kind| [(kind, "Euler"), (kind, "RK4")]) {
        let model = format!(
            "<option integrator='{integrator}'/><worldbody><body><joint name='j' axis='0 1 0' range='-90 90' damping='0.5' stiffness='1'/>
            <geom type='capsule' fromto='0 0 0 0.4 0 0' size='0.03'/></body></worldbody><actuator><{kind} joint='j'/></actuator>"
        );
        let mut environment = task(&model, "rewards.up = { joint = 'j' }").environment().unwrap();
        let mut run = |action: f32, steps: usize| {
            (0..steps).for_each(|_| _ = environment.step(&[action]).unwrap());
            pose(&*environment)[0]
        };
        let held = run(0.0, 10);
        let moved = run(-0.5, 10);
        let stopped = run(-1.0, 20);
        assert!(
            held.abs() < 1e-3 && (moved + 1.0).abs() < 0.05 && (stopped + 1.571).abs() < 0.02,
            "{kind}: {held}, {moved}, {stopped}"
        );
    }
}

/// This has a tilted box on a floor, a marker, and two sliding fingers.
const BENCH: &str = "<worldbody><geom name='floor' type='plane' size='0 0 1'/>
    <body name='box' pos='0 0 0.1' euler='90 0 0'><freejoint/><geom type='box' size='0.1 0.1 0.1'/></body>
    <body name='mark' mocap='true' pos='0.3 0.4 0.1'><site name='spot'/></body>
    <body pos='2 0 1'><joint name='a' type='slide' axis='1 0 0' damping='30'/><geom size='0.02'/></body>
    <body pos='3 0 1'><joint name='b' type='slide' axis='1 0 0' damping='30'/><geom size='0.02'/></body></worldbody>
    <actuator><position name='a' joint='a' kp='900'/><position name='b' joint='b' kp='900' ctrlrange='1 3'/></actuator>";
const CONTROL: &str =
    "control = { actuators = ['b'], grippers.hand = { actuators = ['a'], open = 0.04, closed = 0 } }";

#[test]
fn each_measure_and_each_reshaping_has_its_value() {
    for (term, wanted) in [
        ("distance = ['box', 'spot'], weight = -2", -1.0),
        ("distance = ['box', 'spot'], within = 0.5", 1.0 - 1_f32.tanh()),
        ("height = 'box'", 0.1),
        ("height = 'box', clip = [0.06, 1]", 0.04),
        ("height = 'box', above = 0.05, below = 0.2", 1.0),
        ("height = 'box', above = 0.2", 0.0),
        ("height = 'box', change = true", 0.0),
        ("upright = 'box'", 0.0),
        ("upright = 'mark'", 1.0),
        ("contact = ['box', 'floor']", 1.0),
        ("contact = ['mark', 'floor']", 0.0),
        ("action = true", 0.625),
        ("success = true, weight = 3", 3.0),
    ] {
        let success = "success = [{ contact = ['floor', 'box'] }, { upright = 'box', below = 0.5 }]";
        let task = task(BENCH, &format!("{CONTROL}\n{success}\nrewards.term = {{ {term} }}"));
        let step = task.environment().unwrap().step(&[4.0, 0.5]).unwrap();
        assert!((step.reward - wanted).abs() < 2e-3 && step.success, "{term}: {}", step.reward);
    }
}

#[test]
fn grippers_start_open_and_a_direct_action_spans_its_range() {
    let mut environment =
        task(BENCH, &format!("{CONTROL}\nrewards.gap = {{ joint = 'a' }}")).environment().unwrap();
    assert_eq!(pose(&*environment), [1.0, 2.0]);
    for (action, wanted, gap) in [([-1.0, 0.5], [1.0, 2.5], 0.04), ([1.0, -1.0], [0.0, 1.0], 0.0)] {
        let last = (0..5).map(|_| environment.step(&action).unwrap()).last().unwrap();
        assert!(pose(&*environment) == wanted && (last.reward - gap).abs() < 1e-3, "{last:?}");
    }
}

#[test]
fn a_reset_draws_what_is_named_and_keeps_the_rest() {
    let spec =
        "rewards.gap = { joint = 'a' }\nobserve = { positions = ['box', 'spot'], orientations = ['mark'] }
        reset.bodies = { box = { x = [1, 2] }, mark = { z = 0.7, yaw = 3.14159265 } }";
    let mut environment = task(BENCH, &format!("{CONTROL}\n{spec}")).environment().unwrap();
    let mut start = |episode| super::start(&mut *environment, Split::Val, episode).split_off(3);
    let first = start(0);
    let second = start(1);
    assert!(first == start(0) && first[0] != second[0] && (1.0..2.0).contains(&first[0]));
    let kept = [0.0, 0.1, 0.3, 0.4, 0.7, 0.0, 0.0, 1.0, 0.0];
    assert!(first[1..].iter().zip(kept).all(|(found, kept)| (found - kept).abs() < 1e-6), "{first:?}");
}

#[test]
fn a_mesh_is_drawn_in_its_materials_colour() {
    let model = "<asset><mesh file='foot.obj'/><material name='red' rgba='1 0 0 1'/></asset><worldbody><body>
        <joint name='j'/><geom type='mesh' mesh='foot' material='red'/></body></worldbody><actuator><motor joint='j'/></actuator>";
    let task = task(model, "rewards.turn = { joint = 'j' }");
    let start: Snapshot = task.environment().unwrap().snapshot().unwrap();
    let pixels = task.renderer().unwrap().draw(&start, 64, 64).unwrap().pixels;
    let red = pixels.chunks(3).filter(|pixel| pixel[0] > 120 && pixel[1] < 70).count();
    assert!((200..3000).contains(&red), "{red}");
}

/// Two sliders take position targets, with a goal for each.
const SLIDERS: &str = "<option gravity='0 0 0' integrator='implicitfast'/><worldbody>
    <body><joint name='a' type='slide' axis='1 0 0' range='-1 1'/><geom size='0.02' mass='0.1'/></body>
    <body pos='0 1 0'><joint name='b' type='slide' axis='1 0 0' range='-1 1'/><geom size='0.02' mass='0.1'/></body></worldbody>
    <actuator><position joint='a' kp='4000' kv='40'/><position joint='b' kp='4000' kv='40' gear='2'/></actuator>";
const GOALS: &str = "control.target_reach = 0.2
    goals.second = { when = { joint = 'b', above = 0.15 } }
    goals.first = { observed = { 'joint_pos.a' = 0.2 }, within = 0.05 }";

#[test]
fn goals_count_in_their_order_and_stay_met() {
    let run = |order: &str, actions: &[[f32; 2]]| {
        let mut environment = task(SLIDERS, &format!("{order}\n{GOALS}")).environment().unwrap();
        let steps: Vec<_> = actions.iter().map(|action| environment.step(action).unwrap()).collect();
        (
            Vec::from_iter(steps.iter().map(|step| (step.reward, step.score.unwrap()))),
            steps[steps.len() - 1].end,
        )
    };
    let order = "order = ['first', 'second']";
    let ended = Some(End::Terminal);
    assert_eq!(
        run(order, &[[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0]]),
        (vec![(1.0, 1.0), (0.0, 1.0), (1.0, 2.0)], ended)
    );
    // What was done too soon counts only if it still holds.
    assert_eq!(run(order, &[[0.0, 1.0], [1.0, 0.0]]), (vec![(0.0, 0.0), (2.0, 2.0)], ended));
    assert_eq!(run(order, &[[0.0, 1.0], [1.0, -1.0]]), (vec![(0.0, 0.0), (1.0, 1.0)], None));
    assert_eq!(run("", &[[0.0, 1.0]]), (vec![(1.0, 1.0)], None));
}

#[test]
fn a_target_starts_from_the_noisy_pose_and_a_snapshot_keeps_the_noise_and_the_goals() {
    let spec = format!(
        "order = ['second', 'first']\n{GOALS}\nobserve.noise.joint_pos = [0.03, 0]\ncontrol.target_ranges = [[-1, 1], [0, 0.3]]"
    );
    let task = task(SLIDERS, &spec);
    let [mut environment, mut copy] = [(); 2].map(|()| task.environment().unwrap());
    let truth = |environment: &dyn Environment| environment.snapshot().unwrap().state[1] as f32;
    let mut errors = Vec::new();
    for _ in 0..20 {
        let seen = observation(&*environment);
        assert_eq!(pose(&*environment), seen[..2]);
        errors.push((seen[0] - truth(&*environment)).abs());
        environment.step(&[-0.1, 1.0]).unwrap();
        assert!((truth(&*environment) - (seen[0] - 0.02)).abs() < 1e-3);
    }
    assert!(
        errors.iter().all(|error| *error <= 0.0301) && errors.iter().any(|error| *error > 0.02),
        "{errors:?}"
    );
    assert!((pose(&*environment)[1] - 0.3).abs() < 1e-3 && observation(&*environment)[4..] == [1.0, 0.0]);

    copy.reset(Placement { split: Split::Test, episode: 9 }).unwrap();
    copy.restore(&environment.snapshot().unwrap()).unwrap();
    for _ in 0..3 {
        assert_eq!(observation(&*copy), observation(&*environment));
        assert_eq!(copy.step(&[1.0, -1.0]).unwrap(), environment.step(&[1.0, -1.0]).unwrap());
    }
}

#[test]
fn a_recording_is_rewarded_from_every_stage() {
    let task = task(SLIDERS, &format!("order = ['first', 'second']\n{GOALS}"));
    let rows = [[0.0, 0.0], [0.0, 0.2], [0.0, 0.0], [0.2, 0.0]].map(|[a, b]| vec![a, b, 0.0, 0.0]);
    let stages = task.relabel(&rows, &[]).unwrap();
    let rewards = |stage: usize| Vec::from_iter(stages[stage].steps.iter().map(|step| step.reward));
    assert_eq!((rewards(0), rewards(1)), (vec![0.0, 0.0, 1.0], vec![1.0]));
    assert_eq!(stages[1].observations, [[0.0, 0.0, 0.0, 0.0, 1.0, 0.0], [0.0, 0.2, 0.0, 2.0, 1.0, 1.0]]);
}

#[test]
fn a_compiled_model_is_shared_only_while_its_files_are_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("task.toml", &format!("model = 'model.xml'\nhorizon = 50\n{GOALS}"));
    write("model.xml", "<mujoco><include file='robot.xml'/></mujoco>");
    for range in ["-1 1", "-2 2"] {
        write("robot.xml", &format!("<mujoco>{}</mujoco>", SLIDERS.replace("-1 1", range)));
        let task = Task::new(&named(folder.path().join("task.toml").to_str().unwrap())).unwrap();
        assert!(task.xml().unwrap().contains(range));
    }
}

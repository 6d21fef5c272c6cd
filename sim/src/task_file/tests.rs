use std::sync::Arc;

use crate::{Environment, Placement, Snapshot, Split, Task, TaskConfig};

fn task(model: &str, sheet: &str) -> Arc<Task> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("task.toml");
    std::fs::write(folder.path().join("model.xml"), format!("<mujoco>{model}</mujoco>")).unwrap();
    std::fs::write(folder.path().join("foot.obj"), include_str!("../../../examples/arm/foot.obj")).unwrap();
    std::fs::write(&path, format!("model = 'model.xml'\nhorizon = 50\n{sheet}")).unwrap();
    Task::new(&TaskConfig { name: path.display().to_string(), ..TaskConfig::default() }).unwrap()
}

fn pose(environment: &dyn Environment) -> Vec<f32> {
    let mut pose = vec![0.0; environment.spec().actions.len()];
    environment.measure_pose(&mut pose);
    pose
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
        let (held, moved, stopped) = (run(0.0, 10), run(-0.5, 10), run(-1.0, 20));
        assert!(
            held.abs() < 1e-3 && (moved + 1.0).abs() < 0.05 && (stopped + 1.571).abs() < 0.02,
            "{kind}: {held}, {moved}, {stopped}"
        );
    }
}

/// A tilted box on a floor, a marker, and two sliding fingers.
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
    let sheet =
        "rewards.gap = { joint = 'a' }\nobserve = { positions = ['box', 'spot'], orientations = ['mark'] }
        reset.bodies = { box = { x = [1, 2] }, mark = { z = 0.7, yaw = 3.14159265 } }";
    let mut environment = task(BENCH, &format!("{CONTROL}\n{sheet}")).environment().unwrap();
    let mut start = |episode| {
        let mut seen = Vec::new();
        environment.reset(Placement { split: Split::Val, episode }).unwrap();
        environment.observe(&mut seen);
        seen.split_off(3)
    };
    let (first, second) = (start(0), start(1));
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

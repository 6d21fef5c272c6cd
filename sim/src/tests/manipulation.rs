//! What a task file needs to say a manipulation task: sensors, conditions, randomised bodies and hands.

use std::sync::Arc;

use glam::{Quat, Vec3};

use super::task_file::{task_with, try_task};
use super::*;
use crate::{Checkup, Simulator, draft_task};

/// A box of 2 kg lies on the floor, beside a fixed shelf and a marker. Gravity has a slope of 0.5 if asked.
fn bench(gravity: &str) -> String {
    format!(
        "<option gravity='{gravity}' cone='elliptic' impratio='10'/><worldbody><geom name='floor' type='plane' size='0 0 1'/>
        <body name='box' pos='0 0 0.1'><freejoint/><geom type='box' size='0.1 0.1 0.1' mass='2' rgba='1 0 0 1'/>
            <geom size='0.01' pos='0 0 0.1' mass='0'/><site name='skin' type='box' size='0.11 0.11 0.11'/></body>
        <body name='shelf' pos='1 0 0.2'><geom type='box' size='0.2 0.2 0.2'/><site name='edge' pos='0.2 0 0'/></body>
        <body name='mark' mocap='true' pos='0.3 0.4 0.1' euler='0 0 100'/>
        <body pos='5 0 1'><joint name='a' type='slide' axis='1 0 0' range='-1 1'/><geom size='0.02'/></body></worldbody>
        <actuator><position joint='a' kp='100' kv='5'/></actuator>
        <sensor><touch name='load' site='skin'/><framepos name='where' objtype='xbody' objname='mark'/></sensor>"
    )
}

const LEVEL: &str = "0 0 -10";
const PAID: &str = "rewards.slide = { joint = 'a' }";

fn on_bench(spec: &str) -> Arc<Task> {
    task_with(&bench(LEVEL), spec, TaskConfig::default())
}

fn column(environment: &dyn Environment, name: &str) -> f32 {
    observation(environment)[environment.spec().observation_names().position(|known| known == name).unwrap()]
}

fn wait(environment: &mut dyn Environment, steps: usize) -> Step {
    (0..steps).map(|_| environment.step(&[0.0]).unwrap()).last().unwrap()
}

#[test]
fn each_new_measure_and_condition_has_its_value() {
    let yes = "{ contact = ['box', 'floor'] }";
    let no = "{ height = 'box', above = 1 }";
    for (term, wanted) in [
        ("angle = ['box', 'mark']", 100_f32.to_radians()),
        ("angle = ['box', 'mark'], symmetry = 4", 10_f32.to_radians()),
        ("speed = 'box'", 0.0),
        ("sensor = 'load'", 20.0),
        ("sensor = 'where'", 0.26_f32.sqrt()),
        ("grasp = ['world', 'box']", 0.0),
        ("contact = ['box', 'shelf'], not = true", 1.0),
        ("height = 'box', below = 1, not = true", 0.0),
        (&format!("height = 'mark', weight = 2, when = {yes}"), 0.2),
        (&format!("height = 'mark', when = [{yes}, {no}]"), 0.0),
    ] {
        let reward =
            wait(&mut *on_bench(&format!("rewards.term = {{ {term} }}")).environment().unwrap(), 5).reward;
        assert!((reward - wanted).abs() < 2e-3, "{term}: {reward}");
    }
}

#[test]
fn any_failure_ends_the_episode_without_success() {
    let spec = "success = { height = 'box', above = 0 }
        failure = [{ height = 'box', above = 9 }, { joint = 'a', above = 0.12 }]
        rewards.lose = { failure = true, weight = -7 }";
    let mut environment = on_bench(spec).environment().unwrap();
    let steps =
        [(); 3].map(|()| environment.step(&[1.0]).unwrap()).map(|step| (step.reward, step.success, step.end));
    assert_eq!(steps, [(0.0, true, None), (0.0, true, None), (-7.0, false, Some(End::Terminal))]);
}

#[test]
fn velocities_and_forces_belong_to_the_present_state_and_change_no_step() {
    let falling = format!("{PAID}\nreset.bodies.box = {{ z = 0.25 }}\n[observe]\npositions = ['box']\n");
    let sensing = on_bench(&format!(
        "{falling}velocities = ['box']\nsensors = ['load']\nrotations = [['box', 'mark']]"
    ));
    let [mut plain, mut first, mut second] =
        [&on_bench(&falling), &sensing, &sensing].map(|task| task.environment().unwrap());
    assert!((column(&*first, "box_to_mark_quat.z") - 50_f32.to_radians().sin()).abs() < 1e-6);
    wait(&mut *first, 1);
    assert!((column(&*first, "box_linvel.z") + 1.0).abs() < 1e-3 && column(&*first, "load_sensor.0") == 0.0);
    wait(&mut *first, 2);
    second.restore(&first.snapshot().unwrap()).unwrap();
    assert!(observation(&*first) == observation(&*second) && column(&*second, "load_sensor.0") > 10.0);
    wait(&mut *plain, 3);
    assert_eq!(plain.snapshot(), first.snapshot());
}

#[test]
fn each_environment_has_its_own_scale_and_mass_and_a_snapshot_carries_them() {
    let task = on_bench(&format!(
        "{PAID}\nobserve = {{ positions = ['box'], sensors = ['load'], properties = ['box'] }}
        reset.bodies.box = {{ scale = [0.5, 2], mass = [1, 5] }}"
    ));
    let mut all = [0, 1, 2].map(|episode| {
        let mut environment = task.environment().unwrap();
        start(&mut *environment, Split::Val, episode);
        environment
    });
    for environment in &mut all {
        let [scale, mass] =
            ["scale", "mass"].map(|name| column(&**environment, &format!("box_properties.{name}")));
        assert!((column(&**environment, "box_pos.z") - 0.1 * scale).abs() < 1e-6);
        wait(&mut **environment, 5);
        assert!((column(&**environment, "box_pos.z") - 0.1 * scale).abs() < 1e-3);
        assert!((column(&**environment, "load_sensor.0") - 10.0 * mass).abs() < 1e-2);
    }
    let [first, second, _] = &mut all;
    assert_ne!(observation(&**first), observation(&**second));
    second.restore(&first.snapshot().unwrap()).unwrap();
    let [first, second] =
        [first, second].map(|environment| (wait(&mut **environment, 3), environment.snapshot()));
    assert_eq!(first, second);
}

#[test]
fn a_scaled_body_keeps_its_density_and_is_drawn_at_its_size() {
    let [small, large] = [1, 2].map(|scale| {
        let camera = "camera = { eye = [0, -9, 0.2], target = [0, 0, 0.2], field_of_view = 0.1 }";
        let task = on_bench(&format!(
            "rewards.load = {{ sensor = 'load' }}\nreset.bodies.box.scale = {scale}\n{camera}"
        ));
        let mut environment = task.environment().unwrap();
        let weight = wait(&mut *environment, 5).reward;
        let pixels = task.renderer().unwrap().draw(&environment.snapshot().unwrap(), 96, 96).unwrap().pixels;
        (weight, pixels.chunks(3).filter(|pixel| pixel[0] > 100 && pixel[1] < 60).count() as f32)
    });
    assert!(
        (large.0 / small.0 - 8.0).abs() < 0.01 && (large.1 / small.1 - 4.0).abs() < 0.5,
        "{small:?}, {large:?}"
    );
}

#[test]
fn a_friction_below_the_floors_still_counts() {
    let [slippery, rough] = [0.3, 0.7].map(|friction| {
        let spec = format!("rewards.speed = {{ speed = 'box' }}\nreset.bodies.box.friction = {friction}");
        wait(&mut *task_with(&bench("-5 0 -10"), &spec, TaskConfig::default()).environment().unwrap(), 10)
            .reward
    });
    assert!((slippery - 2.0).abs() < 0.1 && rough < 0.01, "{slippery}, {rough}");
}

#[test]
fn a_drawn_friction_counts_on_a_rougher_draw_and_in_a_pair() {
    let speed = |extra: &str, bodies: &str| {
        let model = format!(
            "<option gravity='-5 0 -10' cone='elliptic' impratio='10'/><worldbody>
            <body name='ramp'><geom name='top' type='plane' size='0 0 1'/></body>
            <body name='box' pos='0 0 0.1'><freejoint/><geom name='sole' type='box' size='0.3 0.3 0.1'/></body>
            <body pos='5 0 1'><joint name='a' type='slide' axis='0 1 0'/><geom size='0.02'/></body></worldbody>
            <actuator><position joint='a'/></actuator>{extra}"
        );
        let spec = format!("rewards.speed.speed = 'box'\nreset.bodies = {{ {bodies} }}");
        wait(&mut *task_with(&model, &spec, TaskConfig::default()).environment().unwrap(), 10).reward
    };
    let pair = |attributes: &str| format!("<contact><pair geom1='top' geom2='sole' {attributes}/></contact>");
    for (extra, bodies, wanted) in [
        ("", "box.friction = 0.3, ramp.friction = 0.9", 2.0),
        ("", "box.friction = 0.9, ramp.friction = 0.2", 3.0),
        ("", "box.friction = 0.9, ramp.friction = 0.7", 0.0),
        (&pair("friction='1 1'"), "box.friction = 0.3", 2.0),
        (&pair("friction='1 1'"), "box.friction = 0.9, ramp.friction = 0.2", 3.0),
        (&pair("condim='1'"), "ramp.friction = 0.7", 0.0),
        ("<default><geom condim='1'/></default>", "box.friction = 0.7", 0.0),
    ] {
        let speed = speed(extra, bodies);
        assert!((speed - wanted).abs() < 0.1, "{extra} {bodies}: {speed}");
    }
}

#[test]
fn a_fixed_body_is_moved_with_its_collisions_and_starts_from_the_model_each_time() {
    let task = on_bench(&format!(
        "{PAID}\nobserve.positions = ['edge', 'box']
        reset.bodies = {{ shelf = {{ x = -2, yaw = 1.5707963 }}, box = {{ x = -2, z = 0.55 }} }}"
    ));
    let mut environment = task.environment().unwrap();
    start(&mut *environment, Split::Val, 1);
    wait(&mut *environment, 8);
    for (name, wanted) in [("edge_pos.x", -2.0), ("edge_pos.y", 0.2), ("box_pos.z", 0.5)] {
        assert!((column(&*environment, name) - wanted).abs() < 2e-3, "{name}");
    }
}

#[test]
fn points_are_kept_apart_and_what_cannot_work_is_refused() {
    let spec = |distance: f32| {
        format!(
            "{PAID}\nobserve.offsets = [['box', 'mark']]\n[reset]\nbodies = {{ box.x = [-0.5, 0], mark = {{ x = [-0.5, 0], y = 0 }} }}
            apart = {{ points = ['box', 'mark'], distance = {distance} }}"
        )
    };
    let mut environment = on_bench(&spec(0.3)).environment().unwrap();
    let gaps = Vec::from_iter((0..50).map(|episode| start(&mut *environment, Split::Val, episode)[2]));
    assert!(gaps.iter().all(|gap| gap.abs() >= 0.3) && gaps.iter().any(|&gap| gap < 0.0), "{gaps:?}");
    let warp = TaskConfig { simulator: Simulator::Warp, ..TaskConfig::default() };
    for (spec, config, wanted) in [
        (spec(0.6), TaskConfig::default(), "line 7: under 10 of 2000 draws"),
        (
            format!("{PAID}\nreset.bodies.box.mass = [0, 1]"),
            TaskConfig::default(),
            "line 4, the body box: its mass",
        ),
        (format!("{PAID}\nreset.bodies.mark.scale = 2"), TaskConfig::default(), "no geom"),
        (format!("{PAID}\nobserve.properties = ['box']"), TaskConfig::default(), "no property"),
        (format!("{PAID}\nobserve.sensors = ['lode']"), TaskConfig::default(), "It has: load, where"),
        (format!("{PAID}\ncontrol.hands.hand.point = 'box'"), TaskConfig::default(), "free or a ball joint"),
        (
            format!("{PAID}\ncontrol.hands.hand.point = 'edge'"),
            TaskConfig::default(),
            "no controlled joint moves edge",
        ),
        ("rewards.up = { height = 'box', not = true }".to_owned(), TaskConfig::default(), "`not`"),
        (format!("{PAID}\nreset.bodies.box.mass = 1"), warp, "share one model"),
    ] {
        let error = format!("{:#}", try_task(&bench(LEVEL), &spec, config).err().unwrap());
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn a_check_names_each_hidden_draw() {
    let spec = format!(
        "{PAID}\nfailure = {{ height = 'box', below = 1 }}\nobserve.positions = ['box']
        reset.bodies = {{ box = {{ x = [0, 0.1], yaw = [0, 1], friction = [0.5, 1] }}, shelf.y = [0, 1] }}"
    );
    let Checkup { problems, notes, .. } = Checkup::of(&on_bench(&spec)).unwrap();
    let has = |lines: &[String], start: &str| lines.iter().any(|line| line.starts_with(start));
    assert!(has(&problems, "shelf starts at random") && has(&problems, "`failure` holds"), "{problems:?}");
    assert!(has(&notes, "the yaw of box") && has(&notes, "the friction of box"), "{notes:?}");
    assert!(!has(&problems, "box") && !has(&problems, "the x of box"), "{problems:?}");
}

#[test]
fn a_check_finds_what_keeps_a_hand_from_its_object() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("task.toml");
    std::fs::write(folder.path().join("scene.xml"), include_str!("../../../examples/gripper/scene.xml"))
        .unwrap();
    let check = |old: &str, new: &str| {
        std::fs::write(&path, include_str!("../../../examples/gripper/place.toml").replacen(old, new, 1))
            .unwrap();
        let checkup = Task::new(&named(path.to_str().unwrap())).and_then(|task| Checkup::of(&task));
        checkup.map_or_else(
            |error| format!("{error:#}"),
            |found| [found.problems, found.notes].concat().join("; "),
        )
    };
    let sound = check("", "");
    for (old, new, wanted) in [
        ("x = [0.22, 0.32]", "x = [0.9, 1]", "cube mostly starts out of the hand's reach"),
        ("yaw = [-0.5, 0.5]", "mass = [50, 200]", "Masses are in kilograms"),
        ("yaw = [-0.5, 0.5]", "yaw = [-30, 30]", "in radians"),
        ("open = 0.035, closed = 0", "open = 0, closed = 0.035", "Swap its `open`"),
        ("\"pinch\"", "\"pinch\", offset = [0, 0, 22]", "Give it in metres"),
        ("contact = [\"hand\", \"cube\"]", "grasp = [\"cube\", \"hand\"]", "Name the hand first"),
    ] {
        assert!(check(old, new).contains(wanted) && !sound.contains(wanted), "{new}: {}", check(old, new));
    }
}

#[test]
fn a_drafted_arm_of_five_joints_passes_its_check_and_grasps_where_its_hand_is_sent() {
    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/gripper/scene.xml");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("task.toml");
    let text = draft_task(model.as_ref(), model).unwrap();
    assert!(
        text.contains("open = [0.035, 0.035], closed = [0, 0]") && text.contains("point = \"pinch\""),
        "{text}"
    );
    std::fs::write(&path, text).unwrap();
    let named = named(path.to_str().unwrap());
    let weights = ["reach=0", "close=0", "carry=0"].map(str::to_owned).into();
    let task = Task::new(&TaskConfig { weights, ..named }).unwrap();
    assert_eq!(Checkup::of(&task).unwrap().problems, [""; 0]);

    let mut hands = task.hands().unwrap();
    let mut environment = task.environment().unwrap();
    start(&mut *environment, Split::Train { seed: 0 }, 0);
    let cube = Vec3::from(["x", "y", "z"].map(|axis| column(&*environment, &format!("cube_pos.{axis}"))));
    let turn = Quat::from_array(
        ["x", "y", "z", "w"].map(|part| column(&*environment, &format!("cube_quat.{part}"))),
    );
    let down = turn * Quat::from_rotation_y(std::f32::consts::PI);
    let mut reference = pose(&*environment);
    let mut go = |height: f32, grip: f32| {
        let target = [&(cube + height * Vec3::Z).to_array()[..], &down.to_array()].concat();
        let mut reward = 0.0;
        for _ in 0..12 {
            hands.follow(&target, &mut reference, 0.1);
            let mut action =
                Vec::from_iter(reference.iter().zip(pose(&*environment)).map(|(to, from)| 5.0 * (to - from)));
            action[5] = grip;
            reward = environment.step(&action).unwrap().reward;
        }
        let hand = Vec3::from(["x", "y", "z"].map(|axis| column(&*environment, &format!("hand_pos.{axis}"))));
        assert!(hand.distance(Vec3::from_slice(&target)) < 1e-3, "{hand}");
        (reward, column(&*environment, "cube_pos.z") > 0.05)
    };
    // Only the grasp is paid.
    let story = [go(0.07, -1.0), go(0.005, -1.0), go(0.005, 1.0), go(0.07, 1.0), go(0.07, -1.0)];
    assert_eq!(story, [(0.0, false), (0.0, false), (1.0, false), (1.0, true), (0.0, false)]);
}

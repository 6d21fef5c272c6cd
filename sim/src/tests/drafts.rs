//! `task new` and `task check` on robots that are built as real ones are.

use std::path::Path;
use std::sync::Arc;

use glam::Vec3;

use super::task_file::task_with;
use super::*;
use crate::{Checkup, draft_task};

/// Drafts a task for a model, and opens it.
pub fn drafted(model: &Path) -> (String, Arc<Task>) {
    let text = draft_task(model, model.to_str().unwrap()).unwrap();
    let path = model.with_file_name("task.toml");
    std::fs::write(&path, &text).unwrap();
    (text, Task::new(&named(path.to_str().unwrap())).unwrap())
}

/// Drafts a scene with a floor and a cube, which must pass its check.
fn draft(bodies: &str, rest: &str) -> (String, Arc<Task>) {
    let folder = tempfile::tempdir().unwrap();
    let model = format!(
        "<mujoco><compiler angle='radian'/><option timestep='0.005' integrator='implicitfast'/>
        <default><joint damping='1' armature='0.05'/><position kp='150' inheritrange='1'/></default>
        <worldbody><geom type='plane' size='0 0 1'/>{bodies}
        <body name='cube' pos='0.3 0 0.012'><freejoint/><geom type='box' size='0.012 0.012 0.012'/></body></worldbody>
        {rest}</mujoco>"
    );
    std::fs::write(folder.path().join("scene.xml"), model).unwrap();
    let (text, task) = drafted(&folder.path().join("scene.xml"));
    assert_eq!(Checkup::of(&task).unwrap().problems, [""; 0], "{text}");
    (text, task)
}

/// Returns an upright arm of four joints with `hand` on its last link, and the arm's actuators.
fn arm(prefix: &str, x: f64, hand: &str) -> [String; 2] {
    let link = |number: usize, height: f64, axis: &str, length: f64| {
        format!(
            "<body name='{prefix}link{number}' pos='0 0 {height}'><joint name='{prefix}j{number}' axis='{axis}' range='-2.6 2.6'/>
            <geom type='capsule' size='0.012' fromto='0 0 0 0 0 {length}'/>"
        )
    };
    let links = [
        link(1, 0.05, "0 0 1", 0.02),
        link(2, 0.06, "0 1 0", 0.22),
        link(3, 0.25, "0 1 0", 0.22),
        link(4, 0.25, "0 1 0", 0.03),
    ];
    let actuators = (1..=4).map(|number| format!("<position joint='{prefix}j{number}'/>"));
    [format!("<body pos='{x} 0 0'>{}{hand}{}", links.concat(), "</body>".repeat(5)), actuators.collect()]
}

/// Returns two sliding fingers whose tips are 0.1 m from the wrist, and their actuators. The second opens toward
/// negative positions.
fn fingers(names: [&str; 2]) -> [String; 2] {
    let finger = |name: &str, y: f64, range: &str| {
        format!(
            "<body pos='0 {y} 0.05'><joint name='{name}' type='slide' axis='0 1 0' range='{range}' damping='8'/>
            <geom type='box' size='0.008 0.003 0.025' pos='0 0 0.025'/></body>"
        )
    };
    [
        finger(names[0], 0.003, "0.00123 0.031") + &finger(names[1], -0.003, "-0.031 -0.003"),
        names.map(|name| format!("<position name='{name}' joint='{name}'/>")).concat(),
    ]
}

pub fn action_names(task: &Task) -> Vec<&str> {
    task.spec().actions.iter().map(|action| &*action.name).collect()
}

pub fn observed(environment: &dyn Environment, name: &str) -> f32 {
    observation(environment)[environment.spec().observation_names().position(|known| known == name).unwrap()]
}

#[test]
fn each_arm_gets_its_own_gripper_and_the_nearer_one_does_the_task() {
    let [[far, far_servos], [near, near_servos]] = [("left/", -0.5), ("right/", 0.6)].map(|(prefix, x)| {
        let [bodies, grips] = fingers([&format!("{prefix}finger_a"), &format!("{prefix}finger_b")]);
        let [bodies, servos] = arm(prefix, x, &bodies);
        [bodies, servos + &grips]
    });
    let (text, task) = draft(&(far + &near), &format!("<actuator>{far_servos}{near_servos}</actuator>"));
    assert_eq!(action_names(&task)[8..], ["left_gripper", "right_gripper"]);
    assert!(text.contains(r#"grasp = ["right_hand", "cube"]"#), "{text}");
    let grippers = task.hands().unwrap().traits().into_iter().map(|hand| (hand.name, hand.gripper));
    assert_eq!(Vec::from_iter(grippers), [("left_hand".into(), Some(8)), ("right_hand".into(), Some(9))]);

    let mut environment = task.environment().unwrap();
    (0..10).for_each(|_| _ = environment.step(&[&[0.0; 8][..], &[1.0, -1.0]].concat()).unwrap());
    for (finger, wanted) in [
        ("left_gripper_qpos.left/finger_a", 0.0013),
        ("left_gripper_qpos.left/finger_b", -0.003),
        ("right_gripper_qpos.right/finger_a", 0.031),
        ("right_gripper_qpos.right/finger_b", -0.031),
    ] {
        let found = observed(&*environment, finger);
        assert!((found - wanted).abs() < 1e-3, "{finger}: {found}\n{text}");
    }
}

#[test]
fn the_hand_is_between_the_fingers_whatever_the_sites_and_joints_are_called() {
    for (names, sites, wanted) in [
        (
            ["finger_a", "finger_b"],
            "<site name='tcp'/><site name='grasp_site' pos='0 0 0.09'/>",
            "\"grasp_site\", offset = [0, 0, 0]",
        ),
        (
            ["finger_a", "finger_b"],
            "<site name='attachment_site' pos='0 0 0.04'/>",
            "\"link4\", offset = [0, 0, 0.094]",
        ),
        (["j5", "j6"], "<site name='tool_camera' pos='0.05 0 0.09'/>", "\"link4\", offset = [0, 0, 0.094]"),
    ] {
        let [bodies, grips] = fingers(names);
        let [bodies, servos] = arm("", 0.0, &(bodies + sites));
        let (text, task) = draft(&bodies, &format!("<actuator>{servos}{grips}</actuator>"));
        assert!(
            text.contains(&format!("point = {}", wanted.replace("0, 0, 0.094", "0, -0.001, 0.094"))),
            "{text}"
        );
        assert_eq!(action_names(&task), ["j1", "j2", "j3", "j4", "gripper"]);
        let environment = task.environment().unwrap();
        let hand =
            Vec3::from(["x", "y", "z"].map(|axis| observed(&*environment, &format!("hand_pos.{axis}"))));
        assert!(hand.distance(Vec3::new(0.3, 0.0, 0.09)) < 0.04, "{hand}");
    }
}

#[test]
fn a_wrist_that_is_named_after_its_gripper_stays_a_joint() {
    let [bodies, grips] = fingers(["a", "b"]);
    let wrist = format!(
        "<body name='palm'><joint name='gripper_axis' range='-2 2'/><geom size='0.01'/>{bodies}</body>"
    );
    let [bodies, servos] = arm("", 0.0, &wrist);
    let (_, task) =
        draft(&bodies, &format!("<actuator>{servos}<position joint='gripper_axis'/>{grips}</actuator>"));
    assert_eq!(action_names(&task)[4..], ["gripper_axis", "gripper"]);
}

#[test]
fn a_range_that_the_compiler_rounded_still_holds_its_ends() {
    let model = "<worldbody><body><joint name='a' type='slide' axis='1 0 0' range='0.003 0.037' damping='9'/><geom size='0.01'/></body></worldbody>
        <actuator><position name='a' joint='a' kp='99' inheritrange='1'/></actuator>";
    for (closed, problems) in [(0.003, 0), (0.0029, 1)] {
        let spec = format!(
            "rewards.a.joint = 'a'\ncontrol.grippers.g = {{ actuators = ['a'], open = 0.037, closed = {closed} }}"
        );
        assert_eq!(
            Checkup::of(&task_with(model, &spec, TaskConfig::default())).unwrap().problems.len(),
            problems
        );
    }
}

#[test]
fn a_link_that_rubs_on_its_base_is_named() {
    let check = |contact: &str| {
        let model = format!(
            "<worldbody><body name='stand'><geom type='box' size='0.1 0.1 0.05'/>
            <body name='table' pos='0 0 0.067'><joint name='spin' damping='0.3' armature='0.02'/><geom type='box' size='0.08 0.08 0.02'/></body>
            </body></worldbody><actuator><position joint='spin' kp='20' forcerange='-2 2'/></actuator>{contact}"
        );
        Checkup::of(&task_with(&model, "rewards.spin.joint = 'spin'", TaskConfig::default()))
            .unwrap()
            .problems
    };
    let advice = "<contact><exclude body1=\"stand\" body2=\"table\"/></contact>";
    let problems = check("");
    assert!(problems.len() == 1 && problems[0].ends_with(advice), "{problems:?}");
    assert_eq!(check(advice), [""; 0]);
}

/// A trunk of 10 kg stands on four sloping legs, whose feet slide.
fn walker(base: &str, servo: &str, spec: &str) -> Arc<Task> {
    let legs = [("a", 0.2, 0.1), ("b", 0.2, -0.1), ("c", -0.2, 0.1), ("d", -0.2, -0.1)];
    let bodies = legs.map(|(name, x, y)| {
        format!(
            "<body pos='{x} {y} 0'><joint name='{name}' axis='0 1 0' damping='1' armature='0.02'/>
            <geom type='capsule' size='0.02' fromto='0 0 0 {} 0 -0.25'/></body>",
            x / 2.0
        )
    });
    let model = format!(
        "<option integrator='implicitfast'/><default><geom condim='1'/></default><worldbody><geom type='plane' size='0 0 1'/>
        <body name='trunk' pos='0 0 0.27'>{base}<geom type='box' size='0.2 0.05 0.03' mass='10'/>{}</body></worldbody>
        <actuator>{}</actuator>",
        bodies.concat(),
        legs.map(|(name, ..)| format!("<position joint='{name}' {servo}/>")).concat()
    );
    task_with(&model, &format!("{spec}\nrewards.up.height = 'trunk'"), TaskConfig::default())
}

#[test]
fn legs_sag_until_they_bear_their_robot_and_that_is_no_fault() {
    let planar = "<joint type='slide' axis='1 0 0'/><joint type='slide' axis='0 0 1'/><joint axis='0 1 0'/>";
    for (base, spec) in [("<freejoint/>", ""), ("<freejoint/>", "rate_hz = 50"), (planar, "")] {
        let task = walker(base, "kp='25'", spec);
        assert_eq!(Checkup::of(&task).unwrap().problems, [""; 0], "{base} {spec}");
        let mut environment = task.environment().unwrap();
        (0..150).for_each(|_| _ = environment.step(&[0.0; 4]).unwrap());
        // Here the servo's torque equals that of a quarter of the weight on the foot.
        let sag = pose(&*environment)[0].abs();
        assert!((sag - 0.145).abs() < 0.01, "{base} {spec}: {sag}");
    }
    let problems = Checkup::of(&walker("<freejoint/>", "kp='25' forcerange='-1 1'", "")).unwrap().problems;
    assert!(problems.iter().any(|problem| problem.contains("drifts")), "{problems:?}");
}

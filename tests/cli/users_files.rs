//! Demonstrations, logs and robots with the quirks that users' own have.

use serde_json::{Value, json};

use crate::support::{Desk, in_checkout, number};

fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    format!("{header}\n{}", String::from_iter((0..rows).map(|at| row(at) + "\n")))
}

fn range(found: &Value, name: &str) -> [f64; 2] {
    let column = found["columns"]
        .as_array()
        .unwrap()
        .iter()
        .position(|column| column == name || column["name"] == name);
    [0, 1].map(|end| {
        (1e3 * found["ranges"][column.unwrap_or_else(|| panic!("{name} in {found}"))][end].as_f64().unwrap())
            .round()
            / 1e3
    })
}

#[test]
fn zarr_and_ros_files_give_the_same_joints() {
    let desk = Desk::new();
    let path = |name: &str| in_checkout("tests/fixtures/stores").join(name).display().to_string();
    desk.python(&format!(
        "import zipfile; zipfile.ZipFile({:?}).extractall('data/plain.zarr')",
        path("bits.zarr.zip")
    ));
    let stores = ["bits", "odd-bits", "columns", "three"]
        .map(|name| path(&format!("{name}.zarr.zip")))
        .into_iter()
        .chain(["data".to_owned()]);
    let sources = stores
        .map(|path| (path + " demos.rate_hz=50", json!([20, 40])))
        .chain(["arm.bag", "ros2"].map(|name| (path(name), json!([60]))));
    for (words, rows) in sources {
        let found = desk.json(&format!("demos convert {words} --out all.npz --force"));
        assert_eq!((&found["rows"], number(&found, "rate_hz")), (&rows, 50.0), "{words}");
        desk.python("import numpy as np; assert np.allclose(np.load('all.npz')['values'], np.arange(60)[:, None] / 100 + np.arange(3))");
    }
    let commands = desk.json(&format!("demos inspect {} demos.topics=commands", path("arm.bag")));
    assert_eq!(range(&commands, "elbow"), [4.0, 5.18]);
    desk.refuses(
        &format!("demos inspect {} demos.topics=other", path("arm.bag")),
        &["/commands", "demos.topics"],
    );
    for name in ["arm.bag", "ros2/ros2.mcap"] {
        let bytes = std::fs::read(path(name)).unwrap();
        desk.write("cut", &bytes[..bytes.len() * 2 / 3]);
        desk.refuses("demos inspect cut", &["cut off or damaged"]);
    }
}

#[test]
fn a_grippers_range_comes_from_its_format_or_the_user() {
    let desk = Desk::new();
    let gripper = |header: &str, open: f64| {
        table(header, 9, |row| format!("{},0.1,{}", row as f64 / 10.0, open * (row % 2) as f64))
    };
    desk.write("over.csv", gripper("time,left_s0,left_gripper", 1.01));
    assert_eq!(range(&desk.json("demos convert over.csv --out over.npz"), "left_gripper"), [0.0, 1.0]);
    for outlier in [1.25, 3.0, 100.0] {
        let value = |row| if row == 7 { outlier } else { (row % 2) as f64 };
        desk.write(
            "odd.csv",
            table("time,left_s0,left_gripper", 40, |row| format!("{},0.1,{}", row as f64 / 10.0, value(row))),
        );
        desk.refuses("demos convert odd.csv --out odd.npz", &["left_gripper", "demos.gripper_open"]);
    }
    desk.write("percent.csv", gripper("time,left_s0,left_gripper", 100.0));
    assert_eq!(range(&desk.json("demos inspect percent.csv"), "left_gripper"), [0.0, 1.0]);
    for open in [0.04, 255.0] {
        desk.write("own.csv", gripper("time,elbow,gripper", open));
        desk.refuses("demos convert own.csv --out own.npz --force", &["gripper", "demos.gripper_open"]);
        let found =
            desk.json(&format!("demos convert own.csv demos.gripper_open={open} --out own.npz --force"));
        assert_eq!(range(&found, "gripper"), [0.0, 1.0]);
    }
}

#[test]
fn clocks_that_pause_or_stand_still_invent_and_lose_no_rows() {
    let desk = Desk::new();
    desk.write(
        "pause.csv",
        table("time,elbow", 40, |row| format!("{},0.1", (row + row / 25 * 900) as f64 / 10.0)),
    );
    let found = desk.json("demos convert pause.csv --resample 10 --out pause.npz");
    assert!(found["rows"] == json!([25, 15]) && found["warnings"].to_string().contains("pauses"), "{found}");
    desk.write("flat.csv", table("time,elbow", 60, |row| format!("{},0.1", 1_700_000_000 + row / 50 * 128)));
    desk.refuses("demos inspect flat.csv", &["repeat the time", "demos.rate_hz"]);
    assert_eq!(
        desk.json("demos convert flat.csv demos.rate_hz=20 --resample 10 --out flat.npz")["rows"],
        json!([30])
    );
}

const ARRAYS: &str = "import h5py, json, os, numpy as np, pyarrow as pa, pyarrow.parquet as pq
with h5py.File('flags.h5', 'w') as file:
    for name, rows in ('traj_0', 12), ('traj_1', 9):
        file[name + '/actions'], file[name + '/terminated'] = np.ones((rows, 2)), np.arange(rows) > 5
        file[name + '/infos/action_log_probs'] = np.ones(rows)
with h5py.File('masks.hdf5', 'w') as file:
    for number in range(4):
        file[f'data/demo_{number}/actions'] = np.random.rand(20 + number, 2)
    for name, numbers in ('train', [0, 1]), ('valid', [3]), ('worse', [2]):
        file['mask/' + name] = np.array([f'demo_{number}' for number in numbers], 'S')
for folder, robot, names, top in ('arm', 'so101_follower', ['elbow.pos', 'gripper.pos'], 90), ('pixels', 'unknown', ['motor_0', 'motor_1'], 500):
    os.makedirs(folder + '/meta'), os.makedirs(folder + '/data')
    features = {key: {'names': names} for key in ('observation.state', 'action')}
    json.dump({'robot_type': robot, 'fps': 10, 'features': features}, open(folder + '/meta/info.json', 'w'))
    rows = np.linspace([0, 0], [top, 40], 50).tolist()
    pq.write_table(pa.table({'observation.state': rows, 'action': rows, 'episode_index': [0] * 50}), folder + '/data/0.parquet')";

#[test]
fn a_columns_role_and_unit_follow_its_format() {
    let desk = Desk::new();
    let brief = "skills.steps=1 skills.prior_steps=0";
    desk.python(ARRAYS);
    let flags = desk.json("demos inspect flags.h5");
    assert_eq!([&flags["rows"], &flags["learned"]], [&json!([12, 9]), &json!(["actions.0", "actions.1"])]);
    let source =
        &desk.json(&format!("skills pretrain masks.hdf5 {brief} --out masks.safetensors"))["sources"][0];
    assert_eq!([&source["training_segments"], &source["held_out_segments"]], [11 + 12, 14]);
    assert_eq!(desk.json("demos inspect masks.hdf5 demos.mask=worse")["rows"], json!([22]));

    desk.refuses("demos convert arm --out arm.npz", &["calibrated range", "demos.degrees"]);
    let arm = desk.json("demos inspect arm demos.degrees=true");
    assert_eq!(
        ["gripper.pos", "action.gripper.pos", "action.elbow.pos"].map(|name| range(&arm, name)[1]),
        [0.4, 0.4, 1.571]
    );
    let run =
        format!("{brief} train.episodes=0 eval.episodes=1 train.validation_episodes=1 train.pictures=false");
    desk.json(&format!(
        "train {} skills.demos=arm demos.degrees=true {run}",
        in_checkout("examples/arm/reach.toml").display()
    ));
    let link = |name| format!("<body><joint name='{name}' armature='.1'/><geom size='.1'/></body>");
    let actuators = "<actuator><position joint='elbow'/><position name='jaw' joint='gripper'/></actuator>";
    desk.write(
        "so.xml",
        format!("<mujoco><worldbody>{}{}</worldbody>{actuators}</mujoco>", link("elbow"), link("gripper")),
    );
    for control in ["", "control.grippers.gripper = { actuators = ['jaw'], open = 1, closed = 0 }"] {
        desk.write(
            "so.toml",
            format!("model = 'so.xml'\nhorizon = 5\nrewards.up.joint = 'elbow'\n{control}"),
        );
        let (_, notes) =
            desk.json_and_notes(&format!("train so.toml skills.demos=arm demos.degrees=true {run}"));
        assert!(
            notes.contains("add `grippers.gripper = ") == control.is_empty() && !notes.contains("lack"),
            "{notes}"
        );
    }
    std::fs::copy(in_checkout("tests/fixtures/gym/probes.py"), desk.path("probes.py")).unwrap();
    let rules = "demos.observations=observation=observation.state \
        skills.map=action.0=action.motor_0/250,action.1=action.motor_1/20";
    desk.json(&format!("train gym:probes:Slider-v0 skills.demos=pixels {rules} {run}"));

    desk.write(
        "path.csv",
        table("time,right_position_x,right_position_y,cube_pos_x", 5, |row| format!("0.{row},1,2,3")),
    );
    assert_eq!(desk.json("demos inspect path.csv")["learned"], json!(["right_hand.x", "right_hand.y"]));
    let header =
        "%time,field.arm.header.seq,field.arm.header.stamp,field.arm.name0,field.arm.position0,field.force";
    desk.write(
        "nested.csv",
        table(header, 5, |row| format!("9,{row},{},elbow,0.5,7", 1_000_000_000 + row * 20_000_000)),
    );
    let nested = desk.json("demos inspect nested.csv");
    assert_eq!((&nested["learned"], number(&nested, "rate_hz")), (&json!(["elbow"]), 50.0));
}

#[test]
fn other_tools_logs_give_their_own_curves() {
    let desk = Desk::new();
    let curves = |words: &str| {
        let found = desk.json(&format!("plot {words}"));
        let facts = |curve: &Value| {
            json!([
                curve["group"],
                curve["runs"],
                number(curve, "last_x") as i64,
                number(curve, "last") as i64
            ])
        };
        Value::from_iter(found["curves"].as_array().unwrap().iter().map(facts))
    };
    desk.write(
        "resumed/monitor.csv",
        table("#{\"t_start\": 5}\nr,l,t", 6, |row| format!("{row},10,{}", row % 4)),
    );
    for seed in 0..2 {
        desk.write(
            &format!("spinup/s{seed}/progress.txt"),
            table("Epoch\tAverageEpRet\tTotalEnvInteracts\tTime", 6, |row| {
                format!("{row}\t{row}\t{}\t{row}", 12 * row)
            }),
        );
        desk.write(
            &format!("spinup/s{seed}/config.json"),
            format!(r#"{{"seed": {seed}, "env_fn": "<function f at 0x7{seed}>"}}"#),
        );
        desk.write(
            &format!("rlkit/at{seed}x/progress.csv"),
            table("Epoch,evaluation/Average Returns,exploration/num steps total", 6, |row| {
                format!("{row},{row},{}", 12 * row)
            }),
        );
        desk.write(&format!("rlkit/at{seed}x/variant.json"), format!(r#"{{"seed": {seed}}}"#));
    }
    let line = |row| {
        format!(
            "{{\"env_runners\": {{\"episode_return_mean\": {row}}}, \"loss\": NaN, \"timesteps_total\": {}}}\n",
            12 * row
        )
    };
    desk.write("rllib/result.json", String::from_iter((0..6).map(line)) + "{\"env_ru");
    desk.write("sb3/other.txt", "");
    desk.python(
        "import numpy as np; np.savez('sb3/evaluations.npz', timesteps=[30, 60], results=[[1., 2], [4, 6]])",
    );
    for (name, runs) in [("resumed", 1), ("spinup", 2), ("rlkit", 2), ("rllib", 1), ("sb3", 1)] {
        assert_eq!(curves(name), json!([[name, runs, 60, 5]]));
    }
    desk.write(
        "wandb.csv",
        table("Step,a - loss,a - loss__MIN,a - loss__MAX,b - loss,b - loss__MIN,b - loss__MAX", 3, |row| {
            format!("{row},1,0,0,2,0,0")
        }),
    );
    assert_eq!(curves("wandb.csv --metric loss"), json!([["a", 1, 2, 1], ["b", 1, 2, 2]]));
    desk.write(
        "rates.csv",
        table("lr,seed,step,return", 12, |row| {
            format!("0.{},{}.0,{},{}", 1 + row / 6, row / 3 % 2, row % 3, row / 6)
        }),
    );
    assert_eq!(curves("rates.csv"), json!([["lr=0.1", 2, 2, 0], ["lr=0.2", 2, 2, 1]]));
    desk.write("typed.csv", "method,step,return\nCafé,1,1\ncafe\u{301},2,3\nTotal,3,4\n");
    assert_eq!(curves("typed.csv"), json!([["Café", 1, 2, 3]]));
    desk.write("lfs/events.out.tfevents.1", "version https://git-lfs.github.com/spec/v1\n");
    desk.refuses("plot lfs", &["Git LFS"]);

    desk.write("short.csv", table("step,return", 9, |row| format!("{row},{row}")));
    assert!(
        ["25", "0.9"]
            .iter()
            .all(|amount| curves(&format!("short.csv --smooth {amount}"))[0][3].as_i64() >= Some(6))
    );
}

/// An arm of one link, with more in its body, its joint and its actuator, and then more sections.
fn arm(desk: &Desk, [body, joint, actuator, more]: [&str; 4], task: &str) {
    let model = format!(
        "<mujoco><option integrator='implicitfast'/><worldbody><body name='arm' pos='0 0 1' {body}>
        <joint name='j' axis='0 1 0' range='-120 120' {joint}/><geom type='capsule' size='.03' fromto='0 0 0 .3 0 0'/>
        </body></worldbody><actuator><position joint='j' {actuator}/></actuator>{more}</mujoco>"
    );
    desk.write("model.xml", model);
    desk.write("task.toml", format!("model = 'model.xml'\nhorizon = 20\nrewards.j.joint = 'j'\n{task}"));
}

#[test]
fn robots_hold_still_move_and_keep_every_actuator() {
    let desk = Desk::new();
    let check = "task check task.toml";
    arm(&desk, ["gravcomp='1'", "actuatorgravcomp='true'", "kp='100' kv='5'", ""], "");
    desk.json(check);
    arm(&desk, ["", "", "kp='200' kv='10' timeconst='0.05'", ""], "reset.joints.j = 1.5");
    desk.json(check);
    let light = "<worldbody><body><joint name='roll' damping='2' frictionloss='1'/><inertial pos='0 0 0' mass='.1' diaginertia='1e-4 1e-4 1e-4'/>
        </body><body><joint name='finger' type='slide' axis='1 0 0' damping='5'/><geom size='.02'/></body></worldbody>
        <tendon><fixed name='cord'><joint joint='finger' coef='1'/></fixed></tendon>
        <actuator><position joint='roll' kp='800' kv='80' forcerange='-15 15'/><position name='pull' tendon='cord' ctrlrange='0 .03'/></actuator>";
    arm(&desk, ["", "", "kp='200' kv='10'", light], "");
    assert_eq!(desk.json(check)["actions"], json!(["j", "roll", "pull"]));

    let short = "<worldbody><body><joint name='pin' type='slide' axis='1 0 0' range='-.001 .001'/><geom size='.05'/></body></worldbody>
        <actuator><position joint='pin' kp='200' kv='10'/></actuator>";
    arm(&desk, ["", "", "kp='200' kv='10'", short], "");
    desk.json(check);

    let near = "<worldbody><body name='ball' pos='0 .1 1'><geom size='.05' gap='.05'/></body></worldbody>";
    arm(&desk, ["", "", "kp='200' kv='10'", near], "success.contact = ['arm', 'ball']");
    assert_eq!(desk.json(check)["success"], 0.0);

    let classes =
        "<default><default class='loose'><joint type='ball'/><default class='inner'/></default></default>";
    let lamp = format!(
        "{classes}<worldbody><body childclass='inner' pos='2 0 0'><joint name='lamp'/><geom size='.1'/></body></worldbody>"
    );
    arm(&desk, ["", "", "kp='200' kv='10'", &lamp], "");
    desk.json("demos record --agent random task.name=task.toml --episodes 1 --out play.hdf5");
    assert_eq!(range(&desk.json("demos inspect play.hdf5"), "lamp.qw"), [1.0, 1.0]);
}

#[test]
fn legs_bear_their_robot() {
    let desk = Desk::new();
    let leg = |(name, x, y): (&str, f64, f64)| {
        format!(
            "<body pos='{x} {y} 0'><joint name='{name}' axis='0 1 0' damping='1' armature='.02'/><geom type='capsule' size='.02' fromto='0 0 0 {} 0 -.2' friction='.01'/></body>",
            x / 2.0
        )
    };
    let legs = [("a", 0.2, 0.1), ("b", 0.2, -0.1), ("c", -0.2, 0.1), ("d", -0.2, -0.1)];
    let actuators = String::from_iter(legs.map(|(name, ..)| format!("<position joint='{name}' kp='100'/>")));
    let model = format!(
        "<mujoco><option integrator='implicitfast'/><worldbody><geom type='plane' size='2 2 1' friction='.01'/><body name='trunk' pos='0 0 .22'>
        <freejoint/><geom type='box' size='.2 .05 .03' mass='8'/>{}</body></worldbody><actuator>{actuators}</actuator></mujoco>",
        String::from_iter(legs.map(leg))
    );
    desk.write("model.xml", model);
    desk.write("task.toml", "model = 'model.xml'\nhorizon = 20\nrewards.up.height = 'trunk'");
    desk.json("task check task.toml");
}

#[test]
fn urdf_and_included_meshes_load_and_travel_with_a_run() {
    let desk = Desk::new();
    desk.write(
        "bot/meshes/tip.obj",
        "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n",
    );
    desk.write("bot/part.xml", "<mujoco><compiler meshdir='meshes'/><asset><mesh file='tip.obj'/></asset><worldbody><geom type='mesh' mesh='tip'/></worldbody></mujoco>");
    arm(&desk, ["", "", "kp='200' kv='10'", "<include file='bot/part.xml'/>"], "");
    let link = "<inertial><mass value='1'/><inertia ixx='.01' iyy='.01' izz='.01' ixy='0' ixz='0' iyz='0'/></inertial>";
    let joint = "<parent link='a'/><child link='b'/><limit lower='-1' upper='1' effort='9' velocity='2'/>";
    desk.write("arm.urdf", format!("<robot name='r'><link name='a'/><link name='b'>{link}</link><joint name='j' type='revolute'>{joint}</joint></robot>"));
    desk.write("urdf.toml", desk.read("task.toml").replace("model.xml", "arm.urdf"));
    for name in ["task", "urdf"] {
        assert_eq!(desk.json(&format!("task check {name}.toml"))["actions"], json!(["j"]));
        desk.json(&format!("train {name}.toml skills.steps=1 skills.prior_steps=0 skills.scripted=2 train.episodes=0 eval.episodes=1 train.pictures=false"));
    }
}

#[test]
fn a_check_names_what_is_never_observed_and_what_starts_inside_something() {
    let desk = Desk::new();
    let scene = "<worldbody><geom name='floor' type='plane' size='1 1 1'/><body name='cube' pos='1 0 .05'><freejoint/><geom type='box' size='.05 .05 .05'/></body></worldbody>";
    let problems = |task: &str| {
        arm(&desk, ["", "", "kp='200' kv='10'", scene], task);
        let output = desk.command("task check task.toml").output().unwrap();
        format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))
    };
    assert!(problems("reset.bodies.cube.x = [1, 2]").contains("cube starts at random and is never observed"));
    assert!(problems("reset.bodies.cube.x = [1, 2]\nobserve.positions = ['cube']").contains("no problem"));
    assert!(problems("reset.bodies.cube.z = 0").contains("cube starts up to 0.050 m inside floor"));
}

//! Tasks from an MJCF file and a TOML file.

use std::fs;

use crate::support::{Desk, in_checkout, number, stderr};

const BRIEF: &str = "skills.steps=5 skills.prior_steps=0 skills.scripted=4 learner.batch=4 eval.episodes=3 \
    train.validation_episodes=3 train.pictures=false";

fn edit(desk: &Desk, name: &str, old: &str, new: &str) {
    let text = desk.read(name);
    assert!(text.contains(old), "{name} lacks {old}");
    desk.write(name, text.replacen(old, new, 1));
}

#[test]
fn the_example_arm_learns_to_reach() {
    let desk = Desk::with_arm("arm");
    assert_eq!(desk.json("task check arm/reach.toml")["problems"].to_string(), "[]");
    let summary = desk.json("train arm/reach.toml train.stop_at_success=0.9 train.pictures=false --out run");
    assert!(number(&summary, "success_before") <= 0.1 && number(&summary, "success") >= 0.8, "{summary}");
}

#[test]
fn a_recording_gives_skills_its_raw_controls_in_their_own_units() {
    for (control, column) in [("joints = ['elbow', 'wrist']", 3), ("joints = []", 1)] {
        let desk = Desk::with_arm("arm");
        let task =
            format!("{}[control]\nactuators = ['waist', 'shoulder']\n{control}", desk.read("arm/reach.toml"));
        desk.write("arm/reach.toml", task);
        desk.json(
            "demos record --agent random task.name=arm/reach.toml --episodes 8 --keep-failures --out a.hdf5",
        );
        desk.json("demos convert a.hdf5 --out a.npz");
        // The shoulder's motor has a range of ±15.
        let script = format!(
            "import h5py, numpy\n\
            print(15 * numpy.std([e['actions'][:, {column}] for e in h5py.File('a.hdf5')['data'].values()]))"
        );
        let torque: f64 = desk.python(&script).trim().parse().unwrap();
        for data in ["a.hdf5", "a.npz"] {
            let words = format!(
                "{data} --config arm/reach.toml skills.steps=1 skills.prior_steps=0 skills.held_out=0"
            );
            let skills = desk.json(&format!("skills pretrain {words} --out {data}.safetensors"));
            let scale = skills["scale"][column].as_f64().unwrap();
            assert!(
                skills["columns"][column]["role"] == "action" && (scale / torque - 1.0).abs() < 0.05,
                "{torque} {skills}"
            );
        }
        let (_, notes) = desk.json_and_notes(&format!(
            "train arm/reach.toml {BRIEF} skills.scripted=0 skills.demos=a.hdf5 learner.name=bc learner.offline_steps=48 --out run"
        ));
        assert!(!notes.contains("held still"), "{notes}");
    }
}

#[test]
fn a_run_stands_alone_with_its_includes_and_meshes() {
    let desk = Desk::with_arm("arm");
    fs::create_dir(desk.path("scenes")).unwrap();
    let mesh = desk.path("elsewhere.obj");
    fs::copy(desk.path("arm/foot.obj"), &mesh).unwrap();
    let scene = format!(
        r#"<mujoco><include file="../arm/arm.xml"/><asset><mesh file="{}"/></asset></mujoco>"#,
        mesh.display()
    );
    desk.write("scenes/scene.xml", scene);
    edit(&desk, "arm/reach.toml", "arm.xml", "../scenes/scene.xml");
    desk.write("arm/reach.toml", desk.read("arm/reach.toml") + "[settings]\nskills.latent = 3\n");
    desk.json(&format!("train arm/reach.toml {BRIEF} train.episodes=16 --out whole"));
    desk.json(&format!("train arm/reach.toml {BRIEF} train.episodes=8 --out run"));
    ["arm", "scenes"].iter().for_each(|name| fs::remove_dir_all(desk.path(name)).unwrap());
    fs::remove_file(mesh).unwrap();
    fs::rename(desk.path("run"), desk.path("moved")).unwrap();

    desk.json("train --resume moved train.episodes=16");
    desk.assert_same_runs("whole", "moved");
    desk.json("train moved/config.toml --out again");
    desk.assert_same_runs("whole", "again");
    assert_eq!(desk.json("config moved/config.toml")["skills"]["latent"], 3);
    desk.json("eval moved --record episodes.hdf5");
    assert_eq!(desk.json("replay episodes.hdf5 --size 64x64 --out a.gif")["simulated"], true);
    assert_eq!(
        desk.json("skills pretrain episodes.hdf5 skills.steps=1 skills.prior_steps=0 --out a.safetensors")["columns"]
            [3]["name"],
        "wrist"
    );

    fs::copy(desk.checkpoints("moved").last().unwrap(), desk.path("lone.safetensors")).unwrap();
    desk.refuses("eval lone.safetensors", &["reach.zip", "beside it"]);
    desk.write("reach.zip", &fs::read(desk.path("moved/reach.zip")).unwrap()[..300]);
    desk.refuses("eval lone.safetensors", &["reach.zip", "damaged"]);
}

#[test]
fn links_resolve_from_where_they_stand_and_the_horizon_is_as_written() {
    let desk = Desk::with_arm("arm");
    edit(&desk, "arm/reach.toml", "horizon = 25", "horizon = 22");
    for name in ["arm.xml", "reach.toml"] {
        fs::rename(desk.path("arm").join(name), desk.path(&format!("blob-{name}"))).unwrap();
        std::os::unix::fs::symlink(desk.path(&format!("blob-{name}")), desk.path("arm").join(name)).unwrap();
    }
    assert_eq!(
        desk.json(&format!("train arm/reach.toml {BRIEF} train.episodes=4 --out run"))["env_steps"],
        88
    );
}

#[test]
fn a_sweep_and_a_population_go_on_without_the_task_file() {
    let desk = Desk::with_arm("arm");
    desk.write("arm/reach.toml", desk.read("arm/reach.toml") + "[settings]\nskills.latent = 3\n");
    desk.json(&format!("sweep arm/reach.toml {BRIEF} train.episodes=4 --seeds 1 --out s"));
    desk.json(&format!("population arm/reach.toml {BRIEF} train.episodes=4 --members 2 --out p"));
    fs::remove_dir_all(desk.path("arm")).unwrap();
    assert_eq!(desk.json("sweep --out s --seeds 2")["points"][0]["seeds"], 2);
    assert_eq!(desk.json("config s/runs/000/seed-1/config.toml")["skills"]["latent"], 3);
    assert_eq!(desk.json("population --out p train.episodes=8")["episodes"], 8);
}

#[test]
fn a_stored_task_of_format_1_opens() {
    let task = Desk::new()
        .json(&format!("task check {}", in_checkout("tests/fixtures/task-format-1.zip").display()));
    assert_eq!(task["actions"].to_string(), r#"["waist","shoulder","elbow","wrist"]"#);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let desk = Desk::with_arm("arm");
    let clean = desk.json("task check arm/reach.toml");
    let text = desk.read("arm/reach.toml");
    let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        format!("\u{feff}\n\n{}", text.replace('\n', "\r\n")).into_bytes(),
        text.replace('\n', "\r").into(),
        wide,
    ] {
        desk.write("arm/reach.toml", bytes);
        assert_eq!(desk.json("task check arm/reach.toml"), clean);
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_what_exists() {
    for (file, old, new, wanted) in [
        (
            "reach.toml",
            "elbow =",
            "elbo =",
            &["reach.toml", "line 11", "`elbo`", "waist, shoulder, elbow, wrist"][..],
        ),
        ("reach.toml", r#"["tip", "goal"]]"#, r#"["top", "goal"]]"#, &["line 8", "`top`", "sites: tip"]),
        ("reach.toml", "elbow = 1.3", "elbow = 75", &["line 11", "radians"]),
        ("reach.toml", "bodies.goal", "bodies.world", &["line 13", "the world stays"]),
        ("reach.toml", "[0.2, 0.42]", "[0.42, 0.2]", &["line 13", "[lowest, highest]"]),
        ("reach.toml", "0.05\nbodies", "nan\nbodies", &["line 12", "finite"]),
        ("reach.toml", "within", "withn", &["line 17", "withn", "within"]),
        ("reach.toml", "action = true", "height = 'tip', action = true", &["effort", "just one of"]),
        ("reach.toml", ", below = 0.05", "", &["line 4", "`above` or `below`"]),
        ("reach.toml", "horizon = 25", "horizon = 25\nrate_hz = 30", &["rate_hz = 33.3"]),
        ("reach.toml", "[observe]", "[learner]\n[observe]", &["line 6", "[settings]"]),
        ("reach.toml", "[observe]", "[settings]\nlearner.nam = 1\n[observe]", &["line 7", "learner.name"]),
        ("reach.toml", "arm.xml", "leg.xml", &["leg.xml", "cannot find"]),
        ("arm.xml", "foot.obj", "boot.obj", &["arm.xml", "boot.obj"]),
        ("arm.xml", "<motor", r#"<motor name="twin" joint="elbow"/><motor"#, &["twin", "would fight"]),
    ] {
        let desk = Desk::with_arm("arm");
        edit(&desk, &format!("arm/{file}"), old, new);
        desk.refuses("train arm/reach.toml --out run", wanted);
        assert!(!desk.path("run").exists());
    }
    Desk::with_arm("arm").refuses(
        &format!("train arm/reach.toml {BRIEF} learner.name=bc --out run"),
        &["needs a scripted expert"],
    );
}

#[test]
fn a_drafted_task_finds_its_model_from_another_folder_and_replaces_nothing() {
    let desk = Desk::with_arm("arm");
    desk.write("tasks/notes.txt", "");
    desk.json("task new arm/arm.xml --out tasks/new.toml");
    assert!(desk.read("tasks/new.toml").contains("model = \"../arm/arm.xml\""));
    assert_eq!(desk.json("task check tasks/new.toml")["problems"].to_string(), "[]");
    desk.json(&format!("train tasks/new.toml {BRIEF} train.episodes=4 --out run"));
    assert!(desk.read("run/config.toml").contains("space = \"hands\""));
    desk.refuses("task new arm/arm.xml --out tasks/new.toml", &["already exists"]);
    desk.refuses("task new arm/leg.xml --out leg.toml", &["leg.xml", "cannot find"]);
    desk.refuses("play arm/arm.xml", &["zpolicy task new"]);
    desk.refuses("play arm/reach.toml --record arm/arm.xml", &["hdf5"]);
    desk.refuses("train arm/reach.toml skills.space=hands --out other", &["[control.hands]"]);
}

#[test]
fn a_urdf_finds_its_meshes_on_the_path_of_ros() {
    let desk = Desk::with_arm("arm");
    let far = Desk::new();
    far.write("stack/parts/meshes/foot.obj", desk.read("arm/foot.obj"));
    let mesh =
        "<collision><geometry><mesh filename='package://parts/meshes/foot.obj'/></geometry></collision>";
    desk.write(
        "one/two/three/robot.urdf",
        format!(
            "<robot name='r'><link name='a'>{mesh}</link><link name='b'>{mesh}</link>
            <joint name='j' type='continuous'><parent link='a'/><child link='b'/></joint></robot>"
        ),
    );
    let words = "task new one/two/three/robot.urdf --out task.toml";
    desk.refuses(words, &["robot.urdf", "line 1", "package parts", "ROS_PACKAGE_PATH"]);
    for words in [words, "task check task.toml"] {
        let output = desk.command(words).env("ROS_PACKAGE_PATH", far.path("")).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
    }
}

#[test]
#[ignore = "needs ../shared/cases"]
fn shared_data_robots_are_drafted_and_their_faults_are_named() {
    let desk = Desk::new();
    let cases = in_checkout("../shared/cases/robots");
    for (case, wanted) in
        [("blind", "goal starts at random"), ("overlap", "inside a"), ("underfloor", "inside floor")]
    {
        let message = desk.failure(&format!("task check {}/{case}/task.toml", cases.display()));
        assert!(message.contains(wanted), "{case}: {message}");
    }
    for model in
        ["legged/model.xml", "classes/model.xml", "include/model.xml", "servo/model.xml", "urdf/arm.urdf"]
    {
        desk.json(&format!("task new {}/{model} --out new.toml --force", cases.display()));
        assert_eq!(desk.json("task check new.toml")["problems"].to_string(), "[]", "{model}");
    }
}

#[test]
fn a_check_finds_what_would_waste_a_run() {
    let gripper = "[control.grippers.grip]\nactuators = ['waist']\nopen = 0\nclosed = 9\n[observe]";
    for (file, old, new, wanted) in [
        ("arm.xml", "-15 15", "-0.5 0.5", "actuator shoulder is out of range"),
        ("arm.xml", "-3 3\"/>\n    <motor", "-0.1 0.1\"/>\n    <motor", "waist never moved faster"),
        ("arm.xml", r#"kp="20" kv="0.5" forcerange="-3 3""#, r#"kp="1e9""#, "unstable"),
        ("arm.xml", "-0.8 1.5", "0.5 1.5", "shoulder starts at"),
        ("reach.toml", "[observe]", gripper, "waist is told 9, out of its range"),
    ] {
        let desk = Desk::with_arm("arm");
        edit(&desk, "arm/reach.toml", "noise = 0.05", "");
        edit(&desk, &format!("arm/{file}"), old, new);
        let output = desk.command("task check arm/reach.toml").output().unwrap();
        assert!(!output.status.success() && stderr(&output).contains(wanted), "{new}: {}", stderr(&output));
    }
    let desk = Desk::with_arm("arm");
    edit(&desk, "arm/reach.toml", "below = 0.05", "below = 0.0001");
    let output = desk.command("task check arm/reach.toml task.reward=sparse").output().unwrap();
    assert!(stderr(&output).contains("the reward was constant at 0"), "{}", stderr(&output));
}

#[test]
fn a_recording_that_takes_another_course_here_shows_its_stored_states() {
    let desk = Desk::with_arm("arm");
    desk.json("eval --agent random task.name=arm/reach.toml --episodes 1 --record own.hdf5");
    desk.json("replay own.hdf5 --size 160x120 --out simulated.gif");
    desk.python("import h5py\nwith h5py.File('own.hdf5', 'r+') as file: file['data/demo_0/actions'][:] = 0");
    let (found, notes) = desk.json_and_notes("replay own.hdf5 --size 160x120 --out stored.gif");
    assert!(found["simulated"] == false && notes.contains("Its stored states are shown"), "{notes}");
    // The one film shows the state after each step, and the other the state before it. The goal is a mocap body.
    let gap = desk.python(
        "import numpy, PIL.Image
def frame(name, number):
    film = PIL.Image.open(name)
    film.seek(number)
    return numpy.array(film.convert('RGB'), int)[20:90]
print((abs(frame('simulated.gif', 20) - frame('stored.gif', 21)).max(2) > 60).sum())",
    );
    assert_eq!(gap.trim(), "0");
}

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use glam::Vec3;
use serde_json::Value;
use zpolicy_downstream::recording::Recording;
use zpolicy_downstream::{as_one, multiply};
use zpolicy_sim::{Task, TaskConfig};
use zpolicy_skills::demos;

use super::*;
use crate::config::{Config, configure};

fn example(name: &str) -> Config {
    configure(&[format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"))]).unwrap()
}

fn session(config: &Config, record: Option<&Path>) -> Session {
    let task = Task::new(&TaskConfig { horizon: Some(MAX_STEPS), ..config.task.clone() }).unwrap();
    Session::new(&task, config, Players::default(), record.map(Path::to_owned)).unwrap()
}

/// Holds keys for some steps, and then lets the scene come to rest.
fn hold(session: &mut Session, codes: &[&str], steps: usize) {
    codes.iter().for_each(|code| _ = session.press(code).unwrap());
    (0..steps).for_each(|_| _ = session.advance(Vec3::X));
    codes.iter().for_each(|code| session.keys.release(code));
    while session.advance(Vec3::X) {}
}

fn seen(session: &Session, group: &str) -> Vec<f32> {
    let status = session.status();
    let found = status["observation"].as_array().unwrap().iter().find(|pair| pair[0] == group).unwrap();
    serde_json::from_value(found[1].clone()).unwrap()
}

fn place_of(session: &Session, name: &str) -> Vec3 {
    Vec3::from_slice(&seen(session, &format!("{name}_pos")))
}

/// The example's hand goes a centimetre in a step, or a quarter of that with Shift.
fn go(session: &mut Session, target: Vec3) {
    for (axis, keys) in [["KeyW", "KeyS"], ["KeyA", "KeyD"], ["KeyR", "KeyF"]].into_iter().enumerate() {
        let error = (target - place_of(session, "hand"))[axis];
        let key = keys[usize::from(error < 0.0)];
        let quarters = (error.abs() / 0.0025).round() as usize;
        [(&[key][..], quarters / 4), (&["ShiftLeft", key], quarters % 4)]
            .into_iter()
            .filter(|(_, steps)| *steps > 0)
            .for_each(|(codes, steps)| hold(session, codes, steps));
    }
}

#[test]
fn what_the_keys_show_is_kept_at_once_replays_exactly_and_multiplies_to_other_goals() {
    let config = example("gripper/place.toml");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("demos.hdf5");
    let session = &mut session(&config, Some(&path));
    assert!(!session.advance(Vec3::X), "no time passes without a key");
    hold(session, &["KeyW"], 2);
    hold(session, &["Backspace"], 0);
    hold(session, &["Enter"], 0);
    assert!(!path.exists() && session.status()["episode"] == 2);

    let cube = place_of(session, "cube");
    let goal = place_of(session, "goal");
    let up = 0.07 * Vec3::Z;
    for place in [cube, goal] {
        go(session, place + up);
        go(session, place + up / 20.0);
        hold(session, &["Space"], 0);
        go(session, place + up);
    }
    assert_eq!(session.status()["success"], true, "{}", session.status());
    hold(session, &["Enter"], 0);
    assert_eq!(session.status()["kept"], 1);

    let recording = Recording::open(&path).unwrap().unwrap();
    let playback = recording.replay(&recording.task(None).unwrap(), "demo_0").unwrap();
    assert!(playback.steps.last().unwrap().success);
    let task = Task::new(&config.task).unwrap();
    let source = demos::load(&path, &config.demos, 10.0).unwrap();
    assert!(source.warnings.is_empty(), "{:?}", source.warnings);
    let learned = Vec::from_iter(source.learned_columns().into_iter().map(|column| column.name));
    assert_eq!(learned, ["waist", "shoulder", "elbow", "wrist_pitch", "wrist_roll", "gripper"]);
    let source = as_one(vec![source], &task).unwrap();
    let made = multiply(&task, &source, 20, &config.skills, 0, &|| Ok(()), |_| Ok(())).unwrap();
    assert!(made.given_up == 0 && made.first_tries >= 18, "{made:?}");
}

#[test]
fn a_tap_between_two_steps_counts_with_its_shift_and_the_keys_follow_the_view() {
    let session = &mut session(&example("gripper/place.toml"), None);
    let start = place_of(session, "hand");
    hold(session, &["ShiftLeft", "KeyR"], 0);
    session.press("KeyW").unwrap();
    session.keys.release("KeyW");
    while session.advance(Vec3::NEG_Y) {}
    let moved = place_of(session, "hand") - start;
    assert!(moved.distance(Vec3::new(0.0, -0.01, 0.0025)) < 5e-4, "{moved}");
}

#[test]
fn a_robot_with_no_hand_is_moved_joint_by_joint() {
    let session = &mut session(&example("arm/reach.toml"), None);
    let before = seen(session, "joint_pos");
    hold(session, &["KeyD"], 5);
    let changes = seen(session, "joint_pos").into_iter().zip(before).map(|(now, before)| now - before);
    assert!(changes.zip([0.0, 0.0, -0.4, 0.0]).all(|(found, wanted)| (found - wanted).abs() < 0.03));
    assert_eq!(
        session.status()["legend"][2],
        serde_json::from_str::<Value>(r#"[["KeyE", "KeyD"], "elbow"]"#).unwrap()
    );
}

/// Replays each episode of a recording bit for bit, and returns their lengths.
fn lengths(path: &Path) -> Vec<u64> {
    let Some(recording) = Recording::open(path).unwrap() else { return Vec::new() };
    let task = recording.task(None).unwrap();
    let replays = (0..).map_while(|number| recording.replay(&task, &format!("demo_{number}")).ok());
    replays.map(|playback| playback.steps.len() as u64).collect()
}

#[test]
fn no_order_of_keys_loses_an_episode() {
    let config = example("arm/reach.toml");
    for mut seed in 0..6_u64 {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("demos.hdf5");
        let session = &mut session(&config, Some(&path));
        let on_show =
            |session: &Session| ["episode", "steps"].map(|key| session.status()[key].as_u64().unwrap());
        // Each episode that has steps maps to their count, and to the key that decided it.
        let mut fates = BTreeMap::<u64, (u64, &str)>::new();
        for _ in 0..40 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let code = ["KeyW", "KeyD", "Enter", "Backspace", "Undo"][(seed >> 33) as usize % 5];
            let last_decided = fates.iter().rfind(|(_, fate)| !fate.1.is_empty()).map(|(&number, _)| number);
            if ["Enter", "Backspace"].contains(&code) {
                fates.entry(on_show(session)[0]).and_modify(|fate| fate.1 = code);
            }
            hold(session, &[code], 0);
            let [number, steps] = on_show(session);
            assert!(code != "Undo" || last_decided.is_none_or(|last| last == number));
            let known = fates.get(&number).map_or(0, |fate| fate.0);
            assert!(if code.starts_with("Key") { steps > known } else { steps == known });
            fates.extend((steps > 0).then_some((number, (steps, ""))));
        }
        let wanted = |key| Vec::from_iter(fates.values().filter(|fate| fate.1 == key).map(|fate| fate.0));
        assert_eq!(lengths(&path), wanted("Enter"));
        let unkept = session.close().unwrap().unkept;
        assert_eq!(unkept.as_deref().map_or(Vec::new(), lengths), wanted(""));
    }
}

#[test]
fn undoing_the_only_keep_leaves_no_file_and_a_deleted_file_is_written_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("demos.hdf5");
    let session = &mut session(&example("gripper/place.toml"), Some(&path));
    // The key that is still held must not begin the next episode.
    session.press("KeyR").unwrap();
    session.advance(Vec3::X);
    session.press("Enter").unwrap();
    assert!(!session.advance(Vec3::X) && path.exists());
    hold(session, &["Undo"], 0);
    assert!(!path.exists() && session.status()["kept"] == 0);
    hold(session, &["Enter"], 0);
    std::fs::remove_file(&path).unwrap();
    session.close().unwrap();
    assert_eq!(lengths(&path), [1]);
}

#[test]
fn an_episode_that_cannot_be_written_goes_to_a_spare_and_stays_on_show_until_it_can() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("absent/demos.hdf5");
    let session = &mut session(&example("gripper/place.toml"), Some(&path));
    for code in ["KeyR", "Enter", "KeyR", "Backspace", "Backspace"] {
        hold(session, &[code], 0);
    }
    let status = session.status();
    assert!(status["kept"] == 0 && status["failure"].as_str().unwrap().starts_with("NOT SAVED"), "{status}");
    let failure = session.close().unwrap().failure.unwrap();
    assert_eq!(status["failure"], failure, "the spare stays where the page said that it is");
    let spare = Path::new(failure.rsplit_once(" are in ").unwrap().1.trim_end_matches(" instead"));
    assert_eq!(lengths(spare), [5]);

    std::fs::create_dir(folder.path().join("absent")).unwrap();
    hold(session, &["Save"], 0);
    assert!(session.status()["kept"] == 1 && session.status()["failure"].is_null() && !spare.exists());
    assert_eq!(lengths(&path), [5]);
}

#[test]
fn an_ended_episode_says_why_until_it_is_left() {
    let folder = tempfile::tempdir().unwrap();
    let mut config = example("gripper/place.toml");
    let original = Path::new(&config.task.name).to_owned();
    std::fs::copy(original.with_file_name("scene.xml"), folder.path().join("scene.xml")).unwrap();
    let path = folder.path().join("fails.toml");
    let failure = "failure = [{ height = 'hand', above = 0.01 }, { grasp = ['hand', 'cube'] }]\n";
    std::fs::write(&path, failure.to_owned() + &std::fs::read_to_string(original).unwrap()).unwrap();
    config.task.name = path.display().to_string();
    let session = &mut session(&config, None);
    for code in ["KeyR", "KeyW", "KeyP", "Enter", "Undo"] {
        hold(session, &[code], 0);
    }
    let status = session.status();
    assert!(status["actor"] == "ended" && status["steps"] == 1, "{status}");
    assert_eq!(
        status["ending"],
        "it fails when the height of hand is above 0.01 m, or hand is grasping cube"
    );
    assert_eq!(
        status["goal"],
        "the distance from cube to goal is below 0.025 m, and hand is not touching cube"
    );
}

#[test]
fn only_the_printed_address_lets_anyone_in() {
    let server = Server::start(0).unwrap();
    let port = server.port;
    let page = format!("/{}/", server.address.split('/').nth(3).unwrap());
    let answer = |path: &str, host: &str, more: &str| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let mut start = [0; 12];
        write!(stream, "GET {path} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n").unwrap();
        stream.read_exact(&mut start).unwrap();
        String::from_utf8_lossy(&start[9..]).into_owned()
    };
    let own = format!("127.0.0.1:{port}");
    let socket = format!("{page}socket");
    let upgrade = |origin: &str| {
        format!(
            "Origin: {origin}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
             Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
        )
    };
    for (path, host, more, wanted) in [
        (&*page, &*own, String::new(), "200"),
        (&page, "localhost:9000", String::new(), "200"),
        (&socket, &own, upgrade(&format!("http://{own}")), "101"),
        ("/", &own, String::new(), "403"),
        (&format!("/{}/", "0".repeat(32)), &own, String::new(), "403"),
        ("/socket", &own, upgrade(&format!("http://{own}")), "403"),
        (&page, "rebound.example", String::new(), "403"),
        (&page, "127.0.0.1.example", String::new(), "403"),
        (&socket, &own, upgrade("http://other.example"), "403"),
        (&socket, &own, upgrade("http://127.0.0.1:1"), "403"),
        (&socket, &own, upgrade("null"), "403"),
    ] {
        assert_eq!(answer(path, host, &more), wanted, "{path}, {host}, {more}");
    }
    assert_ne!(Server::start(0).unwrap().address.split('/').nth(3), server.address.split('/').nth(3));
}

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
        let (key, quarters) = (keys[usize::from(error < 0.0)], (error.abs() / 0.0025).round() as usize);
        [(&[key][..], quarters / 4), (&["ShiftLeft", key], quarters % 4)]
            .into_iter()
            .filter(|(_, steps)| *steps > 0)
            .for_each(|(codes, steps)| hold(session, codes, steps));
    }
}

#[test]
fn what_the_keys_show_is_kept_at_once_replays_exactly_and_multiplies_to_other_goals() {
    let (config, folder) = (example("gripper/place.toml"), tempfile::tempdir().unwrap());
    let path = folder.path().join("demos.hdf5");
    let session = &mut session(&config, Some(&path));
    assert!(!session.advance(Vec3::X), "no time passes without a key");
    hold(session, &["KeyW"], 2);
    hold(session, &["Backspace"], 0);
    hold(session, &["Enter"], 0);
    assert!(!path.exists() && session.status()["episode"] == 2);

    let (cube, goal, up) = (place_of(session, "cube"), place_of(session, "goal"), 0.07 * Vec3::Z);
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
    let (task, source) = (Task::new(&config.task).unwrap(), demos::load(&path, &config.demos, 10.0).unwrap());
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

#[test]
fn an_episode_that_cannot_be_written_is_held_until_it_can() {
    let folder = tempfile::tempdir().unwrap();
    let blocked = folder.path().join("blocked");
    let session = &mut session(&example("gripper/place.toml"), Some(&blocked.join("demos.hdf5")));
    std::fs::write(&blocked, "").unwrap();
    hold(session, &["KeyR"], 2);
    hold(session, &["Enter"], 0);
    let status = session.status();
    assert!(status["kept"] == 0 && status["message"].as_str().unwrap().starts_with("NOT SAVED"), "{status}");
    std::fs::remove_file(&blocked).unwrap();
    std::fs::create_dir(&blocked).unwrap();
    session.save().unwrap();
    assert_eq!(demos::read(&blocked.join("demos.hdf5")).unwrap().episodes.len(), 1);
}

#[test]
fn only_the_printed_address_lets_anyone_in() {
    let server = Server::start(0).unwrap();
    let (port, page) = (server.port, format!("/{}/", server.address.split('/').nth(3).unwrap()));
    let answer = |path: &str, host: &str, more: &str| {
        let (mut stream, mut start) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), [0; 12]);
        write!(stream, "GET {path} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n").unwrap();
        stream.read_exact(&mut start).unwrap();
        String::from_utf8_lossy(&start[9..]).into_owned()
    };
    let (own, socket) = (format!("127.0.0.1:{port}"), format!("{page}socket"));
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

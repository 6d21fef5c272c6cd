//! The same joints in every kind of container.

use serde_json::{Value, json};

use crate::support::{Desk, in_checkout};

fn desk(calls: &str) -> Desk {
    let desk = Desk::new().with_fixture("write_containers.py");
    desk.python(&format!("from write_containers import *; {calls}"));
    desk
}

fn store(name: &str) -> String {
    in_checkout("tests/fixtures/stores").join(name).display().to_string()
}

/// Checks each column of that name against joint j at row / 100 + j + `offset`. Returns the summary.
fn assert_joints(desk: &Desk, words: &str, names: [&str; 3], offset: f32) -> Value {
    let found = desk.json(&format!("demos convert {words} --out all.npz --force"));
    let read = zpolicy_skills::demos::read(&desk.path("all.npz")).unwrap();
    for (joint, name) in names.iter().enumerate() {
        let column = read.column_index(name).unwrap_or_else(|| panic!("{name} in {found}"));
        let values = Vec::from_iter(read.episodes.iter().flat_map(|episode| episode.column(column).to_vec()));
        let is_right =
            |(row, value): (usize, &f32)| (row as f32 / 100.0 + joint as f32 + offset - value).abs() < 1e-5;
        assert!(values.len() == 60 && values.iter().enumerate().all(is_right), "{words}: {values:?}");
    }
    found
}

const QPOS: [&str; 3] = ["qpos.0", "qpos.1", "qpos.2"];
const NAMED: [&str; 3] = ["base", "shoulder", "elbow"];

#[test]
fn hdf5_is_read_however_h5py_packs_it() {
    let desk = desk("hdf5()");
    for version in ["earliest", "latest"] {
        for packing in ["lzf", "shuffled", "gzip"] {
            assert_joints(&desk, &format!("{version}-{packing}.h5 demos.rate_hz=50"), QPOS, 0.0);
        }
    }
}

#[test]
fn zarr_is_read_in_shards_and_its_checksums_are_checked() {
    let desk = Desk::new();
    desk.python(&format!(
        "import zipfile; zipfile.ZipFile({:?}).extractall('plain')",
        store("shards.zarr.zip")
    ));
    for path in [&store("shards.zarr.zip"), "plain"] {
        assert_joints(&desk, &format!("{path} demos.rate_hz=50"), QPOS, 0.0);
    }
    let shard = "plain/data/qpos/c/1/0";
    let mut bytes = std::fs::read(desk.path(shard)).unwrap();
    bytes[20] ^= 1;
    desk.write(shard, &bytes);
    desk.refuses("demos inspect plain", &["qpos", "damaged", "checksum"]);
    desk.write(shard, &bytes[..30]);
    desk.refuses("demos inspect plain", &["qpos", "damaged"]);
    let description = "plain/data/qpos/zarr.json";
    desk.write(description, desk.read(description).replace("\"blosc\"", "\"numcodecs.lzma\""));
    desk.refuses("demos inspect plain", &["qpos", "codec numcodecs.lzma"]);
}

#[test]
fn a_ros2_bag_is_one_episode_however_it_is_stored() {
    let desk = desk("sqlite_bag('whole', 1); sqlite_bag('takes/100%?#', 12)");
    for path in ["whole", "whole/take_0.db3", "takes", &store("mcap-by-message"), &store("sqlite-by-file")] {
        let found = assert_joints(&desk, path, NAMED, 0.0);
        assert_eq!(found["rows"], json!([60]), "{path}");
        assert_eq!(found["rate_hz"], 50.0, "{path}");
    }
    assert_eq!(desk.path("whole").read_dir().unwrap().count(), 2, "reading leaves no file behind");
    std::fs::remove_file(desk.path("takes/100%?#/take_3.db3")).unwrap();
    desk.refuses("demos inspect takes", &["11 of its 12"]);
    desk.write("cut.db3", &std::fs::read(desk.path("whole/take_0.db3")).unwrap()[..9000]);
    desk.refuses("demos inspect cut.db3", &["cut off or damaged"]);
    desk.python("import sqlite3; sqlite3.connect('other.db3').execute('CREATE TABLE rows(angle)')");
    desk.refuses("demos inspect other.db3", &["no ROS 2 bag"]);
}

#[test]
fn ros_joints_are_radians_however_far_they_turn() {
    let desk = desk(
        "sqlite_bag('wheels', 1, scale=40); sqlite_bag('baxter', 1, ['left_s0', 'left_s1', 'left_gripper'], 40)",
    );
    assert_eq!(desk.json("demos convert wheels --out wheels.npz")["warnings"], json!([]));
    let highest = |path: &str, name: &str| {
        let found = zpolicy_skills::demos::read(&desk.path(path)).unwrap();
        found.episodes[0].column(found.column_index(name).unwrap())[59]
    };
    assert!((highest("wheels", "elbow") - 103.6).abs() < 1e-3);
    let baxter = desk.json("demos inspect baxter");
    assert_eq!(baxter["warnings"], json!([]), "its gripper runs from 0 to 100");
}

#[test]
fn a_controllers_state_gives_joints_and_their_commands() {
    let desk = desk(
        "controller('state.csv', 'field.', 'desired', 'actual'); controller('new.csv', 'field.', 'reference', 'feedback'); \
         controller('action.csv', 'field.feedback.', 'desired', 'actual')",
    );
    for path in ["state.csv", "new.csv", "action.csv"] {
        assert_joints(&desk, path, NAMED, 0.0);
        let found = assert_joints(&desk, path, ["action.base", "action.shoulder", "action.elbow"], 0.5);
        assert_eq!(found["roles"], json!(["joint", "action", "joint", "action", "joint", "action"]));
    }
    let text = desk.read("state.csv");
    desk.write("cut.csv", &text[..text.len() - 40]);
    desk.refuses("demos inspect cut.csv", &["line 61", "cut off"]);
}

#[test]
fn lerobots_annotations_are_no_columns() {
    let found = assert_joints(&desk("annotated_lerobot()"), "annotated", NAMED, 0.0);
    assert_eq!(found["columns"].as_array().unwrap().len(), 3);
}

#[test]
fn a_data_set_that_cannot_be_read_is_called_by_its_name() {
    let desk = desk("sqlite_bag('mixed/bag', 1)");
    let shard = "rlds/push/1.0.0/push-train.tfrecord-00000-of-00001";
    desk.write(shard, [9, 0, 0, 0, 0, 0, 0, 0]);
    desk.write("rlds/push/1.0.0/labels.txt", "push");
    for path in ["rlds", shard] {
        desk.refuses(&format!("demos inspect {path}"), &["push-train", "RLDS"]);
    }
    desk.write("mixed/bare/meta/info.json", "{}");
    desk.refuses("demos inspect mixed/bare", &["LeRobot", "`data` folder is missing"]);
    assert!(desk.json("demos inspect mixed")["warnings"].to_string().contains("bare: it is a LeRobot"));
}

//! `demos inspect` and `demos convert`, on files that the formats' own libraries wrote.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Desk, in_checkout};

const BRIEFLY: &str = "skills.steps=2 skills.prior_steps=2 skills.width=8 --force --out skills.safetensors";

fn with_samples() -> Desk {
    let desk = Desk::new();
    desk.python(&fs::read_to_string(in_checkout("scripts/demos/write_samples.py")).unwrap());
    desk
}

#[test]
fn every_binary_format_gives_the_same_motion_and_numpy_opens_its_archive() {
    let desk = with_samples();
    let samples = [
        ("robomimic.hdf5", "robomimic", Some(20.0), "robot0_joint1 gripper0"),
        (
            "real.hdf5",
            "robomimic",
            Some(20.0),
            "obs/robot0_joint_pos.0 obs/robot0_joint_pos.1 obs/robot0_joint_pos.2",
        ),
        ("no-clock.hdf5 demos.columns=obs/*_pos.0", "robomimic", None, "obs/robot0_joint_pos.0"),
        ("isaac.hdf5", "isaac-lab", Some(20.0), "robot_joint1 robot_joint2 robot_joint3"),
        ("d4rl.hdf5", "d4rl", None, "actions.0 actions.1 actions.2"),
        ("d4rl.npz", "numpy", None, "actions.0 actions.1 actions.2"),
        ("minari", "minari", None, "actions.0 actions.1 actions.2"),
        ("lerobot-2", "lerobot", Some(20.0), "shoulder.pos elbow.pos gripper.pos"),
        ("lerobot-3", "lerobot", Some(20.0), "shoulder.pos elbow.pos gripper.pos"),
        ("arrays demos.rate_hz=20 demos.names=a,b,c", "numpy", Some(20.0), "a b c"),
        ("episodes.npz demos.rate_hz=20", "numpy", Some(20.0), "column.0 column.1 column.2"),
        ("named.npz", "numpy", Some(20.0), "qpos.0 qpos.1 qpos.2"),
    ];
    for (index, (words, format, rate_hz, learned)) in samples.iter().enumerate() {
        let expected = json!([[30, 40], rate_hz, learned.split(' ').collect::<Vec<_>>()]);
        let facts = |found: &Value| json!([found["rows"], found["rate_hz"], found["learned"]]);
        let found = desk.json(&format!("demos inspect {words}"));
        assert_eq!((&found["format"], facts(&found)), (&json!(format), expected.clone()), "{words}");
        desk.json(&format!("demos convert {words} --credit Ours --out {index}.npz"));
        desk.write(&format!("{index}.npz.first"), found["learned"][0].as_str().unwrap());
        let archive = desk.json(&format!("demos inspect {index}.npz"));
        assert_eq!((facts(&archive), &archive["sources"]), (expected, &found["sources"]), "{words}");
    }
    let script = "
import glob, json, numpy as np
for path in glob.glob('[0-9]*.npz'):
    archive = np.load(path)
    manifest = json.loads(archive['zpolicy.json'])
    assert manifest['version'] == 3 and 'Ours' in manifest['credits'], path
    column = [column['name'] for column in manifest['columns']].index(open(path + '.first').read())
    for episode in np.split(archive['values'], np.cumsum(archive['lengths'])[:-1]):
        assert np.allclose(episode[:-1, column], np.arange(len(episode) - 1) / 100), path
    print(path)";
    assert_eq!(desk.python(script).lines().count(), samples.len());
    assert_eq!(desk.json("demos inspect stacked.npy")["rows"], json!([30, 30, 30, 30]));
    assert_eq!(desk.json("demos inspect minari")["credit"], "Minari's arm/wave-v0, by Ada");
    let both = desk.json("demos convert lerobot-2 lerobot-3 --resample 10 --out both.npz");
    assert!(
        both["rows"] == json!([15, 20, 15, 20]) && both["credit"].to_string().contains("apache-2.0"),
        "{both}"
    );
}

#[test]
fn pretraining_asks_for_what_it_cannot_know_and_says_what_it_assumed() {
    let desk = with_samples();
    desk.refuses(&format!("skills pretrain arrays {BRIEFLY}"), &["0.npy", "demos.rate_hz"]);
    let (skills, notes) =
        desk.json_and_notes(&format!("skills pretrain arrays demos.rate_hz=35 demos.columns=*.1 {BRIEFLY}"));
    assert!(
        notes.contains("demos.names") && notes.contains("1 episodes are shorter than a segment"),
        "{notes}"
    );
    assert_eq!(skills["columns"], json!([{"name": "column.1", "role": "joint"}]));
    let (_, notes) = desk.json_and_notes(&format!("skills pretrain d4rl.hdf5 {BRIEFLY}"));
    assert!(
        notes.contains("each row counts as one control step") && notes.contains("actions are learned"),
        "{notes}"
    );

    desk.refuses("demos inspect absurd.hdf5", &["absurd.hdf5", "1000000000000", "limit"]);
    desk.refuses("demos inspect blosc.hdf5", &["gzip"]);
    desk.refuses("demos inspect pickled.npy", &["pickled", "numpy.savez"]);
    desk.refuses("demos convert named.npz --out named.npz --force", &["being read"]);
    desk.refuses("demos convert named.npz --out d4rl.npz", &["--force"]);
    let file = "lerobot-2/data/chunk-000/episode_000001.parquet";
    desk.write(file, &fs::read(desk.path(file)).unwrap()[..900]);
    desk.refuses("demos inspect lerobot-2", &["episode_000001.parquet", "cut off"]);
    desk.write(file, "version https://git-lfs.github.com/spec/v1\n");
    desk.refuses("demos inspect lerobot-2", &["episode_000001.parquet", "git lfs pull"]);
}

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_gives_its_expected_episodes_and_rows_and_pretrains() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(in_checkout("../shared/data"), desk.path("data")).unwrap();
    let expected: serde_json::Map<_, _> = serde_json::from_str(&desk.read("data/expected.json")).unwrap();
    let samples: Vec<_> = expected.iter().filter(|(_, facts)| facts["kind"] == "demos").collect();
    assert_eq!(samples.len(), 11);
    for (path, facts) in samples {
        let found = desk.json(&format!("demos inspect data/{path}"));
        assert_eq!([&found["episodes"], &found["rows"]], [&facts["episodes"], &facts["rows"]], "{path}");
        let skills = desk.json(&format!("skills pretrain data/{path} {BRIEFLY}"));
        assert_eq!(skills["sources"][0]["episodes"], facts["episodes"], "{path}");
    }
}

#[test]
fn a_fault_beside_named_states_is_a_warning() {
    let desk = Desk::new();
    desk.json("demos record --agent scripted task.name=baxter-reach --episodes 2 --out whole.hdf5");
    let faults = [
        ("demo['extra'] = demo['actions'][:]", "extra"),
        ("demo['obs/left_hand_to_goal'][3, 0] = float('nan')", "row 4"),
        (
            "del demo['actions']; demo.create_dataset('actions', (30, 16), 'f4', compression=32001, \
             allow_unknown_filter=True).id.write_direct_chunk((0, 0), bytes(16))",
            "compressed",
        ),
    ];
    for (change, cause) in faults {
        desk.python(&format!(
            "import h5py\nwith h5py.File('whole.hdf5') as whole, h5py.File('odd.hdf5', 'w') as odd:\n \
             whole.copy('data', odd); demo = odd['data/demo_1']; {change}"
        ));
        let found = desk.json("demos inspect odd.hdf5");
        assert!(found["episodes"] == 2 && found["warnings"].to_string().contains(cause), "{found}");
    }
}

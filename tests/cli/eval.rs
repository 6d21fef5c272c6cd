//! `zpolicy eval` and `zpolicy replay`.

use serde_json::Value;

use crate::support::{Desk, TINY, number, stderr, wait_until};

fn trained_episodes(object: &Value) -> Vec<u64> {
    object["checkpoints"]
        .as_array()
        .unwrap()
        .iter()
        .map(|score| score["trained_episodes"].as_u64().unwrap())
        .collect()
}

#[test]
fn policies_and_baselines_give_the_same_keys_and_a_row_for_each_episode() {
    let desk = Desk::with_run("train.episodes=4");
    let subjects =
        ["run", "--agent random task.name=baxter-reach", "--agent scripted task.name=baxter-reach"];
    let scores = subjects.map(|subject| desk.json(&format!("eval {subject} --episodes 53 --split test")));
    for score in &scores {
        assert!(score.as_object().unwrap().keys().eq(scores[0].as_object().unwrap().keys()));
        let rows = desk.table(score["rows"].as_str().unwrap());
        for key in ["success", "return", "skills_used"] {
            let mean = rows.iter().map(|row| row[key].parse::<f64>().unwrap()).sum::<f64>() / 53.0;
            assert!((mean - number(score, key)).abs() < 1e-9, "{key}");
        }
    }
    assert_eq!((number(&scores[1], "success"), number(&scores[2], "success")), (0.0, 1.0));
    assert!((scores[2]["success_interval"][0].as_f64().unwrap() - 0.9324).abs() < 1e-4);
}

#[test]
fn episodes_are_fixed_and_only_sampling_depends_on_the_seed() {
    let desk = Desk::with_run("train.episodes=4");
    let reward = |words: &str| number(&desk.json(&format!("eval run --episodes 5 {words}")), "return");
    assert_eq!(reward("--threads 1"), reward("--seed 9 --threads 2"));
    assert_eq!(reward(""), reward("--split train"));
    assert_eq!(reward("--sample"), reward("--sample"));
    for other in ["--split test", "--sample"] {
        assert_ne!(reward(""), reward(other));
    }
    assert_ne!(reward("--sample"), reward("--sample --seed 9"));
}

#[test]
fn runs_that_differ_only_in_their_skill_files_are_kept_apart() {
    let desk = Desk::with_run("train.episodes=0");
    desk.json(&format!("train {TINY} train.episodes=0 seed=1 --out other"));
    let rows = ["run", "other"].map(|source| {
        desk.json(&format!(
            "train {TINY} train.episodes=8 skills.file={source}/skills.safetensors --out lr=1/{source}"
        ));
        desk.json(&format!("eval lr=1/{source} --out scores"))["rows"].clone()
    });
    assert_ne!(rows[0], rows[1]);
    assert_eq!(desk.json("plot lr=1")["curves"].as_array().unwrap().len(), 2);
    desk.refuses("eval lr=2", &["no run at lr=2"]);
}

#[test]
fn overrides_beat_the_checkpoints_overrides_which_beat_the_file() {
    let desk = Desk::with_run("train.episodes=4 eval.episodes=2");
    desk.write("eval.toml", "eval.episodes = 3\neval.split = 'test'");
    let used = |words: &str| {
        let score = desk.json(&format!("eval run {words}"));
        format!("{} {}", score["episodes"], score["split"].as_str().unwrap())
    };
    assert_eq!(
        [used(""), used("--config eval.toml"), used("eval.episodes=4 --config eval.toml")],
        ["2 val", "2 test", "4 test"]
    );
    desk.refuses("eval run policy.width=9", &["policy.width from 8 to 9"]);
}

#[test]
fn a_checkpoint_evaluates_alone_and_every_nth_ends_with_the_last() {
    let desk = Desk::with_run("train.episodes=20 train.checkpoint_seconds=0 train.keep_latest=9");
    let every = desk.json("eval run --every 2 --episodes 2");
    assert_eq!(trained_episodes(&every), [0, 8, 16, 20]);
    std::fs::rename(desk.checkpoints("run").pop().unwrap(), desk.path("alone.safetensors")).unwrap();
    assert_eq!(desk.json("eval alone.safetensors --episodes 2")["return"], every["return"]);
    desk.refuses("eval run --checkpoint 5", &["[0, 4, 8, 12, 16]"]);
    desk.refuses("eval run/skills.safetensors", &["it is a skill file"]);
}

#[test]
fn a_slow_watcher_misses_no_checkpoint_and_ends_with_the_run() {
    let desk = Desk::new();
    let settings = "train.episodes=100000000 train.checkpoint_seconds=0 train.keep_latest=1";
    let training = desk.spawn(&format!("train {TINY} {settings} --out run"));
    desk.wait_for_rows("run", 1);
    let watching = desk.spawn("eval run --watch --episodes 1 --json");
    wait_until("an evaluation", 300, || desk.path("run/eval").exists());
    watching.signal("STOP");
    let first = desk.updates("run").len() as u64;
    desk.wait_for_rows("run", first as usize + 10);
    watching.signal("CONT");
    training.signal("TERM");
    training.finish();
    let output = watching.finish();
    assert!(output.status.success(), "{}", stderr(&output));
    let seen = trained_episodes(&serde_json::from_slice(&output.stdout).unwrap());
    let last = desk.updates("run").len() as u64;
    assert!(seen.ends_with(&(first..=last).map(|row| 4 * row).collect::<Vec<_>>()), "{seen:?}");
}

#[test]
fn a_recording_opens_in_h5py_and_replays_exactly() {
    let desk = Desk::new();
    let score = desk.json("eval --agent scripted --episodes 11 --record lifts.hdf5");
    let reward = desk.python(
        r#"
import h5py, json
with h5py.File('lifts.hdf5', 'r+') as file:
    data = file['data']
    assert json.loads(data.attrs['env_args'])['env_name'] == 'baxter-lift' and data.attrs['total'] == 660
    for demo in data.values():
        assert demo.attrs['num_samples'] == 60 and demo.attrs['model_file'].startswith('<mujoco')
        assert (demo['states'].shape, demo['actions'].shape, demo['dones'].shape) == ((60, 52), (60, 16), (60,))
        assert sum(group.shape[1] for group in demo['obs'].values()) == 85
        for name, group in demo['obs'].items():
            assert len(group) == 60 and (group[1:] == demo['next_obs'][name][:-1]).all()
    print(sum(demo['rewards'][:].sum() for demo in data.values()) / 11)
    data['demo_2/actions'][30, 0] += 1e-3
"#,
    );
    assert!((reward.trim().parse::<f64>().unwrap() - number(&score, "return")).abs() < 1e-3);
    for (episode, is_exact) in [(10, true), (2, false)] {
        let (replay, notes) =
            desk.json_and_notes(&format!("replay lifts.hdf5 --episode {episode} --size 64x64 --out a.gif"));
        assert!(replay["simulated"] == is_exact && replay["success"] == true, "{replay}");
        assert_eq!(notes.contains("demo_2"), !is_exact, "{notes}");
    }
    desk.json("skills pretrain lifts.hdf5 skills.steps=1 --out skills.safetensors");
    let bytes = std::fs::read(desk.path("lifts.hdf5")).unwrap();
    for length in [5000, bytes.len() / 2, bytes.len() - 1] {
        desk.write("cut.hdf5", &bytes[..length]);
        desk.refuses("demos inspect cut.hdf5", &["cut.hdf5", "cut off"]);
    }
    desk.refuses("eval --agent random --record lifts.hdf5", &["already exists", "--force"]);
}

#[test]
fn videos_reach_the_disk_and_tensorboard() {
    let desk = Desk::with_run("train.episodes=4 task.horizon=2 train.pictures=true");
    desk.json("eval run --episodes 4 --videos 1 --out judged");
    let tags = desk.python(
        "import glob\n\
         from tensorboard.backend.event_processing.event_accumulator import EventAccumulator as E\n\
         print(*sorted(E(*glob.glob('judged/*-videos')).Reload().Tags()['images']))",
    );
    assert!(tags.trim() == "best-1 worst-1", "{tags}");
    desk.json("replay run --out run.mp4");
    assert_eq!(
        desk.json("replay builtin:human-lifts --episode 1 --size 64x64 --out human.gif")["success"],
        false
    );
    desk.json("replay --agent random task.horizon=2 --size 64x64 --out random.gif");
    for (name, mark) in
        [("run/policy.gif", "GIF8"), ("run/curve.png", "PNG"), ("run.mp4", "ftyp"), ("random.gif", "GIF8")]
    {
        assert!(
            String::from_utf8_lossy(&std::fs::read(desk.path(name)).unwrap()[..12]).contains(mark),
            "{name}"
        );
    }
    desk.refuses("replay builtin:human-lifts --episode 2 --out a.gif", &["--episode 0 to 1"]);
}

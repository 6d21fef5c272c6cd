//! Tests that a run folder survives faults.

use std::fs;
use std::process::Command;

use zpolicy_kernels::{Format, TensorFile};

use crate::support::{Desk, TINY, number, stderr, zpolicy};

#[test]
fn a_damaged_checkpoint_falls_back_to_the_one_before() {
    let desk = Desk::with_run("train.episodes=24 train.checkpoint_seconds=0");
    desk.json("train run/config.toml --out whole");
    let paths = desk.checkpoints("run");
    let [.., flipped, cut] = &paths[..] else { panic!("{paths:?}") };
    let mut bytes = fs::read(flipped).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(flipped, &bytes).unwrap();
    fs::write(cut, &bytes[..bytes.len() / 2]).unwrap();

    let (score, notes) = desk.json_and_notes("eval run --episodes 1");
    assert!(score["trained_episodes"] == 16 && notes.matches("damaged").count() == 2, "{notes}");
    desk.refuses("eval run --checkpoint 24", &["episode-000000024", "cut off"]);
    let (_, notes) = desk.json_and_notes("train --resume run");
    assert!(notes.contains("warning") && notes.contains("at 16 episodes"), "{notes}");
    desk.assert_same_runs("whole", "run");
    assert!(cut.with_extension("damaged").exists());

    desk.checkpoints("run").iter().for_each(|path| fs::write(path, "").unwrap());
    desk.refuses("train --resume run", &["every checkpoint"]);
    assert_eq!(desk.updates("run").len(), 6);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let desk = Desk::with_run("train.episodes=4");
    let path = desk.checkpoints("run").pop().unwrap();
    let mut bytes = fs::read(&path).unwrap();
    let mark = br#"\"version\":4"#;
    let at = bytes.windows(mark.len()).position(|window| window == mark).unwrap();
    bytes[at + mark.len() - 1] = b'7';
    fs::write(&path, bytes).unwrap();
    for command in ["eval run", "train --resume run"] {
        desk.refuses(command, &["checkpoint format 7", "Upgrade"]);
    }
    desk.write(
        "run/run.json",
        desk.read("run/run.json").replace("\"format_version\": 1", "\"format_version\": 9"),
    );
    desk.refuses("eval run", &["run.json", "run format 9"]);
}

#[test]
fn the_first_the_best_and_the_latest_few_are_kept() {
    let desk = Desk::with_run(
        "train.episodes=208 train.checkpoint_seconds=0 train.keep_latest=2 learner.learning_rate=0.1 eval.episodes=9",
    );
    let untrained = desk.json("eval run --checkpoint 0 --episodes 3");
    let mut scores = vec![(0, [number(&untrained, "success"), number(&untrained, "return")])];
    for row in desk.updates("run").iter().filter(|row| !row["val_return"].is_empty()) {
        scores.push((
            row["episodes"].parse().unwrap(),
            ["val_success", "val_return"].map(|name| row[name].parse().unwrap()),
        ));
    }
    let (best, _) =
        scores.into_iter().reduce(|best, next| if next.1 > best.1 { next } else { best }).unwrap();
    assert_eq!(desk.json("eval run --checkpoint best")["trained_episodes"], best);
    let kept = std::collections::BTreeSet::from([0u64, best, 204, 208]);
    let names =
        kept.iter().map(|count| desk.path(&format!("run/checkpoints/episode-{count:09}.safetensors")));
    assert_eq!(desk.checkpoints("run"), names.collect::<Vec<_>>());

    desk.json("train --resume run task.reward=sparse train.episodes=212");
    assert_eq!(desk.json("eval run --checkpoint best")["trained_episodes"], 212);
}

#[test]
fn a_run_that_is_moved_while_it_trains_stops_and_resumes_there() {
    let desk = Desk::new();
    let training =
        desk.spawn(&format!("train {TINY} train.episodes=100000000 train.checkpoint_seconds=0.2 --out run"));
    desk.wait_for_rows("run", 1);
    fs::rename(desk.path("run"), desk.path("moved")).unwrap();
    assert_eq!(training.finish().status.code(), Some(1));
    desk.json("train --resume moved train.episodes=8");
}

#[test]
fn a_write_that_fails_part_way_leaves_the_last_checkpoint_whole() {
    let desk = Desk::with_run("train.episodes=8 policy.width=600");
    let before = desk.state("run");
    // A limit on the size of files stands in for a full disk. MuJoCo's library is under it.
    let mut limited = Command::new("bash");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 16000; exec \"$0\" train --resume run train.episodes=16"]);
    let output = limited.arg(zpolicy().get_program()).current_dir(desk.path("")).output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("free space"), "{}", stderr(&output));
    assert!(desk.state("run") == before);
    desk.json("train --resume run");
    desk.json("train run/config.toml --out whole");
    desk.assert_same_runs("whole", "run");
}

#[test]
fn a_second_writer_is_refused_and_a_dead_one_blocks_nobody() {
    let desk = Desk::new();
    let first = desk.spawn(&format!("train {TINY} train.episodes=100000000 --out run"));
    desk.wait_for_rows("run", 1);
    desk.refuses("train --resume run", &["another zpolicy"]);
    desk.refuses(&format!("train {TINY} --out run"), &["already holds a run", "--resume"]);
    drop(first);
    desk.json("train --resume run train.episodes=1");
}

#[test]
fn nothing_that_exists_is_overwritten() {
    let desk = Desk::new();
    desk.write("notes.txt", "mine");
    desk.refuses(&format!("train {TINY} --out ."), &["not empty"]);
    desk.refuses(&format!("train {TINY} --out notes.txt"), &["notes.txt"]);
    assert_eq!((fs::read_dir(desk.path("")).unwrap().count(), &*desk.read("notes.txt")), (1, "mine"));
    for run in ["runs/baxter-reach-1", "runs/baxter-reach-2"] {
        assert_eq!(desk.json(&format!("train {TINY} train.episodes=1"))["run"], run);
    }
}

#[test]
fn a_nan_ends_the_run_with_its_cause_and_is_never_saved() {
    const FORMAT: Format = Format { name: "checkpoint", version: 4 };
    for (tensor, cause) in [
        ("policy.weights.variance.bias", "output is NaN"),
        ("learner.baseline.weights.critic.output.bias", "loss is NaN"),
    ] {
        let desk = Desk::with_run("train.episodes=4 train.checkpoint_seconds=0");
        let paths = desk.checkpoints("run");
        let mut file = TensorFile::read(&paths[1], FORMAT).unwrap();
        file.tensors.put(tensor, &(&file.tensors.0[tensor] * f64::NAN).unwrap()).unwrap();
        file.write(&paths[1], FORMAT).unwrap();
        desk.refuses("train --resume run train.episodes=40", &[cause, "learner.learning_rate"]);
        assert_eq!((desk.checkpoints("run"), desk.updates("run").len()), (paths, 1));
    }
}

//! Runs that repeat, stop and go on.

use std::fs;

use zpolicy_downstream::{LEARNERS, Need};

use zpolicy_downstream::checkpoint::Checkpoint;

use crate::support::{Desk, TINY, in_checkout, number, stderr};

#[test]
fn every_exact_learner_resumes_bit_for_bit_at_any_thread_count() {
    for learner in LEARNERS.iter().filter(|learner| learner.pace.is_exact()) {
        let desk = Desk::new();
        let settings = format!(
            "{TINY} learner.name={} policy.variable_nseg={} learner.gradient_steps=3 learner.replay=100 learner.offline_steps={} learner.candidates=2 policy.residual=0.1",
            learner.name,
            !learner.needs.iter().any(|need| matches!(need, Need::NoStop | Need::Segments)),
            if learner.name == "bc" { 0 } else { 12 }
        );
        desk.json(&format!("train {settings} train.episodes=60 --threads 1 --out whole"));
        desk.json(&format!("train {settings} train.episodes=10 --threads 2 --out broken"));
        desk.json("train --resume broken train.episodes=32 --threads 3");
        assert!(desk.state("whole") != desk.state("broken"));
        desk.json("train --resume broken train.episodes=60 --threads 2");
        desk.assert_same_runs("whole", "broken");
    }
}

#[test]
fn offline_training_counts_gradient_steps_and_goes_on_from_any_checkpoint() {
    let desk = Desk::new();
    let iql = "learner.name=iql learner.offline_steps=20 learner.gradient_steps=2 train.checkpoint_seconds=0 train.keep_latest=99";
    let summary = desk.json(&format!("train {TINY} {iql} --out whole"));
    assert_eq!(["offline_steps", "episodes", "env_steps"].map(|key| number(&summary, key)), [20.0, 0.0, 0.0]);
    let rows = desk.table("whole/metrics.csv");
    assert_eq!(rows.iter().filter(|row| !row["val_return"].is_empty()).count(), 6);
    desk.json("eval whole --checkpoint 8");

    desk.json("train whole/config.toml --out cut");
    desk.checkpoints("cut")[4..].iter().for_each(|path| fs::remove_file(path).unwrap());
    assert!(desk.json_and_notes("train --resume cut").1.contains("at 6 offline gradient steps"));
    desk.assert_same_runs("whole", "cut");
    assert_eq!(desk.json("train --resume cut train.episodes=4")["episodes"], 4);
}

#[test]
fn the_other_baselines_resume_bit_for_bit() {
    for baseline in ["mean", "published"] {
        let desk = Desk::with_run(&format!("learner.baseline={baseline} train.episodes=8"));
        desk.json("train run/config.toml train.episodes=20 --out whole");
        desk.json("train --resume run train.episodes=20");
        desk.assert_same_runs("whole", "run");
    }
}

#[test]
fn a_run_repeats_from_its_folder_after_a_move_and_another_seed_differs() {
    let desk = Desk::with_run("train.episodes=12 --seed 5");
    desk.json(&format!(
        "train {TINY} train.episodes=12 skills.file=run/skills.safetensors --seed 6 --out other"
    ));
    assert_ne!(desk.updates("run"), desk.updates("other"));
    for run in ["run", "other"] {
        fs::rename(desk.path(run), desk.path(&format!("moved-{run}"))).unwrap();
        desk.json(&format!("train moved-{run}/config.toml --out again-{run}"));
        desk.assert_same_runs(&format!("moved-{run}"), &format!("again-{run}"));
    }
    desk.json("train --resume moved-other train.episodes=16");
}

#[test]
fn signals_save_and_a_kill_loses_nothing_that_a_resume_does_not_redo() {
    let desk = Desk::new();
    let mut words = format!("train {TINY} train.episodes=100000000 train.checkpoint_seconds=1000 --out run");
    let mut rows = 0;
    for (signal, status) in [("INT", Some(130)), ("KILL", None), ("TERM", Some(143))] {
        let training = desk.spawn(&words);
        desk.wait_for_rows("run", rows + 6);
        training.signal(signal);
        let output = training.finish();
        assert_eq!(output.status.code(), status, "{}", stderr(&output));
        rows = desk.updates("run").len();
        if status.is_some() {
            assert!(stderr(&output).contains("--resume run"));
            assert!(
                desk.checkpoints("run")
                    .pop()
                    .unwrap()
                    .ends_with(format!("episode-{:09}.safetensors", 4 * rows))
            );
        }
        words = "train --resume run".to_owned();
    }
    desk.json(&format!("train --resume run train.episodes={}", 4 * rows + 8));
    desk.json("train run/config.toml --out whole");
    desk.assert_same_runs("whole", "run");

    let steps = desk.python(
        "from tensorboard.backend.event_processing.event_accumulator import EventAccumulator as E\n\
         print(*(point.step for point in E('run', {'scalars': 0}).Reload().Scalars('return')))",
    );
    let expected: Vec<_> = desk.updates("run").into_iter().map(|row| row["env_steps"].clone()).collect();
    assert_eq!(steps.trim(), expected.join(" "));
}

#[test]
fn a_run_stopped_before_its_first_checkpoint_starts_again() {
    let desk = Desk::with_run("train.episodes=8");
    desk.write(
        "early/config.toml",
        desk.command(&format!("config {TINY} train.episodes=8")).output().unwrap().stdout,
    );
    desk.refuses("train --resume early", &["settings but no run"]);
    desk.refuses(&format!("train {TINY} --out early"), &["not empty"]);
    desk.write("early/.lock", "");
    desk.write("early/.skills.safetensors.1.partial", "cut");
    desk.json("train --resume early");
    desk.assert_same_runs("run", "early");
    assert!(!desk.path("early/.skills.safetensors.1.partial").exists());
}

#[test]
fn a_resume_logs_each_change_and_refuses_one_that_cannot_work() {
    let desk = Desk::with_run("train.episodes=4");
    let before = desk.read("run/config.toml");
    desk.refuses("train --resume run policy.width=9 train.episodes=8", &["policy.width from 8 to 9"]);
    desk.refuses("train --resume run --seed 1", &["seed from 0 to 1"]);
    assert_eq!(desk.read("run/config.toml"), before);

    desk.write("run/config.toml", before.replace("keep_latest = 3", "keep_latest = 7"));
    desk.json("train --resume run learner.batch=6 train.episodes=10");
    for change in
        ["learner.batch from 4 to 6", "train.episodes from 4 to 10", "train.keep_latest from 3 to 7"]
    {
        assert!(desk.read("run/log.txt").contains(&format!("changed {change}")), "{change}");
    }
    assert_eq!(desk.json("train --resume run train.episodes=11")["episodes"], 16);
}

#[test]
fn the_settings_that_started_a_run_are_accepted_again() {
    let desk = Desk::with_run("train.episodes=4");
    let settings = format!("{TINY} skills.file=run/skills.safetensors train.episodes=4");
    desk.write("mine.toml", desk.command(&format!("config {settings}")).output().unwrap().stdout);
    desk.json("train mine.toml --out second");
    assert_eq!(desk.json("eval second --config mine.toml")["changes"], serde_json::json!([]));
    let again = desk
        .json("train --resume second skills.file=run/skills.safetensors policy.clock=auto train.episodes=8");
    assert_eq!(again["episodes"], 8);
    desk.refuses("train --resume second skills.file=other.safetensors", &["skills.file"]);
    desk.json("train --resume second train.episodes=1");
    assert_eq!(desk.json("config second/config.toml")["train"]["episodes"], 8);
}

#[test]
fn lost_rows_or_checkpoints_cost_no_more_than_themselves() {
    let desk = Desk::with_run("train.episodes=8 train.checkpoint_seconds=0");
    fs::remove_file(desk.path("run/metrics.csv")).unwrap();
    let (_, notes) = desk.json_and_notes("train --resume run train.episodes=16");
    assert!(notes.contains("0 of its 2 rows"), "{notes}");
    fs::remove_file(desk.checkpoints("run").pop().unwrap()).unwrap();
    desk.json("train --resume run");
    let episodes: Vec<_> = desk.updates("run").into_iter().map(|row| row["episodes"].clone()).collect();
    assert_eq!(episodes, ["12", "16"]);

    fs::remove_dir_all(desk.path("run/checkpoints")).unwrap();
    desk.refuses("train --resume run", &["damaged or missing"]);
    desk.refuses("plot run --out run/metrics.csv --force", &["run's own record"]);
    assert_eq!(desk.updates("run").len(), 2);
}

#[test]
fn starting_from_weights_takes_the_policy_and_nothing_else() {
    let desk = Desk::with_run("train.episodes=12");
    let summary = desk
        .json("train train.init_from=run train.episodes=0 eval.episodes=3 train.pictures=false --out new");
    assert_eq!(
        (&summary["episodes"], &summary["return"]),
        (&0.into(), &desk.json("eval run --episodes 3")["return"])
    );
    let old = desk.state("run");
    let new = desk.state("new");
    for (name, bits) in &new {
        assert_eq!(*bits == old[name], !name.starts_with("learner."), "{name}");
    }
    let (_, notes) = desk.json_and_notes(
        "train train.init_from=run skills.steps=5 train.episodes=0 train.pictures=false --out same",
    );
    assert!(
        notes.contains("skills.steps=5 has no effect")
            && desk.read("same/config.toml").contains("steps = 20"),
        "{notes}"
    );
    desk.refuses("train train.init_from=run policy.width=9 --out wide", &["does not fit"]);
}

#[test]
fn a_run_of_each_format_opens_evaluates_and_resumes() {
    opens_evaluates_and_resumes("tests/fixtures/run-format-1");
    let desk = opens_evaluates_and_resumes("tests/fixtures/run-format-2");
    assert_eq!(desk.json("demos inspect run/episodes.npz")["rows"][0], 30);

    // Its checkpoint holds the demonstrations that it replays, and the resumed run keeps them apart.
    let desk = opens_evaluates_and_resumes("tests/fixtures/run-format-3");
    let stored = Checkpoint::read(&desk.checkpoints("run")[0]).unwrap().tensors.0;
    let shown = stored["learner.replay.demonstrations.observations"].to_vec2::<f32>().unwrap();
    assert_eq!(desk.demonstrations("run", "observations"), shown);
    assert!(!desk.state("run").keys().any(|name| name.contains("demonstrations")));
    desk.json("train --resume run train.episodes=400");
    assert_eq!(
        desk.json("demos inspect run/episodes.npz")["returns"],
        desk.json("demos inspect run/episodes.hdf5")["returns"]
    );
}

/// It has 32 offline "episodes" and 16 real ones, and was stopped after the first 16.
#[test]
fn a_run_that_counted_offline_updates_as_episodes_goes_on_as_it_began() {
    let desk = Desk::new();
    let stored = in_checkout("tests/fixtures/run-format-3-offline");
    for file in ["config.toml", "metrics.csv", "checkpoints/episode-000000016.safetensors"] {
        desk.write(&format!("run/{file}"), fs::read(stored.join(file)).unwrap());
    }
    let first = fs::read(&desk.checkpoints("run")[0]).unwrap();
    let counts = |summary: serde_json::Value| ["offline_steps", "env_steps"].map(|key| number(&summary, key));
    assert_eq!(counts(desk.json("train run/config.toml --out again")), [12.0, 480.0]);
    assert_eq!(counts(desk.json("train --resume run")), [12.0, 480.0]);
    assert!(fs::read(&desk.checkpoints("run")[0]).unwrap() == first);
    desk.refuses("train --resume run learner.offline_steps=99", &["cannot change learner.offline_steps"]);
}

fn opens_evaluates_and_resumes(fixture: &str) -> Desk {
    let desk = Desk::new();
    let copied =
        std::process::Command::new("cp").arg("-R").args([in_checkout(fixture), desk.path("run")]).status();
    assert!(copied.unwrap().success());
    let summary: serde_json::Value = serde_json::from_str(&desk.read("run/summary.json")).unwrap();
    let rows = desk.updates("run");
    let score = desk.json("eval run --episodes 20");
    // Another processor rounds differently.
    assert!((number(&score, "return") - number(&summary, "return")).abs() < 0.02, "{score}");
    assert!(number(&summary, "return") > number(&summary, "return_before") + 0.5);

    let resumed = desk
        .json(&format!("train --resume run train.episodes={}", summary["episodes"].as_u64().unwrap() + 1));
    assert_eq!(resumed["return_before"], summary["return_before"]);
    assert_eq!(desk.updates("run").split_last().unwrap().1, rows);
    desk.json("train run/config.toml skills.file=run/skills.safetensors train.episodes=1 --out reused");
    assert_eq!(desk.json("demos inspect run/episodes.hdf5")["episodes"], 1);
    desk.json("replay run/episodes.hdf5 --size 64x64 --out old.gif");
    desk
}

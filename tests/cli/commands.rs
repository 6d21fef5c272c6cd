//! The smaller commands, and bad input.

use crate::support::{Desk, TINY, in_checkout, number};

#[test]
fn tasks_are_listed_and_exported() {
    let desk = Desk::new();
    let tasks = desk.json("task list");
    assert_eq!(tasks["tasks"][0]["observations"].as_array().unwrap().len(), 85);
    desk.json("task export baxter-lift task.physics=exact --out lift.xml");
    assert!(desk.read("lift.xml").contains(r#"timestep="0.002""#));
    desk.refuses("task export baxter --out a.xml", &["baxter-lift, baxter-reach"]);
}

#[test]
fn pretraining_reports_its_error_and_its_file_trains_a_policy() {
    let desk = Desk::new();
    let pretrain = "skills pretrain builtin:human-lifts skills.width=32 skills.length=5 --out a.safetensors";
    let untrained = number(&desk.json(&format!("{pretrain} skills.steps=0")), "held_out_error_rad");
    desk.refuses(pretrain, &["already exists"]);
    let trained = number(&desk.json(&format!("{pretrain} skills.steps=300 --force")), "held_out_error_rad");
    assert!(trained < 0.8 * untrained, "{untrained} to {trained}");

    let (_, notes) =
        desk.json_and_notes(&format!("train {TINY} skills.file=a.safetensors train.episodes=1 --out run"));
    assert!(notes.contains("skills.width=8 has no effect"), "{notes}");
    let config = desk.json("config run/config.toml");
    assert_eq!((number(&config["task"], "horizon"), number(&config["policy"], "max_skills")), (195.0, 39.0));
}

#[test]
fn the_reference_preset_trains_one_episode_at_a_time_with_nine_actions_first() {
    let desk = Desk::new();
    let small = "skills.steps=1 skills.scripted=0 eval.episodes=1 train.pictures=false";
    desk.json(&format!("train reference {small} task.physics=fast train.episodes=2 --out run"));
    let steps: Vec<_> = desk.updates("run").into_iter().map(|row| row["env_steps"].clone()).collect();
    assert_eq!(steps, ["59", "118"]);
}

#[test]
fn bad_input_is_explained_and_leaves_no_run() {
    let desk = Desk::new();
    desk.write("empty.hdf5", "");
    desk.write("cut.safetensors", [9; 20]);
    desk.write("bad.toml", "[train]\nepisods = 3");
    for (words, wanted) in [
        ("train.episods=3", &["train.episodes"][..]),
        ("train.episodes = 3", &["no spaces"]),
        ("bad.toml", &["bad.toml", "line 2", "train.episodes"]),
        ("refrence", &["reference"]),
        ("skills.demos=nowhere", &["nowhere", "no such file"]),
        ("skills.demos=empty.hdf5", &["empty.hdf5", "empty"]),
        ("skills.file=cut.safetensors", &["cut.safetensors", "cut off"]),
        ("skills.demos=none skills.scripted=0", &["nothing to pretrain on"]),
        ("baxter-reach skills.steps=1 learner.batch=1", &["learner.baseline=published"]),
        ("--device cuda:4000", &["cuda:4000", "--device cpu"]),
        ("--threads 0", &["--threads"]),
    ] {
        desk.refuses(&format!("train {words} --out run"), wanted);
        assert!(!desk.path("run").exists(), "{words}");
    }
    desk.refuses("train --resume nowhere", &["no run at nowhere"]);
    desk.refuses("eval .", &["not a run folder"]);
}

#[test]
fn bench_replays_the_loops_episodes_in_bare_physics() {
    let desk = Desk::new();
    let timing = desk.json("bench skills.steps=50 skills.scripted=5 train.episodes=1 eval.episodes=2 train.validation_episodes=2 --seconds 1 --threads 2");
    assert!(
        number(&timing, "env_steps_per_second") > 0.0 && number(&timing, "physics_steps_per_second") > 0.0
    );
    assert_eq!(timing["threads"], 2);
}

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_is_inspected_and_another_robots_skills_are_refused() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(in_checkout("../shared/data/robosuite-0.3"), desk.path("data")).unwrap();
    let found = desk.json("demos inspect data/BaxterLift");
    assert!(found["episodes"] == 2 && found["format"] == "robosuite", "{found}");
    desk.json("skills pretrain data/SawyerLift skills.steps=1 --out sawyer.safetensors");
    for source in ["skills.file=sawyer.safetensors", "skills.demos=data/SawyerLift"] {
        desk.refuses(&format!("train {source} --out run"), &["another robot", "right_s0", "right_j0"]);
    }
    let summary = desk.json("train skills.demos=data/BaxterLift train.episodes=320 eval.episodes=10 train.pictures=false --out run");
    assert!(number(&summary, "return") > number(&summary, "return_before"), "{summary}");
    assert!(
        !desk.read("run/run.json").contains("scripted") && number(&summary, "env_steps") >= 320.0 * 180.0
    );
}

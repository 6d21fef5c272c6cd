//! Gymnasium environments in worker processes.

use std::time::{Duration, Instant};

use crate::support::{Desk, in_checkout, number, stderr};

const SLIDER: &str =
    "gym:probes:Slider-v0 skills.steps=300 skills.prior_steps=0 skills.width=32 eval.episodes=16";

fn desk() -> Desk {
    let desk = Desk::new();
    std::fs::copy(in_checkout("tests/fixtures/gym/probes.py"), desk.path("probes.py")).unwrap();
    desk
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "never saw {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn assert_no_worker_lives(desk: &Desk) {
    let names = std::fs::read_dir(desk.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let ids: Vec<_> =
        names.filter_map(|name| Some(name.to_str()?.strip_prefix("worker-")?.to_owned())).collect();
    assert!(!ids.is_empty());
    let lives = |id: &String| {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|facts| !facts.contains(") Z "))
    };
    wait_until("the workers end", || !ids.iter().any(lives));
}

#[test]
fn a_goal_environment_is_learned_from_random_play_whatever_the_number_of_workers() {
    let desk = desk();
    let summary = desk.json(&format!("train {SLIDER} train.episodes=480 --out two --threads 2"));
    assert!(number(&summary, "success_before") <= 0.2 && number(&summary, "success") >= 0.8, "{summary}");
    desk.json(&format!("train {SLIDER} train.episodes=160 --out other --threads 1"));
    desk.json("train --resume other train.episodes=480 --threads 3");
    desk.assert_same_runs("two", "other");
    assert!(desk.path("two/curve.png").exists());
    let observed = desk.json(&format!("task check {SLIDER}"))["observations"].to_string();
    assert!(observed.contains("desired_goal.1") && observed.contains("goal_offset.0"), "{observed}");
    assert_no_worker_lives(&desk);
}

#[test]
fn a_true_end_is_told_from_a_time_limit_in_the_middle_of_a_skill() {
    let desk = desk();
    for (index, (settings, wanted)) in [
        ("", ("22", "time limit")),
        ("task.arguments=ends_after=7", ("7", "terminal")),
        ("task.horizon=10", ("10", "time limit")),
        ("skills.decoder=none task.arguments=ends_after=7", ("7", "terminal")),
        ("policy.residual=0.1", ("22", "time limit")),
    ]
    .into_iter()
    .enumerate()
    {
        desk.json(&format!("train {SLIDER} skills.steps=1 train.episodes=16 {settings} --out {index}"));
        let row = &desk.table(desk.json(&format!("eval {index}"))["rows"].as_str().unwrap())[0];
        assert_eq!((&*row["env_steps"], &*row["ending"]), wanted, "{settings}");
    }
}

#[test]
fn a_worker_that_raises_dies_or_hangs_ends_the_run_with_nothing_lost() {
    let (desk, slow_saves) =
        (desk(), "skills.steps=1 train.checkpoint_seconds=1000 train.validate_every=100000");
    for (fault, wanted) in
        [("raise", "probes.py\", line"), ("die", "died (exit status: 7)"), ("hang", "task.timeout")]
    {
        let run = desk.spawn(&format!(
            "train {SLIDER} {slow_saves} train.episodes=1000000 task.timeout=8 --out {fault}"
        ));
        desk.wait_for_rows(fault, 2);
        desk.write("next", fault);
        std::fs::rename(desk.path("next"), desk.path("fault")).unwrap();
        let output = run.finish();
        assert!(output.status.code() == Some(1) && stderr(&output).contains(wanted), "{}", stderr(&output));
        std::fs::remove_file(desk.path("fault")).unwrap();
        let logged = desk.table(&format!("{fault}/metrics.csv")).pop().unwrap();
        assert_eq!(desk.json(&format!("eval {fault}"))["trained_episodes"].to_string(), logged["episodes"]);
    }
    assert_no_worker_lives(&desk);
}

#[test]
fn a_hung_worker_does_not_outlive_a_killed_program() {
    let desk = desk();
    desk.write("fault", "hang");
    let run = desk.spawn(&format!("task check {SLIDER}"));
    wait_until("the worker hang", || desk.path("hanging").exists());
    drop(run);
    assert_no_worker_lives(&desk);
}

#[test]
fn pendulums_return_rises() {
    let summary = Desk::new().json("train gym:Pendulum-v1 train.episodes=320 eval.episodes=16 --out run");
    assert!(number(&summary, "return") > number(&summary, "return_before") + 400.0, "{summary}");
}

#[test]
fn what_cannot_work_is_explained() {
    let desk = desk();
    for (words, wanted) in [
        ("train gym:Pendulun-v1", &["gym:Pendulun-v1", "Pendulum"][..]),
        ("train gym:CartPole-v1", &["Discrete(2)", "Box"]),
        ("train gym:Pendulum-v1 task.arguments=heavy", &["`heavy`", "name=value"]),
        ("train baxter-reach task.arguments=g=3", &["gym:ID"]),
        ("eval --agent scripted task.name=gym:Pendulum-v1", &["no scripted expert"]),
        ("replay --agent random task.name=gym:Pendulum-v1 --out a.gif", &["cannot be filmed"]),
    ] {
        desk.refuses(words, wanted);
    }
    desk.write("fault", "nan");
    desk.refuses(&format!("train {SLIDER} skills.steps=1 --out run"), &["NaN for the reward at step 1"]);
    let output =
        desk.command("task check gym:Pendulum-v1").env("ZPOLICY_PYTHON", "/nowhere").output().unwrap();
    assert!(stderr(&output).contains("cannot start /nowhere"), "{}", stderr(&output));
}

//! Each kind of skill and each learner's way of running, on tiny runs.

use zpolicy_downstream::{LEARNERS, Need};
use zpolicy_skills::DECODERS;

use crate::support::{Desk, TINY, number};

const BRIEF: &str =
    "policy.variable_nseg=false train.episodes=4 learner.gradient_steps=2 learner.candidates=2";

#[test]
fn every_learner_runs_flat_with_one_action_a_step_and_repeats_from_its_folder() {
    for learner in LEARNERS
        .iter()
        .filter(|learner| !learner.needs.iter().any(|need| matches!(need, Need::Codes | Need::Segments)))
    {
        let name = learner.name;
        let desk = Desk::new();
        let shown = if name == "iql" {
            "skills.demos=shown.hdf5 skills.scripted=0 learner.offline_steps=4"
        } else {
            ""
        };
        desk.json("demos record --agent scripted task.name=baxter-reach --episodes 2 --out shown.hdf5");
        desk.json(&format!("train {TINY} {BRIEF} learner.name={name} skills.decoder=none {shown} --out run"));
        assert_eq!(desk.json("eval run")["skills_used"], 30.0, "{name}");
        desk.json("train run/config.toml --out again");
        // What an asynchronous learner's actors deliver first depends on timing.
        if learner.pace.is_exact() {
            desk.assert_same_runs("run", "again");
        }
    }
}

#[test]
fn every_kind_of_skill_resumes_bit_for_bit() {
    let decoders = DECODERS
        .iter()
        .filter(|entry| !["none", "events"].contains(&entry.name))
        .map(|entry| format!("decoder={}", entry.name));
    let others = [
        "execute=2",
        "space=hands",
        "min_length=2",
        "min_length=2 skills.decoder=flow",
        "scripted_tasks=baxter-play",
    ];
    for kind in decoders.chain(others.map(String::from)) {
        let desk = Desk::with_run(&format!(
            "skills.{kind} policy.from_prior=true learner.name=ppo train.episodes=4"
        ));
        desk.json("train run/config.toml train.episodes=12 --threads 1 --out whole");
        desk.json("train --resume run train.episodes=12 --threads 3");
        desk.assert_same_runs("whole", "run");
    }
}

#[test]
fn a_planner_counts_what_it_imagines_and_beats_the_policy_that_it_starts_from() {
    let desk = Desk::with_run(&format!(
        "{BRIEF} learner.name=planner skills.steps=300 learner.iterations=1 learner.lookahead=1"
    ));
    // Each of 30 steps is imagined twice.
    let row = &desk.updates("run")[0];
    assert_eq!([&row["imagined_steps"], &row["env_steps"]], ["240", "360"]);
    let [alone, planned] =
        ["", "eval.plan=true learner.candidates=16"].map(|words| desk.json(&format!("eval run {words}")));
    assert_eq!([&alone["imagined_steps"], &planned["imagined_steps"]], [0, 3 * 30 * 16]);
    assert!(number(&planned, "return") > number(&alone, "return") + 0.1, "{planned} {alone}");
}

#[test]
fn a_residual_starts_at_nothing_and_learns_to_make_up_for_useless_skills() {
    let settings = "policy.variable_nseg=false skills.steps=0 learner.learning_rate=0 learner.batch=16 learner.decay_episodes=640 train.episodes=640 train.validate_every=640 policy.normalise=false eval.episodes=20";
    let [plain, corrected] = ["none", "1"]
        .map(|size| Desk::new().json(&format!("train {TINY} {settings} policy.residual={size} --out run")));
    assert_eq!(plain["return_before"], corrected["return_before"]);
    assert!(number(&corrected, "return") > number(&plain, "return") + 0.1, "{corrected} {plain}");
}

#[test]
fn recorded_demonstrations_avoid_the_held_out_placements_and_pretrain() {
    let desk = Desk::with_run("train.episodes=4");
    assert_eq!(
        desk.json("demos record --agent scripted task.name=sawyer-lift --episodes 3 --out lifts.hdf5")["episodes"],
        3
    );
    let placement =
        desk.python("import h5py; print(h5py.File('lifts.hdf5')['data/demo_0'].attrs['placement'])");
    assert_eq!(placement.trim(), "recording episode 0");
    let skills = desk.json("skills pretrain lifts.hdf5 task.name=sawyer-lift skills.steps=2 skills.prior_steps=2 --out skills.safetensors");
    assert!(skills["prior"]["observations"].to_string().contains("cube_to_hand"), "{skills}");

    desk.refuses(
        "demos record run --episodes 2 task.horizon=1 --out own.hdf5",
        &["all 2 episodes failed", "--keep-failures"],
    );
    assert_eq!(desk.json("demos record run --episodes 2 --keep-failures --out own.hdf5")["episodes"], 2);
    desk.refuses("demos record run --split test --out test.hdf5", &["eval --record"]);
}

#[test]
fn only_the_first_part_of_a_segment_is_executed() {
    let desk = Desk::with_run(&format!("{BRIEF} skills.execute=2"));
    assert_eq!(desk.json("eval run")["skills_used"], 15.0);
}

#[test]
fn a_users_demonstrations_are_cloned_without_a_step_and_iql_goes_on_online() {
    let desk = Desk::new();
    desk.json("demos record --agent scripted task.name=baxter-reach --episodes 60 --out shown.hdf5");
    let common = "baxter-reach skills.demos=shown.hdf5 skills.steps=600 skills.prior_steps=0 eval.episodes=20 \
        train.pictures=false train.score_on_exact=false";
    for (run, words) in
        [("skills", ""), ("flat", "skills.decoder=none policy.recurrent=false policy.layers=2")]
    {
        let summary = desk
            .json(&format!("train {common} learner.name=bc learner.offline_steps=1440 {words} --out {run}"));
        assert!(
            summary["env_steps"] == 0 && number(&summary, "return") > number(&summary, "return_before") + 0.5,
            "{summary}"
        );
    }
    let iql = "skills.file=skills/skills.safetensors learner.name=iql learner.offline_steps=4 learner.gradient_steps=2";
    let summary = desk.json(&format!("train {common} {iql} train.env_steps=1 --out iql"));
    assert_eq!([&summary["offline_steps"], &summary["episodes"], &summary["env_steps"]], [4, 32, 32 * 30]);
}

#[test]
fn a_budget_of_seconds_ends_a_run() {
    let summary =
        Desk::new().json(&format!("train {TINY} train.episodes=1000000000 train.seconds=0 --out run"));
    assert_eq!(summary["episodes"], 0);
}

#[test]
fn settings_that_cannot_work_together_are_refused_with_the_fix() {
    let desk = Desk::new();
    let refuses = |words: &str, wanted| desk.refuses(&format!("train {TINY} {words} --out run"), wanted);
    refuses("learner.name=ppo learner.minibatches=5", &["Raise learner.batch"]);
    refuses("learner.name=ppo learner.batch=1 learner.minibatches=1", &["Raise learner.batch"]);
    refuses("skills.space=hands demos.columns=right-arm", &["demos.columns", "skills.space"]);
    refuses("learner.name=dagger", &["policy.variable_nseg=false"]);
    refuses(&format!("{BRIEF} learner.name=dqn skills.decoder=mlp"), &["skills.decoder=vq"]);
    refuses("skills.execute=2 skills.min_length=2", &["skills.execute needs", "skills.min_length=none"]);
    refuses("skills.multiply=5", &["baxter-reach has no demonstrations", "skills.demos"]);
    refuses("skills.scripted_tasks=juggling", &["skills.scripted_tasks", "baxter-play"]);
    refuses("skills.scripted_tasks=sawyer-lift", &["another robot"]);
    refuses("skills.map=left_s0=knee", &["skills.map", "right_s0"]);
}

#[test]
fn a_saved_run_gives_way_to_the_recipes_learner_and_to_flat_control() {
    let desk = Desk::with_run("train.episodes=4");
    desk.json("train train.init_from=run learner.name=ppo train.episodes=0 train.pictures=false --out tuned");
    assert!(desk.read("tuned/config.toml").contains("\ndecay_episodes = 38400\n"));
    desk.json("train run/config.toml skills.decoder=none policy.variable_nseg=false --out flat");
    assert_eq!(desk.updates("flat")[0]["env_steps"], "120");
    desk.refuses(
        &format!("train {TINY} skills.file=run/skills.safetensors skills.decoder=none"),
        &["skills.file=none"],
    );
}

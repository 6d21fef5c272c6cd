//! Simulators that step many worlds at once.

use crate::support::{Desk, number};

const BRIEF: &str = "skills.steps=20 skills.prior_steps=5 skills.width=8 learner.batch=6 learner.epochs=2 \
    learner.minibatches=2 learner.decay_episodes=40 train.episodes=18 train.validate_every=12 \
    train.validation_episodes=5 eval.episodes=5 train.pictures=false";

fn desk() -> Desk {
    Desk::new().with_fixture("gym/vectors.py")
}

#[test]
fn worlds_give_the_run_that_single_environments_do_in_every_autoreset_mode() {
    let desk = desk();
    let modes =
        ["NEXT_STEP", "SAME_STEP", "DISABLED"].map(|mode| format!("worlds task.arguments=mode={mode}"));
    for (case, (settings, tasks)) in [
        ("task.score=info:met task.goal_key=goal", &modes[..]),
        ("policy.residual=0.1 task.score=return task.success_at=any", &["Drift-v0".to_owned()]),
        ("skills.decoder=none task.score=max_reward task.end_on_success=true", &["OnDevice".to_owned()]),
    ]
    .into_iter()
    .enumerate()
    {
        desk.json(&format!("train gym:vectors:Drift-v0 recipe=gym {BRIEF} {settings} --out {case}"));
        for (index, task) in tasks.iter().enumerate() {
            desk.json(&format!(
                "train gym:vectors:{task} task.worlds=7 {BRIEF} {settings} --out {case}-{index}"
            ));
            desk.assert_same_runs(&format!("{case}"), &format!("{case}-{index}"));
        }
    }
}

#[test]
fn envpool_is_learned_and_resumes_bit_for_bit() {
    let desk = Desk::new();
    let task = "gym:envpool/Pendulum-v1 task.worlds=64 train.pictures=false";
    let summary = desk.json(&format!("train {task} train.episodes=1280 --out whole --threads 2"));
    assert!(number(&summary, "return") > number(&summary, "return_before") + 400.0, "{summary}");
    desk.json(&format!("train {task} train.episodes=640 --out halves --threads 1"));
    desk.json("train --resume halves train.episodes=1280");
    desk.assert_same_runs("whole", "halves");
}

#[test]
fn an_envpool_episode_depends_on_its_seed_alone_though_others_end_first() {
    let desk = Desk::new();
    let [few, many] = [2, 5].map(|worlds| {
        desk.json(&format!("eval --agent random task.name=gym:envpool/Hopper-v4 task.worlds={worlds} --episodes 5 --split test"))
    });
    assert!(number(&few, "return_error") > 0.0 && number(&few, "env_steps") < 1000.0, "{few}");
    assert_eq!([&few["return"], &few["info"]], [&many["return"], &many["info"]]);
}

#[test]
fn each_asynchronous_actor_has_worlds_of_its_own() {
    let summary = desk().json(&format!(
        "train gym:vectors:Drift-v0 task.worlds=7 learner.name=appo {BRIEF} --threads 2 --out run"
    ));
    assert_eq!(summary["episodes"], 18);
}

#[test]
fn what_worlds_cannot_do_is_explained() {
    let desk = desk();
    for (words, wanted) in [
        ("gym:vectors:OnDevice task.arguments=num_envs=3", &["VectorEnv", "task.worlds=3"][..]),
        ("gym:vectors:Drift task.worlds=3", &["a single environment", "task.worlds=none"]),
        ("gym:vectors:OnDevice", &["needs num_envs", "task.worlds"]),
        ("gym:vectors:OneReward task.worlds=3 skills.decoder=none", &["the reward has the shape ()", "(3,)"]),
        ("gym:envpool/Pendulum-v1", &["task.worlds"]),
        ("gym:envpool/Pendulun-v1 task.worlds=3", &["no Pendulun-v1"]),
        ("gym:Pendulum-v1 task.worlds=3 learner.batch=4", &["3 worlds", "learner.batch"]),
        (
            "gym:Pendulum-v1 task.worlds=3 skills.min_length=2 skills.steps=1 skills.prior_steps=0",
            &["one length"],
        ),
    ] {
        desk.refuses(&format!("train {words} --out run"), wanted);
    }
    desk.refuses(
        "replay --agent random task.name=gym:Pendulum-v1 task.worlds=2 --out a.gif",
        &["task.worlds=none"],
    );
}

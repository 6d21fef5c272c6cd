//! Populations, and the asynchronous learners.

use crate::support::{Desk, TINY, number};

#[test]
fn an_offline_populations_generations_count_gradient_steps() {
    let desk = Desk::new();
    let iql = "learner.name=iql learner.offline_steps=8 learner.gradient_steps=2";
    assert_eq!(
        desk.json(&format!("population {TINY} {iql} --members 2 --every 4 --out p"))["offline_steps"],
        8
    );
    desk.json("population --out p learner.offline_steps=12");
    let last = desk.table("p/members/1/metrics.csv").pop().unwrap();
    assert_eq!([&last["offline_steps"], &last["env_steps"]], ["12", "0"]);
}

#[test]
fn a_population_copies_mutates_and_resumes_as_a_whole() {
    let desk = Desk::new();
    let words = format!(
        "population {TINY} --members 4 --every 8 --mutate learner.learning_rate --mutate reward.arrived=1:9"
    );
    desk.json(&format!("{words} train.episodes=32 --out whole"));
    desk.json(&format!("{words} train.episodes=8 --out broken"));
    let running = desk.spawn("population --out broken train.episodes=32");
    desk.wait_for_rows("broken/members/1", 3);
    running.signal("TERM");
    running.finish();
    desk.json("population --out broken");
    assert_eq!(desk.read("whole/lineage.csv"), desk.read("broken/lineage.csv"));
    (0..4).for_each(|member| {
        desk.assert_same_runs(&format!("whole/members/{member}"), &format!("broken/members/{member}"))
    });

    let rows = desk.table("whole/lineage.csv");
    let child = rows[12..].iter().find(|row| row["parent"] != row["member"]).unwrap();
    let config = desk.json(&format!("config whole/members/{}/config.toml", child["member"]));
    assert_eq!(config["task"]["weights"][0], format!("arrived={}", child["reward.arrived"]));
    assert!(desk.path("whole/lineage.png").exists());
    desk.refuses(&format!("{words} --replace 0 --out whole"), &["other settings"]);
    desk.refuses("population --mutate reward.lif --out p", &["`lif`", "lifted"]);
    desk.refuses("population --mutate policy.width --out p", &["learner's numbers"]);
}

#[test]
fn a_member_that_copies_scores_as_its_parent_if_neither_learns() {
    let desk = Desk::new();
    let still = "learner.learning_rate=0 policy.normalise=false train.episodes=8";
    desk.json(&format!("population {TINY} {still} --members 2 --every 4 --mutate reward.left_near --out p"));
    let returns: Vec<_> =
        desk.table("p/lineage.csv").iter().map(|row| row["val_return"].parse::<f64>().unwrap()).collect();
    assert!(returns[0] != returns[1] && returns[2..] == [returns[0].max(returns[1]); 2], "{returns:?}");
}

#[test]
fn reward_weights_change_training_and_not_evaluation() {
    let [plain, weighted] = ["", "task.weights=left_approach=50"].map(|weights| {
        let desk = Desk::new();
        let summary = desk.json(&format!("train {TINY} train.episodes=4 {weights} --out run"));
        (number(&summary, "return_before"), desk.updates("run")[0]["return"].clone())
    });
    assert!(plain.0 == weighted.0 && plain.1 != weighted.1);
}

#[test]
fn asynchronous_learners_log_their_lag_and_resume_with_their_optimiser() {
    for name in ["appo", "a3c"] {
        let desk = Desk::with_run(&format!(
            "learner.name={name} train.episodes=80 learner.epochs=1 learner.minibatches=1 --threads 2"
        ));
        desk.json("train --resume run train.episodes=120 --threads 4");
        let rows = desk.updates("run");
        assert!(rows.len() == 30 && rows.iter().any(|row| row["policy_lag_max"] != "0"), "{name}: {rows:?}");
        assert_eq!(desk.state("run")["learner.adam.steps"], [30_f64.to_bits()]);
    }
}

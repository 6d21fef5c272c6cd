//! Whole runs that must learn.

use zpolicy_downstream::LEARNERS;

use crate::support::{Desk, in_checkout, number};

#[test]
fn the_stop_head_spends_more_skills_on_farther_goals() {
    let desk = Desk::new();
    let summary = desk.json("train baxter-reach policy.variable_nseg=true train.pictures=false --out run");
    assert!(number(&summary, "success_before") <= 0.1 && number(&summary, "success") >= 0.9, "{summary}");
    let score = desk.json("eval run --split test --episodes 90 --record episodes.hdf5");
    let order = desk.python(
        "import h5py, numpy\n\
         data = h5py.File('episodes.hdf5')['data']\n\
         far = lambda n: numpy.linalg.norm(data[f'demo_{n}/obs/left_hand_to_goal'][0])\n\
         print(*sorted(range(90), key=far))",
    );
    let rows = desk.table(score["rows"].as_str().unwrap());
    let used = |episode: &str| rows[episode.parse::<usize>().unwrap()]["skills_used"].parse::<f64>().unwrap();
    let used: Vec<_> = order.split_whitespace().map(used).collect();
    let [near, far] = [&used[..30], &used[60..]].map(|third| third.iter().sum::<f64>() / 30.0);
    assert!(far >= near + 1.0, "{near} skills near and {far} far");
}

#[test]
fn the_default_run_learns_to_lift() {
    let desk = Desk::new();
    let summary = desk.json("train train.stop_at_success=0.94 train.pictures=false --out run");
    let exact = desk.json("eval run task.physics=exact --split test --episodes 30");
    // Another processor rounds differently, which makes this another seed.
    assert!(
        number(&summary, "success_before") <= 0.1 && number(&exact, "success") >= 0.7,
        "{summary} {exact}"
    );
}

/// Each has the recipe that was chosen for REINFORCE. DQN gets a shorter run, and the planner its own settings, since its
/// episodes cost 13 times as much. `edit` starts as the prior, which reaches already, so `recipe.rs` tests it.
#[test]
fn every_other_learner_learns_to_reach() {
    let desk = Desk::new();
    desk.json("skills pretrain task.name=baxter-reach --out skills.safetensors");
    for name in LEARNERS[1..].iter().map(|learner| learner.name).filter(|&name| name != "edit") {
        let own = match name {
            "dqn" => "skills.file=none train.episodes=1920",
            "planner" => {
                "learner.lookahead=1 learner.batch=8 learner.replay=1500 learner.gradient_steps=16 learner.final_rate_share=0.2 \
                 learner.exploration=1 learner.final_exploration=0.3 learner.decay_episodes=800 train.episodes=800 \
                 train.validate_every=80"
            }
            _ => "",
        };
        let summary = desk.json(&format!(
            "train baxter-reach skills.file=skills.safetensors learner.name={name} train.stop_at_success=0.9 \
             train.validate_every=960 {own} train.pictures=false --out {name}"
        ));
        // A few dozen codes cannot put both hands within reach of most goals, but they can come near.
        let has_learned = match name {
            "dqn" => number(&summary, "return") >= number(&summary, "return_before") + 1.5,
            _ => number(&summary, "success") >= 0.75,
        };
        assert!(number(&summary, "success_before") <= 0.2 && has_learned, "{name}: {summary}");
    }
}

#[test]
fn sac_learns_when_to_stop() {
    let settings = "learner.name=sac policy.variable_nseg=true policy.recurrent=false train.episodes=2880 learner.decay_episodes=2880";
    let summary = Desk::new().json(&format!("train baxter-reach {settings} train.pictures=false --out run"));
    // Stopping at once reaches few goals, and never stopping takes six skills.
    assert!(
        (1.3..3.5).contains(&number(&summary, "skills_used")) && number(&summary, "success") >= 0.5,
        "{summary}"
    );
}

#[test]
fn two_human_lifts_are_enough_with_no_expert_and_a_sparse_reward() {
    let desk = Desk::new();
    let summary =
        desk.json("train two-demos train.episodes=64 eval.episodes=20 train.pictures=false --out run");
    let exact = desk.json("eval run task.physics=exact --split test --episodes 20");
    assert!(number(&exact, "success") >= 0.8 && number(&exact, "return") <= 60.0, "{exact}");
    assert!(number(&summary, "preparation_steps") >= 60_000.0, "{summary}");
    let inputs = desk.read("run/run.json");
    assert!(
        inputs.contains("multiplied builtin:human-lifts") && !inputs.contains("scripted baxter"),
        "{inputs}"
    );
}

#[test]
#[ignore = "needs ../shared/data"]
fn one_arms_recordings_in_the_shared_data_drive_both_arms_through_a_map() {
    let desk = Desk::new();
    let data = in_checkout("../shared/data/baxter-recorder");
    let settings = format!(
        "baxter-reach skills.demos={} demos.columns=right-arm,right_gripper skills.decoder=dmp task.horizon=30 \
         skills.map=left_s0=-right_s0,left_s1=right_s1,left_e0=-right_e0,left_e1=right_e1,left_w0=-right_w0,\
         left_w1=right_w1,left_gripper=1-right_gripper train.episodes=3200 train.pictures=false",
        data.display()
    );
    let (summary, notes) = desk.json_and_notes(&format!("train {settings} --out run"));
    assert!(notes.contains("lack left_w2, which are held still"), "{notes}");
    assert!(number(&summary, "return") > number(&summary, "return_before") + 0.5, "{summary}");
}

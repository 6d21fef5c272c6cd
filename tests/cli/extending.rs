//! The programs of `examples/rust`, which use only the public library.

use crate::support::{Desk, TINY, number};

#[test]
fn an_added_task_is_learned_and_its_policy_drives_a_loop_of_the_users_own() {
    let desk = Desk::for_example("puck");
    let summary = desk.json("train puck --out run");
    assert!(number(&summary, "success_before") <= 0.2 && number(&summary, "success") >= 0.8, "{summary}");
    let said = String::from_utf8(desk.command("drive run").output().unwrap().stdout).unwrap();
    assert!(said.split(' ').next().unwrap().parse::<u32>().unwrap() >= 15, "{said}");
    desk.json("demos record run --episodes 8 --keep-failures --out pucks.hdf5");
    desk.json("train puck skills.demos=pucks.hdf5 skills.steps=1 skills.prior_steps=1 train.episodes=16 --out again");
    desk.refuses("replay pucks.hdf5 --out a.gif", &["cannot be filmed"]);
}

#[test]
fn an_added_learner_learns_and_resumes_exactly() {
    let desk = Desk::for_example("ranked");
    let summary = desk.json(
        "train baxter-reach learner.name=ranked train.stop_at_success=0.9 train.pictures=false --out run",
    );
    assert!(number(&summary, "success_before") <= 0.2 && number(&summary, "success") >= 0.75, "{summary}");
    let tiny = format!("train {TINY} learner.name=ranked policy.variable_nseg=false");
    desk.json(&format!("{tiny} train.episodes=32 --out whole"));
    desk.json(&format!("{tiny} train.episodes=8 --out broken"));
    desk.json("train --resume broken train.episodes=32");
    desk.assert_same_runs("whole", "broken");
}

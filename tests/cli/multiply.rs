//! `zpolicy demos multiply`

use std::fs;

use crate::support::{Desk, number};

#[test]
fn multiplied_lifts_replay_and_multiply_again_and_do_not_depend_on_threads() {
    let desk = Desk::new();
    let made = desk.json("demos multiply --count 5 --out one.hdf5 --threads 1");
    assert_eq!([number(&made, "episodes"), number(&made, "coverage")], [5.0, 1.0]);
    assert_eq!(number(&made, "env_steps"), 60.0 * (number(&made, "tries") + 5.0));
    desk.json("demos multiply builtin:human-lifts --count 5 --out three.hdf5 --threads 3");
    let bytes = |name: &str| fs::read(desk.path(name)).unwrap();
    assert!(bytes("one.hdf5") == bytes("three.hdf5"));
    assert!(String::from_utf8_lossy(&bytes("one.hdf5")).contains("Stanford Vision and Learning Lab"));

    assert_eq!(desk.json("demos inspect one.hdf5")["episodes"], 5);
    assert_eq!(desk.json("replay one.hdf5 --episode 4 --size 64x64 --out lift.gif")["success"], true);
    desk.json("demos multiply --count 1 --seed 1 --out one.hdf5 --force");
    assert_eq!(desk.json("demos multiply one.hdf5 one.hdf5 --count 2 --out again.hdf5")["episodes"], 2);
}

#[test]
fn what_cannot_be_multiplied_is_refused_and_nothing_is_written() {
    let desk = Desk::new();
    desk.write("taken.hdf5", "mine");
    desk.refuses("demos multiply --count 1 --out taken.hdf5", &["already exists", "--force"]);
    let refuses =
        |words: &str, wanted| desk.refuses(&format!("demos multiply {words} --out new.hdf5"), wanted);
    refuses("--count 0", &["--count"]);
    refuses("--count 20000", &["Lower --count"]);
    refuses("absent.hdf5 --count 1", &["absent.hdf5", "no such file"]);
    refuses("builtin:human-lifts task.name=baxter-reach --count 1", &["baxter-reach has nothing to grasp"]);
    refuses("task.horizon=5 --count 1", &["builtin:human-lifts", "task.horizon"]);
    assert!(!desk.path("new.hdf5").exists() && desk.read("taken.hdf5") == "mine");
}

#[test]
fn columns_are_chosen_and_commands_are_learned_among_what_is_multiplied_or_turned_into_hands() {
    let desk = Desk::new();
    let pretrained = |words: &str| {
        desk.json(&format!(
            "skills pretrain {words} skills.steps=2 skills.prior_steps=2 skills.width=8 --out s.safetensors --force"
        ))
    };
    let names = |words: &str| {
        let columns = pretrained(words)["columns"].as_array().unwrap().clone();
        Vec::from_iter(columns.iter().map(|column| column["name"].as_str().unwrap().to_owned()))
    };
    assert_eq!(
        names("skills.multiply=2 demos.columns=right_s*,right_gripper"),
        ["right_s0", "right_s1", "right_gripper"]
    );
    let hand = names("builtin:human-lifts skills.space=hands demos.columns=right-hand");
    assert!(hand.len() == 7 && hand.iter().all(|name| name.starts_with("right_hand.")), "{hand:?}");

    // A target leads its joint by one step, so the means are near but not the same.
    let [poses, commands] = ["poses", "commands"].map(|learn| {
        pretrained(&format!("skills.multiply=2 skills.learn={learn}"))["mean"][7].as_f64().unwrap()
    });
    assert!(poses != commands && (poses - commands).abs() < 0.05, "{poses} {commands}");
}

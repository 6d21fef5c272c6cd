//! Sets of tasks and of orders, and policies that are told what to do.

use std::process::Output;

use serde_json::{Value, json};
use zpolicy_downstream::checkpoint::Checkpoint;

use crate::support::{Desk, TINY, number, stderr};

const BRIEF_ARM: &str = "skills.steps=5 skills.prior_steps=5 skills.scripted=4 learner.batch=4 eval.episodes=4 \
    train.validation_episodes=2 train.pictures=false";

const SLIDERS: &str = "sliders.toml skills.decoder=none learner.name=ppo policy.recurrent=false task.horizon=6 \
    eval.episodes=12 train.validation_episodes=3 train.pictures=false";

fn desk() -> Desk {
    Desk::new().with_fixture("sliders.toml").with_fixture("sliders.xml")
}

fn tell(desk: &Desk, words: &str, sentence: &str) -> Output {
    desk.command(words).args([&format!("task.instruction={sentence}"), "--json"]).output().unwrap()
}

fn told(desk: &Desk, words: &str, sentence: &str) -> Value {
    let output = tell(desk, words, sentence);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)))
}

#[test]
fn a_policy_does_what_it_is_told_in_words_that_it_never_heard_together_and_never_sees_what_is_scored() {
    for language in ["attention", "lstm"] {
        let desk = desk();
        desk.json(&format!(
            "train {SLIDERS} task.set=red,green,blue policy.language={language} train.episodes=6400 --out run"
        ));
        assert_eq!(desk.json("eval run")["success"], 1.0, "{language}");
        assert!(number(&desk.json("eval run --split test"), "success") >= 0.6, "{language}");
        assert!(number(&desk.json("eval run task.shuffle=true"), "success") <= 0.2, "{language}");
        let found = told(&desk, "eval run", "Please push GREEN!");
        assert_eq!((&found["success"], &found["goals"]), (&json!(1.0), &json!(["green"])));
        assert_eq!(told(&desk, "eval run task.goals=red", "push green")["success"], 0.0);
        told(&desk, "replay run --size 96x64 --out film.gif", "push blue");
        let message = stderr(&tell(&desk, "eval run", "push purple"));
        assert!(message.contains("`purple` is unknown") && message.contains("blue"), "{message}");
    }
}

#[test]
fn orders_that_are_held_out_are_only_evaluated_and_a_run_resumes_bit_for_bit() {
    let set = "task.set=red+green,Green+blue,blue task.held_out=blue+red learner.batch=6";
    for settings in [
        "task.one_hot=true",
        "task.shortened=0.3 policy.auxiliary=goal policy.critic_state=true",
        "learner.name=sac learner.gradient_steps=3 policy.language=lstm",
    ] {
        let desk = desk();
        desk.json(&format!("train {SLIDERS} {set} {settings} train.episodes=18 --threads 2 --out whole"));
        desk.json(&format!("train {SLIDERS} {set} {settings} train.episodes=6 --threads 1 --out cut"));
        desk.json("train --resume cut train.episodes=18");
        assert!(desk.state("whole") == desk.state("cut"), "{settings}");
        let counts = |split: &str| {
            let found = desk.json(&format!("eval whole --split {split}"));
            let each = found["set"].as_object().unwrap().iter();
            Vec::from_iter(each.map(|(name, own)| format!("{name} {}", own["episodes"])))
        };
        assert_eq!(counts("val"), ["blue 4", "green+blue 4", "red+green 4"]);
        assert_eq!(counts("test"), ["blue+red 12"]);
        desk.refuses("train --resume cut train.episodes=24 task.goals=blue,red", &["trains on task.set"]);
        assert_eq!(desk.table(desk.json("eval whole")["rows"].as_str().unwrap())[1]["member"], "green+blue");
        let table = desk.read("whole/metrics.csv");
        assert!(table.contains("set/green+blue") && !table.contains("blue+red"));
    }
}

#[test]
fn tasks_with_the_same_actions_train_as_a_set_with_a_score_for_each() {
    let desk = Desk::new();
    desk.json(&format!("train {TINY} task.set=baxter-lift task.horizon=10 train.episodes=8 --out run"));
    let found = desk.json("eval run --episodes 4");
    let [reach, lift] = ["baxter-reach", "baxter-lift"].map(|name| number(&found["set"][name], "return"));
    assert!(reach != lift && ((reach + lift) / 2.0 - number(&found, "return")).abs() < 1e-4, "{found}");
    assert_eq!(found["physics"], "fast");
    desk.refuses(&format!("train {TINY} task.set=sawyer-lift"), &["sawyer-lift", "differ in their actions"]);
}

#[test]
fn a_run_keeps_each_task_file_of_its_set_and_needs_none_of_them_afterwards() {
    let desk = Desk::with_arm("arm");
    let reach = desk.read("arm/reach.toml");
    for (name, weight) in [("keen", "-5"), ("lazy, slow", "0")] {
        desk.write(
            &format!("arm/{name}.toml"),
            reach.replace("weight = -1 ", &format!("weight = {weight} ")),
        );
    }
    let set = "[task]\nname = 'reach.toml'\nset = ['keen.toml']\nheld_out = ['lazy, slow.toml']";
    desk.write("arm/set.toml", set);
    desk.json(&format!("train arm/set.toml {BRIEF_ARM} train.episodes=8 --out whole"));
    desk.json(&format!("train arm/set.toml {BRIEF_ARM} train.episodes=4 --out cut"));
    desk.write("reach.toml", reach.replace("arm.xml", "arm/arm.xml"));
    desk.refuses("train arm/reach.toml task.set=reach.toml", &["both be called reach"]);

    std::fs::remove_dir_all(desk.path("arm")).unwrap();
    std::fs::rename(desk.path("cut"), desk.path("moved")).unwrap();
    desk.json("train --resume moved train.episodes=8");
    assert!(desk.state("whole") == desk.state("moved"));
    assert!(desk.read("moved/config.toml").contains("set = [\"keen.zip\"]"));
    let found = desk.json("eval moved");
    assert!(
        number(&found["set"]["keen"], "return") < 2.0 * number(&found["set"]["reach"], "return"),
        "{found}"
    );
    let held_out = desk.json("eval moved --split test");
    assert_eq!(held_out["set"]["lazy, slow"]["episodes"], 4);
    assert!(desk.read(held_out["rows"].as_str().unwrap()).ends_with(",\"lazy, slow\"\n"));
    desk.json("replay moved --size 96x64 --out film.gif");
}

#[test]
fn a_run_from_before_instructions_still_flattens_its_text() {
    let desk = Desk::new().with_fixture("gym/senses.py");
    let task = "gym:senses:Signal-v0 task.arguments=speaks=True task.read_text=false skills.decoder=none";
    let summary = desk.json(&format!("train {task} train.episodes=16 eval.episodes=8 --out run"));
    for path in desk.checkpoints("run") {
        let mut checkpoint = Checkpoint::read(&path).unwrap();
        let task = checkpoint.header.config["task"].as_object_mut().unwrap();
        task.retain(|key, _| !["goal_key", "read_text", "rate_hz", "vocabulary"].contains(&&**key));
        checkpoint.write(&path).unwrap();
    }
    assert_eq!(desk.json("eval run")["return"], summary["return"]);
}

#[test]
fn an_environments_own_sentences_are_read() {
    let desk = Desk::new().with_fixture("gym/senses.py");
    let task = "gym:senses:Signal-v0 task.arguments=speaks=True task.state_key=secret skills.decoder=none";
    let summary = desk.json(&format!("train {task} train.episodes=480 eval.episodes=16 --out run"));
    assert_eq!(number(&summary, "success"), 1.0);
    let found = told(&desk, "eval run", "go right");
    assert_eq!(number(&found, "success"), number(&found["info"], "side"));
    let flattened = desk.json(&format!("task check {task} task.read_text=false"));
    assert_eq!(flattened["observations"].as_array().unwrap().len(), 1 + 30);
}

#[test]
fn a_set_that_cannot_work_is_explained() {
    let desk = desk();
    for (settings, wanted) in [
        ("task.set=red+pink", &["task.set", "`pink`", "red, green, blue"][..]),
        ("task.set=red task.held_out=red", &["nothing to train on"]),
        ("task.set=red task.shuffle=true", &["no other order"]),
        ("task.set=red,blue task.held_out=green task.goals=green", &["trains on task.set"]),
        ("task.set=red,blue task.shuffle=true task.instruction=red", &["Leave one out"]),
        ("task.set=red,blue task.instruction=push", &["`push` may mean red or green or blue"]),
        ("task.set=red,blue task.one_hot=true task.instruction=red", &["one-hot"]),
    ] {
        desk.refuses(&format!("train {SLIDERS} {settings}"), wanted);
    }
    desk.write("sliders.toml", desk.read("sliders.toml").replace("move red", "shove red"));
    desk.refuses("task check sliders.toml", &["sliders.toml", "`shove`", "could never learn"]);
}

#[test]
fn members_keep_their_horizons_their_true_states_and_their_places() {
    let desk = Desk::with_arm("arm");
    let reach = desk.read("arm/reach.toml");
    desk.write("arm/short.toml", reach.replace("horizon = 25", "horizon = 10"));
    desk.write("arm/long.toml", reach.replace("horizon = 25", "horizon = 50"));
    let train = format!("train arm/reach.toml {BRIEF_ARM} train.episodes=4 policy.auxiliary=state");
    let summary =
        desk.json(&format!("{train} task.set=arm/short.toml task.held_out=arm/long.toml --out run"));
    assert_eq!(summary["env_steps"], 2 * 25 + 2 * 10);
    assert!(desk.table("run/metrics.csv")[1]["state_loss"].parse::<f64>().unwrap() > 0.0);
    let steps = |more: &str| desk.json(&format!("eval run {more}"))["env_steps"].clone();
    assert_eq!([steps("--split test"), steps("task.horizon=20")], [4 * 50, 2 * 10 + 2 * 4]);

    let tune = "train train.init_from=run train.episodes=0 eval.episodes=1 train.pictures=false";
    desk.refuses(
        &format!("{tune} task.set=arm/long.toml task.held_out=arm/short.toml"),
        &["does not fit", "task.long was observation"],
    );
    desk.write("arm/idle.toml", reach.replace("\nsuccess", "\n# success"));
    desk.refuses(&format!("{train} task.set=arm/idle.toml"), &["idle", "has none"]);
}

#[test]
fn a_policy_of_one_order_can_start_a_run_on_another() {
    let desk = desk();
    desk.json(&format!("train {SLIDERS} task.goals=red,blue train.episodes=0 --out run"));
    let brief = "train.episodes=0 eval.episodes=1 train.pictures=false";
    desk.json(&format!("train train.init_from=run task.goals=blue,red {brief} --out new"));
    assert!(desk.read("new/config.toml").contains(r#"goals = ["blue","red"]"#));
}

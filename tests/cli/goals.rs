//! Hindsight, curiosity and the map.

use crate::support::{Desk, number};

const HAIRPIN: &str = "gym:senses:Hairpin-v0 skills.steps=300 skills.prior_steps=0 skills.width=32 eval.episodes=16 \
    train.validation_episodes=2 train.pictures=false";
const SMALL: &str = "policy.width=64 learner.critic_width=64 learner.batch=8 learner.gradient_steps=100";
const MAP: &str = "recipe=hindsight policy.map=true skills.length=4 learner.hindsight=1 learner.hindsight_skills=8 \
    learner.replay_batch=128 learner.discount=0.8 learner.target_kl=1";

fn desk() -> Desk {
    Desk::new().with_fixture("gym/senses.py")
}

#[test]
fn hindsight_finds_sparse_goals_over_skills_and_flat() {
    for control in ["", "skills.decoder=none"] {
        let settings =
            format!("task.arguments=wall=False task.horizon=40 recipe=hindsight {SMALL} {control}");
        let summary = desk().json(&format!("train {HAIRPIN} {settings} train.episodes=160 --out run"));
        assert!(number(&summary, "success_before") < 0.4 && number(&summary, "success") > 0.7, "{summary}");
    }
}

#[test]
fn a_task_files_goal_space_is_relabelled_and_must_hide_its_goal_elsewhere() {
    let desk = Desk::with_arm("arm");
    let space = "[goal_space]\nachieved = 'tip'\ndesired = 'goal'\nwithin = 0.05\n";
    let text = desk.read("arm/reach.toml").replace("success =", "# success =");
    desk.write("arm/shown.toml", format!("{text}{space}"));
    desk.refuses("task check arm/shown.toml", &["shown.toml", "goal is under [observe] too"]);
    let unobserved = text.replace("positions = [\"tip\", \"goal\"]\noffsets = [[\"tip\", \"goal\"]]", "");
    desk.write("arm/sparse.toml", format!("{}{space}", unobserved.split_once("[rewards]").unwrap().0));
    desk.json("task check arm/sparse.toml");
    let settings =
        "skills.steps=500 skills.prior_steps=0 train.episodes=640 eval.episodes=20 train.pictures=false";
    let summary = desk.json(&format!("train arm/sparse.toml recipe=hindsight {SMALL} {settings} --out run"));
    assert!(number(&summary, "success_before") < 0.2 && number(&summary, "success") >= 0.5, "{summary}");
}

#[test]
fn a_map_leads_round_a_wall_and_is_saved_and_drawn() {
    let desk = desk();
    let train = format!("train {HAIRPIN} {MAP} {SMALL}");
    let summary = desk.json(&format!("{train} train.episodes=200 --threads 2 --out whole"));
    assert_eq!((number(&summary, "success_before"), number(&summary, "success")), (0.0, 1.0));
    assert_eq!(desk.json("eval whole")["success"], 1.0);
    desk.json(&format!("{train} train.episodes=40 --threads 1 --out cut"));
    desk.json("train --resume cut train.episodes=200");
    assert!(desk.state("whole") == desk.state("cut"));
    let map = desk.json("map whole");
    assert_eq!(desk.json("map whole --out map.svg")["walked"], map["walked"]);
    let landmarks: Vec<[f64; 2]> = serde_json::from_value(map["landmarks"].clone()).unwrap();
    assert!(landmarks.len() > 30 && landmarks.iter().all(|[x, y]| x.abs() >= 0.3 || *y >= 0.4));
    assert!(desk.read("map.svg").contains("Shortest path"));
}

#[test]
fn curiosity_is_learned_from_but_never_reported_and_resumes_bit_for_bit() {
    for learner in
        ["learner.name=ppo", "learner.name=sac learner.gradient_steps=5 learner.kl_target=standard"]
    {
        let desk = desk();
        let train = format!("train {HAIRPIN} skills.steps=20 task.horizon=20 learner.batch=4 {learner}");
        let curious = format!("{train} learner.curiosity=5 learner.curiosity_skills=0.1");
        desk.json(&format!("{curious} train.episodes=12 --out whole"));
        for row in desk.updates("whole") {
            assert!(row["curiosity_bonus"].parse::<f64>().unwrap() > 0.0, "{row:?}");
            assert_eq!(row["return"].parse(), Ok(0.0));
        }
        desk.json(&format!("{curious} train.episodes=4 --out cut"));
        desk.json("train --resume cut train.episodes=12");
        assert!(desk.state("whole") == desk.state("cut"));
        desk.json(&format!("{train} train.episodes=12 --out plain"));
        let whole = desk.state("whole");
        let plain = desk.state("plain");
        assert!(
            plain.iter().any(|(name, values)| name.starts_with("policy.weights") && whole[name] != *values)
        );
        desk.refuses("map plain --out map.png", &["policy.map=true"]);
    }
}

#[test]
fn a_task_with_no_goal_to_relabel_is_explained() {
    let desk = desk();
    desk.refuses(
        &format!("train {HAIRPIN} task.arguments=dense=True learner.hindsight=0.8"),
        &["sparse compute_reward"],
    );
    desk.refuses(
        &format!("train {HAIRPIN} recipe=gym learner.hindsight=0.8"),
        &["learner.name=sac", "recipe=hindsight"],
    );
    desk.refuses("train gym:Pendulum-v1 policy.map=true", &["achieved"]);
    desk.refuses(&format!("train {HAIRPIN} recipe=gym policy.map=true"), &["policy.map", "recipe=hindsight"]);
}

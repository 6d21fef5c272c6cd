//! Skills between events, and goals that are whole observations.

use itertools::Itertools;
use serde_json::json;

use crate::support::{Desk, number};

const TASK: &str = "gym:pucks:Pucks skills.demos=play.npz train.pictures=false";
const EVENTS: &str = "recipe=events skills.width=64 eval.episodes=20 train.validation_episodes=20";
const BRIEF: &str = "recipe=events skills.width=16 skills.steps=20 eval.episodes=2 train.validation_episodes=2 task.horizon=60";

fn desk() -> Desk {
    let desk = Desk::new().with_fixture("gym/pucks.py");
    desk.python("import pucks; pucks.play('play.npz')");
    desk
}

#[test]
fn noisy_play_gives_objects_and_plans_that_unlock_make_room_and_reach_a_rewarded_goal() {
    let desk = desk();
    let summary = desk.json(&format!("train {TASK} {EVENTS} skills.steps=4000 --out run"));
    assert!(summary["env_steps"] == 0 && number(&summary, "success") >= 0.8, "{summary}");
    // A swap takes the switch twice, and three moves.
    assert!((4.9..7.0).contains(&number(&summary, "skills_used")), "{summary}");

    let shown = desk.json("skills show run/skills.safetensors --out skills.svg");
    let each = |list: &str, key: &str| {
        json!(shown[list].as_array().unwrap().iter().map(|one| &one[key]).collect_vec())
    };
    let places =
        json!([["observation.5", "observation.6"], ["observation.7", "observation.8"], ["observation.9"]]);
    assert_eq!([each("objects", "place"), each("kinds", "chosen")], [places, json!([true, true, false])]);
    assert!(desk.read("skills.svg").contains("A skill ends"));

    // The file brings its recipe.
    let single = "task.arguments=single=true skills.file=run/skills.safetensors eval.episodes=20";
    let summary =
        desk.json(&format!("train gym:pucks:Pucks {single} train.validation_episodes=20 --out single"));
    assert!(summary["episodes"] == 0 && number(&summary, "success") >= 0.8, "{summary}");

    let halfway = "task.arguments=wanted_switch=0.5 skills.file=run/skills.safetensors eval.episodes=2";
    desk.json(&format!("train gym:pucks:Pucks {halfway} train.validation_episodes=2 --out halfway"));
    let (_, notes) = desk.json_and_notes("eval halfway");
    assert!(notes.contains("in 2 failed episodes, no plan took object 3 to its goal"), "{notes}");
}

#[test]
fn a_goal_dictionary_sets_the_goal_of_objects_that_are_observed_twice() {
    let desk = desk();
    desk.python(
        "import numpy as np, pucks
data = dict(np.load('play.npz'))
seen = data.pop('observations')
del data['rewards']
parts = {'observation': seen, 'achieved_goal': seen[:, 5:9], 'desired_goal': 0 * seen[:, 5:9] + pucks.HOME.ravel()}
np.savez('play.npz', **data, **{f'observations/{name}': part for name, part in parts.items()})",
    );
    let summary = desk.json(&format!("train {TASK} task.name=gym:pucks:Fetching {EVENTS} skills.steps=4000"));
    assert!(number(&summary, "success") >= 0.7, "{summary}");
}

#[test]
fn learners_go_on_from_the_planner_and_resume_exactly() {
    let desk = desk();
    for learner in ["reinforce", "dqn"] {
        let words = format!("train {TASK} {BRIEF} learner.name={learner} learner.batch=2");
        desk.json(&format!("{words} train.episodes=4 --out whole-{learner}"));
        desk.json(&format!("{words} --out {learner}"));
        assert_eq!(desk.json(&format!("train --resume {learner} train.episodes=4"))["episodes"], 4);
        assert!(desk.state(&format!("whole-{learner}")) == desk.state(learner));
        assert_eq!(desk.json(&format!("config {learner}/config.toml"))["skills"]["decoder"], "events");
    }
}

#[test]
fn objects_can_be_named_and_what_cannot_work_says_why() {
    let desk = desk();
    let train = format!("train {TASK} {BRIEF}");
    let named = "skills.objects=red=observation[5:7],blue=observation[7]+observation[8]";
    let (_, notes) = desk.json_and_notes(&format!("{train} {named} --out run"));
    assert!(
        notes.contains("blue is observation.7 to 8") && notes.contains("object 3 is observation.9"),
        "{notes}"
    );
    let (_, notes) = desk.json_and_notes(&format!("{train} skills.objects=robot=observation[9] --out fewer"));
    assert!(notes.contains("is observation.7 to 8") && !notes.contains("is observation.9"), "{notes}");

    desk.python(
        "import numpy as np
data = dict(np.load('play.npz'))
np.savez('unpaid.npz', **{key: data[key] for key in data if key != 'rewards'})
np.savez('dense.npz', **{**data, 'rewards': -abs(data['observations'][:, 5:] - 1).sum(1)})
data['observations'][:, 4:] = np.sin(np.arange(len(data['actions']))[:, None] * np.linspace(0.1, 0.2, 6))
np.savez('restless.npz', **data)",
    );
    for (words, wanted) in [
        ("skills.objects=a=observation[5:7],b=observation[6:9]", "observation.6 to two objects"),
        ("skills.objects=a=observation[5:70]", "has 10 columns"),
        ("skills.demos=restless.npz demos.skip_check=true", "no object rests"),
        ("skills.demos=unpaid.npz task.arguments=single=true", "has none for their objects"),
        ("skills.demos=dense.npz task.arguments=single=true", "reward is no distance"),
        ("learner.name=iql", "recipe=offline-goals"),
    ] {
        desk.refuses(&format!("{train} {words}"), &[wanted]);
    }
}

#[test]
fn iql_reaches_whole_goals_from_play_that_has_no_rewards_and_no_goals() {
    let desk = Desk::new().with_fixture("gym/pucks.py");
    desk.python("import pucks; pucks.wander('play.npz')");
    let sizes = "policy.width=32 learner.critic_width=32 learner.replay_batch=128 learner.discount=0.9 eval.episodes=20";
    let train = format!("train gym:pucks:Room skills.demos=play.npz train.pictures=false {sizes}");
    let skills = "skills.length=2 skills.latent=2 skills.width=32 skills.steps=600";
    for (recipe, more) in [("offline-goals", ""), ("offline-goals-skills", skills)] {
        let summary =
            desk.json(&format!("{train} recipe={recipe} {more} learner.offline_steps=2000 --out {recipe}"));
        assert!(number(&summary, "success_before") <= 0.3 && number(&summary, "success") >= 0.8, "{summary}");
    }
    desk.refuses(&format!("{train} learner.name=iql"), &["no goals", "recipe=offline-goals"]);
}

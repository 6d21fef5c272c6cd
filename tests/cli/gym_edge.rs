//! Environments that stray from Gymnasium's API, and the benchmarks that have ways of their own.

use serde_json::{Value, json};

use crate::support::{Desk, number};

const RANDOM: &str = "eval --agent random --threads 1 task.name=gym:quirks:";
/// A single environment, a `VectorEnv` that stacks its answers, and Gymnasium's own, which resets in the last step.
const FORMS: [&str; 3] = ["Quirky", "Stacked task.worlds=2", "gathered task.worlds=2"];

fn desk() -> Desk {
    Desk::new().with_fixture("gym/quirks.py")
}

#[test]
fn an_answer_that_has_one_meaning_is_understood_alone_and_in_worlds() {
    let desk = desk();
    for (quirk, success) in [
        ("arrays", json!(1.0)),
        ("failed_task", json!(0.0)),
        ("parts task.success_key=is_success/grasp", json!(1.0)),
        ("nan_success task.success_key=none", Value::Null),
    ] {
        for form in FORMS {
            let found = desk.json(&format!("{RANDOM}{form} --episodes 2 task.arguments=quirk={quirk}"));
            assert!(found["return"] == 5.0 && found["success"] == success, "{quirk}, {form}: {found}");
        }
    }
}

#[test]
fn an_answer_that_has_none_is_named_and_only_the_users_own_code_has_a_traceback() {
    let desk = desk();
    for (quirk, wanted) in [
        ("parts", "task.success_key=is_success/NAME"),
        ("nan_success", "is_success is nan"),
        ("half_success", "is_success is 0.5"),
        ("text_success", "no number"),
        ("list_success", "is_success has the shape (2,"),
        ("text_reward", "the reward is"),
        ("wide_reward", "the reward has the shape (2,"),
        ("nan_flag", "terminated is nan"),
        ("missing", "lacks the part 'place'"),
        ("wide", "place has the shape"),
        ("stray", "gear is 4"),
        ("raises", "quirks.py\", line"),
    ] {
        for form in FORMS {
            let told = desk.failure(&format!("{RANDOM}{form} --episodes 2 task.arguments=quirk={quirk}"));
            let has_ours = told.contains("zpolicy_") || told.contains("<string>");
            assert!(told.contains(wanted) && !has_ours, "{quirk}, {form}: {told}");
            assert_eq!(told.contains("Traceback"), quirk == "raises", "{told}");
        }
    }
    for (task, wanted) in [
        ("Sonar", "its picture range is in a Box from 0.0 to inf"),
        ("OldStep-v0", "old Gym API"),
        ("Quirky task.arguments=colour=3", "'colour'. Correct task.arguments"),
        ("like_isaac_lab", "task.worlds=2"),
    ] {
        let told = desk.failure(&format!("{RANDOM}{task}"));
        assert!(told.contains(wanted) && !told.contains("Traceback"), "{told}");
    }
}

#[test]
fn the_old_gyms_api_and_spaces_work() {
    let desk = desk();
    let found = desk.json(&format!("{RANDOM}Old --episodes 2"));
    let rows = desk.table(found["rows"].as_str().unwrap());
    assert_eq!(found["return"], 3.0);
    assert_eq!([&rows[0]["ending"], &rows[1]["ending"]], ["time limit", "terminal"]);
}

#[test]
fn actions_may_be_integers_or_locked_or_take_their_limits_from_elsewhere() {
    let desk = desk();
    let play = |task: &str| desk.json(&format!("{RANDOM}{task} --episodes 4"));
    let integers = play("Counted task.arguments=length=500");
    assert!(
        (number(&integers["info"], "ends") - 0.5).abs() < 0.04 && integers["return"] == 500.0,
        "{integers}"
    );
    let locked = "gym:quirks:Counted task.arguments=actions=locked task.horizon=10 skills.steps=5 skills.prior_steps=0";
    let summary = desk.json(&format!("train {locked} train.episodes=16 eval.episodes=2 --out locked"));
    assert_eq!(summary["return"], 10.0);

    let open = "Counted task.arguments=actions=open,column=1,length=200";
    desk.refuses(&format!("{RANDOM}{open}"), &["action.0 and 1 more", "task.action_limits"]);
    let limited = &play(&format!("{open} task.action_limits=action.1=3:5,-1:1"))["info"];
    assert!((3.0..3.1).contains(&number(limited, "least")) && (4.9..=5.0).contains(&number(limited, "most")));
    let elbow = &play("Aloha task.arguments=actions=arms,column=9,length=200")["info"];
    assert!((1.5..1.61).contains(&number(elbow, "most")), "{elbow}");
}

#[test]
fn an_environment_keeps_its_own_time_limit_and_rate_and_is_never_cut_in_silence() {
    let desk = desk();
    let steps = |task: &str| {
        let (found, notes) = desk.json_and_notes(&format!("{RANDOM}{task} --episodes 1"));
        (number(&found, "env_steps"), notes.contains("was cut"))
    };
    assert_eq!(steps("Counted task.arguments=length=1300"), (1300.0, false));
    assert_eq!(steps("Counted task.arguments=length=0"), (1000.0, true));
    let longer = "gym:quirks:Counted task.arguments=length=0 task.horizon=1100 skills.decoder=none";
    let brief = "train.episodes=0 eval.episodes=1 train.validation_episodes=1";
    assert_eq!(desk.json(&format!("train {longer} {brief} --out run"))["return"], 1100.0);

    for (task, horizon, rate) in
        [("LikeManiSkill", 50, 20.0), ("like_isaac_lab task.action_limits=2:2", 30, 50.0)]
    {
        let words = format!("task check gym:quirks:{task} task.worlds=2 --json");
        let found: Value = serde_json::from_slice(&desk.command(&words).output().unwrap().stdout).unwrap();
        assert!(found["horizon"] == horizon && found["rate_hz"] == rate, "{found}");
    }
    assert_eq!(
        desk.json(&format!("{RANDOM}like_isaac_lab task.action_limits=2:2 task.worlds=2 --episodes 2"))["return"],
        60.0
    );
}

#[test]
fn starts_that_repeat_are_reported_and_meta_worlds_do_not() {
    let desk = desk();
    let (pooled, notes) = desk.json_and_notes(&format!("{RANDOM}Pool"));
    let [low, high] = [0, 1].map(|end| pooled["success_interval"][end].as_f64().unwrap());
    assert!(
        pooled["distinct_starts"] == 6 && high - low > 0.55 && notes.contains("only 6 distinct"),
        "{pooled} {notes}"
    );
    let [alone, worlds] =
        ["MetaPool", "MetaPool-v0 task.worlds=7"].map(|task| desk.json(&format!("{RANDOM}{task}")));
    assert!(alone["distinct_starts"] == 100 && worlds["distinct_starts"] == 100, "{alone} {worlds}");
    assert_eq!(alone["success"], worlds["success"]);
}

#[test]
fn a_rare_glitch_in_an_observation_does_not_stop_learning() {
    let summary = desk().json("train gym:quirks:Glitchy skills.decoder=none train.episodes=480 --out run");
    assert!(number(&summary, "success") >= 0.95, "{summary}");
}

#[test]
fn a_robomimic_file_makes_its_environment_and_names_its_observations() {
    let desk = Desk::new().with_fixture("gym/robosuite.py");
    desk.python(
        "import h5py, json, numpy as np, robosuite
np.random.seed(0)
env = robosuite.Lift('Sawyer')
with h5py.File('lift.hdf5', 'w') as file:
    keywords = {'robots': ['Sawyer'], 'control_freq': 25, 'controller_configs': {'type': 'OSC_POSITION'}, 'script': 'a.py'}
    file.create_group('data').attrs['env_args'] = json.dumps({'type': 1, 'env_name': 'Lift', 'env_kwargs': keywords})
    for episode in range(40):
        seen, rows = env.reset(), []
        for step in range(20):
            action = np.clip(3 * (seen['cube_pos'] - seen['robot0_eef_pos']), -1, 1)
            row = {'obs/robot0_eef_pos': seen['robot0_eef_pos'], 'obs/object': seen['cube_pos'], 'actions': action}
            seen, reward, *_ = env.step(action)
            rows.append(row | {'rewards': reward})
        file.update({f'data/demo_{episode}/{key}': np.array([row[key] for row in rows]) for key in rows[0]})",
    );
    let brief = "gym:robosuite/Lift skills.demos=lift.hdf5 task.horizon=20 skills.width=32 train.episodes=0 eval.episodes=10";
    let (summary, notes) = desk.json_and_notes(&format!("train {brief} --out run"));
    assert!(number(&summary, "success") >= 0.8 && notes.contains("script are not used"), "{summary} {notes}");
    assert!(desk.path("run/policy.gif").exists());

    std::fs::remove_file(desk.path("lift.hdf5")).unwrap();
    assert_eq!(desk.json("eval run --episodes 10")["success"], summary["success"]);
    let made: Value = serde_json::from_str(&desk.read("made.json")).unwrap();
    assert!(made["robots"] == json!(["Sawyer"]) && made["controller"][0]["type"] == "OSC_POSITION", "{made}");
    assert!(made["shaped"] == false && made["script"].is_null(), "{made}");
}

//! The one recipe for demonstrations, and what it asks of tasks: a sparse reward and an expert.

use crate::support::{Desk, number};

const QUIET: &str = "train.pictures=false train.validation_episodes=4";

fn desk() -> Desk {
    Desk::new().with_fixture("gym/probes.py")
}

/// Writes `data.hdf5`. Its demonstrator drifts by `bias`, and every third episode heads away from its goal.
fn demonstrate(desk: &Desk, bias: f32, outcomes: &str) {
    desk.python(&format!(
        "import h5py, numpy as np, probes
env, noise, rows = probes.Slider(), np.random.default_rng(0), []
for episode in range(30):
    seen, _ = env.reset(seed=episode)
    for step in range(22):
        aim = seen['desired_goal'] * (1 if episode % 3 else -1) + {bias} * noise.uniform(0.5, 1.5)
        action = np.float32(np.clip(6 * (aim - seen['observation']) + noise.normal(0, 0.3, 2), -1.9, 1.9) + [0, 2])
        after, reward, _, _, info = env.step(action)
        rows.append({{**{{f'observations/{{key}}': seen[key] for key in seen}}, 'actions': action, 'rewards': reward,
                     'success': info['is_success'], 'timeouts': step == 21}})
        seen = after
with h5py.File('data.hdf5', 'w') as file:
    kept = [key for key in rows[0] if key not in ('rewards', 'success') or key in '{outcomes}']
    file.update({{key: np.array([row[key] for row in rows]) for key in kept}})"
    ));
}

#[test]
fn a_poor_clone_is_improved_under_either_reward_and_with_or_without_the_datas_own() {
    let desk = desk();
    for (index, (outcomes, reward)) in [("rewards success", "sparse"), ("", "guided")].into_iter().enumerate()
    {
        demonstrate(&desk, 0.17, outcomes);
        let summary = desk.json(&format!(
            "train gym:probes:Slider-v0 skills.demos=data.hdf5 task.reward={reward} skills.steps=1000 train.env_steps=12000 \
             {QUIET} --out {index}"
        ));
        assert_eq!(summary["success_before"], summary["success_prior"]);
        assert!(number(&summary, "success_prior") <= 0.6 && number(&summary, "success") >= 0.85, "{summary}");
    }
}

#[test]
fn failed_demonstrations_stay_out_of_the_clone_and_sizes_follow_from_the_data() {
    let desk = desk();
    demonstrate(&desk, 0.0, "rewards success");
    let clone = |words: &str| {
        let train = "train gym:probes:Slider-v0 skills.demos=data.hdf5 skills.steps=1000 train.episodes=0";
        number(&desk.json(&format!("{train} {QUIET} {words}")), "success")
    };
    let [without, with] = ["--out without", "skills.failures=true --out with"].map(clone);
    assert!(without >= 0.9 && with < without, "{without} and {with}");
    let config = desk.json("config without/config.toml");
    let sizes = [&config["skills"]["length"], &config["learner"]["discount"], &config["learner"]["patience"]];
    assert_eq!(sizes.map(ToString::to_string), ["8", "0.7273", "44"]);
}

#[test]
fn it_resumes_bit_for_bit_and_a_run_that_ends_below_its_clone_acts_as_that() {
    let desk = desk();
    demonstrate(&desk, 0.0, "rewards success");
    // Edits this wild ruin the policy.
    let train = format!(
        "train gym:probes:Slider-v0 skills.demos=data.hdf5 skills.steps=500 learner.edit=30 learner.edit_cost=0 \
         learner.learning_rate=0.1 eval.episodes=20 {QUIET}"
    );
    desk.json(&format!("{train} train.episodes=32 --threads 2 --out whole"));
    let (summary, notes) = desk.json_and_notes(&format!("{train} train.episodes=16 --threads 1 --out cut"));
    assert!(notes.contains("the clone acts in its place"), "{notes}");
    for acted in [&summary, &desk.json("eval cut")] {
        assert!((number(acted, "return") - number(&summary, "return_prior")).abs() < 1e-5, "{acted}");
    }
    let state = desk.state("cut");
    assert!(state["editor.decoder.decoder.output.weight"] != state["skills.decoder.output.weight"]);
    desk.json("train --resume cut train.episodes=32 --threads 3");
    desk.assert_same_runs("whole", "cut");
    desk.refuses("eval cut eval.plan=true", &["eval.plan", "Leave it out"]);
}

#[test]
fn a_sparse_reward_pays_for_success_in_the_task_and_in_its_demonstrations() {
    let desk = desk();
    for (rule, wanted) in [("last", ["6", "time limit"]), ("any", ["3", "terminal"])] {
        let score = desk.json(&format!(
            "eval --agent random task.name=gym:probes:Overshoot task.horizon=6 task.reward=sparse task.success_at={rule} \
             --episodes 1 --out {rule}"
        ));
        let row = &desk.table(score["rows"].as_str().unwrap())[0];
        assert_eq!(([&*row["env_steps"], &*row["ending"]], number(&score, "return")), (wanted, 1.0));
    }
    let notes = |outcomes: &str| {
        demonstrate(&desk, 0.0, outcomes);
        let train =
            "train gym:probes:Slider-v0 skills.demos=data.hdf5 task.reward=sparse task.success_at=any";
        desk.json_and_notes(&format!(
            "{train} skills.steps=1 train.episodes=0 eval.episodes=1 {QUIET} --out {outcomes}"
        ))
        .1
    };
    let flagged = notes("success");
    let successes: usize =
        flagged.split(" ends of which ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    // A goal that lies near the start is met on the way to anywhere.
    assert!(
        (20..23).contains(&successes) && flagged.contains(&format!("a reward of {successes}.00")),
        "{flagged}"
    );
    let unflagged = notes("rewards");
    assert!(
        unflagged.contains("do not tell when they succeed") && unflagged.contains("no critic learns from it"),
        "{unflagged}"
    );
}

#[test]
fn an_environments_own_expert_is_scored_and_gives_as_many_successes_as_are_asked_for() {
    let desk = desk();
    let success =
        number(&desk.json("eval --agent scripted task.name=gym:probes:Taught-v0 --out scores"), "success");
    assert!((0.6..0.95).contains(&success), "{success}");
    let (_, notes) = desk.json_and_notes(&format!(
        "train gym:probes:Taught-v0 recipe=demos skills.scripted=20 skills.steps=1 train.episodes=0 eval.episodes=1 {QUIET} --out run"
    ));
    assert!(notes.contains("holds 20 demonstrations"), "{notes}");
    desk.refuses("eval --agent scripted task.name=gym:probes:Slider-v0", &["no scripted expert"]);
}

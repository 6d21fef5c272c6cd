//! The replay buffer holds all that demonstrations show, and nothing that they must not.

use serde_json::json;

use crate::support::{Desk, in_checkout, number};

const OFFLINE: &str = "learner.name=iql skills.decoder=none skills.scripted=0 train.episodes=0 eval.episodes=1 \
    train.validation_episodes=1 train.pictures=false train.score_on_exact=false";

/// Counts a run's replayed steps and true ends, and sums their rewards.
fn held(desk: &Desk, run: &str) -> (f32, usize, f32) {
    let outcomes = desk.demonstrations(run, "outcomes");
    let ends = desk.demonstrations(run, "episodes").into_iter().filter(|episode| episode[1] == 0.0).count();
    (outcomes.iter().map(|skill| skill[0]).sum(), ends, outcomes.iter().map(|skill| skill[1]).sum())
}

/// Makes a recording into what the release before format 4 wrote.
const WITHOUT_LAST_STATES: &str = "import h5py
with h5py.File('new.hdf5') as new, h5py.File('old.hdf5', 'w') as old:
    for name in new:
        new.copy(name, old)
    for demo in old['data'].values():
        del demo['last_state']";

#[test]
fn a_recording_keeps_its_last_step_and_the_success_in_it() {
    for (task, ends) in [("task.end_on_success=true task.reward=sparse", 3), ("task.horizon=12", 0)] {
        let desk = Desk::new();
        desk.json(&format!("demos record --agent scripted task.name=sawyer-lift {task} --episodes 3 --keep-failures --out new.hdf5"));
        desk.python(WITHOUT_LAST_STATES);
        desk.json("demos convert new.hdf5 --out archive.npz");
        let rows = desk.json("demos inspect new.hdf5")["rows"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|rows| rows.as_f64())
            .sum::<f64>();
        for (index, file) in ["new.hdf5", "old.hdf5", "archive.npz"].into_iter().enumerate() {
            let run = format!("run{index}");
            desk.json(&format!("train sawyer-lift {task} {OFFLINE} skills.demos={file} --out {run}"));
            let found = held(&desk, &run);
            assert_eq!((f64::from(found.0), found.1), (rows, ends), "{file} {task}");
            assert!(ends == 0 || found.2 == 3.0, "{file}: {found:?}");
            assert_eq!(found, held(&desk, "run0"));
        }
    }
}

#[test]
fn a_stored_recording_and_its_stored_archive_keep_their_success() {
    let desk = Desk::new().with_fixture("sliders.toml").with_fixture("sliders.xml");
    for file in ["episodes.hdf5", "episodes.npz"] {
        let path = in_checkout("tests/fixtures/run-format-3").join(file).display().to_string();
        let shown = desk.json(&format!("demos inspect {path}"));
        let task = "sliders.toml task.goals=red task.reward=sparse";
        desk.json(&format!("train {task} {OFFLINE} skills.demos={path} --out {file}.run"));
        assert_eq!(
            held(&desk, &format!("{file}.run")),
            (shown["rows"][0].as_f64().unwrap() as f32, 1, 1.0),
            "{file}"
        );
    }
}

#[test]
fn demonstrations_beyond_the_size_of_the_buffer_are_all_kept_once_and_a_resume_needs_them() {
    let desk = Desk::new().with_fixture("gym/targets.py");
    desk.python(
        "import numpy as np
np.savez('many', observations=np.zeros((3000, 1)), actions=np.random.default_rng(0).uniform(-1, 1, (3000, 2)), timeouts=np.arange(3000) % 10 == 9)",
    );
    let words = "train gym:targets:Press skills.demos=many.npz learner.name=bc skills.decoder=none learner.replay=100 \
        learner.gradient_steps=2 learner.final_rate_share=1 learner.final_exploration=0.8 eval.episodes=1 train.pictures=false";
    let (_, notes) = desk.json_and_notes(&format!("{words} learner.offline_steps=2 --out run"));
    assert!(held(&desk, "run").0 == 3000.0 && notes.contains("300 demonstrations: 3000 steps"), "{notes}");
    assert!(!desk.state("run").keys().any(|name| name.contains("replay")));
    std::fs::rename(desk.path("run/demonstrations"), desk.path("aside")).unwrap();
    desk.json("eval run");
    desk.refuses("train --resume run learner.offline_steps=4", &["run/demonstrations", "Restore"]);
    std::fs::rename(desk.path("aside"), desk.path("run/demonstrations")).unwrap();
    desk.json("train --resume run learner.offline_steps=4");
    desk.json(&format!("{words} learner.offline_steps=4 --out whole"));
    assert!(desk.state("run") == desk.state("whole"));
}

#[test]
fn masks_end_a_value_in_the_middle_of_a_recording_and_only_a_success_earns_the_bonus() {
    let desk = Desk::new().with_fixture("gym/targets.py");
    desk.python(
        "import h5py, json, numpy as np
steps, last = {'observations': np.zeros((12, 1)), 'actions': np.zeros((12, 2))}, np.arange(12) % 6 == 5
np.savez('masks', **steps, next_observations=np.zeros((12, 1)), rewards=-np.ones(12), terminals=last, masks=np.arange(12) != 2)
np.savez('falls', **steps, rewards=np.ones(12), terminals=last, timeouts=0 * last)
np.savez('sparse', **steps, rewards=np.arange(12) == 5, terminals=last, timeouts=0 * last)
with h5py.File('modes.hdf5', 'w') as file:
    file.create_group('data').attrs['env_args'] = json.dumps({'type': 1})
    for number, reward in enumerate([1, 0.5]):
        demo = file.create_group(f'data/demo_{number}')
        demo.update({'obs/state': np.zeros((6, 1)), 'next_obs/state': np.zeros((6, 1)), 'actions': np.zeros((6, 2))})
        demo.update(rewards=reward * last[:6], dones=last[:6])",
    );
    for (file, wanted) in [
        ("masks.npz", (12.0, 1, -12.0)),
        ("falls.npz", (12.0, 2, 12.0)),
        ("sparse.npz", (12.0, 2, 3.0)),
        ("modes.hdf5", (12.0, 1, 3.5)),
    ] {
        let bonus = "learner.discount_inside=false learner.discount=0.5 learner.success_bonus=1";
        desk.json(&format!("train gym:targets:Press {OFFLINE} {bonus} skills.demos={file} --out {file}.run"));
        assert_eq!(held(&desk, &format!("{file}.run")), wanted, "{file}");
    }
    let modes = desk.json("demos inspect modes.hdf5");
    assert_eq!([&modes["successes"], &modes["failures"], &modes["time_limits"]], [1, 0, 1]);
    assert_eq!(
        desk.json("demos inspect masks.npz")["columns"],
        json!(["observations", "actions.0", "actions.1"])
    );
}

#[test]
fn recordings_of_a_held_out_order_are_left_out_or_the_run_says_that_it_cannot_tell() {
    for marker in ["", "<body mocap='true' pos='1 1 1'><geom size='.01' contype='0' conaffinity='0'/></body>"]
    {
        let desk = Desk::new().with_fixture("sliders.toml").with_fixture("sliders.xml");
        desk.write(
            "sliders.xml",
            desk.read("sliders.xml").replace("</worldbody>", &format!("{marker}</worldbody>")),
        );
        // With no sentence to go by, only the last state shows that the goal was met.
        let task = "sliders.toml task.one_hot=true task.horizon=6";
        desk.json(&format!(
            "train {task} task.set=red,green skills.decoder=none learner.name=ppo policy.recurrent=false train.episodes=3200 \
             eval.episodes=4 train.pictures=false --out teacher"
        ));
        assert_eq!(number(&desk.json("eval teacher --episodes 6 --record new.hdf5"), "success"), 1.0);
        desk.python(WITHOUT_LAST_STATES);
        let train = format!("train {task} task.set=red,blue task.held_out=green {OFFLINE} learner.name=bc")
            .replace("learner.name=iql", "");
        for file in ["new.hdf5", "old.hdf5"] {
            let (_, notes) = desk.json_and_notes(&format!("{train} skills.demos={file}"));
            assert!(notes.contains("3 of 6 episodes are of an order of task.held_out"), "{notes}");
        }
        desk.write("red.csv", "time,red\n0,0\n0.1,0.1\n");
        desk.refuses(&format!("{train} skills.demos=red.csv"), &["red.csv", "may perform an order"]);
    }
}

//! What the data says is what the robot does: in its order, its units and its limits.

use zpolicy_downstream::gather_demonstrations;

use crate::support::{Desk, number};

const BRIEF: &str = "skills.steps=200 skills.width=32 skills.length=4 train.episodes=0 eval.episodes=2 \
    train.validation_episodes=2 train.pictures=false --threads 1";

fn desk(script: &str) -> Desk {
    let desk = Desk::new().with_fixture("gym/targets.py");
    desk.python(&format!("import numpy as np\nfrom targets import *\n{script}"));
    desk
}

/// Returns the return of the arm, which is over −0.5 only if it stays at home, and what the run said.
fn arm(desk: &Desk, words: &str) -> (f64, String) {
    let (summary, notes) = desk.json_and_notes(&format!("train gym:targets:Arm {BRIEF} {words}"));
    (number(&summary, "return"), notes)
}

#[test]
fn random_data_in_every_format_of_transitions_comes_back_from_the_replay_buffer() {
    let formats = ["numpy", "d4rl", "zarr", "minari", "robomimic", "table", "parquet", "lerobot"];
    for (seed, format) in (0..2 * formats.len()).zip(formats.into_iter().cycle()) {
        let desk = Desk::new().with_fixture("gym/round_trip.py");
        let sample = format!("import round_trip\nsample = round_trip.Sample({seed})\n");
        let mut words = desk.python(&format!("{sample}print(round_trip.{format}(sample))"));
        // The second round goes through an archive.
        if seed >= formats.len() {
            let is_for_reading = |word: &&str| {
                ["demos.degrees", "demos.gripper", "demos.rate"].iter().any(|key| word.starts_with(key))
            };
            let (reading, others): (Vec<_>, Vec<_>) =
                words.split_whitespace().skip(1).partition(is_for_reading);
            let path = words.split(['=', ' ']).nth(1).unwrap();
            desk.json(&format!("demos convert {path} {} --out archive.npz", reading.join(" ")));
            words = format!("skills.demos=archive.npz {}", others.join(" "));
        }
        desk.json(&format!(
            "train gym:round_trip:Arm {words} recipe=steering learner.name=iql skills.decoder=none learner.discount=0.5 learner.success_bonus=1 \
             learner.offline_steps=0 learner.demo_share=0.5 train.episodes=0 eval.episodes=1 train.validation_episodes=1 \
             train.pictures=false --threads 1 --out run"
        ));
        let has_last_state = if format == "lerobot" { "False" } else { "True" };
        desk.python(&format!(
            "import os, tempfile\nhere = os.getcwd()\nimport round_trip\nos.chdir(tempfile.mkdtemp(dir=here))\n{sample}\
             round_trip.{format}(sample)\nos.chdir(here)\nround_trip.check(sample, {has_last_state})"
        ));
    }
}

#[test]
fn random_poses_in_every_format_of_poses_reach_the_task_as_they_were_written() {
    let formats = ["recorder", "degrees", "rostopic", "ros1", "mcap", "sqlite", "mime", "robosuite", "isaac"];
    for (seed, format) in (0..2 * formats.len()).zip(formats.into_iter().cycle()) {
        let desk = Desk::new().with_fixture("write_poses.py");
        let written = desk.python(&format!("from write_poses import *; write({format}, {seed})"));
        let (names, episodes): (Vec<String>, Vec<Vec<Vec<f32>>>) = serde_json::from_str(&written).unwrap();
        assert_eq!(desk.json("demos inspect data")["columns"], serde_json::json!(names), "{format} {seed}");
        let words = ["baxter-play".to_owned(), format!("skills.demos={}", desk.path("data").display())];
        let config = zpolicy::internal::configure(&words).unwrap();
        let gathered =
            gather_demonstrations(&config.task, &config.demos, &config.skills, 0, false, &|| Ok(())).unwrap();
        let read = &gathered.sources[0];
        assert_eq!(read.episodes.len(), episodes.len());
        for (found, rows) in read.episodes.iter().zip(&episodes) {
            for (index, name) in names.iter().enumerate() {
                let column = found.column(read.column_index(name).unwrap());
                let is_same = column.iter().zip(rows).all(|(value, row)| (value - row[index]).abs() < 1e-5);
                assert!(is_same && column.len() == rows.len(), "{format} {seed} {name}: {column} {rows:?}");
            }
        }
    }
}

#[test]
fn a_task_gets_angles_in_the_unit_that_it_takes_whether_or_not_the_data_is_said_to_be_in_degrees() {
    let desk = desk("write_arm('radians'); write_arm('degrees', unit=IN_DEGREES)");
    for (words, is_converted) in [
        ("skills.demos=radians", false),
        ("skills.demos=degrees demos.degrees=true", true),
        ("skills.demos=degrees demos.degrees=true task.arguments=degrees=True", false),
        ("skills.demos=degrees task.arguments=degrees=True", false),
    ] {
        let (paid, notes) = arm(&desk, words);
        assert!(
            paid > -0.5 && notes.contains("from degrees to radians") == is_converted,
            "{words}: {paid} {notes}"
        );
        assert!(
            notes.contains("agent_pos.1 ← left_gripper") && !notes.contains("near the task's start"),
            "{notes}"
        );
    }
    desk.json("skills pretrain degrees demos.degrees=true demos.columns=action skills.steps=200 --out apart.safetensors");
    for unit in ["False", "True"] {
        let words =
            format!("skills.file=apart.safetensors policy.from_prior=true task.arguments=degrees={unit}");
        assert!(arm(&desk, &words).0 > -0.5, "{words}");
    }
}

/// Takes each error's advice in turn, until the run starts.
fn advised(desk: &Desk, words: &str) -> f64 {
    let mut words = words.to_owned();
    for _ in 0..2 {
        let error = desk.failure(&format!("train gym:targets:Arm {BRIEF} {words}"));
        let (_, advice) =
            error.split_once("fit with ").or(error.split_once("as in ")).unwrap_or_else(|| panic!("{error}"));
        words += &format!(" {}", advice.split(". ").next().unwrap().trim().replace('\'', ""));
    }
    arm(desk, &words).0
}

#[test]
fn the_advice_of_the_check_leads_to_the_right_observations_and_actions() {
    let desk = desk("write_arm('radians'); write_arm('turned', order=(0, 2, 3, 1))");
    assert!(advised(&desk, "skills.demos=radians task.arguments=degrees=True") > -0.5);
    assert!(advised(&desk, "skills.demos=turned") > -0.5);
}

#[test]
fn skills_that_were_pretrained_apart_are_checked_and_data_sets_of_one_task_mix() {
    let desk = desk("write_arm('radians')");
    desk.json("skills pretrain radians skills.steps=5 skills.prior_steps=5 --out poses.safetensors");
    desk.json("skills pretrain radians task.name=gym:targets:Arm skills.steps=5 --out actions.safetensors");
    let train = format!("train gym:targets:Arm {BRIEF}");
    desk.refuses(&format!("{train} skills.file=poses.safetensors"), &["task.name=gym:targets:Arm"]);
    desk.refuses(
        &format!("{train} skills.file=actions.safetensors task.arguments=limit=1"),
        &["clipped", "task.action_limits"],
    );
    arm(&desk, "skills.demos=radians --out run");
    desk.json("demos record run --episodes 3 --out own.hdf5");
    assert!(arm(&desk, "skills.demos=['radians','own.hdf5']").0 > -0.5);
}

#[test]
fn another_order_unit_or_reward_stops_the_run_before_any_work_and_names_the_setting() {
    let desk = desk(
        "write_arm('radians'); write_arm('turned', order=(0, 2, 3, 1)); write_arm('degrees', unit=IN_DEGREES)
write_arm('sparse', rewards=lambda errors: 1.0 * (errors < 0.04)); write_arm('dense', rewards=lambda errors: -errors)",
    );
    for (words, wanted) in [
        ("skills.demos=turned", &["another order", "agent_pos.1=left_gripper"][..]),
        ("skills.demos=degrees", &["another unit", "left_pan", "demos.degrees=true"]),
        ("skills.demos=radians task.arguments=degrees=True", &["another unit", "agent_pos.0=left_pan*57.29"]),
        ("skills.demos=degrees demos.observations=ignore", &["far outside", "action.left_pan", "skills.map"]),
        (
            "skills.demos=radians task.arguments=limit=1",
            &["clipped", "right_pan", "task.action_limits=action.2=-1:1.45"],
        ),
        ("skills.demos=sparse", &["only 0 and 1", "learner.demo_share=0"]),
    ] {
        desk.refuses(
            &format!("train gym:targets:Arm {BRIEF} skills.steps=100000000 {words}")
                .replace("skills.steps=200 ", ""),
            wanted,
        );
    }
    assert!(
        arm(&desk, "skills.demos=radians task.arguments=limit=1 task.action_limits=action.2=-1:1.45").0
            > -0.5
    );
    assert!(arm(&desk, "skills.demos=radians task.arguments=limit=1e999").0 > -0.5);
    assert!(arm(&desk, "skills.demos=radians task.arguments=limit=1,clips=True").1.contains("itself clips"));
    assert!(arm(&desk, "skills.demos=turned demos.skip_check=true").0 < -5.0);
    for words in ["skills.demos=dense", "skills.demos=sparse task.arguments=sparse=True"] {
        assert!(arm(&desk, words).1.contains("holds 10 demonstrations"), "{words}");
    }
    let notes = arm(&desk, "skills.demos=['radians','dense']").1;
    assert!(
        notes.contains("radians can pretrain skills, but no critic learns from it")
            && notes.contains("holds 10 "),
        "{notes}"
    );
}

#[test]
fn discrete_actions_and_observations_keep_the_numbers_that_their_spaces_give_them() {
    let desk = desk(
        "dials = np.random.default_rng(0).integers([3, 2], size=(400, 2)) + [-1, 5]
for name, shift in ('dials', 0), ('from_zero', 1):
    np.savez(name, observations=dials, actions=dials[:, 0] + shift, timeouts=np.arange(400) % 10 == 9)",
    );
    let cloning = "train gym:targets:Dials learner.name=bc skills.decoder=none learner.offline_steps=192 eval.episodes=4 train.pictures=false";
    assert_eq!(desk.json(&format!("{cloning} skills.demos=dials.npz"))["return"], 10.0);
    desk.refuses(&format!("{cloning} skills.demos=from_zero.npz"), &["actions is 2", "Number them from -1"]);
}

#[test]
fn an_action_that_never_changes_is_cloned_from_the_first_step_without_any_observation() {
    let desk = desk(
        "np.savez('press', actions=np.column_stack([np.sin(np.arange(200) / 5), np.full(200, -0.8)]), timeouts=np.arange(200) % 20 == 19)",
    );
    for decoder in ["flow", "dmp", "closed-loop"] {
        let words = format!(
            "train gym:targets:Press skills.demos=press.npz {BRIEF} recipe=steering skills.decoder={decoder} skills.prior_steps=200"
        );
        let paid = number(&desk.json(&words), "return_prior");
        assert!((paid + 8.0).abs() < 0.5, "{decoder}: {paid}");
    }
}

#[test]
fn joints_in_another_unit_are_refused_by_a_model_too() {
    let desk = Desk::with_arm("arm");
    let rows = String::from_iter((0..40).map(|row| format!("{},{}\n", f64::from(row) / 10.0, 2000 + row)));
    desk.write("counts.csv", format!("time,elbow\n{rows}"));
    let train = format!(
        "train arm/reach.toml skills.demos=counts.csv demos.degrees=false skills.prior_steps=0 {BRIEF}"
    );
    desk.refuses(&train, &["another unit", "elbow spans 2000", "skills.map"]);
    desk.json(&format!("{train} skills.map=elbow=elbow*0.0015-3"));
}

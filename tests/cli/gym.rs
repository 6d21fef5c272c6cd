//! Gymnasium environments in worker processes.

use crate::support::{Desk, number, stderr, wait_until};

const SLIDER: &str =
    "gym:probes:Slider-v0 skills.steps=300 skills.prior_steps=0 skills.width=32 eval.episodes=16";
const DOT: &str = "task.name=gym:probes:Dot-v0 skills.steps=1 skills.prior_steps=1 skills.length=4 \
    train.episodes=16 eval.episodes=2";

fn desk() -> Desk {
    Desk::new().with_fixture("gym/probes.py")
}

fn assert_no_worker_lives(desk: &Desk) {
    let names = std::fs::read_dir(desk.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let ids: Vec<_> =
        names.filter_map(|name| Some(name.to_str()?.strip_prefix("worker-")?.to_owned())).collect();
    assert!(!ids.is_empty());
    let lives = |id: &String| {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|facts| !facts.contains(") Z "))
    };
    wait_until("the workers end", 60, || !ids.iter().any(lives));
}

#[test]
fn a_goal_environment_is_learned_from_random_play_whatever_the_number_of_workers() {
    let desk = desk();
    let summary = desk.json(&format!("train {SLIDER} train.episodes=480 --out two --threads 2"));
    assert!(number(&summary, "success_before") <= 0.2 && number(&summary, "success") >= 0.8, "{summary}");
    desk.json(&format!("train {SLIDER} train.episodes=160 --out other --threads 1"));
    desk.json("train --resume other train.episodes=480 --threads 3");
    desk.assert_same_runs("two", "other");
    assert!(desk.path("two/curve.png").exists());
    let observed = desk.json(&format!("task check {SLIDER}"))["observations"].to_string();
    assert!(observed.contains("desired_goal.1") && observed.contains("goal_offset.0"), "{observed}");
    assert_no_worker_lives(&desk);
}

#[test]
fn a_true_end_is_told_from_a_time_limit_in_the_middle_of_a_skill() {
    let desk = desk();
    for (index, (settings, wanted)) in [
        ("", ("22", "time limit")),
        ("task.arguments=ends_after=7", ("7", "terminal")),
        ("task.horizon=10", ("10", "time limit")),
        ("skills.decoder=none task.arguments=ends_after=7", ("7", "terminal")),
        ("policy.residual=0.1", ("22", "time limit")),
    ]
    .into_iter()
    .enumerate()
    {
        desk.json(&format!("train {SLIDER} skills.steps=1 train.episodes=16 {settings} --out {index}"));
        let row = &desk.table(desk.json(&format!("eval {index}"))["rows"].as_str().unwrap())[0];
        assert_eq!((&*row["env_steps"], &*row["ending"]), wanted, "{settings}");
    }
}

#[test]
fn a_worker_that_raises_dies_or_hangs_ends_the_run_with_nothing_lost() {
    let desk = desk();
    let slow_saves = "skills.steps=1 train.checkpoint_seconds=1000 train.validate_every=100000";
    for (fault, wanted) in
        [("raise", "probes.py\", line"), ("die", "died (exit status: 7)"), ("hang", "task.timeout")]
    {
        // A worker's start counts toward the timeout, and is slow on a loaded machine.
        let run = desk.spawn(&format!(
            "train {SLIDER} {slow_saves} train.episodes=1000000 task.timeout=20 --out {fault}"
        ));
        desk.wait_for_rows(fault, 2);
        desk.write("next", fault);
        std::fs::rename(desk.path("next"), desk.path("fault")).unwrap();
        let output = run.finish();
        assert!(output.status.code() == Some(1) && stderr(&output).contains(wanted), "{}", stderr(&output));
        std::fs::remove_file(desk.path("fault")).unwrap();
        let logged = desk.table(&format!("{fault}/metrics.csv")).pop().unwrap();
        assert_eq!(desk.json(&format!("eval {fault}"))["trained_episodes"].to_string(), logged["episodes"]);
    }
    assert_no_worker_lives(&desk);
}

#[test]
fn a_hung_worker_does_not_outlive_a_killed_program() {
    let desk = desk();
    desk.write("fault", "hang");
    let run = desk.spawn(&format!("task check {SLIDER}"));
    wait_until("the worker hang", 60, || desk.path("hanging").exists());
    drop(run);
    assert_no_worker_lives(&desk);
}

#[test]
fn pendulums_return_rises() {
    let summary = Desk::new().json("train gym:Pendulum-v1 train.episodes=320 eval.episodes=16 --out run");
    assert!(number(&summary, "return") > number(&summary, "return_before") + 400.0, "{summary}");
}

#[test]
fn what_cannot_work_is_explained() {
    let desk = desk();
    for (words, wanted) in [
        ("train gym:Pendulun-v1", &["gym:Pendulun-v1", "Pendulum"][..]),
        ("train gym:Pendulum-v1 task.arguments=heavy", &["`heavy`", "name=value"]),
        ("train baxter-reach task.arguments=g=3", &["gym:ID"]),
        ("eval --agent scripted task.name=gym:Pendulum-v1", &["no scripted expert"]),
        (
            "replay --agent random task.name=gym:probes:Slider-v0 --out a.gif",
            &["cannot be filmed", "rgb_array"],
        ),
        ("eval --agent random task.name=gym:probes:Slider-v0 --videos 1", &["cannot be filmed"]),
    ] {
        desk.refuses(words, wanted);
    }
    desk.write("fault", "nan");
    desk.refuses(&format!("train {SLIDER} skills.steps=1 --out run"), &["NaN for the reward at step 1"]);
    let output =
        desk.command("task check gym:Pendulum-v1").env("ZPOLICY_PYTHON", "/nowhere").output().unwrap();
    assert!(stderr(&output).contains("cannot start /nowhere"), "{}", stderr(&output));
}

#[test]
fn each_benchmark_is_judged_by_its_own_rule_and_any_other_as_the_settings_say() {
    let desk = desk();
    let judge = |module: &str, kind: &str, settings: &str| {
        let task = format!("task.name=gym:probes:from_package task.arguments=module={module},kind={kind}");
        let found = desk.json(&format!("eval --agent random --episodes 2 {task} {settings}"));
        (number(&found, "success"), found["score"].as_f64())
    };
    assert_eq!(judge("mine", "Overshoot", ""), (0.0, None));
    assert_eq!(judge("metaworld.envs.door", "Overshoot", ""), (1.0, None));
    assert_eq!(
        judge("metaworld.envs.door", "Overshoot", "task.success_at=last task.score=return"),
        (0.0, Some(3.75))
    );
    assert_eq!(judge("gym_pusht.envs", "Overshoot", ""), (0.0, Some(1.0)));
    assert_eq!(
        judge("mine", "Overshoot", "task.success_key=count task.score=info:success"),
        (1.0, Some(0.0))
    );
    assert_eq!(judge("gymnasium_robotics.envs.franka_kitchen", "Cupboard", ""), (1.0, Some(2.0)));
    let words = "eval --agent random task.name=gym:probes:Overshoot";
    desk.refuses(&format!("{words} task.score=info:depth"), &["task.score names `depth`", "label"]);
    desk.refuses(&format!("{words} task.score=best"), &["max_reward"]);
    desk.refuses("train baxter-reach task.score=return", &["task.score is for gym:ID"]);
}

#[test]
fn goals_are_observed_wherever_they_come_and_the_numbers_in_info_are_logged() {
    let desk = desk();
    let brief = "skills.decoder=none train.episodes=16 eval.episodes=2";
    let check = |task: &str| {
        let output = desk.command(&format!("task check gym:probes:{task} --json")).output().unwrap();
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()
    };
    assert_eq!(check("Overshoot")["observations"].to_string(), r#"["observation.0","goal.0","goal.1"]"#);
    assert_eq!([&check("Overshoot")["rate_hz"], &check("Overshoot task.rate_hz=5")["rate_hz"]], [20.0, 5.0]);
    assert_eq!(check("Cupboard")["observations"][9], "goal_offset/pot.1");

    desk.json(&format!("train gym:probes:Cupboard {brief} --out nested"));
    let means: Vec<_> =
        desk.state("nested")["policy.normaliser.means"].iter().copied().map(f64::from_bits).collect();
    assert!((means[7] - 1.5).abs() < 1e-9 && means[8..] == [4.0, 2.0], "{means:?}");
    let summary = desk.json(&format!("train gym:probes:Overshoot {brief} task.score=max_reward --out run"));
    assert_eq!([&summary["score"], &summary["score_before"]], [1.0, 1.0]);
    assert_eq!(desk.state("run")["policy.normaliser.means"][2], 0.5_f64.to_bits());
    assert_eq!(desk.updates("run")[0]["info/depth_ mm"], "6");
    assert_eq!(desk.json("eval run")["info"]["depth, mm"], 6.0);
}

/// Returns the box around the red square in each frame, as its left, top, right and bottom.
fn squares(desk: &Desk, film: &str) -> Vec<[usize; 4]> {
    let text = desk.python(&format!(
        "import numpy as np\nfrom PIL import Image, ImageSequence\nboxes = []
for frame in ImageSequence.Iterator(Image.open('{film}')):
    scene = np.array(frame.convert('RGB'), int)[:frame.width * 3 // 4]
    y, x = np.nonzero(scene[..., 0] - scene[..., 1] > 150)
    boxes.append([int(edge) for edge in (x.min(), y.min(), x.max() + 1, y.max() + 1)])
print(boxes)"
    ));
    serde_json::from_str(&text).unwrap()
}

#[test]
fn an_environment_that_draws_itself_is_filmed_and_only_a_film_makes_a_renderer() {
    let desk = desk();
    desk.json(&format!("train {DOT} train.pictures=false --out plain"));
    desk.json("eval plain --record plain.hdf5");
    assert!(!desk.path("renderer").exists());

    let (told, notes) = desk.json_and_notes("replay plain --episode 1 --size 128x96 --out run.gif");
    assert!(told["frames"] == 12 && told["success"] == true && !notes.contains("warning"), "{told} {notes}");
    let places = desk.python(
        "import h5py; print(h5py.File('plain.hdf5')['data/demo_1/next_obs/joint_pos'][:, 0].tolist())",
    );
    // The picture of 64 by 16 is doubled, and centred between bars of 32 rows.
    let square = |place: f64| [2 * (place as usize), 44, 2 * (place as usize) + 8, 52];
    let wanted: Vec<_> = serde_json::from_str::<Vec<f64>>(&places).unwrap().into_iter().map(square).collect();
    assert_eq!(squares(&desk, "run.gif"), wanted);
    let notes = desk.json_and_notes("replay plain.hdf5 --episode 1 --size 128x96 --out file.gif").1;
    assert!(squares(&desk, "file.gif") == wanted && !notes.contains("warning"), "{notes}");

    desk.json(&format!("train {DOT} --out run"));
    let rows = desk.json("eval run --videos 1")["rows"].as_str().unwrap().to_owned();
    desk.json("skills show run/skills.safetensors task.name=gym:probes:Dot-v0 eval.episodes=2 --out s.svg");
    for (film, frames) in [("run/policy.gif", 12), (&rows.replace(".csv", "-best-1.gif"), 12), ("s.gif", 24)]
    {
        let found = squares(&desk, film);
        assert!(found.len() == frames && found[..12].is_sorted_by(|a, b| a[0] < b[0]), "{film}: {found:?}");
    }
}

#[test]
fn a_film_that_strays_or_fails_says_so_and_spares_the_run() {
    let desk = desk();
    let replay = "replay --agent random task.name=gym:probes:Dot-v0 --size 64x64 --out a.gif";
    let notes = desk.json_and_notes(&format!("{replay} task.arguments=strays=true")).1;
    assert!(notes.contains("other observations from step 1"), "{notes}");
    desk.write("fault", "");
    desk.refuses(replay, &["no screen was found", "xvfb-run", "MUJOCO_GL"]);
    let notes = desk.json_and_notes(&format!("train {DOT} --out run")).1;
    assert!(notes.contains("no screen was found") && !desk.path("run/policy.gif").exists(), "{notes}");
}

#[test]
fn a_recording_holds_what_happened_and_serves_as_demonstrations() {
    let desk = desk();
    let record = "demos record --agent random task.name=gym:probes:Dot-v0 --episodes 3";
    desk.json(&format!("{record} task.arguments=ends_after=9,notes=/private/notes.txt --out ended.hdf5"));
    desk.json(&format!("{record} --out cut.hdf5"));
    desk.python(
        "import h5py, numpy as np
for name, dones in ('ended.hdf5', [0] * 8 + [1]), ('cut.hdf5', [0] * 12):
    assert b'/private' not in open(name, 'rb').read()
    for demo in h5py.File(name)['data'].values():
        before, after, actions = (demo[key][:, 0] for key in ('obs/joint_pos', 'next_obs/joint_pos', 'actions'))
        assert before[0] == demo.attrs['seed'] % 5 and (before[1:] == after[:-1]).all()
        assert np.allclose(after - before, actions, atol=1e-4) and actions.min() > 1
        assert np.allclose(demo['rewards'], after / 10) and list(demo['dones']) == dones
        assert list(demo['obs/clock/steps'][:, 0]) == list(range(len(dones)))",
    );
    // The stored arguments lost their folder, so they are not the ones that were named.
    desk.json("config gym:probes:Dot-v0 task.arguments=ends_after=9,notes=./notes.txt");
    let (told, notes) = desk.json_and_notes("replay ended.hdf5 --episode 2 --size 64x64 --out a.gif");
    assert!(told["frames"] == 9 && !notes.contains("warning"), "{told} {notes}");
    // Filling a replay buffer needs every observation column and the rewards.
    let learner = "learner.name=sac learner.demo_share=0.5 train.pictures=false";
    desk.json(&format!("train {DOT} {learner} skills.demos=ended.hdf5 --out run"));

    let stranger = Desk::new();
    for name in ["probes.py", "cut.hdf5"] {
        std::fs::copy(desk.path(name), stranger.path(name)).unwrap();
    }
    stranger.refuses("replay cut.hdf5 --out a.gif", &["which you have not named"]);
}

#[test]
fn demonstrations_are_cloned_by_default_and_replayed_only_if_they_have_rewards() {
    let desk = desk();
    desk.python(
        "import numpy as np, probes
env, noise, rows = probes.Slider(), np.random.default_rng(0), []
for episode in range(30):
    seen, _ = env.reset(seed=episode)
    for step in range(22):
        push = np.clip(4 * (seen['desired_goal'] - seen['observation']) + noise.normal(0, 0.3, 2), -1.9, 1.9)
        action = np.float32(push + [0, 2])
        after, reward, *_ = env.step(action)
        rows.append({**{f'observations/{key}': seen[key] for key in seen}, 'actions': action, 'rewards': reward, 'timeouts': step == 21})
        seen = after
import h5py
for name, left_out in ('paid.hdf5', ''), ('unpaid.hdf5', 'rewards'):
    with h5py.File(name, 'w') as file:
        file.update({key: np.array([row[key] for row in rows]) for key in rows[0] if key != left_out})
for name, change in ('large', lambda a: 50 * a), ('wide', lambda a: np.tile(a, 2)), ('blind', lambda a: a):
    with h5py.File('paid.hdf5') as paid, h5py.File(f'{name}.hdf5', 'w') as file:
        file.update(actions=change(paid['actions'][:]), timeouts=paid['timeouts'][:])",
    );
    let brief = "gym:probes:Slider-v0 skills.width=32 train.env_steps=300 \
        eval.episodes=20 train.pictures=false";
    let summary = desk.json(&format!("train {brief} skills.demos=paid.hdf5 --out paid"));
    assert!(number(&summary, "success_prior") >= 0.9 && number(&summary, "success") >= 0.9, "{summary}");
    let stored = desk.read("paid/config.toml");
    for wanted in ["decoder = \"flow\"", "name = \"edit\"", "demo_share = 0.25"] {
        assert!(stored.contains(wanted), "{wanted}");
    }
    desk.json(&format!("train {brief} skills.demos=unpaid.hdf5 skills.steps=1 --out unpaid"));
    assert!(desk.read("unpaid/config.toml").contains("demo_share = 0.0"));
    let reused = desk.json("config gym:probes:Slider-v0 recipe=steering skills.file=paid/skills.safetensors");
    assert!(reused["learner"]["name"] == "sac" && reused["policy"]["from_prior"] == true, "{reused}");
    desk.json("skills show paid/skills.safetensors unpaid.hdf5 --out skills.svg");
    for (words, wanted) in [
        ("skills.demos=large.hdf5", "far outside the limits"),
        ("skills.demos=wide.hdf5", "they have 4 actions"),
        ("skills.demos=unpaid.hdf5 learner.name=iql", "use learner.name=bc"),
        ("learner.name=iql", "Give them in skills.demos"),
    ] {
        desk.refuses(&format!("train {brief} skills.steps=1 {words} --out refused"), &[wanted]);
    }
    let blind =
        "skills.demos=blind.hdf5 skills.steps=1 skills.length=8 skills.latent=3 train.episodes=0 --out blind";
    let (_, notes) = desk.json_and_notes(&format!("train {brief} {blind}"));
    assert!(notes.contains("no observations") && notes.contains("flow has no use for it"), "{notes}");
    assert!(desk.read("blind/config.toml").contains("execute = 4"));
    let earlier = desk.json("config gym:probes:Slider-v0 skills.demos=paid.hdf5 recipe=gym");
    assert!(earlier["learner"]["name"] == "ppo" && earlier["learner"]["success_bonus"] == 0.0, "{earlier}");
}

//! Learning from all that demonstrations hold: their observations, commands, rewards and states.

use crate::support::{Desk, number};

const MODEL: &str = "<mujoco><option gravity='0 0 0' integrator='implicitfast' timestep='0.01'/><worldbody><body>
    <joint name='x' type='slide' axis='1 0 0' range='-1 1' damping='30'/>
    <joint name='y' type='slide' axis='0 1 0' range='-1 1' damping='30'/><geom size='0.05' mass='1'/></body></worldbody>
    <actuator><position joint='x' kp='200'/><position joint='y' kp='200'/></actuator></mujoco>";
const TASK: &str = "model = 'puck.xml'
    horizon = 60
    order = ['east', 'north']
    control.target_reach = 0.2
    observe = { qpos = true, noise.qpos = 0.002 }
    goals.east = { observed = { 'qpos.x' = 0.6, 'qpos.y' = 0 }, within = 0.15 }
    goals.north = { observed = { 'qpos.x' = 0, 'qpos.y' = 0.6 }, within = 0.15 }
    [settings]
    skills = { decoder = 'mlp', latent = 2, width = 32, steps = 600, prior_steps = 200, demos = ['tours.npz'] }
    train = { validation_episodes = 4, pictures = false }
    eval.episodes = 8";
/// Scripted tours of four places, in D4RL's layout. None goes east and then north.
const TOURS: &str = "import numpy as np
places, draws, rows = np.array([[.6, 0], [0, .6], [-.6, 0], [0, -.6]]), np.random.default_rng(0), []
for tour in [(0, 3, 2), (2, 1, 0), (3, 0, 2, 1), (1, 2, 3), (2, 0, 3, 1)] * 4:
    at = np.zeros(2)
    for place in places[list(tour)]:
        while np.linalg.norm(place - at) > .05:
            action = np.clip(3 * (place - at) + draws.normal(0, .1, 2), -1, 1)
            rows.append([*at, 7, *action, 0])
            at = at + .09 * action
    rows[-1][-1] = 1
rows = np.array(rows)
np.savez('tours.npz', observations=rows[:, :2], actions=rows[:, 3:5], terminals=rows[:, 5])
np.savez('wide.npz', observations=rows[:, [2, 0, 1]], actions=rows[:, 3:5], terminals=rows[:, 5])
np.savez('absolute.npz', observations=rows[:, :2], actions=rows[:, :2] + .2 * rows[:, 3:5], terminals=rows[:, 5])";
const SAC: &str = "learner.name=sac policy.clock=0 policy.from_prior=true learner.batch=4 learner.layer_norm=true \
    learner.target_kl=none learner.kl_weight=0.02 learner.reward_scale=1 learner.discount=0.9 demos.observations=qpos=observations";

fn puck() -> Desk {
    let desk = Desk::new();
    desk.write("puck.xml", MODEL);
    desk.write("puck.toml", TASK);
    desk.python(TOURS);
    desk
}

#[test]
fn an_order_that_no_demonstration_performs_is_learned_and_scored_beside_the_prior() {
    let desk = puck();
    let summary =
        desk.json(&format!("train puck.toml {SAC} learner.demo_share=0.25 train.env_steps=6000 --out run"));
    assert!(number(&summary, "score_prior") <= 1.0 && number(&summary, "score") >= 1.8, "{summary}");
    assert!((6000.0..6240.0).contains(&number(&summary, "env_steps")), "{summary}");
    assert_eq!(desk.json("eval run")["score"], summary["score"]);
    let first = &desk.table("run/metrics.csv")[0];
    assert_eq!(
        (&*first["env_steps"], first["prior_score"].parse()),
        ("0", Ok(number(&summary, "score_prior")))
    );
    desk.json("plot run --metric val_score --out curve.svg");
    assert!(desk.read("curve.svg").contains("Prior alone"));
    desk.json("report run --out report.html");
    assert!(desk.read("report.html").contains("Score before"));

    desk.json("eval run --episodes 1 --record own.hdf5");
    let replayed = desk.json("replay own.hdf5 --size 64x64 --out own.gif");
    assert_eq!([&replayed["simulated"], &replayed["success"]], [true, true]);
}

#[test]
#[ignore = "needs MuJoCo Warp"]
fn on_warp_an_order_is_learned_that_holds_on_native_mujoco_and_it_resumes_bit_for_bit() {
    let desk = puck();
    let task = "puck.toml task.simulator=warp learner.demo_share=0.25";
    let summary = desk.json(&format!("train {task} {SAC} train.env_steps=6000 --out run"));
    assert!(number(&summary, "score_prior") <= 1.0 && number(&summary, "score") >= 1.8, "{summary}");
    assert!(number(&desk.json("eval run task.simulator=mujoco"), "score") >= 1.8);
    desk.json(&format!("train {task} {SAC} train.env_steps=3000 --out halves --threads 1"));
    desk.json("train --resume halves train.env_steps=6000");
    desk.assert_same_runs("run", "halves");
    desk.json("eval run --episodes 2 --record own.hdf5");
    assert_eq!(desk.json("replay own.hdf5 --episode 1 --size 64x64 --out own.gif")["success"], true);
}

#[test]
fn what_warp_cannot_step_is_explained_before_any_work() {
    let desk = puck();
    desk.write("speeds.toml", TASK.replace("control.target_reach = 0.2", ""));
    for (task, wanted) in [
        ("speeds.toml", &["control.target_reach", "task.simulator=mujoco"][..]),
        ("baxter-reach", &["position targets", "not baxter-reach"]),
        ("puck.toml", &["has no mujoco-warp", "ZPOLICY_PYTHON"]),
    ] {
        desk.refuses(&format!("train {task} task.simulator=warp --out run"), wanted);
    }
    assert!(!desk.path("run/skills.safetensors").exists());
    assert!(desk.failure("task check puck.toml task.simulator=warp").contains("task.simulator=mujoco"));
}

#[test]
fn demonstrations_in_the_buffer_and_as_starts_resume_bit_for_bit_without_their_file() {
    let desk = puck();
    let words = format!(
        "train puck.toml {SAC} learner.demo_share=0.5 learner.demo_starts=0.75 learner.gradient_steps=4 skills.steps=100 \
         skills.decoder=closed-loop"
    );
    desk.json(&format!("{words} train.episodes=24 --threads 1 --out whole"));
    desk.json(&format!("{words} train.episodes=8 --out broken"));
    std::fs::remove_file(desk.path("tours.npz")).unwrap();
    desk.json("train --resume broken train.episodes=24 --threads 3");
    desk.assert_same_runs("whole", "broken");
}

#[test]
fn starts_move_back_as_the_policy_succeeds_and_do_not_count_as_its_successes() {
    let desk = Desk::new();
    let words = "skills.scripted=0 skills.steps=400 skills.condition=pose policy.from_prior=true policy.clock=0 \
        learner.learning_rate=0 learner.exploration=0.1 learner.batch=8 train.episodes=40 eval.episodes=2 \
        train.validation_episodes=2 train.pictures=false";
    desk.json(&format!("train {words} learner.demo_starts=1 --out run"));
    let rows = desk.updates("run");
    let progress = |row: usize| rows[row]["demo_start_progress"].parse::<f64>().unwrap();
    assert!(progress(4) > progress(0) && rows.iter().all(|row| row["success"].is_empty()), "{rows:?}");
    desk.refuses(
        "train baxter-reach skills.steps=1 skills.prior_steps=0 skills.scripted=2 learner.demo_starts=0.5",
        &["all the positions"],
    );
}

#[test]
fn commands_are_the_same_targets_however_they_are_stored() {
    let desk = puck();
    let means = |words: &str| {
        let brief =
            "task.name=puck.toml skills.steps=0 skills.prior_steps=0 --out skills.safetensors --force";
        let found = desk.json(&format!("skills pretrain {words} {brief}"));
        assert_eq!(found["columns"][1]["name"], "y");
        [0, 1].map(|column| (1e4 * found["scale"][column].as_f64().unwrap()).round())
    };
    let targets = means("tours.npz demos.observations=qpos=observations");
    assert_eq!(means("wide.npz demos.observations=qpos=observations[1:3]"), targets);
    assert_eq!(means("absolute.npz demos.observations=qpos=obs demos.absolute_actions=true"), targets);
    assert_ne!(means("tours.npz demos.observations=qpos=observations skills.learn=poses"), targets);
    desk.refuses(
        "train puck.toml skills.demos=wide.npz",
        &["wide.npz", "qpos (2)", "observations (3)", "demos.observations="],
    );
}

#[test]
fn only_skills_of_variable_length_are_discounted_inside_unless_asked() {
    let desk = puck();
    let rewards = |name: &str, words: &str| {
        let brief =
            "skills.steps=20 skills.prior_steps=5 learner.demo_share=0.5 train.episodes=0 eval.episodes=1";
        desk.json(&format!("train puck.toml {SAC} {brief} {words} --out {name}"));
        let outcomes = desk.demonstrations(name, "outcomes");
        outcomes.iter().any(|skill| skill[1].fract() != 0.0)
    };
    assert!(!rewards("fixed", "") && rewards("asked", "learner.discount_inside=true"));
    for decoder in ["mlp", "flow", "vq"] {
        assert!(rewards(decoder, &format!("skills.decoder={decoder} skills.min_length=3 skills.length=8")));
    }
}

#[test]
fn a_sweep_ranks_by_the_tasks_score() {
    let desk = puck();
    let words = "puck.toml demos.observations=qpos=observations train.episodes=0 skills.steps=50 policy.from_prior=true";
    let ranking = desk.json(&format!("sweep {words} --grid task.goals=east,north --seeds 1 --out s"));
    let scores = [0, 1].map(|rank| number(&ranking["points"][rank], "val_score"));
    assert!(scores[0] >= scores[1] && ranking["points"][0]["score"].is_number(), "{ranking}");
    assert!(desk.read("s/results.md").contains("test score"));
}

/// An expert's episodes on the slider, as Minari and D4RL lay them out, and under names that mean nothing.
const SLIDES: &str = "import h5py, numpy as np, probes
env, flat, minari = probes.Slider(), [], h5py.File('minari.hdf5', 'w')
for seed in range(60):
    seen, actions, rewards = [env.reset(seed=seed)[0]], [], []
    for _ in range(22):
        actions.append(np.float32(np.clip(4 * (seen[-1]['desired_goal'] - seen[-1]['achieved_goal']), -2, 2) + [0, 2]))
        after, reward, *_ = env.step(actions[-1])
        flat.append([*seen[-1]['observation'], *seen[-1]['desired_goal'], *actions[-1], len(actions) == 22])
        seen.append(after), rewards.append(reward)
    episode = minari.create_group(f'episode_{seed}')
    for key in seen[0]:
        episode[f'observations/{key}'] = [row[key] for row in seen]
    episode['actions'], episode['rewards'] = actions, rewards
    episode['terminations'], episode['truncations'] = np.zeros(22, bool), np.arange(22) == 21
minari.close()
flat = np.array(flat)
np.savez('odd.npz', observations=flat[:, :4], actions=flat[:, 4:6], timeouts=flat[:, 6])";

#[test]
fn a_gymnasium_tasks_prior_sees_the_observation_as_published_or_the_run_says_how_to_map_it() {
    let desk = Desk::new().with_fixture("gym/probes.py");
    desk.python(SLIDES);
    let sizes = "skills.steps=400 skills.prior_steps=600 skills.width=32 skills.latent=2 skills.length=4 skills.kl_weight=0.05";
    let train =
        format!("train gym:probes:Slider-v0 {sizes} train.episodes=0 eval.episodes=16 train.pictures=false");
    let prior = |words: &str| number(&desk.json(&format!("{train} {words}")), "success_prior");
    assert!(prior("skills.demos=minari.hdf5 learner.name=sac learner.demo_share=0.5 --out run") >= 0.8);
    assert!(
        prior(
            "skills.demos=minari.hdf5 recipe=steering skills.decoder=closed-loop skills.condition=observation"
        ) >= 0.8
    );
    let outcomes = desk.demonstrations("run", "outcomes");
    assert!(outcomes.iter().all(|skill| skill[1] < 0.0) && outcomes.len() > 333);

    desk.json(&format!("skills pretrain minari.hdf5 {sizes} --out apart.safetensors"));
    let apart = prior("skills.file=apart.safetensors");
    assert!(apart >= 0.8, "{apart}");
    desk.refuses(
        &format!("{train} skills.demos=odd.npz"),
        &["odd.npz", "blind", "desired_goal (2)", "demos.observations"],
    );
    assert!(
        prior(
            "skills.demos=odd.npz demos.observations=achieved_goal=observations[:2],desired_goal=observations[2:]"
        ) >= 0.8
    );
    assert!(prior("skills.demos=odd.npz demos.observations=ignore") <= 0.3);

    let returns = desk.json("demos convert minari.hdf5 --out kept.npz")["returns"].clone();
    assert!(
        returns.as_array().unwrap().len() == 60 && desk.json("demos inspect kept.npz")["returns"] == returns
    );
}

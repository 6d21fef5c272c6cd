//! Franka Kitchen. Its model is fetched on the first run of these.

use crate::support::{Desk, in_checkout, number, stderr};

/// Made-up episodes, in D4RL's layout and in Minari's. In each, the microwave opens.
const BOTH_LAYOUTS: &str = "import h5py, numpy as np
draws, d4rl, minari = np.random.default_rng(0), h5py.File('d4rl.hdf5', 'w'), h5py.File('main_data.hdf5', 'w')
start = np.r_[.15, -1.7, 1.8, -2.5, .3, .7, 1.6, .03, .03, np.zeros(14), -.27, .35, 1.62, 1, 0, 0, 0]
positions = start + draws.uniform(-.01, .01, (3, 41, 30))
positions[:, :, 22] = np.linspace(0, -.8, 41)
actions = draws.uniform(-1, 1, (3, 41, 9))
actions[:, -1] = actions[:, -2]
d4rl['observations'], d4rl['actions'] = np.c_[positions.reshape(-1, 30), np.ones((123, 30))], actions.reshape(-1, 9)
d4rl['terminals'], d4rl['timeouts'], d4rl['infos'] = np.arange(123) % 41 == 40, np.zeros(123, bool), np.zeros(123, int)
for number, (rows, given) in enumerate(zip(positions, actions)):
    episode = minari.create_group(f'episode_{number}')
    episode['observations/observation'] = np.c_[rows[:, :9], np.ones((41, 9)), rows[:, 9:], np.ones((41, 20))]
    for kind in ('achieved_goal', 'desired_goal'):
        episode[f'observations/{kind}/microwave'], episode[f'observations/{kind}/light switch'] = rows[:, 22:23], rows[:, 17:19]
    episode['actions'], episode['rewards'] = given[:-1], np.zeros(40)
    episode['terminations'], episode['truncations'] = np.zeros(40, bool), np.arange(40) == 39
d4rl.close(), minari.close()";
const BRIEF: &str = "skills.steps=20 skills.prior_steps=5 skills.width=16 task.horizon=20 learner.gradient_steps=2 \
    train.episodes=4 train.validation_episodes=2 eval.episodes=2 train.pictures=false";

#[test]
fn d4rls_layout_and_minaris_train_alike_and_are_rewarded_by_the_task() {
    let desk = Desk::new();
    desk.python(BOTH_LAYOUTS);
    for (file, run) in [("d4rl.hdf5", "first"), ("main_data.hdf5", "second")] {
        desk.json(&format!(
            "train kitchen skills.demos={file} {BRIEF} task.goals=Microwave,top-burner --out {run}"
        ));
    }
    desk.assert_same_runs("first", "second");
    // Each of three episodes is cut in ten ways, and only its first stage meets a goal.
    let outcomes = desk.demonstrations("first", "outcomes");
    assert_eq!(outcomes.iter().filter(|skill| (0.93..=1.0).contains(&skill[1])).count(), 30);
    assert_eq!(outcomes.iter().filter(|skill| skill[1] != 0.0).count(), 30);
    assert_eq!(
        desk.json("replay d4rl.hdf5 task.name=kitchen task.camera=right_cap --size 64x64 --out a.gif")["frames"],
        41
    );
}

#[test]
fn it_has_the_benchmarks_sizes_and_says_what_it_needs() {
    let desk = Desk::new();
    let found = desk.json("task check kitchen task.physics=exact task.horizon=5 task.goals=hinge,slide");
    assert_eq!((number(&found, "rate_hz"), found["actions"].as_array().unwrap().len()), (12.5, 9));
    assert_eq!(
        found["observations"].as_array().unwrap()[29..],
        ["qpos.kettle.qz", "goals_met.hinge", "goals_met.slide"]
    );
    desk.refuses("train kitchen", &["skills.demos=PATH", "minari download"]);
    desk.refuses("task check kitchen task.goals=oven", &["`oven`", "bottom_burner, top_burner, light"]);
    desk.refuses("task check kitchen task.goals=light,light", &["twice"]);
    desk.refuses("task check kitchen task.camera=top", &["task.camera", "left_cap"]);
    desk.refuses("task check baxter-lift task.goals=light", &["no goals"]);
}

#[test]
fn each_clause_of_a_sentence_is_scored_on_the_goal_that_fits_it_best() {
    let desk = Desk::new();
    let tell = |sentence: &str| {
        let mut command =
            desk.command("eval --agent random --episodes 1 task.name=kitchen-instructed task.horizon=1");
        let output = command.arg(format!("task.instruction={sentence}")).output().unwrap();
        stderr(&output) + &String::from_utf8_lossy(&output.stdout)
    };
    for (sentence, wanted) in [
        (
            "flip the top burner switch, then swing open the microwave door",
            "scored on  top_burner, microwave\n",
        ),
        (
            "Start the lower burner of the stove and finally turn on the lamp.",
            "scored on  bottom_burner, light\n",
        ),
        (
            "open the microwave and turn on the burner",
            "`turn on the burner` may mean bottom_burner or top_burner",
        ),
        ("open the microwave move the kettle", "may mean microwave or kettle"),
        ("open the fridge", "`fridge` is unknown"),
    ] {
        assert!(tell(sentence).contains(wanted), "{}", tell(sentence));
    }
}

#[test]
fn an_offline_machine_is_told_how_to_supply_the_model_and_a_damaged_copy_is_not_used() {
    let desk = Desk::new();
    let offline = |words: &str| {
        let mut command = desk.command(words);
        command
            .env("ZPOLICY_CACHE", desk.path(""))
            .env("PIP_NO_INDEX", "1")
            .env_remove("PIP_FIND_LINKS")
            .output()
            .unwrap()
    };
    assert!(String::from_utf8_lossy(&offline("task list").stdout).contains("fetched on first use"));
    let said = stderr(&offline("task check kitchen"));
    assert!(
        said.contains("pip download --no-deps gymnasium-robotics==1.4.2") && said.contains("ZPOLICY_CACHE"),
        "{said}"
    );
    desk.write("gymnasium_robotics-1.4.2-py3-none-any.whl", "PK");
    assert!(stderr(&offline("task check kitchen")).contains("is damaged: the wheel's SHA-256"));
}

#[test]
#[ignore = "needs ../shared"]
fn shared_data_of_people_teaches_more_than_the_prior_knows() {
    let desk = Desk::new();
    let data = in_checkout("../shared/benchmarks");
    let summary = desk.json(&format!(
        "train kitchen skills.demos={}/kitchen-human.hdf5 train.env_steps=20000 eval.episodes=20 train.pictures=false",
        data.display()
    ));
    assert!(number(&summary, "score") >= f64::max(2.8, number(&summary, "score_prior") + 0.5), "{summary}");
    desk.json(&format!("train kitchen skills.demos={}/kitchen-as-recorded.hdf5 {BRIEF}", data.display()));
}

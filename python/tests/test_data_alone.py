"""From a data set to a policy that keeps a robot within what was shown."""

import re
import time

import h5py
import numpy as np
import pytest
import zpolicy
from conftest import command, record, refusal
from slider import STEPS, Slider

ON_SLIDER = "task.name=gym:slider:Slider", "--episodes", 32
QUICK = "skills.steps=600", "skills.width=64"


def drive(policy, env, seed, steps=STEPS):
    observation, _ = env.reset(seed=seed)
    policy.reset()
    actions = [observation["state"][:2]]
    for _ in range(steps):
        actions.append(policy.act(observation))
        observation, *_ = env.step(actions[-1])
    return np.array(actions)


def test_it_learns_from_the_camera_and_says_so_without_an_environment(seeing_run, tmp_path):
    run, summary = seeing_run
    data = run.with_name("slides.hdf5")
    blind = command("train", data, "skills.encoder=none", *QUICK, "--out", tmp_path / "blind")
    assert blind["action_error_hold"] == summary["action_error_hold"]
    assert summary["action_error"] < 0.6 * min(summary["action_error_hold"], blind["action_error"])
    assert summary["return"] is None and summary["validation_steps"] == 0 and (run / "actions.png").exists()

    assert command("eval", run, *ON_SLIDER)["success"] > 0.7
    assert command("eval", run, *ON_SLIDER, "skills.latency=0.3")["success"] > 0.6
    assert command("eval", run, *ON_SLIDER, "task.blank=true")["success"] < 0.3
    assert "no environment to act in" in refusal("eval", run)
    assert "the data has front" in refusal("train", data, "task.cameras=wrist", "--out", tmp_path / "no")
    assert "has no environment" in refusal("train", data, "train.episodes=8", "--out", tmp_path / "no")
    assert "model.safetensors" in refusal(
        "train", data, f"skills.backbone_folder={tmp_path}", "--out", tmp_path / "no"
    )


@pytest.mark.parametrize("latency", [0, 0.2, 0.9])
def test_a_policy_acts_as_in_eval_and_within_the_demonstrations_speed(seeing_run, tmp_path, latency):
    run, _ = seeing_run
    command(
        "eval",
        run,
        ON_SLIDER[0],
        f"skills.latency={latency}",
        "--episodes",
        2,
        "--record",
        tmp_path / "own.hdf5",
    )
    with h5py.File(tmp_path / "own.hdf5") as own, h5py.File(run.with_name("slides.hdf5")) as shown:
        evaluated = own["data/demo_1/actions"][:]
        fastest = max(np.abs(np.diff(demo["actions"], axis=0)).max() for demo in shown["data"].values())
    actions = drive(zpolicy.Policy(run, {"skills.latency": latency}), Slider(), 2**31 + 1, 5 * STEPS)
    np.testing.assert_allclose(actions[1 : STEPS + 1], evaluated, atol=1e-3)
    assert 0.3 * fastest < np.abs(np.diff(actions, axis=0)).max() <= 1.1 * fastest + 1e-5


@pytest.mark.filterwarnings("ignore:holding the pose")
@pytest.mark.parametrize("goal", [(-10, 10), (10, -10)])
def test_in_real_time_it_still_gets_there(seeing_run, goal):
    policy, env = zpolicy.Policy(seeing_run[0], realtime=True), Slider()
    env.reset(seed=0)
    env.goal = np.array(goal, float)
    # A busy machine makes segments late, which only costs time.
    deadline = time.monotonic() + 60
    while not env.step(policy.act(env.observe()))[-1]["is_success"]:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda seen, _: {"state": seen["state"]}, "picture front is missing"),
        (lambda seen, _: seen | {"state": np.array([0, np.nan])}, "state.1 is missing"),
        (lambda seen, _: seen | {"state": seen["state"] + 500}, "far outside"),
        (lambda seen, _: seen | {"state": np.array([25, -25])}, "jumped|exactly as before"),
        (lambda seen, _: seen | {"front": np.zeros_like(seen["front"])}, "is blank"),
        (lambda seen, old: seen | {"front": old["front"]}, "is stale"),
    ],
)
def test_a_bad_observation_holds_the_pose_says_why_and_is_recovered_from(seeing_run, spoil, reason):
    policy, env = zpolicy.Policy(seeing_run[0]), Slider()
    env.reset(seed=0)
    env.goal = np.array([-14.0, 14.0])
    observation = first = env.observe()
    for _ in range(policy.chunk):
        observation, *_ = env.step(last := policy.act(observation))
    with pytest.warns(RuntimeWarning, match=reason):
        for _ in range(2 * policy.chunk):
            np.testing.assert_array_equal(policy.act(spoil(observation, first)), last)
    assert re.search(reason, policy.held)
    # A live camera never gives the very same picture again.
    observation["front"][0, 0] += 1
    assert (policy.act(observation) != last).any() and policy.held is None


def test_with_nothing_to_hold_a_missing_or_unfamiliar_observation_is_an_error(seeing_run):
    policy = zpolicy.Policy(seeing_run[0])
    observation, _ = Slider().reset(seed=0)
    with pytest.raises(zpolicy.Error, match="picture front is missing"):
        policy.act({"state": [0, 0]})
    with pytest.raises(zpolicy.Error, match="is 4000, far outside"):
        policy.act(observation | {"state": [4000, 0]})
    np.testing.assert_allclose(policy.act(observation), observation["state"], atol=4)


def test_a_policy_that_is_no_better_than_holding_still_and_a_word_that_ignores_nothing_are_told_of(
    seeing_run, tmp_path
):
    data = seeing_run[0].with_name("slides.hdf5")
    command(
        "train",
        data,
        "skills.encoder=none",
        "skills.steps=1",
        "demos.ignore=efort*,dones",
        "--out",
        tmp_path / "run",
    )
    said = (tmp_path / "run/log.txt").read_text()
    assert "no better than repeating" in said and "`efort*` in demos.ignore matches nothing" in said
    assert "`dones`" not in said and "no better" not in (seeing_run[0] / "log.txt").read_text()


def test_it_follows_the_sentences_of_its_data(tmp_path):
    data = record(tmp_path / "told.hdf5", 20, "task.arguments=camera=false,told=true")
    command("train", data, *QUICK, "--out", tmp_path / "run")
    policy, env = zpolicy.Policy(tmp_path / "run"), Slider(camera=False, told=True)
    with pytest.raises(zpolicy.Error, match="Call instruct first"):
        drive(policy, env, 0)
    for sentence, side in ("Go left!", -1), ("go right", 1):
        policy.instruct(sentence)
        assert side * drive(policy, env, 0)[-1, 0] > 8


def test_a_table_of_poses_alone_is_learned_as_the_next_pose(tmp_path):
    for episode in range(10):
        rows = [f"{step / 10},{step + episode},{5 - step}" for step in range(30)]
        (tmp_path / "poses").mkdir(exist_ok=True)
        (tmp_path / f"poses/{episode}.csv").write_text("\n".join(["time,shoulder,elbow", *rows]))
    command("train", tmp_path / "poses", *QUICK, "--out", tmp_path / "run")
    action = zpolicy.Policy(tmp_path / "run").act({"shoulder": 10, "elbow": 0})
    np.testing.assert_allclose(action, [10.3, -0.3], atol=0.25)

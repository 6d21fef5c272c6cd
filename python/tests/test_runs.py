import os
import shutil
import signal
import subprocess
import sys
import time

import gymnasium
import numpy as np
import pytest
import zpolicy
from conftest import ARM, BRIEF, command, refusal
from zpolicy.gym import TaskEnv


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (
            "baxter-reach",
            {"skills.decoder": "closed-loop", "policy.residual": 0.1, "policy.from_prior": True},
        ),
        ("baxter-reach", {"policy.variable_nseg": True}),
        (ARM, {"skills.decoder": "none"}),
        ("gym:Pendulum-v1", {"task.horizon": 22}),
    ],
)
def test_a_policy_stepped_from_outside_scores_as_in_evaluation(task, settings, tmp_path):
    summary = zpolicy.train(task, BRIEF | settings, out=tmp_path / "run", quiet=True)
    is_ours = task != "gym:Pendulum-v1"
    env = TaskEnv(task) if is_ours else gymnasium.make("Pendulum-v1")
    policy = zpolicy.Policy(tmp_path / "run")

    def new_agent():
        policy.reset()
        return lambda observation: policy.act(observation, env.pose if is_ours else None)

    # An episode that is left half way must leave no trace.
    new_agent()(env.reset(seed=0)[0])
    score = zpolicy.Run(tmp_path / "outside", {}).evaluate(env, new_agent, episodes=4)
    cost = 0.1 * summary["skills_used"] if task == "baxter-reach" else 0
    assert score["return"] - cost == pytest.approx(summary["return"], abs=2e-3)


@pytest.mark.parametrize("task", [ARM, "gym:Pendulum-v1"])
def test_a_policy_loads_with_no_task_and_no_thread(task, tmp_path, monkeypatch):
    zpolicy.train(task, BRIEF, out=tmp_path / "run", quiet=True)
    alone = shutil.copy(max((tmp_path / "run/checkpoints").iterdir()), tmp_path / "policy.safetensors")
    shutil.rmtree(tmp_path / "run")
    monkeypatch.setenv("ZPOLICY_PYTHON", "/nowhere/python")
    threads = set(os.listdir("/proc/self/task"))
    policy = zpolicy.Policy(alone, {"task.horizon": 3})
    assert set(os.listdir("/proc/self/task")) <= threads
    observation = np.zeros(len(policy.observations), np.float32)
    assert [policy.act(observation) is None for _ in range(4)] == [False, False, False, True]


def test_a_policy_takes_a_goal_environments_dictionary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", probes := str(ARM.parents[2] / "tests/fixtures/gym"))
    monkeypatch.syspath_prepend(probes)
    summary = zpolicy.train("gym:probes:Slider-v0", BRIEF | {"train.seconds": None}, out="run")
    policy = zpolicy.Policy("run")
    env = gymnasium.make("probes:Slider-v0")
    score = zpolicy.Run("outside", {}).evaluate(env, lambda: policy.reset() or policy.act, episodes=4)
    assert score["return"] == pytest.approx(summary["return"], abs=1e-3)


def test_a_policy_takes_pictures(tmp_path):
    task = {"task.image_size": 16, "task.horizon": 20}
    settings = BRIEF | task | {"skills.encoder_steps": 20, "train.episodes": 0}
    summary = zpolicy.train("sawyer-lift-pixels", settings, out=tmp_path / "run", quiet=True)
    policy = zpolicy.Policy(tmp_path / "run")
    env = TaskEnv("sawyer-lift-pixels", task)
    assert policy.cameras == {"view": (16, 16, 3)}
    outside = zpolicy.Run(tmp_path / "outside", {})
    score = outside.evaluate(
        env, lambda: policy.reset() or (lambda seen: policy.act(seen, env.pose)), episodes=4
    )
    assert score["return"] == pytest.approx(summary["return"], abs=2e-3)
    policy.reset()
    with pytest.raises(zpolicy.Error, match="picture view is missing"):
        policy.act(env.observation, env.pose)


def test_a_policy_is_told_what_to_do(tmp_path):
    task = ARM.parents[2] / "tests/fixtures/sliders.toml"
    colours = ["red", "green", "blue"]
    orders = {"task.set": colours, "task.horizon": 6}
    settings = orders | {"skills.decoder": "none", "train.episodes": 6400, "train.pictures": False}
    assert zpolicy.train(task, settings, out=tmp_path / "run", quiet=True)["success"] == 1
    policy = zpolicy.Policy(tmp_path / "run")
    env = TaskEnv(task, orders)
    for seed in range(4):
        observation, info = env.reset(seed=seed)
        policy.reset()
        policy.instruct(info["instruction"])
        assert colours[policy.act(observation).argmax()] in info["instruction"]
    with pytest.raises(zpolicy.Error, match="`pink` is unknown"):
        policy.instruct("push pink")


def test_metrics_come_as_arrays(reach_run):
    metrics = zpolicy.read_metrics(reach_run)
    assert list(metrics["episodes"]) == [0, 32, 64]
    assert list(np.isnan(metrics["val_success"])) == [False, True, True]


def test_segments_come_back_from_their_z(reach_run):
    skills = zpolicy.Skills(reach_run)
    segments = zpolicy.read_segments(
        "baxter-reach", {"skills.scripted": 6, "seed": 1}, length=skills.length, stride=5
    )
    assert segments.columns == skills.columns and list(segments.episodes) == sorted([*range(6)] * 6)
    error = skills.decode(skills.encode(segments.poses)) - segments.poses
    assert np.square(error).mean() < 0.1 * segments.poses.var(axis=(0, 1)).mean()


def test_an_outside_agent_gets_a_run_folder_that_is_plotted(tmp_path):
    run = zpolicy.Run(
        tmp_path / "run", {"task.name": "baxter-reach", "my key.rate": np.float32(0.5), "seed": 0}
    )
    env = TaskEnv("baxter-reach")
    run.evaluate(env, lambda: lambda _: np.zeros(16), episodes=2)
    run.log(1, 30, {"return": 1.0})
    run.log(2, 60, {"return": 2.0, "loss": 0.25})
    run.evaluate(env, lambda: lambda _: None, episodes=2)
    run.finish()
    metrics = zpolicy.read_metrics(run.path)
    np.testing.assert_array_equal([metrics["loss"], metrics["val_return"]], [[np.nan, 0.25], [np.nan, 0]])
    assert not command("report", run.path, "--out", tmp_path / "report.html")["warnings"]
    assert "episode-000000000-val" in (tmp_path / "report.html").read_text()
    with pytest.raises(zpolicy.Error, match="already holds a run"):
        zpolicy.Run(run.path, {})


def test_ctrl_c_saves_the_run_and_is_raised(tmp_path):
    settings = BRIEF | {"train.episodes": 10**9, "train.checkpoint_seconds": 10**6}
    # A background job starts with Ctrl-C ignored.
    script = "import signal, zpolicy; signal.signal(signal.SIGINT, signal.default_int_handler); "
    script += f"zpolicy.train('baxter-reach', {settings}, out='run')"
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        table = tmp_path / "run/metrics.csv"
        while process.poll() is None and not (table.exists() and table.read_text().count("\n") > 3):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=120)[1]
    assert "--resume run" in said and "KeyboardInterrupt" in said
    logged = zpolicy.read_metrics(tmp_path / "run")["episodes"][-1]
    assert command("eval", tmp_path / "run")["trained_episodes"] == logged


def test_mistakes_are_errors(reach_run, tmp_path):
    for call, wanted in [
        (lambda: zpolicy.train(settings={"train.episods": 3}, out=tmp_path / "run"), "^there is no key"),
        (lambda: zpolicy.Policy(tmp_path / "nowhere"), "no run at"),
        (lambda: zpolicy.Policy(reach_run, {"policy.width": 3}), "cannot change"),
        (lambda: zpolicy.Policy(reach_run).act(np.zeros(72)), "the pose has 0 numbers"),
        (lambda: zpolicy.Skills(reach_run).decode([[1.0]]), r"needs \[n, 4\]"),
        (lambda: zpolicy.read_metrics(tmp_path), "metrics.csv"),
    ]:
        with pytest.raises(zpolicy.Error, match=wanted):
            call()


def test_a_curve_and_its_prior_are_all_on_the_episodes_of_validation(tmp_path):
    settings = {
        "policy.from_prior": True,
        "learner.learning_rate": 0,
        "policy.normalise": False,
        "eval.episodes": 9,
    }
    summary = zpolicy.train("baxter-reach", BRIEF | settings, out=tmp_path)
    metrics = zpolicy.read_metrics(tmp_path)
    (curve,) = command("plot", tmp_path, "--metric", "val_return")["curves"]
    assert metrics["prior_return"][0] == metrics["val_return"][0] == curve["last"] != summary["return"]
    assert curve["points"] == 2


def test_a_policy_is_evaluated_on_a_changed_task(tmp_path):
    brief = [f"{key}={value}" for key, value in (BRIEF | {"train.episodes": 0}).items()]
    command(
        "train", "gym:Pendulum-v1", "task.arguments=g=9.0,max_episode_steps=20", *brief, "--out", tmp_path
    )
    usual = command("eval", tmp_path)
    heavy = command("eval", tmp_path, "task.arguments=g=30")
    assert heavy["return"] != usual["return"] and heavy["skills_used"] == usual["skills_used"]
    assert command("eval", tmp_path, "task.arguments=g=9.0")["return"] == usual["return"]
    longer = command("eval", tmp_path, "task.arguments=max_episode_steps=40")
    assert longer["skills_used"] == 2 * usual["skills_used"]
    upright = command("eval", tmp_path, "task.reset_options=x_init=0.001,y_init=0.001")
    assert upright["return"] > usual["return"] / 2
    assert "cannot change" in refusal("train", "--resume", tmp_path, "task.arguments=g=30")

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import zpolicy
from conftest import BRIEF, HERE, command, refusal, words_of
from zpolicy.gym import TaskEnv

SHORT = ["baxter-reach", *(f"{key}={value}" for key, value in BRIEF.items())]
ELITE = "learner.name=own_code.py:Elite"


def lasting(run):
    """The metrics that do not depend on the clock."""
    return {name: own.tobytes() for name, own in zpolicy.read_metrics(run).items() if "second" not in name}


def test_a_learner_learns_and_its_run_is_evaluated_and_loaded(tmp_path):
    summary = command(
        "train", *SHORT, ELITE, "train.episodes=1600", "learner.demo_share=0.25", "--out", tmp_path
    )
    assert summary["return"] > 1.5 * summary["return_before"]
    assert command("eval", tmp_path)["return"] == summary["return"]
    metrics = zpolicy.read_metrics(tmp_path)
    assert (metrics["shown"][1:] == 0.25).all() and np.isnan(metrics["learning_rate"]).all()
    env = TaskEnv("baxter-reach")
    observation, info = env.reset(seed=0)
    assert zpolicy.Policy(tmp_path).act(observation, info["pose"]).any()
    assert "acts in Python" in refusal("export", tmp_path, "--out", tmp_path / "policy.onnx")


def test_a_learner_and_a_reward_resume_bit_for_bit(tmp_path):
    words = [*SHORT, ELITE, "learner.reward=own_code:Rising", "learner.update_every=400"]
    command("train", *words, "train.episodes=128", "--out", tmp_path / "whole")
    command("train", *words, "--out", tmp_path / "cut")
    command("train", "--resume", tmp_path / "cut", "train.episodes=128", "--threads", 1)
    assert lasting(tmp_path / "cut") == lasting(tmp_path / "whole")


@pytest.mark.parametrize("decoder", ["mlp", "flow", "vq", "closed-loop"])
def test_a_learner_that_follows_the_prior_scores_as_the_prior(decoder, tmp_path):
    words = "learner.name=own_code.py:Follower", f"skills.decoder={decoder}"
    summary = command("train", *SHORT, *words, "--out", tmp_path)
    assert summary["return"] == summary["return_prior"]


def test_a_reward_reaches_the_replayed_demonstrations_and_no_score(tmp_path):
    words = [*SHORT, "learner.name=own_code.py:Follower", "learner.demo_share=0.5"]
    plain = command("train", *words, "--out", tmp_path / "plain")
    paid = command("train", *words, "learner.reward=own_code.py:Rising", "--out", tmp_path / "paid")
    without, metrics = (zpolicy.read_metrics(tmp_path / name) for name in ("plain", "paid"))
    assert paid["return"] == plain["return"] and (metrics["return"] == without["return"])[1:].all()
    assert metrics["least"][-1] > 990 > without["least"][-1]
    assert metrics["reward_bonus"][1] > 1000


def test_a_reward_that_changes_nothing_leaves_our_own_learner_as_it_was(tmp_path):
    words = [*SHORT, "learner.name=sac", "learner.demo_share=0.25", "learner.gradient_steps=5"]
    command("train", *words, "--out", tmp_path / "plain")
    command("train", *words, "learner.reward=own_code.py:unchanged", "--out", tmp_path / "same")
    assert lasting(tmp_path / "plain").items() <= lasting(tmp_path / "same").items()
    bonus = f"learner.reward={HERE.parents[1]}/examples/python/bonus.py:Counts"
    command("train", *words, bonus, "learner.reward_arguments=bits=2", "--out", tmp_path / "bonus")
    paid = zpolicy.read_metrics(tmp_path / "bonus")["reward_bonus"]
    assert paid[1] > paid[2] > 0


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("absent.py:Elite", "there is no"),
        ("own_code.py:Absent", "It defines Elite, Follower"),
        ("own_code.py:Rising", "needs the method act"),
        ("own_code.py:Elite learner.arguments=size=3", "unexpected keyword argument 'size'"),
        ("own_code.py:Elite policy.variable_nseg=true", "no stop head"),
        ("own_code.py:Faulty learner.arguments=fault=lock", "cannot hold self.lock"),
        ("own_code.py:Faulty learner.arguments=fault=shape", "has the shape [4, 1], and needs [4, 4]"),
        ("own_code.py:Faulty learner.arguments=fault=raise", "ZeroDivisionError"),
        ("own_code.py:Faulty learner.arguments=fault=name", 'the metric "return"'),
        ("own_code.py:Faulty learner.arguments=fault=kept", "serves one update"),
    ],
)
def test_a_mistake_is_named(words, said, tmp_path):
    error = refusal("train", *SHORT, *f"learner.name={words}".split(), "--out", tmp_path)
    assert said in error and "diverged" not in error and "_host.py" not in error


def test_a_stored_run_runs_no_code_until_the_user_names_it_and_a_change_to_it_is_noticed(tmp_path):
    shutil.copy(HERE / "own_code.py", tmp_path)

    def as_user(name, *words):
        state = os.environ | {"XDG_STATE_HOME": str(tmp_path / name)}
        return subprocess.run(words_of(*words), cwd=tmp_path, env=state, capture_output=True, text=True)

    assert as_user("author", "train", *SHORT, ELITE, "--out", "run").returncode == 0
    with (tmp_path / "own_code.py").open("a") as file:
        file.write("open('ran', 'w').close()\n")
    for words in ["eval", "run"], ["train", "--resume", "run"], ["train", "run/config.toml"]:
        assert "which you have not named" in as_user("reader", *words).stderr
    assert not (tmp_path / "ran").exists()
    as_user("reader", "config", ELITE)
    done = as_user("reader", "eval", "run")
    assert done.returncode == 0 and "the code has changed" in done.stderr


def test_a_sweep_ranks_it_beside_ours_and_compare_reads_the_test_scores(tmp_path):
    grid = "--grid", "learner.name=ppo,own_code.py:Elite", "--grid", "skills.length=5,10"
    ranking = command("sweep", *SHORT, *grid, "--seeds", 1, "--out", tmp_path)
    assert all(point["return_prior"] and point["return_before"] for point in ranking["points"])
    assert any("charges for each skill" in note for note in ranking["notes"])
    compared = command("compare", tmp_path)
    assert [method["name"] for method in compared["methods"]] == [
        f"length={length}, learner={name}" for length in (5, 10) for name in ("own_code.py:Elite", "ppo")
    ]
    tested = sorted(
        json.loads(path.read_text())["test"]["success"] for path in tmp_path.glob("runs/*/*/result.json")
    )
    assert sorted(method["scores"][0][0] for method in compared["methods"]) == tested

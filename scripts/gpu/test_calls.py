"""Counts the calls that one gradient step makes to a stand-in for the CUDA driver. count_calls.sh runs it."""

import json
import os
import subprocess

import pytest

BRIEF = """train baxter-reach --device cuda:0 --threads 2 skills.steps=1 skills.prior_steps=1
    skills.scripted=2 learner.batch=2 train.episodes=2 eval.episodes=1 train.validation_episodes=1
    train.pictures=false train.score_on_exact=false policy.recurrent=false"""

# By this step every graph has been captured.
WARM = 20

# Each has its settings, the key that counts its steps, and the most nodes of its graph.
STEPS = {
    "mlp": ("skills.decoder=mlp", "skills.steps", 33),
    "lstm": ("skills.decoder=lstm", "skills.steps", 159),
    "dmp": ("skills.decoder=dmp", "skills.steps", 56),
    "closed-loop": ("skills.decoder=closed-loop", "skills.steps", 56),
    "vq": ("skills.decoder=vq", "skills.steps", 170),
    "flow": ("skills.decoder=flow", "skills.steps", 64),
    "prior": ("", "skills.prior_steps", 21),
    "sac": ("learner.name=sac", "learner.gradient_steps", 108),
    "sac with a memory": ("learner.name=sac policy.memory=4", "learner.gradient_steps", 553),
    "sac with the stop head": (
        "learner.name=sac policy.variable_nseg=true",
        "learner.gradient_steps",
        190,
    ),
    "dqn": ("learner.name=dqn", "learner.gradient_steps", 90),
    "iql": (
        "learner.name=iql learner.offline_steps=1 train.episodes=none",
        "learner.gradient_steps",
        103,
    ),
    "dagger": ("learner.name=dagger", "learner.gradient_steps", 38),
    "ppo": ("learner.name=ppo learner.minibatches=1", "learner.epochs", 141),
    "ppo with an LSTM": (
        "learner.name=ppo learner.minibatches=1 policy.recurrent=true",
        "learner.epochs",
        202,
    ),
    # Its one episode has one skill.
    "edit": (
        "learner.name=edit skills.decoder=flow policy.max_skills=1 learner.batch=1 train.episodes=1",
        "learner.replay_ratio",
        148,
    ),
}


def calls(folder, words):
    folder.mkdir()
    done = subprocess.run(
        [os.environ["ZPOLICY"], *BRIEF.split(), *words.split(), "--out", "run"],
        cwd=folder,
        env=os.environ | {"ZPOLICY_DRIVER_CALLS": "calls.json"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "calls.json").read_text())


@pytest.mark.parametrize("name", STEPS)
def test_a_step_is_one_launch_with_no_upload_and_no_wait(name, tmp_path):
    words, key, nodes = STEPS[name]
    few, more = (calls(tmp_path / str(count), f"{words} {key}={count}") for count in (WARM, WARM + 4))
    assert more["streams"] == 1
    assert more["waits"] == few["waits"] > 0
    assert more["uploads"] == few["uploads"]
    # Whole episodes make batches of many shapes, and a graph has one.
    assert more["launches"] - few["launches"] in (range(4, 4 * nodes + 1) if "memory" in name else [4])
    assert 0 < more["largest_graph"] <= nodes

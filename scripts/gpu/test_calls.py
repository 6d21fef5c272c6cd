"""Counts the calls that one gradient step makes to a stand-in for the CUDA driver. count_calls.sh runs it."""

import json
import os
import subprocess

import pytest

BRIEF = """train baxter-reach --device cuda:0 --threads 2 skills.steps=1 skills.prior_steps=1
    skills.scripted=2 learner.batch=2 train.episodes=2 eval.episodes=1 train.validation_episodes=1
    train.pictures=false train.score_on_exact=false policy.recurrent=false"""

# Each has its settings, the key that counts its steps, and the most launches, uploads and waits of a step.
STEPS = {
    "mlp": ("skills.decoder=mlp", "skills.steps", (0, 0, 0)),
    "lstm": ("skills.decoder=lstm", "skills.steps", (0, 0, 0)),
    "dmp": ("skills.decoder=dmp", "skills.steps", (0, 0, 0)),
    "closed-loop": ("skills.decoder=closed-loop", "skills.steps", (0, 0, 0)),
    "vq": ("skills.decoder=vq", "skills.steps", (0, 0, 0)),
    "flow": ("skills.decoder=flow", "skills.steps", (0, 0, 0)),
    "prior": ("", "skills.prior_steps", (0, 0, 0)),
    "sac": ("learner.name=sac", "learner.gradient_steps", (0, 0, 0)),
    "sac with a memory": ("learner.name=sac policy.memory=4", "learner.gradient_steps", (0, 0, 0)),
    "sac with the stop head": (
        "learner.name=sac policy.variable_nseg=true",
        "learner.gradient_steps",
        (0, 0, 0),
    ),
    "dqn": ("learner.name=dqn", "learner.gradient_steps", (0, 0, 0)),
    "iql": (
        "learner.name=iql learner.offline_steps=1 train.episodes=none",
        "learner.gradient_steps",
        (0, 0, 0),
    ),
    "dagger": ("learner.name=dagger", "learner.gradient_steps", (0, 0, 0)),
    "ppo": ("learner.name=ppo learner.minibatches=1", "learner.epochs", (0, 0, 0)),
    "edit": ("learner.name=edit skills.decoder=flow", "learner.replay_ratio", (0, 0, 0)),
    "reinforce": ("learner.name=reinforce", "learner.batch", (0, 0, 0)),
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
def test_a_step_makes_no_more_calls(name, tmp_path):
    words, key, most = STEPS[name]
    few, more = (calls(tmp_path / str(count), f"{words} {key}={count}") for count in (2, 3))
    found = tuple(more[kind] - few[kind] for kind in ("launches", "uploads", "waits"))
    assert more["streams"] == 1
    assert found[0] > 0
    assert all(count <= limit for count, limit in zip(found, most, strict=True)), found

"""Counts the calls that one gradient step makes to a stand-in for the CUDA driver. count_calls.sh runs it."""

import json
import os
import subprocess

import pytest

BRIEF = """train baxter-reach --device cuda:0 --threads 2 skills.steps=1 skills.prior_steps=1
    skills.scripted=2 learner.batch=2 train.episodes=2 eval.episodes=1 train.validation_episodes=1
    train.pictures=false train.score_on_exact=false policy.recurrent=false"""

# Each has its settings, the key that counts its steps, and the most launches and uploads of a step.
STEPS = {
    "mlp": ("skills.decoder=mlp", "skills.steps", (193, 7)),
    "lstm": ("skills.decoder=lstm", "skills.steps", (355, 9)),
    "dmp": ("skills.decoder=dmp", "skills.steps", (184, 14)),
    "closed-loop": ("skills.decoder=closed-loop", "skills.steps", (231, 17)),
    "vq": ("skills.decoder=vq", "skills.steps", (354, 34)),
    "flow": ("skills.decoder=flow", "skills.steps", (194, 15)),
    "prior": ("", "skills.prior_steps", (121, 6)),
    "sac": ("learner.name=sac", "learner.gradient_steps", (574, 18)),
    "sac with a memory": ("learner.name=sac policy.memory=4", "learner.gradient_steps", (1400, 130)),
    "sac with the stop head": (
        "learner.name=sac policy.variable_nseg=true",
        "learner.gradient_steps",
        (865, 34),
    ),
    "dqn": ("learner.name=dqn", "learner.gradient_steps", (336, 17)),
    "iql": (
        "learner.name=iql learner.offline_steps=1 train.episodes=none",
        "learner.gradient_steps",
        (509, 20),
    ),
    "dagger": ("learner.name=dagger", "learner.gradient_steps", (145, 8)),
    "ppo": ("learner.name=ppo learner.minibatches=1", "learner.epochs", (350, 25)),
    # Its one episode has one skill.
    "edit": (
        "learner.name=edit skills.decoder=flow policy.max_skills=1 learner.batch=1 train.episodes=1",
        "learner.replay_ratio",
        (610, 35),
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
def test_a_step_never_waits_and_makes_no_more_calls(name, tmp_path):
    words, key, (launches, uploads) = STEPS[name]
    few, more = (calls(tmp_path / str(count), f"{words} {key}={count}") for count in (2, 3))
    assert more["streams"] == 1
    assert more["waits"] == few["waits"] > 0
    assert 0 < more["launches"] - few["launches"] <= launches
    assert more["uploads"] - few["uploads"] <= uploads

"""Learners in PyTorch and JAX learn, and resume after a kill. check_frameworks.sh runs it."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import zpolicy

ROOT = Path(__file__).parents[2]
BRIEF = """baxter-reach learner.batch=8 learner.gradient_steps=40 learner.demo_share=0.25 train.episodes=240
    train.checkpoint_seconds=0 train.pictures=false train.score_on_exact=false"""


class Cloning:
    """Clones the demonstrations' z in JAX."""

    def __init__(self, setup):
        import jax
        import optax

        self.weights = {"matrix": jax.numpy.zeros((len(setup.observations), setup.latent))}
        self.optimiser = optax.adam(0.01)
        self.moments = self.optimiser.init(self.weights)
        self.key = jax.random.key(setup.seed)

        def step(weights, moments, key, batch):
            key, own = jax.random.split(key)
            seen = batch.now.normalised + 0.01 * jax.random.normal(own, batch.now.normalised.shape)
            gradient = jax.grad(lambda weights: ((seen @ weights["matrix"] - batch.z) ** 2).mean())(weights)
            change, moments = self.optimiser.update(gradient, moments)
            return optax.apply_updates(weights, change), moments, key

        self.step = jax.jit(step)

    def act(self, seen, noise):
        return seen.normalised @ self.weights["matrix"] + 0.1 * noise

    def update(self, replay, steps):
        for _ in range(steps):
            batch = replay.sample(demo_share=1)
            self.weights, self.moments, self.key = self.step(self.weights, self.moments, self.key, batch)
        return {"size": abs(self.weights["matrix"]).sum()}


def start(*words):
    line = [sys.executable, "-m", "zpolicy", "train", *map(str, words), "--json"]
    return subprocess.Popen(line, cwd=ROOT, stdout=subprocess.PIPE)


def lasting(run):
    return {name: own.tobytes() for name, own in zpolicy.read_metrics(run).items() if "second" not in name}


@pytest.mark.parametrize(
    "code", ["examples/python/spirl.py:Spirl", "scripts/checks/test_frameworks.py:Cloning"]
)
def test_it_learns_and_a_killed_run_ends_as_a_whole_one(code, tmp_path):
    words = [*BRIEF.split(), f"learner.name={code}", "--threads=1"]
    whole = start(*words, "--out", tmp_path / "whole")
    killed = start(*words, "--out", tmp_path / "killed")
    while not any(path.stem >= "episode-000000048" for path in tmp_path.glob("killed/checkpoints/episode-*")):
        assert killed.poll() is None
        time.sleep(0.005)
    killed.kill()
    killed.wait()
    assert not (tmp_path / "killed/summary.json").exists()
    assert start("--resume", tmp_path / "killed").wait() == 0
    summary = json.loads(whole.communicate()[0])
    assert lasting(tmp_path / "killed") == lasting(tmp_path / "whole")
    assert summary["return"] > 1.02 * summary["return_before"]

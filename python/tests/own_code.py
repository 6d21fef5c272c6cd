"""Learners and rewards as a user would write them, with NumPy alone."""

import collections
import threading

import numpy as np


class Elite:
    """Fits a linear policy to the better half of the latest episodes."""

    def __init__(self, setup, spread=0.7):
        self.weights = np.zeros((len(setup.observations) + 1, setup.latent))
        self.spread = spread
        self.random = np.random.default_rng(setup.seed)
        self.seen = collections.Counter()
        print("this must not reach the results")

    def act(self, seen, noise):
        return np.c_[seen.normalised, np.ones(len(noise))] @ self.weights + self.spread * noise

    def update(self, replay, steps):
        latest = replay.latest()
        episodes = np.cumsum(latest.now.skills == 0) - 1
        returns = np.bincount(episodes, latest.reward)
        is_elite = (returns >= np.median(returns if len(returns) else 0))[episodes]
        inputs = np.c_[latest.now.normalised, np.ones(len(episodes))][is_elite]
        misses = latest.z[is_elite] - inputs @ self.weights
        self.weights += np.linalg.solve(inputs.T @ inputs + 30 * np.eye(inputs.shape[1]), inputs.T @ misses)
        self.seen[len(returns), "episodes"] += 1
        drawn = replay.sample(40)
        return {
            "noise": self.random.random() + np.random.random() + drawn.z.sum(),
            "updates": self.seen.total(),
            "shown": drawn.is_demonstration.mean(),
        }


class Follower:
    def __init__(self, setup):
        pass

    def act(self, seen, noise):
        return (
            seen.prior_mean + seen.prior_std * noise
            if seen.prior_logits is None
            else seen.prior_logits + noise
        )

    def update(self, replay, steps):
        self._kept = replay
        return {"least": replay.sample_episodes().reward.min()}


class Faulty(Follower):
    def __init__(self, setup, fault):
        self.fault = fault
        self.lock = threading.Lock() if fault == "lock" else None

    def act(self, seen, noise):
        return noise[:, :1] if self.fault == "shape" else noise

    def update(self, replay, steps):
        if self.fault == "kept" and hasattr(self, "_kept"):
            self._kept.sample()
        self._kept = replay
        return {"raise": lambda: 1 / 0, "name": lambda: {"return": 1}}.get(self.fault, dict)()


class Rising:
    """Pays a thousand more for each skill, and a little for each that it has paid before."""

    def __init__(self, setup):
        self.paid = 0

    def __call__(self, skills):
        self.paid += int((~skills.is_demonstration).sum())
        return skills.reward + 1000 + self.paid / 100


def unchanged(skills):
    assert skills.now.prior_mean.shape == skills.z.shape
    return skills.reward

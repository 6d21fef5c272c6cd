"""Measures how much of a VectorEnv's own speed is left in training, and how that scales with its worlds.

Usage: PYTHONPATH=scripts python scripts/gym/time_worlds.py PROGRAM [ROUNDS]
Its own speed is that of a bare loop of resets and steps under random actions, in turns with training.
Training counts choosing, learning, logging and saving, and leaves out its first update and validation.
"""

import csv
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium
import numpy
from common.command import Program, header, row
from gymnasium.spaces import Box

HERE = Path(__file__).resolve().parent
UPDATES = 3
BUSY, SWIMMER = "time_worlds:Busy", "envpool/Swimmer-v4"
# Each has the steps in an episode.
CASES = [(BUSY, 100), (SWIMMER, 1000), (SWIMMER, 200), ("envpool/Reacher-v4", 50)]


class Busy(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Has HalfCheetah's sizes, and keeps one core busy for a set time for each world's step."""

    def __init__(self, num_envs: int, max_episode_steps: int, microseconds: float = 20) -> None:
        self.num_envs, self.max_episode_steps, self.cost = num_envs, max_episode_steps, microseconds / 1e6
        self.single_observation_space, self.single_action_space = Box(-9, 9, (17,)), Box(-1, 1, (6,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.places = numpy.random.default_rng(seed).normal(size=(self.num_envs, 17))
        return self.places, {}

    def step(self, actions: Any) -> Any:
        due, never = time.perf_counter() + self.cost * self.num_envs, numpy.zeros(self.num_envs, bool)
        self.places[:, :6] += 0.01 * actions
        rewards = -abs(self.places[:, :6]).sum(1)
        while time.perf_counter() < due:
            pass
        return self.places, rewards, never, never, {}


def own_speed(name: str, worlds: int, steps: int) -> float:
    if name.startswith("envpool/"):
        import envpool

        env: Any = envpool.make_gymnasium(name.removeprefix("envpool/"), num_envs=worlds)
    else:
        env = Busy(worlds, steps)
    # The speed does not depend on the episode's length, so a short one will do.
    actions = numpy.random.default_rng(0).uniform(
        -1, 1, (min(steps, 50), worlds, *env.single_action_space.shape)
    )
    started = time.perf_counter()
    env.reset()
    for action in actions:
        env.step(action)
    return len(actions) * worlds / (time.perf_counter() - started)


def in_training(zpolicy: Program, name: str, worlds: int, steps: int, more: str = "") -> tuple[float, float]:
    """Returns the steps a second, and the peak memory in megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        words = f"""train gym:{name} task.worlds={worlds} task.arguments=max_episode_steps={steps}{more}
            train.episodes={UPDATES * worlds} eval.episodes=1 train.validation_episodes=1 train.pictures=false
            skills.steps=200 skills.prior_steps=0 --out {folder}/run"""
        summary = zpolicy(*words.split())
        with Path(folder, "run/metrics.csv").open() as file:
            _, first, *_, last = csv.DictReader(file)
    taken, seconds = (float(last[column]) - float(first[column]) for column in ("env_steps", "seconds"))
    return taken / seconds, summary["megabytes"]


def main(program: str, rounds: str = "5") -> None:
    os.environ |= {"ZPOLICY_PYTHON": sys.executable, "PYTHONPATH": str(HERE.parent)}
    zpolicy = Program(Path(program), HERE)
    # This comes first, since a child's peak memory starts from that of this process, which EnvPool fills.
    header("worlds", "our own µs a step", "peak memory")
    for worlds in (1024, 10240):
        speed, megabytes = in_training(zpolicy, BUSY, worlds, 100, ",microseconds=0")
        row(f"{worlds:,}", f"{1e6 / speed:.1f}", f"{megabytes:.0f} MB")
    print()
    header("environment", "steps in an episode", "its own µs a step", "in training", "share")
    for name, steps in CASES:
        found = [
            (own_speed(name, 1024, steps), in_training(zpolicy, name, 1024, steps)[0])
            for _ in range(int(rounds))
        ]
        costs = (f"{1e6 / median(speeds):.1f}" for speeds in zip(*found, strict=True))
        row(f"`{name}`", steps, *costs, f"{median(ours / own for own, ours in found):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])

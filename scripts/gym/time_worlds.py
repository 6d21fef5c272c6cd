"""Measures how much of a VectorEnv's own speed is left in training, and how that scales with its worlds.

Usage: PYTHONPATH=scripts python scripts/gym/time_worlds.py PROGRAM [ROUNDS]
Its own speed is that of its `reset` and `step` in the same episodes, since their cost depends on the actions.
Training counts choosing, learning, logging and saving, and leaves out its first update and validation.
"""

import csv
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy
from common.command import Program, header, row
from gymnasium.spaces import Box

HERE = Path(__file__).resolve().parent
UPDATES = 3
WORLDS = 1024
BUSY_MICROSECONDS = 20
BUSY = "time_worlds:Busy"
SWIMMER = "envpool/Swimmer-v4"
# Each has the steps in an episode.
CASES = [(BUSY, 100), (SWIMMER, 1000), (SWIMMER, 200), ("envpool/Reacher-v4", 50)]


class Busy(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Has HalfCheetah's sizes, and keeps one core busy for a set time for each world's step."""

    def __init__(
        self, num_envs: int, max_episode_steps: int, microseconds: float = BUSY_MICROSECONDS
    ) -> None:
        self.num_envs = num_envs
        self.max_episode_steps = max_episode_steps
        self.cost = microseconds / 1e6
        self.single_observation_space = Box(-9, 9, (17,))
        self.single_action_space = Box(-1, 1, (6,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.places = numpy.random.default_rng(seed).normal(size=(self.num_envs, 17))
        return self.places, {}

    def step(self, actions: Any) -> Any:
        due = time.perf_counter() + self.cost * self.num_envs
        never = numpy.zeros(self.num_envs, bool)
        self.places[:, :6] += 0.01 * actions
        rewards = -abs(self.places[:, :6]).sum(1)
        while time.perf_counter() < due:
            pass
        return self.places, rewards, never, never, {}


def watch(log: str, worlds: int) -> None:
    """In a worker, this appends the seconds of each step and reset of a full batch to a file."""
    import envpool

    def timed(call: Callable[..., Any]) -> Callable[..., Any]:
        def logging(*arguments: Any, **keywords: Any) -> Any:
            started = time.perf_counter()
            result = call(*arguments, **keywords)
            seconds = time.perf_counter() - started
            if len(result[0]) == worlds:
                with open(log, "a") as file:
                    print(seconds, file=file)
            return result

        return logging

    def make(*arguments: Any, **keywords: Any) -> Any:
        env: Any = usual(*arguments, **keywords)
        env.step = timed(env.step)
        env.reset = timed(env.reset)
        return env

    usual = envpool.make_gymnasium
    envpool.make_gymnasium = make


def costs(zpolicy: Program, name: str, steps: int) -> tuple[float, float]:
    """Returns the microseconds of a step: the environment's own, and in training."""
    if name == BUSY:
        return BUSY_MICROSECONDS, 1e6 / in_training(zpolicy, name, WORLDS, steps)[0]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "seconds.txt")
        hook = f"import time_worlds; time_worlds.watch({str(log)!r}, {WORLDS})"
        Path(folder, "sitecustomize.py").write_text(hook)
        with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(map(str, [folder, HERE, HERE.parent]))):
            speed, _ = in_training(zpolicy, name, WORLDS, steps)
        calls = numpy.loadtxt(log).reshape(UPDATES, 1 + steps)
    return 1e6 * calls[1:].sum() / ((UPDATES - 1) * steps * WORLDS), 1e6 / speed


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
    for worlds in (WORLDS, 10 * WORLDS):
        speed, megabytes = in_training(zpolicy, BUSY, worlds, 100, ",microseconds=0")
        row(f"{worlds:,}", f"{1e6 / speed:.1f}", f"{megabytes:.0f} MB")
    print()
    header("environment", "steps in an episode", "its own µs a step", "in training", "share")
    for name, steps in CASES:
        found = [costs(zpolicy, name, steps) for _ in range(int(rounds))]
        medians = (f"{median(own):.1f}" for own in zip(*found, strict=True))
        row(f"`{name}`", steps, *medians, f"{median(own / ours for own, ours in found):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Times zpolicy and RLtools on Pendulum in turns: with their defaults to a return of -200, and one SAC step.

Usage, from the scripts folder: python -m peers.pendulum_race PROGRAM [SEED...]
It needs `pip install rltools setuptools`, a C++ compiler and OpenBLAS's headers. Both sides are scored on the
same 16 episodes. Neither's time has its start-up or its scoring, and zpolicy's has its pretraining.
"""

import csv
import math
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

# On such small products, OpenBLAS's threads only slow RLtools down.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from rltools import SAC

WANTED = -200
EPISODES = 16
FIRST_VAL_SEED = 2**31
# Both are scored this often, which is after each of zpolicy's batches.
PERIOD = 800
MAX_STEPS = 20 * PERIOD
TRAIN = "train gym:Pendulum-v1 train.pictures=false"
# A batch's worth of episodes starts every worker and environment before training does.
UNSCORED = "eval.episodes=4 train.validation_episodes=1"
# These are RLtools' networks and batch, with a gradient step for each control step.
ITS_SIZES = """skills.decoder=none policy.layers=1 policy.direct=false learner.layer_norm=false
    learner.replay_batch=100 --threads 1"""


def run(program: str, words: str) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        Program(Path(program), Path(folder))(*f"{TRAIN} {words} --out run".split())
        return list(csv.DictReader(Path(folder, "run/metrics.csv").read_text().splitlines()))


def ours(program: str, seed: str) -> tuple[float, int]:
    """Returns the seconds and the steps. Scoring does not change a run, so a second is timed without it."""
    scored = f"train.validate_every_steps={PERIOD} train.validation_episodes={EPISODES} eval.episodes=1"
    lines = run(program, f"{scored} train.env_steps={MAX_STEPS} --seed {seed}")
    steps = next((int(line["env_steps"]) for line in lines if float(line["val_return"]) >= WANTED), 0)
    if not steps:
        return math.inf, MAX_STEPS
    lines = run(program, f"{UNSCORED} train.env_steps={steps} --seed {seed}")
    idle = run(program, f"{UNSCORED} train.episodes=0 skills.decoder=none")
    return float(lines[-1]["seconds"]) - float(idle[0]["seconds"]), steps


def our_step(program: str) -> float:
    lines = run(program, f"{UNSCORED} {ITS_SIZES} train.env_steps={5 * PERIOD}")
    return (float(lines[-1]["seconds"]) - float(lines[0]["seconds"])) / int(lines[-1]["env_steps"])


def theirs(seed: str) -> tuple[float, int]:
    def make() -> gymnasium.Env[Any, Any]:
        env: gymnasium.Env[Any, Any] = gymnasium.make("Pendulum-v1")
        env = gymnasium.wrappers.RescaleAction(env, numpy.float32(-1), numpy.float32(1))
        env.reset(seed=int(seed))
        return env

    def episode_return(number: int) -> float:
        observation, _ = judged.reset(seed=FIRST_VAL_SEED + number)
        total, is_over = 0.0, False
        while not is_over:
            observation, reward, _, is_over, _ = judged.step(numpy.float32(state.action(observation)))
            total += float(reward)
        return total

    state = SAC(make, enable_evaluation=False, STEP_LIMIT=MAX_STEPS).State(int(seed))
    judged = make()
    seconds = 0.0
    for steps in range(PERIOD, MAX_STEPS + 1, PERIOD):
        started = time.perf_counter()
        for _ in range(PERIOD):
            state.step()
        seconds += time.perf_counter() - started
        if numpy.mean([episode_return(number) for number in range(EPISODES)]) >= WANTED:
            return seconds, steps
    return math.inf, MAX_STEPS


def main(program: str, *seeds: str) -> None:
    found = {seed: (ours(program, seed), theirs(seed), our_step(program)) for seed in seeds or "34567"}
    header("seed", "zpolicy", "RLtools", "zpolicy's step", "RLtools' step")
    numbers = []
    for seed, (own, (seconds, steps), step) in found.items():
        numbers.append([own[0], seconds, 1e3 * step, 1e3 * seconds / steps])
        races = (f"{taken:.2f} s, {count} steps" for taken, count in (own, (seconds, steps)))
        row(seed, *races, *(f"{milliseconds:.3f} ms" for milliseconds in numbers[-1][2:]))
    row("median", *(f"**{median(column):.3f}**" for column in zip(*numbers, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])

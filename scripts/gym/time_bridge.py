"""Compares training through the bridge with the same environments stepped bare, in two processes.

Usage: python scripts/gym/time_bridge.py PROGRAM [ID]
Run it with the Python of scripts/gym/requirements.txt, on a quiet machine.
"""

import csv
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

WORKER = Path(__file__).parents[2] / "sim/src/gym/worker.py"
PROCESSES, BATCH, UPDATES = 2, 8, 4


def bare(name: str) -> float:
    """Steps a second, resets included, under random actions that are held as long as a skill."""
    env, random = runpy.run_path(str(WORKER))["make"](name, []), np.random.default_rng(os.getpid())
    env.reset(seed=0)
    steps, started = 0, time.perf_counter()
    for _ in range(BATCH * (UPDATES - 1) // PROCESSES):
        env.reset()
        has_ended = False
        while not has_ended:
            if steps % 4 == 0:
                action = random.uniform(env.action_space.low, env.action_space.high)
            has_ended, steps = any(env.step(action)[2:4]), steps + 1
    return steps / (time.perf_counter() - started)


def bridged(program: str, name: str, *settings: str) -> float:
    """The whole loop, learning included. The first update, which builds the environments, is left out."""
    with tempfile.TemporaryDirectory() as folder:
        size = [f"learner.batch={BATCH}", f"train.episodes={BATCH * UPDATES}", f"--threads={PROCESSES}"]
        words = [
            program,
            "train",
            f"gym:{name}",
            *size,
            *settings,
            "eval.episodes=1",
            "train.validation_episodes=1",
        ]
        subprocess.run([*words, "--out", f"{folder}/run"], check=True, capture_output=True)
        with Path(folder, "run/metrics.csv").open() as file:
            first, *_, last = csv.DictReader(file)
    steps, seconds = (float(last[column]) - float(first[column]) for column in ("env_steps", "seconds"))
    return steps / seconds


if __name__ == "__main__":
    os.environ.update(ZPOLICY_PYTHON=sys.executable, OMP_NUM_THREADS="1")
    name = sys.argv[2] if len(sys.argv) > 2 else "robosuite/Lift"
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        own = sum(pool.map(bare, [name] * PROCESSES))
    print(f"bare    {own:.0f} steps/s")
    for label, settings in {"skills": [], "flat": ["skills.decoder=none"]}.items():
        speed = bridged(sys.argv[1], name, *settings)
        print(f"{label:<8}{speed:.0f} steps/s, {speed / own:.0%} of bare")

"""Times the vector environment over z beside the command's own rollouts, and a batch from the replay buffer.

Usage: python scripts/timing/over_z.py RUN...
It needs the Python package. Both sides follow the prior through `val` episodes, in five alternating rounds.
"""

import sys
import tempfile
import time
import timeit
from pathlib import Path
from statistics import median

import numpy
import zpolicy
from common.command import Program, header, row
from zpolicy.gym import SkillVectorEnv

FIRST_OF_VAL = 2 << 30
ROUNDS = 5
SECONDS = 2


def in_python(env: SkillVectorEnv, batches: int) -> float:
    started = time.perf_counter()
    for batch in range(batches):
        _, info = env.reset(seed=FIRST_OF_VAL + batch * env.num_envs)
        has_ended = numpy.zeros(env.num_envs, bool)
        while not has_ended.all():
            _, _, terminated, truncated, info = env.step(info["prior_mean"])
            has_ended |= terminated | truncated
    return time.perf_counter() - started


def in_command(run: str, episodes: int) -> float:
    """A run whose policy starts as its prior has that in its first checkpoint."""
    program = Program(Path(sys.executable).with_name("zpolicy"))
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        program("eval", run, "--checkpoint=0", f"--episodes={episodes}", "--out", folder)
        return time.perf_counter() - started


def main(*runs: str) -> None:
    header("task", "share of the command's speed", "a batch of 128, µs")
    for run in runs:
        replay = zpolicy.Replay(run)
        # The command steps this many side by side.
        env = SkillVectorEnv(run, num_envs=16 if replay.setup.task.startswith("gym:") else 50, replay=replay)
        batches = 1 + int(SECONDS / min(in_python(env, 1), in_python(env, 1)))
        shares = []
        for _ in range(ROUNDS):
            # One batch more on its own takes out the command's start.
            native = in_command(run, (1 + batches) * env.num_envs) - in_command(run, env.num_envs)
            shares.append(native / in_python(env, batches))
        sampling = median(timeit.repeat(replay.sample, number=2000, repeat=ROUNDS)) / 2000
        row(
            replay.setup.task,
            f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})",
            f"{1e6 * sampling:.0f}",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

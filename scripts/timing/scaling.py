"""Measures how time and memory grow with the batch and with a run's length, and what saving costs.

Usage: PYTHONPATH=scripts python scripts/timing/scaling.py PROGRAM RUN, where RUN is a finished default run.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from common.command import Program, header, row

DONE_EPISODES = 12_800
MORE_EPISODES = 1920


def main() -> None:
    zpolicy = Program(Path(sys.argv[1]))
    quiet = ["train.pictures=false", "eval.episodes=1"]
    header("environments", "steps/s", "peak memory")
    for batch in (64, 320, 640):
        with tempfile.TemporaryDirectory() as folder:
            run = shutil.copytree(sys.argv[2], Path(folder, "run"))
            before = zpolicy("train", "--resume", run, *quiet)
            more = [f"learner.batch={batch}", f"train.episodes={DONE_EPISODES + MORE_EPISODES}"]
            after = zpolicy("train", "--resume", run, *more)
            speed = (after["env_steps"] - before["env_steps"]) / (after["seconds"] - before["seconds"])
            row(batch, f"{speed:.0f}", f"{after['megabytes']:.0f} MB")
    print()
    header("episodes of `baxter-reach`", "peak memory", "from the log")
    for episodes in (19_200, 192_000):
        with tempfile.TemporaryDirectory() as folder:
            settings = ["baxter-reach", "policy.variable_nseg=true", f"train.episodes={episodes}", *quiet]
            trained = zpolicy("train", *settings, "--out", folder)
            saving = Path(folder, "log.txt").read_text().splitlines()[-1]
            row(episodes, f"{trained['megabytes']:.0f} MB", saving)


if __name__ == "__main__":
    main()

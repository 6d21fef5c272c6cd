"""Times how long a large data set takes to be ready to learn from, and how much memory that takes.

Usage: PYTHONPATH=scripts python scripts/demos/time_large.py PROGRAM [ROWS]
The data is random, in episodes of 1,000 steps. PROGRAM's Python needs Gymnasium.
"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

from common.command import Program, header, row
from common.random_data import write

TRAIN = (
    "train gym:wide:Wide skills.demos=DATA train.episodes=0 eval.episodes=1 train.validation_episodes=1 "
    "train.pictures=false"
)
JOBS = {
    "`demos inspect`": "demos inspect DATA",
    "`train`, up to the first update of flat `iql`": f"{TRAIN} learner.name=iql skills.decoder=none",
    "`train`, through one step of a flow's pretraining": f"{TRAIN} skills.steps=1 learner.demo_share=0",
}


def main(program: str, rows: str = "1000000") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A child process starts with its parent's peak memory, so this one must stay small.
        writer = multiprocessing.Process(target=write, args=(folder, int(rows)))
        writer.start()
        writer.join()
        header("command", "format", "seconds", "peak MB")
        for title, words in JOBS.items():
            for data in ("data.npz", "data.hdf5"):
                started = time.perf_counter()
                found = Program(Path(program), folder)(*words.replace("DATA", data).split())
                seconds = time.perf_counter() - started
                row(title, Path(data).suffix, f"{seconds:.1f}", f"{found['megabytes']:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

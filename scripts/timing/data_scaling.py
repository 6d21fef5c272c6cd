"""Measures how the time and memory before training grow with Kitchen's demonstrations.

Usage: PYTHONPATH=scripts python scripts/timing/data_scaling.py PROGRAM DATA
It repeats the data with noise. Networks take few steps, since their cost does not depend on the data.
"""

import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy
from common.command import Program, header, row

BRIEF = """skills.steps=10 skills.prior_steps=10 train.episodes=0 eval.episodes=1 train.validation_episodes=1
    train.pictures=false train.score_on_exact=false"""


def main(program: str, data: str) -> None:
    header("copies", "rows", "seconds", "peak memory")
    for copies in (1, 3, 10):
        with tempfile.TemporaryDirectory() as folder:
            with h5py.File(data) as source, h5py.File(Path(folder, "more.hdf5"), "w") as more:
                for name in ("observations", "actions", "terminals"):
                    more[name] = numpy.concatenate([source[name]] * copies)
                rows = more["observations"]
                rows[:] += numpy.random.default_rng(0).normal(0, 1e-4, rows.shape)
                count = len(rows)
            # The replay buffer grows too, or it would leave most of the data out.
            words = f"train kitchen skills.demos=more.hdf5 learner.replay={50_000 * copies} {BRIEF} --out run"
            started = time.perf_counter()
            megabytes = Program(Path(program), Path(folder))(*words.split())["megabytes"]
            row(copies, f"{count:,}", f"{time.perf_counter() - started:.1f}", f"{megabytes:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])

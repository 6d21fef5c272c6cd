"""Measures the learning results in docs/results.md, and prints each as a Markdown table.

Usage: PYTHONPATH=scripts python scripts/results/lift_and_reach.py PROGRAM FOLDER lift | reach
The runs stay in FOLDER.
"""

import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from common.command import Program, first_reaching, header, row

zpolicy = Program(Path(sys.argv[1]))
FOLDER = Path(sys.argv[2])
ON_TEST = ["--split", "test", "task.physics=exact"]


def share(score: Any) -> str:
    return f"{score['success']:.0%}"


def lift() -> None:
    header(
        "seed",
        "before",
        "after",
        "95% interval",
        "after, on `fast`",
        "90% on `val` at",
        "whole run",
        "memory",
    )
    # The defaults were tuned with seeds 0 to 2.
    for seed in range(3, 6):
        run = FOLDER / f"lift-{seed}"
        trained = zpolicy("train", f"seed={seed}", "--out", run)
        before, after = (zpolicy("eval", run, "--checkpoint", which, *ON_TEST) for which in ("0", "last"))
        seconds = first_reaching(run, 0.9, "seconds")
        interval = "{:.0%} to {:.0%}".format(*after["success_interval"])
        fast = share(zpolicy("eval", run, "--split", "test"))
        reached = f"{seconds:.0f} s" if np.isfinite(seconds) else "never"
        cost = f"{trained['seconds']:.0f} s", f"{trained['megabytes']:.0f} MB"
        row(seed, share(before), share(after), interval, fast, reached, *cost)


def reach() -> None:
    fixed = range(1, 7)
    header(
        "seed",
        "before",
        "after",
        "skills, near",
        "skills, far",
        "return",
        *(f"{count} fixed" for count in fixed),
    )
    for seed in range(3):
        run = FOLDER / f"reach-{seed}"
        settings = ["baxter-reach", f"seed={seed}", "train.pictures=false"]
        zpolicy("train", *settings, "policy.variable_nseg=true", "--out", run)
        before = zpolicy("eval", run, "--checkpoint", "0", *ON_TEST)
        after = zpolicy("eval", run, *ON_TEST, "--record", run / "test.hdf5")
        with h5py.File(run / "test.hdf5") as file:
            starts = [file[f"data/demo_{episode}/obs"] for episode in range(100)]
            far = [
                sum(np.linalg.norm(start[f"{side}_hand_to_goal"][0]) for side in ("left", "right"))
                for start in starts
            ]
        used = np.loadtxt(after["rows"], delimiter=",", skiprows=1, usecols=3)[np.argsort(np.array(far))]
        returns = [after["return"]]
        for count in fixed:
            zpolicy("train", *settings, f"policy.max_skills={count}", "--out", f"{run}-fixed-{count}")
            returns.append(zpolicy("eval", f"{run}-fixed-{count}", *ON_TEST)["return"])
        thirds = f"{used[:33].mean():.2f}", f"{used[-33:].mean():.2f}"
        row(seed, share(before), share(after), *thirds, *(f"{value:.3f}" for value in returns))


if __name__ == "__main__":
    {"lift": lift, "reach": reach}[sys.argv[3]]()

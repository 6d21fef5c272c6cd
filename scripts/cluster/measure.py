"""Prints figures of docs/results.md. `ranks` and `overlap` are timed, so keep the machine quiet.

Usage: PYTHONPATH=scripts python scripts/cluster/measure.py FOLDER ranks RUN | overlap | learners | population
`ranks` needs the `mpi` feature and a trained lift, and `overlap` needs ZPOLICY_PYTHON with Gymnasium.
"""

import csv
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

from common.learners import tuned
from runs import PROGRAM, mpirun, tensors

FOLDER = Path(sys.argv[1]).resolve()
SEEDS = range(3)
QUIET = "train.seconds=none train.pictures=false train.validate_every=1e9"
QUIET += " train.validation_episodes=1 eval.episodes=1"
# Each network has an assumed latency in seconds and bandwidth in bytes a second.
NETWORKS = {"InfiniBand": (2e-6, 12.5e9), "10 Gbit Ethernet": (50e-6, 1.25e9)}
# This counts the sums in one REINFORCE update besides the gradient's, and the two messages that start it.
SMALL_MESSAGES = 13


def zpolicy(words: str, name: str, flag: str = "--out", ranks: int = 1) -> Any:
    line = [
        *(mpirun(ranks) if ranks > 1 else []),
        PROGRAM,
        *words.split(),
        flag,
        str(FOLDER / name),
        "--json",
    ]
    return json.loads(subprocess.run(line, check=True, capture_output=True, cwd=Path(__file__).parent).stdout)


def column(name: str, title: str) -> list[float]:
    with (FOLDER / name / "metrics.csv").open() as file:
        return [float(row[title]) for row in csv.DictReader(file) if row["episodes"] != "0"]


def speed(name: str, updates: int) -> float:
    steps, seconds = (column(name, title)[-updates - 1 :] for title in ("env_steps", "seconds"))
    return (steps[-1] - steps[0]) / (seconds[-1] - seconds[0])


def ranks() -> None:
    trained = Path(sys.argv[3])
    updates = 20
    done = json.loads((trained / "summary.json").read_text())["episodes"]
    speeds = dict[tuple[int, int], list[float]]()
    for turn in range(3):
        for count, batch in ((1, 32), (2, 32), (2, 64)):
            name = f"ranks-{count}-{batch}-{turn}"
            shutil.copytree(trained, FOLDER / name)
            more = f"learner.batch={batch} train.episodes={done + batch * (updates + 1)} --threads=1"
            zpolicy(f"train {QUIET} {more}", name, "--resume", count)
            speeds.setdefault((count, batch), []).append(speed(name, updates))
    for (count, batch), found in speeds.items():
        ratios = sorted(a / b for a, b in zip(found, speeds[1, 32], strict=True))
        low, middle, high = ratios
        print(f"| {count} | {batch} | {median(found):,.0f} | {middle:.2f} | {low:.2f} to {high:.2f} |")

    ends = column("ranks-1-32-0", "seconds")[-updates - 1 :]
    times = [b - a for a, b in zip(ends, ends[1:], strict=False)]
    mean = sum(times) / updates
    deviation = math.sqrt(sum((time - mean) ** 2 for time in times) / (updates - 1))
    size = 8 * sum(value.size // 2 for name, value in tensors(trained).items() if name.endswith("moments"))
    print(f"an update: {1e3 * mean:.0f} ms, a deviation of {1e3 * deviation:.0f} ms, {size} bytes")
    for count in (64, 1024):
        slowest = mean + deviation * math.sqrt(2 * math.log(count))
        talk = [
            2 * (SMALL_MESSAGES + 1) * math.log2(count) * delay + 2 * size / rate
            for delay, rate in NETWORKS.values()
        ]
        print(f"| {count} | " + " | ".join(f"{mean / (slowest + time):.0%}" for time in [0, *talk]) + " |")


def overlap() -> None:
    shared = f"""train gym:uneven:Uneven recipe=gym skills.steps=100 skills.prior_steps=0 train.episodes=176
        {QUIET}"""
    for threads in (2, 8):
        found = {name: list[float]() for name in ("ppo", "appo")}
        for seed, name in ((seed, name) for seed in SEEDS for name in found):
            settings = f"learner.name={name} learner.batch=16 learner.epochs=4 train.episodes=176 seed={seed}"
            zpolicy(f"{shared} {settings} --threads={threads}", run := f"overlap-{name}-{threads}-{seed}")
            found[name].append(speed(run, 8))
        ppo, appo = (median(speeds) for speeds in found.values())
        print(f"| {threads} | {ppo:,.0f} | {appo:,.0f} | {appo / ppo:.2f} |")


def learners() -> None:
    for name in ("appo", "a3c"):
        runs = [f"{name}-{seed}" for seed in SEEDS]
        trained = [
            zpolicy(f"train baxter-reach {tuned(name)} seed={seed} train.pictures=false --threads=2", run)
            for seed, run in zip(SEEDS, runs, strict=True)
        ]
        tested = [zpolicy(f"eval {FOLDER / run} --split=test task.physics=exact", "eval") for run in runs]
        before = [s["success_before"] for s in trained]
        after = [s["success"] for s in tested]
        lags = column(runs[0], "policy_lag")
        print(
            f"| `{name}` | {before} | {after} | {trained[0]['env_steps']:,} | {sum(lags) / len(lags):.1f} |"
        )


def population() -> None:
    bad = "--mutate learner.learning_rate=1e-5:1e-4:log --mutate learner.kl_weight=0.1:1:log"
    words = f"population baxter-reach {tuned('ppo')} train.episodes=3200 --every 320 {bad}"
    for seed in SEEDS:
        together, apart = (
            zpolicy(f"{words} seed={100 * seed} --replace={share}", f"population-{seed}-{share}")
            for share in (0.25, 0)
        )
        cells = [f"{score['success']:.0%} | {score['return']:.2f}" for score in (apart, together)]
        print(f"| {100 * seed} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    {"ranks": ranks, "overlap": overlap, "learners": learners, "population": population}[sys.argv[2]]()

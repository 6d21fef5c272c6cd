"""Times zpolicy and JAX on Kitchen, from the command's start until they score 3.5 of 4 on val.

Usage, from the scripts folder: python -m peers.kitchen_race PROGRAM DATA [SEED...]
"""

import csv
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from common.command import header, row
from common.kitchen import WANTED


def ours(program: str, data: str, seed: str) -> tuple[float, int]:
    """Returns the seconds and the steps. The run has its default settings, and is killed at the finish."""
    with tempfile.TemporaryDirectory() as folder:
        metrics = Path(folder, "run/metrics.csv")
        started = time.perf_counter()
        words = ["train", "kitchen", f"skills.demos={data}", "--seed", seed, "--out", str(metrics.parent)]
        with subprocess.Popen([program, *words], stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                time.sleep(0.1)
                for line in csv.DictReader(metrics.read_text().splitlines() if metrics.exists() else []):
                    if float(line["val_score"] or 0) >= WANTED:
                        process.kill()
                        return time.perf_counter() - started, int(line["env_steps"])
    return math.inf, 0


def theirs(cache: str, *words: str) -> tuple[float, int]:
    started = time.perf_counter()
    variables = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    # NumPy's threads would spin beside those of JAX and the physics.
    variables |= {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "peers.jax_kitchen", *words]
    found = json.loads(subprocess.check_output(command, env=os.environ | variables))
    return time.perf_counter() - started if found["score"] >= WANTED else math.inf, found["env_steps"]


def main(program: str, data: str, *seeds: str) -> None:
    header("seed", "zpolicy", "JAX", "JAX, learning while it collects")
    with tempfile.TemporaryDirectory() as cache:
        # This run fills JAX's cache, so that the others compile nothing.
        theirs(cache, data, "0")
        found = []
        for seed in seeds or "34567":
            found.append(
                [ours(program, data, seed), theirs(cache, data, seed), theirs(cache, data, seed, "overlap")]
            )
            row(seed, *(f"{seconds:.0f} s, {steps // 1000}k steps" for seconds, steps in found[-1]))
    row("median", *(f"**{median(seconds for seconds, _ in own):.0f} s**" for own in zip(*found, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
